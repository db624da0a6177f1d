"""Sends one checkpoint's writes to its hash, in transactions of a bounded size."""

from typing import Any

from tidewalk.storage.redis.head import Head

_TRANSACTION_BYTES = 4 * 2**20
_DELETIONS_AT_A_TIME = 5_000
_ABANDONED_SECONDS = 3600


class HashWriter:
    """Writes only while the head names its generation, and raises Overtaken after that."""

    def __init__(self, head: Head, generation: str, hash_key: str, is_new: bool) -> None:
        self._head, self._generation, self._is_new = head, generation, is_new
        self._waiting: dict[str, bytes | memoryview] = {}
        self._waiting_bytes = 0
        self.hash_key = hash_key
        self.fields: list[str] = []  # all that were put

    def put(self, field: str, value: bytes | memoryview) -> None:
        self.fields.append(field)
        self._waiting[field] = value
        self._waiting_bytes += len(value)
        if self._waiting_bytes >= _TRANSACTION_BYTES:
            self.flush()

    def flush(self) -> None:
        def write(pipeline: Any) -> None:
            pipeline.hset(self.hash_key, mapping=self._waiting)
            if self._is_new:
                # This clears up if the writer dies and the head is lost as well.
                pipeline.expire(self.hash_key, _ABANDONED_SECONDS)

        if self._waiting:
            self._head.run_as_writer(self._generation, write)
        self._waiting, self._waiting_bytes = {}, 0

    def delete(self, fields: list[str]) -> None:
        for part in in_parts(fields):
            self._delete_part(part)

    def _delete_part(self, fields: list[str]) -> None:
        self._head.run_as_writer(
            self._generation, lambda pipeline: pipeline.hdel(self.hash_key, *fields)
        )


def in_parts(fields: list[str]) -> list[list[str]]:
    """Cut a list of fields into parts that Redis deletes without a long pause."""
    starts = range(0, len(fields), _DELETIONS_AT_A_TIME)
    return [fields[start : start + _DELETIONS_AT_A_TIME] for start in starts]
