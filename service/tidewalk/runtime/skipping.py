"""The operator's command `skip`, which acts on a halted network from outside its worker."""

from typing import Any

from tidewalk.core.clock import Clock
from tidewalk.errors import TidewalkError
from tidewalk.runtime.status import Skipped, Status, give_order, read_statuses, require_room
from tidewalk.runtime.whole_status import in_shard, total_skipped, whole_status
from tidewalk.settings.worker import Settings

_SKIP_SECONDS = 60


async def skip(
    settings: Settings, client: Any, name: str, clock: Clock, only: int | None = None
) -> tuple[str, Skipped]:
    """Have each halted shard, or `only` one, pass over its halt. Returns the cause and counts."""
    require_room(client)
    shards = [each for each in settings.shards(name) if only in (None, each.index)]
    if not shards:
        raise TidewalkError(f"{name} has no shard {only}; they count from 0")
    before = dict(zip(shards, read_statuses(client, settings, shards), strict=True))
    whole = whole_status(list(before.values()))
    if whole.phase != "halted":
        subject = name if only is None else f"shard {only} of {name}"
        raise TidewalkError(f"{subject} is {whole.phase}, and only a halted network can skip")
    if not (halted := {shard: status for shard, status in before.items() if status.skippable}):
        raise TidewalkError(f"{name} has nothing to skip: {whole.reason}")
    for shard in halted:
        give_order(client, shard.name, "skip")
    deadline, skipped = clock.monotonic() + _SKIP_SECONDS, []
    for shard, status in halted.items():
        while not (counts := _skipped(status, *read_statuses(client, settings, [shard]))):
            if clock.monotonic() > deadline:
                raise TidewalkError(f"{status.owner} has not skipped yet; see `tidewalk status`")
            await clock.sleep(0.2)
        skipped.append(counts)
    causes = (in_shard(each, str(each.reason).partition(";")[0]) for each in halted.values())
    left = (
        in_shard(each, f"stays halted, with nothing to skip: {each.reason}")
        for each in before.values()
        if each.phase == "halted" and not each.skippable
    )
    return "\n  ".join((*causes, *left)), total_skipped(skipped)


def _skipped(halted: Status, now: Status) -> Skipped | None:
    if now.owner != halted.owner or now.steps <= halted.steps:
        return None
    if now.phase == "halted" and not now.skipped:
        reason = in_shard(now, str(now.reason))
        raise TidewalkError(f"{now.name} has skipped that, and halted again: {reason}")
    return now.skipped
