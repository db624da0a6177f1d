"""Counts a network's rejects by reason, in a form that one owner can hand to the next."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from tidewalk.events.decoded import Fault
from tidewalk.events.outputs import Rejected
from tidewalk.runtime.status import LATEST_REJECTS, RejectReason, Status

OTHER_REASONS = "other reasons"
_MOST_FREQUENT, _MOST_RECENT = 15, 5  # the reasons that keep a count of their own
_MAX_LENGTH = 400
# What a reason quotes from one message, and the rest would not repeat.
_QUOTED = re.compile(
    r", but is .*?(?=; [\w.]+ (?:should|is) |$)"
    r"""|, not (?:[-\d'"[{].*|\w+)$"""
    r"|(?<=^not valid JSON):.*",
    re.DOTALL,
)
_VALUES = re.compile(r"""'[^']*'|"[^"]*"|-?\d[\d,.]*""")


class _Kept(BaseModel):
    """The part of a status that outlasts its owner."""

    reject_reasons: list[RejectReason]
    latest_rejects: list[Rejected]


class Tally(NamedTuple):
    """A step's rejects, without their originals."""

    messages: int
    reasons: list[RejectReason]
    latest: list[Rejected]


def tally(
    rejects: list[Rejected],
    faults: Sequence[Fault],
    dropped: Sequence[Rejected],
    dropped_events: int,
    now: float,
) -> Tally:
    """Count events by reason. `rejects` has one for each message with `faults`, in order."""
    reject_of = dict(zip(sorted({fault.message for fault in faults}), rejects, strict=True))
    found = [(each["reason"], 0 if at else dropped_events, each) for at, each in enumerate(dropped)]
    found += [(each.reason, 1, reject_of[each.message]) for each in sorted(faults)]
    counts = Counter[str]()
    latest: dict[str, tuple[str, Rejected]] = {}
    for text, events, reject in found:
        reason = _QUOTED.sub("", text)
        counts[reason] += events
        latest.pop(reason, None)
        latest[reason] = text, reject
    reasons = (
        RejectReason(
            reason=reason[:_MAX_LENGTH],
            count=counts[reason],
            first_at=now,
            last_at=now,
            latest=_without_original(reject) | {"reason": text[:_MAX_LENGTH]},
        )
        for reason, (text, reject) in latest.items()
    )
    newest = [*dropped, *rejects][-LATEST_REJECTS:]
    return Tally(len(rejects), list(_added_up(reasons)), list(map(_without_original, newest)))


def add(status: Status, step: Tally) -> None:
    status.rejected += step.messages
    if step.latest:
        status.reject_reasons = merged([*status.reject_reasons, *step.reasons])
        status.latest_rejects = [*status.latest_rejects, *step.latest][-LATEST_REJECTS:]


def merged(reasons: Iterable[RejectReason]) -> list[RejectReason]:
    """Add up reasons that differ only in their values, and return a bounded list, largest first."""
    alike = sorted(_added_up(reasons), key=itemgetter("count"), reverse=True)
    named = [each for each in alike if each["reason"] != OTHER_REASONS]
    rare = sorted(named[_MOST_FREQUENT:], key=itemgetter("last_at"))[:-_MOST_RECENT]
    for each in rare:
        each["reason"] = OTHER_REASONS
    return sorted(_added_up(alike), key=itemgetter("count"), reverse=True)


def _added_up(reasons: Iterable[RejectReason]) -> Iterator[RejectReason]:
    """Yield new dicts, since a status that was handed out must not change."""
    sums: dict[str, RejectReason] = {}
    for each in sorted(reasons, key=itemgetter("last_at")):
        kind, total = _VALUES.sub("", each["reason"]), each.copy()
        if earlier := sums.get(kind):
            total["count"] += earlier["count"]
            total["first_at"] = min(total["first_at"], earlier["first_at"])
        sums[kind] = total
    yield from sums.values()


def to_keep(status: Status) -> str:
    return status.model_dump_json(include=set(_Kept.model_fields))


def inherit(status: Status, kept: bytes | None) -> None:
    """Add what a former owner left with `to_keep`, unless that is unreadable."""
    try:
        former = _Kept.model_validate_json(kept or b"")
    except ValidationError:
        return
    status.reject_reasons = merged([*former.reject_reasons, *status.reject_reasons])
    status.latest_rejects = [*former.latest_rejects, *status.latest_rejects][-LATEST_REJECTS:]


def _without_original(rejected: Rejected) -> Rejected:
    return Rejected(
        reason=rejected["reason"],
        topic=rejected["topic"],
        partition=rejected["partition"],
        offset=rejected["offset"],
    )
