"""Decides when a network is checkpointed, and when its journal is trimmed."""

import asyncio
import logging
import math
from collections.abc import Callable

from aiokafka.errors import KafkaError

from tidewalk.core.clock import Clock
from tidewalk.core.state import State, pack_in_place
from tidewalk.runtime.recovery import InThread, Recovered
from tidewalk.settings.worker import topic_name
from tidewalk.storage.journal import Journal, Place
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.redis.checkpoints import Checkpoints
from tidewalk.storage.redis.client import why

MAX_SHARE = 0.1  # the most of a worker's time that goes to checkpoints
_MAX_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class Checkpointer:
    """Saves a task's checkpoints in the background.

    The network's steps wait only while the state is copied, and while a base is written.
    """

    def __init__(
        self,
        kafka: Kafka,
        checkpoints: Checkpoints,
        journal: Journal,
        recovered: Recovered,
        in_thread: InThread,
        clock: Clock,
        network_count: Callable[[], int],
    ) -> None:
        self._kafka, self._checkpoints, self._journal = kafka, checkpoints, journal
        self._processor, self._in_thread = recovered.processor, in_thread
        self._clock, self._network_count = clock, network_count
        self._saved_place = recovered.checkpointed
        self._next_at = -math.inf
        self._saving: asyncio.Task[None] | None = None
        self.saved_at = recovered.checkpoint_time
        self.seconds = 0.0
        self.trouble: str | None = None

    @property
    def behind(self) -> bool:
        """Whether the journal has steps that no checkpoint covers."""
        place = self._journal.place
        return place.number > 0 and place != self._saved_place

    @property
    def is_due(self) -> bool:
        idle = self._saving is None or self._saving.done()
        return idle and self.behind and self._clock.monotonic() >= self._next_at

    async def finish(self) -> None:
        """Leave a checkpoint from which a successor has nothing to replay."""
        if self._saving:
            await self._saving
        if self.behind:
            await (await self.begin())

    async def begin(self) -> asyncio.Task[None]:
        """Start a checkpoint. Call it between two steps, when the whole state is committed."""
        started, place, base_offset = self._clock.monotonic(), self._journal.place, None
        state = await self._in_thread(self._processor.state)
        # Once the journal is trimmed Redis would hold the only copy, so a base goes in first.
        if place.grown > max(self._kafka.settings.journal_bytes, 2 * place.base_bytes):
            base = await self._in_thread(lambda: pack_in_place(self._processor.base(state)))
            base_offset = await self._journal.append("base", base)
        saving = self._save(state, self._journal.place, base_offset, started)
        self._saving = asyncio.create_task(saving)
        return self._saving

    async def _save(self, state: State, place: Place, base: int | None, started: float) -> None:
        name = self._processor.name
        trouble, pause = None, self._kafka.settings.checkpoint_seconds
        try:
            if await asyncio.to_thread(self._checkpoints.save, state, place):
                self._saved_place, self.saved_at = place, self._clock.wall()
            cost = self._clock.monotonic() - started
            self.seconds += cost
            pause = max(pause, cost * self._network_count() / MAX_SHARE)
        except Exception as error:
            trouble = f"no checkpoint, so recovery will take longer: {why(error)}"
            pause = max(
                pause, min((self._clock.monotonic() - started) / MAX_SHARE, _MAX_RETRY_SECONDS)
            )
        self._next_at = started + pause
        try:
            if base is not None:
                await self._kafka.trim(topic_name(name, "journal"), base)
        except KafkaError as error:
            trouble = f"the journal could not be trimmed: {error}"
        if trouble and trouble != self.trouble:
            log.warning("%s: %s", name, trouble)
        self.trouble = trouble
