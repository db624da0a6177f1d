"""Counts a network's rejects by reason, in a form that one owner can hand to the next."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter

from pydantic import BaseModel, ValidationError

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


def count(status: Status, rejects: list[Rejected], dropped_events: int, now: float) -> None:
    """Add a step's rejects to the status. Those without an offset hold the `dropped_events`."""
    counts = Counter[str]()
    latest: dict[str, tuple[str, Rejected]] = {}
    for reject in rejects:
        items = reject.get("items", {})
        sizes = {text: len(items[text]) for text in items} or {reject["reason"]: 1}
        if reject["offset"] < 0:
            sizes, dropped_events = {reject["reason"]: dropped_events}, 0
        for text, size in sizes.items():
            reason = _QUOTED.sub("", text)
            counts[reason] += size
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
    newest = map(_without_original, rejects[-LATEST_REJECTS:])
    status.reject_reasons = merged([*status.reject_reasons, *reasons])
    status.latest_rejects = [*status.latest_rejects, *newest][-LATEST_REJECTS:]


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
