"""A shard is the part of a network that one task runs. Most networks have only one."""

from dataclasses import dataclass
from typing import Any

MAX_SHARDS = 256


@dataclass(frozen=True)
class Shard:
    """Has every `count`th partition of its network's input, from the partition `index` on."""

    network: str
    index: int = 0
    count: int = 1

    @property
    def name(self) -> str:
        """Names its journal and its keys in Redis, which are of no use under another count."""
        return f"{self.network}.{self.index}-of-{self.count}" if self.is_part else self.network

    @classmethod
    def named(cls, name: str) -> "Shard":
        network, _, part = name.partition(".")
        return cls(network, *map(int, part.split("-of-"))) if part else cls(network)

    @classmethod
    def all_of(cls, network: str, count: int) -> list["Shard"]:
        return [cls(network, index, count) for index in range(count)]

    @property
    def is_part(self) -> bool:
        """Whether its network has other shards."""
        return self.count > 1

    def partitions(self, topic_partitions: int) -> range:
        """Its own among so many. Everything in a task numbers these from 0."""
        return range(self.index, topic_partitions, self.count)

    def partition(self, own_number: Any) -> Any:
        """The topic's number for one of its partitions, or for an array of them."""
        return own_number * self.count + self.index

    def unique(self, own_id: Any) -> Any:
        """Turn an id from 1, or an array of them, into one that no other shard gives. 0 stays."""
        return (self.partition(own_id - 1) + 1) * (own_id > 0)


WHOLE = Shard("")  # for a topic of which every partition is meant
