"""A contact list taken in batches gives what the engine gives for the whole list."""

import numpy as np
import polars as pl
import pytest

from tidewalk.files.sweeping import sweep_batches, trace_batches
from tidewalk.space.contact_list import ContactSweep, sweep_contacts
from tidewalk.space.tables import Results
from tidewalk.space.tracing import TraceOptions, reachable


def contact_list(seed, nodes):
    """Whole times, so that many contacts touch, overlap and share an instant."""
    random = np.random.default_rng(seed)
    a, start = random.integers(nodes, size=300), random.integers(100, size=300).astype(float)
    b, end = (a + random.integers(1, nodes, 300)) % nodes, start + random.integers(1, 8, 300)
    contacts = pl.DataFrame({"a": a, "b": b, "start": start, "end": end}).sort("start")
    return contacts.with_columns(pl.col("a", "b").cast(pl.String) + "x") if seed % 2 else contacts


@pytest.mark.parametrize("size", [2, 37, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_the_tables_do_not_depend_on_the_batches(seed, size):
    contacts = contact_list(seed, nodes=12)
    batched = Results.joined(
        list(sweep_batches(contacts.iter_slices(size), ContactSweep(triangles=True)))
    )
    for name, table in sweep_contacts(*contacts, triangles=True).items():
        assert table.rows
        assert sorted(batched[name].to_polars().rows()) == sorted(table.to_polars().rows())


@pytest.mark.parametrize("size", [5, 37])
@pytest.mark.parametrize("since", [None, 40, 200])
@pytest.mark.parametrize("seed", range(4))
def test_the_trace_does_not_depend_on_the_batches(seed, since, size):
    contacts = contact_list(seed, nodes=60)
    node = str(contacts["a"][150])
    expected = reachable(contacts, node, since).to_polars()
    assert (len(expected) > 5) == (since != 200)
    found = trace_batches(contacts.iter_slices(size), node, since, TraceOptions())
    assert found.to_polars().rows() == expected.rows()
