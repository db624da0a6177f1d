"""A stream of payments, for measuring what time, kinds and expiry cost a graph."""

import numpy as np
import polars as pl

CARDS, SHOPS, PAYMENTS = 18_000, 2000, 2_000_000
# Ten payments come each second, so the stream is nearly five windows long.
TIME_AND_KINDS = {"kinds": ["card", "shop"], "expire_after": "12h"}


def payment_stream():
    """Cards and shops have numbers of their own, so that the nodes are the same without kinds."""
    generator = np.random.default_rng(0)
    cards, shops = (generator.random((2, PAYMENTS)) ** 3 * [[CARDS], [SHOPS]]).astype(np.int64)
    return pl.DataFrame(
        {
            "source": generator.permutation(CARDS)[cards],
            "target": CARDS + generator.permutation(SHOPS)[shops],
            "weight": generator.lognormal(3, 1, PAYMENTS).round(2) + 1,
            "time": 1_700_000_000 + np.arange(PAYMENTS) / 10,
        }
    )


def time_row(measure, without, timed):
    verdict = "met" if timed >= 0.7 * without else "missed"
    return {
        "events a CPU second": measure,
        "without": f"{without:,.0f}",
        "with": f"{timed:,.0f}",
        "ratio": f"{timed / without:.2f}× (≥ 0.7×, {verdict})",
    }
