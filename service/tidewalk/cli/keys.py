"""The keys by which `replay` divides a file among a network's shards."""

from collections.abc import Iterable

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.read.schemas import ATTRIBUTE
from tidewalk.files.words import counted
from tidewalk.settings.networks import NetworkSettings
from tidewalk.storage.kafka.send import KEY, partitions_of


class Keys:
    def __init__(
        self,
        name: str,
        network: NetworkSettings,
        column: str | None = None,
        partitioner: str | None = None,
    ) -> None:
        if network.shards > 1 and not column:
            raise InputError(
                f"{name} has shards, so give --key COLUMN, with the column that says which part "
                "each row belongs to, such as its city"
            )
        self._name, self._network = name, network
        self.columns = [column] if column else []
        self.partitioner = partitioner if network.shards > 1 else None

    def of(self, batch: pl.DataFrame) -> list[pl.Series]:
        """The column KEY for a batch of the file, if there is one."""
        return [batch[ATTRIBUTE + column].alias(KEY) for column in self.columns]

    def check(self, batches: Iterable[pl.DataFrame], *ids: str) -> None:
        """Refuse keys that would halt the network. `ids` are the columns that hold ids."""
        if not self.partitioner:
            return
        blank, same, (column,) = 0, set(ids), self.columns
        for batch in batches:
            (keys,) = self.of(batch)
            blank += keys.null_count()
            same = {each for each in same if keys.equals(batch[each].cast(pl.String))}
        if blank:
            raise InputError(f"nothing was sent: {column} is blank in {counted(blank, 'row')}")
        if same and self._network.check_keys:
            raise InputError(
                f"nothing was sent: {column} is each row's {min(same)}, so the shards of "
                f"{self._name} would part what belongs together; key by what never meets"
            )

    def shards_of(self, batch: pl.DataFrame, partitions: int) -> pl.Series:
        """Each row's shard, on a topic with so many partitions."""
        if not self.partitioner:
            return pl.zeros(len(batch), pl.Int64, eager=True)
        (keys,) = self.of(batch)
        return partitions_of(keys, self.partitioner, partitions) % self._network.shards
