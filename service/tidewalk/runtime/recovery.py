"""Rebuilds a network's processor from its newest checkpoint and the journal after it."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from redis import RedisError

from tidewalk.errors import Halt, TidewalkError
from tidewalk.runtime.migrations import reset_position, upgrade_entry
from tidewalk.runtime.processor import Processor
from tidewalk.storage.journal import JournalReader, Place
from tidewalk.storage.redis.checkpoints import Checkpoints

log = logging.getLogger(__name__)

InThread = Callable[..., Awaitable[Any]]
"""Calls a function with its arguments in the network's own thread."""


class Recovered(NamedTuple):
    """A processor that is ready for its next step, and where its journal stands."""

    processor: Processor
    place: Place
    checkpointed: Place  # what Redis already has
    checkpoint_time: float | None
    just_reset: bool  # and its compacted topics are still to be emptied


async def recover(
    new_processor: Callable[[], Processor],
    reader: JournalReader,
    checkpoints: Checkpoints,
    in_thread: InThread,
) -> Recovered:
    """Restore and replay, publishing nothing. Raises Halt unless every step is accounted for."""
    in_thread = partial(_halting_call, in_thread)
    processor = await in_thread(new_processor)
    start = await reader.start()
    checkpointed, saved = await _restore(processor, reader, start, checkpoints, in_thread)
    place, just_reset, on_hold = checkpointed, False, False
    # A trimmed journal has nothing to build on until its first base or reset.
    grounded = saved is not None or start == 0
    async for stored in reader.entries(max(start, place.offset + 1)):
        with _halting():
            entry = upgrade_entry(stored, processor.STEP_FORMAT)
        follows_on = grounded and entry.number == place.number + 1
        if entry.kind == "reset":
            processor = await in_thread(new_processor)
            processor.position = processor.start = reset_position(entry)
        elif entry.kind == "base" and (not follows_on or entry.number == 1):
            # A base with the number 1 is the state that a network started with.
            await in_thread(processor.restore, entry.body)
        elif entry.kind == "step" and follows_on:
            await in_thread(processor.replay, entry)
        grounded = follows_on or entry.kind != "step"
        place = place.after(entry.kind, entry.owner, entry.number, entry.offset, entry.size)
        just_reset = entry.kind == "reset" and not processor.shard.is_part
        on_hold = entry.kind == "reset" and entry.body.meta.get("on_hold", False)
    if on_hold:
        raise TidewalkError("`tidewalk reset` is under way; if it was interrupted, run it again")
    if not grounded:
        raise Halt.until_reset("part of the journal was deleted, and no checkpoint covers it")
    await in_thread(processor.resume)
    return Recovered(processor, place, checkpointed, saved, just_reset)


@contextmanager
def _halting() -> Iterator[None]:
    """Turn a failure on stored state into a Halt, since it would be the same the next time."""
    try:
        yield
    except (Halt, RedisError):
        raise
    except TidewalkError as error:
        raise Halt(str(error)) from None
    except Exception as error:
        log.exception("recovery failed")
        raise Halt.until_reset(f"the stored state fails to load with {error!r}") from None


async def _halting_call(in_thread: InThread, *arguments: Any) -> Any:
    with _halting():
        return await in_thread(*arguments)


async def _restore(
    processor: Processor,
    reader: JournalReader,
    start: int,
    checkpoints: Checkpoints,
    in_thread: InThread,
) -> tuple[Place, float | None]:
    """Load the newest whole checkpoint that the journal goes on from; return its place and time."""
    try:
        for manifest in await in_thread(checkpoints.manifests):
            place = Place(*manifest["place"])
            if place.offset < start:
                continue
            if not await reader.holds(place):
                raise Halt.until_reset(
                    "the checkpoint in Redis is not of this journal: Kafka has lost the journal, "
                    "or another cluster's tidewalk uses the same Redis"
                )
            if state := await in_thread(checkpoints.load, manifest):
                await in_thread(processor.restore, state)
                return place, manifest["saved"]
    except RedisError as error:
        log.warning(
            "%s: recovering from the journal alone, as Redis fails: %s", processor.name, error
        )
    return Place(), None
