"""Puts the statuses of a network's shards together into that of the whole network."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any

from tidewalk.runtime.rejects import merged
from tidewalk.runtime.status import LATEST_REJECTS, LostPings, Phase, ShardStatus, Skipped, Status

_WORST_FIRST: list[Phase] = ["halted", "unowned", "unknown", "recovering", "waiting", "running"]
_REACHED = ("clock", "watermark", "swept_until")

Combine = Callable[[list[Any]], Any]


def _counters(counters: list[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counters), Counter[str]()))


def _owners(owners: list[str]) -> str:
    return ", ".join(sorted(set(owners)))


def _engine(stats: list[dict[str, float | None]]) -> dict[str, float]:
    """Counts add up. A time is that which every shard has reached, but for the present."""
    others: dict[str, Combine] = {
        **dict.fromkeys((*_REACHED, "bridged_share"), min),
        **dict.fromkeys(("now", "lateness", "refresh_seconds"), max),
    }
    known = defaultdict(list)
    for name, value in chain.from_iterable(each.items() for each in stats):
        if value is not None:
            known[name].append(value)
    unknown = () if all(stats) else _REACHED
    return {name: others.get(name, sum)(known[name]) for name in known if name not in unknown}


def total_skipped(parts: Sequence[Skipped]) -> Skipped:
    return Skipped(
        messages=sum(each["messages"] for each in parts),
        rejected=sum(each["rejected"] for each in parts),
        dropped=sum(each["dropped"] for each in parts),
    )


_SUMS = "lag messages events rejected steps recoveries checkpoint_seconds journal_bytes"
_MOST = "reported_at stepped_at step_seconds waiting_seconds recovery_seconds stale_seconds"
_FIELDS: dict[str, Combine] = {
    **dict.fromkeys(_SUMS.split(), sum),
    **dict.fromkeys(_MOST.split(), max),
    **dict.fromkeys(("checkpoint_at", "clock", "checkpoint_trouble"), min),
    **dict.fromkeys(("busy", "skippable"), any),
    **dict.fromkeys(("passed_over", "published"), _counters),
    "owner": _owners,
    "engine": _engine,
    "skipped": total_skipped,
    "reject_reasons": lambda lists: merged(chain.from_iterable(lists)),
}


def whole_status(parts: Sequence[Status]) -> Status:
    """Its phase is the worst of its shards'. `parts` has all of those, in order."""
    if len(parts) == 1:
        return parts[0]
    figures = {
        name: combine(known)
        for name, combine in _FIELDS.items()
        if (known := [value for each in parts if (value := getattr(each, name)) is not None])
    }
    if not all(each.engine for each in parts):
        figures.pop("clock", None)
    phase = min((each.phase for each in parts), key=_WORST_FIRST.index)
    reasons = [in_shard(at, at.reason) for at in parts if at.reason and at.phase == phase]
    advice = [in_shard(at, line) for at in parts for line in (at.advice or "").splitlines()]
    offsets = list(_in_turn(each.offsets for each in parts))
    rejects = list(_in_turn(each.latest_rejects[::-1] for each in parts))
    return Status(
        name=parts[0].name,
        kind=parts[0].kind,
        phase=phase,
        reason=reasons[0] if reasons else None,
        offsets=offsets if all(each.offsets for each in parts) else [],
        latest_rejects=rejects[:LATEST_REJECTS][::-1],
        advice="\n".join(advice) or None,
        losses=[_loss_in_shard(each, loss) for each in parts for loss in each.losses],
        shards=[ShardStatus.model_validate(each, from_attributes=True) for each in parts],
        **figures,
    )


def _in_turn(lists: Iterable[list[Any]]) -> Iterable[Any]:
    return (item for row in zip_longest(*lists) for item in row if item is not None)


def in_shard(status: Status, text: str) -> str:
    """`text` with the shard that it speaks of, if the network has several."""
    return text if status.shard is None else f"shard {status.shard}: {text}"


def _loss_in_shard(status: Status, loss: LostPings) -> LostPings:
    return loss | {"message": in_shard(status, loss["message"])}
