"""Reads what all workers have reported, and says why a network has no report."""

from typing import Any, NamedTuple

from tidewalk.core.shards import Shard
from tidewalk.runtime import rejects
from tidewalk.runtime.roster import Roster, WorkerStatus
from tidewalk.runtime.status import Status, read_statuses, rejects_key
from tidewalk.runtime.whole_status import whole_status
from tidewalk.settings.worker import Settings

_RECENT_SECONDS = 300  # after which a network may have had other owners since


class Survey(NamedTuple):
    statuses: dict[str, Status]  # by the name of the shard
    workers: list[WorkerStatus]

    def networks(self, settings: Settings) -> list[Status]:
        """Return each network's status as a whole. The survey must have every shard."""
        return [
            whole_status([self.statuses[shard.name] for shard in settings.shards(name)])
            for name in settings.networks
        ]


def read_survey(client: Any, settings: Settings, shards: list[Shard], now: float) -> Survey:
    """Blocks, and raises RedisError."""
    workers = Roster(client, settings.kafka_group).read(now)
    statuses = dict(zip(shards, read_statuses(client, settings, shards), strict=True))
    if unowned := [shard for shard in shards if not statuses[shard].owner]:
        kept = client.mget([rejects_key(shard.name) for shard in unowned])
        for shard, its_rejects in zip(unowned, kept, strict=True):
            statuses[shard].reason = _why_unowned(shard, workers, now)
            rejects.inherit(statuses[shard], its_rejects)
    return Survey({shard.name: status for shard, status in statuses.items()}, workers)


def _why_unowned(shard: Shard, workers: list[WorkerStatus], now: float) -> str:
    states = {each.state for each in workers}
    if trouble := next(filter(None, (each.kafka_trouble for each in workers)), None):
        outlook = f"{trouble}, and a worker needs it to take a network"
    elif states & {"working", "standby"}:
        outlook = "a worker that has it in its settings takes it within seconds"
    elif "starting" in states:
        outlook = "a worker is starting, and on its first run compiles the engines"
    else:
        outlook = "start `tidewalk serve`"
    for worker in workers:
        owned = worker.networks.get(shard.network)
        just_lost = worker.state == "lost" and worker.reported_at > now - _RECENT_SECONDS
        if just_lost and owned is not None and shard.index in (owned or [0]):
            return f"the worker {worker.name} was lost while it ran this; {outlook}"
    return outlook
