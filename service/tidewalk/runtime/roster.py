"""The list of workers in Redis, which also remembers those that ended without a clean shutdown."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tidewalk.runtime.status import LIFETIME_SECONDS
from tidewalk.storage.redis.client import key

_LOST_SECONDS = 24 * 3600  # for which a lost worker stays on the list
_MAX_LOST = 10


class WorkerStatus(BaseModel):
    name: str
    state: Literal["starting", "working", "standby", "lost"] = Field(
        description="A lost worker has stopped reporting without a clean shutdown."
    )
    networks: dict[str, list[int]] = Field(
        description="Those that it owns, or last did, each with its shards if it has several."
    )
    started_at: float
    reported_at: float
    kafka_trouble: str | None = Field(description="Which brokers do not answer it.")

    @property
    def id(self) -> str:
        """A container that is restarted has the same name again."""
        return f"{self.name}@{self.started_at}"


class Roster:
    """The workers of one consumer group. Calls block.

    An entry counts as lost once a key beside it has expired, so no two clocks need agree.
    """

    def __init__(self, client: Any, group: str) -> None:
        self._client, self._key = client, key("", "workers", group)

    def sign(self, pipeline: Any, worker: WorkerStatus) -> None:
        pipeline.set(self._alive_key(worker), "", ex=LIFETIME_SECONDS)
        pipeline.hset(self._key, worker.id, worker.model_dump_json())
        pipeline.expire(self._key, _LOST_SECONDS)

    def leave(self, worker: WorkerStatus) -> None:
        self._client.hdel(self._key, worker.id)

    def read(self, now: float) -> list[WorkerStatus]:
        """Return the live workers by name, and then those that were lost most recently."""
        return self._listed_and_outdated(now)[0]

    def prune(self, now: float) -> None:
        if outdated := self._listed_and_outdated(now)[1]:
            self._client.hdel(self._key, *(each.id for each in outdated))

    def _listed_and_outdated(self, now: float) -> tuple[list[WorkerStatus], list[WorkerStatus]]:
        workers = list(map(WorkerStatus.model_validate_json, self._client.hvals(self._key)))
        signs = self._client.mget(list(map(self._alive_key, workers))) if workers else []
        for worker, sign in zip(workers, signs, strict=True):
            if sign is None:
                worker.state, worker.kafka_trouble = "lost", None
        live = sorted((each for each in workers if each.state != "lost"), key=lambda w: w.name)
        lost = sorted((each for each in workers if each not in live), key=lambda w: -w.reported_at)
        recent = min(sum(each.reported_at > now - _LOST_SECONDS for each in lost), _MAX_LOST)
        return live + lost[:recent], lost[recent:]

    def _alive_key(self, worker: WorkerStatus) -> str:
        return f"{self._key}:{worker.id}"
