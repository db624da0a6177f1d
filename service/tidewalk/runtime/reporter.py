"""A worker's link to the others through Redis. It also knows whether Redis fails."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import redis

from tidewalk.core.clock import Clock
from tidewalk.core.shards import Shard
from tidewalk.runtime import rejects, status
from tidewalk.runtime.network import Network
from tidewalk.runtime.roster import Roster, WorkerStatus
from tidewalk.runtime.status import Status
from tidewalk.runtime.survey import Survey, read_survey
from tidewalk.settings.worker import Settings
from tidewalk.storage.redis.client import RedisTrouble, trouble_of, why

_ROUND_SECONDS = 1.0
# Rounds are counted and not seconds, so that a pause of this process does not blame Redis.
_SILENT_ROUNDS = 3
_RECOVERY_ROUNDS = 2  # that the other workers get to report again, once Redis is back
_WITHDRAW_SECONDS = 5

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")


class Reporter:
    """Reports the worker and its `networks`, takes orders, and reads the others' reports."""

    def __init__(
        self,
        client: Any,
        settings: Settings,
        clock: Clock,
        networks: dict[str, Network],
        describe_worker: Callable[[], WorkerStatus],
    ) -> None:
        self._client, self._settings, self._clock = client, settings, clock
        self._networks, self._describe_worker = networks, describe_worker
        self._roster = Roster(client, settings.kafka_group)
        # One thread writes, so that no report can follow the withdrawal.
        self._writing = ThreadPoolExecutor(1, "tidewalk-report")
        self._reading = ThreadPoolExecutor(2, "tidewalk-survey")
        self.trouble: str | None = None  # why Redis takes no reports
        self._unreachable = asyncio.Event()
        self._good_rounds, self._pruned, self._withdrawn = 0, False, False

    async def run(self) -> None:
        """Report until cancelled."""
        while True:
            reporting, rounds = asyncio.create_task(self._report()), 0
            try:
                while not reporting.done():
                    if rounds == _SILENT_ROUNDS:
                        self._note_failure(redis.TimeoutError("it does not answer"))
                    await self._clock.sleep(_ROUND_SECONDS)
                    rounds += 1
            finally:
                reporting.cancel()
            reporting.result()

    async def _report(self) -> None:
        try:
            await self._inherit_rejects(self._write)
            if self._withdrawn:
                return
            statuses = {name: network.status for name, network in self._networks.items()}
            await self._write(self._send, self._describe_worker(), statuses, self._kept_rejects())
            orders = await self._write(status.take_orders, self._client, [*self._networks])
        except redis.RedisError as error:
            self._note_failure(error)
            return
        self._note_success()
        for name in orders.keys() & self._networks.keys():
            self._networks[name].obey(orders[name])

    def _send(self, own: WorkerStatus, statuses: dict[str, Status], kept: dict[str, str]) -> None:
        with status.reporting(self._client) as pipeline:
            self._roster.sign(pipeline, own)
            status.report(pipeline, statuses, kept)
        if not self._pruned:  # only a new worker makes the list longer
            self._roster.prune(own.reported_at)
            self._pruned = True

    def _kept_rejects(self) -> dict[str, str]:
        """A count must not replace a fuller one, of a former owner or of a successor."""
        return {
            name: rejects.to_keep(own)
            for name, network in self._networks.items()
            if network.has_all_rejects and (own := network.status).phase != "recovering"
        }

    async def _inherit_rejects(self, call: Callable[..., Awaitable[Any]]) -> None:
        if new := [each for each in self._networks.values() if not each.has_all_rejects]:
            kept = await call(self._client.mget, [status.rejects_key(each.name) for each in new])
            for network, its_rejects in zip(new, kept, strict=True):
                network.inherit_rejects(its_rejects)

    def _note_failure(self, error: redis.RedisError) -> None:
        if (trouble := trouble_of(self._client, error)) != self.trouble:
            log.warning("Redis fails, and the networks go on without it: %s", why(error))
        self.trouble, self._good_rounds = trouble, 0
        if isinstance(error, redis.ConnectionError | redis.TimeoutError):
            self._unreachable.set()
        else:
            self._unreachable.clear()

    def _note_success(self) -> None:
        self._unreachable.clear()
        self._good_rounds += 1
        if self.trouble and self._good_rounds > _RECOVERY_ROUNDS:
            log.info("Redis takes reports again")
            self.trouble = None

    async def withdraw(self) -> None:
        """Leave the counts of rejects for the next owners, and take back all other reports."""
        if self._withdrawn:
            return
        self._withdrawn = True
        names, kept, own = [*self._networks], self._kept_rejects(), self._describe_worker()

        def take_back() -> None:
            self._roster.leave(own)
            with status.reporting(self._client) as pipeline:
                status.withdraw(pipeline, names)
                status.report(pipeline, {}, kept)

        with suppress(redis.RedisError, TimeoutError):
            await asyncio.wait_for(self._write(take_back), _WITHDRAW_SECONDS)

    async def survey(self, shards: list[Shard]) -> tuple[Survey, str | None]:
        """Return the state of these shards and of the workers, and any trouble with Redis.

        In that case a missing report says nothing, so its shard is `unknown` and no worker is lost.
        """
        settings, own = self._settings, self._describe_worker()
        elsewhere = [shard for shard in shards if shard.name not in self._networks]
        try:
            await self._inherit_rejects(self.read)
            found = await self.read(read_survey, self._client, settings, elsewhere, own.reported_at)
            trouble = self.trouble
        except RedisTrouble as error:
            found, trouble = Survey({}, []), str(error)
        except redis.RedisError as error:
            found, trouble = Survey({}, []), trouble_of(self._client, error)
        statuses = found.statuses
        for shard in shards:
            if shard.name in self._networks:
                statuses[shard.name] = self._networks[shard.name].status
            each = statuses.setdefault(shard.name, Status.of(shard, settings))
            if trouble and not each.owner:
                each.phase, each.reason = "unknown", trouble
        others = (each for each in found.workers if each.id != own.id)
        listed = [each for each in others if not (trouble and each.state == "lost")]
        return Survey(statuses, [own, *listed]), trouble

    async def unless_unreachable(self, start: Callable[[], Awaitable[Answer]]) -> Answer:
        """Await work that needs Redis, or raise RedisTrouble as soon as that is away."""
        if not self._unreachable.is_set():
            work = asyncio.ensure_future(start())
            failure = asyncio.create_task(self._unreachable.wait())
            try:
                await asyncio.wait([work, failure], return_when=asyncio.FIRST_COMPLETED)
                if work.done():
                    return work.result()
            finally:
                work.cancel()
                failure.cancel()
        raise RedisTrouble(self.trouble)

    async def read(self, work: Callable[..., Answer], *arguments: Any) -> Answer:
        """Call a function that reads Redis in a thread, `unless_unreachable`."""
        run = asyncio.get_running_loop().run_in_executor
        return await self.unless_unreachable(lambda: run(self._reading, work, *arguments))

    async def _write(self, work: Callable[..., Answer], *arguments: Any) -> Answer:
        return await asyncio.get_running_loop().run_in_executor(self._writing, work, *arguments)
