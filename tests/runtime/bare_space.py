"""A space's processor and agent with nothing around them: a test decides what each fetch brings."""

import json
import math
from collections import defaultdict
from types import SimpleNamespace

from tests.runtime.rig import NAME
from tests.runtime.stand_ins import EPOCH, FakeClock, MemoryKafka
from tidewalk.agents.space.agent import update_space
from tidewalk.agents.space.processor import SpaceProcessor
from tidewalk.core.state import unpack
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.reader import Batch, End, Position
from tidewalk.storage.kafka.records import Records


class BareSpace:
    def __init__(self, partitions, wall=EPOCH, **options):
        self._options = {"radius": 50, "max_gap": 300, "centrality_seconds": 600} | options
        self.time = FakeClock()
        self.time.now = wall - EPOCH
        self._kafka = MemoryKafka(self.time)
        self.logs = [self._kafka.logs["pings", index] for index in range(partitions)]
        self.uncommitted = {}  # by partition, the offset at which an open transaction begins
        self.silent = set()  # the partitions whose broker does not answer
        self.consumed, self.steps, self._outputs = [], 0, defaultdict(list)
        self._checkpoint, self._journal = None, []
        self.restart()

    def send(self, partition, *events):
        for event in events:
            value = event if isinstance(event, bytes) else json.dumps(event).encode()
            self._kafka.append("pings", None, value, partition)

    def checkpoint(self):
        if self.processor.position:
            self._checkpoint, self._journal = self.processor.state(), []

    def restart(self, **changed):
        """Go on as a successor does, from the checkpoint and the journal."""
        self._options |= changed
        self._settings = Settings.model_validate({"spaces": {NAME: self._options}})
        self.processor = SpaceProcessor(NAME, self._settings, self.time.clock)
        if self._checkpoint:
            self.processor.restore(self._checkpoint)
        for entry in self._journal:
            self.processor.replay(SimpleNamespace(body=unpack(entry), format=2))
        self.processor.resume()
        position = self.processor.position
        self._fetched = list(position.offsets) if position else [0] * len(self.logs)

    def step(self, seconds=0.0, size=lambda: 10**9):
        """Let time pass, and work on a fetch of up to `size()` messages from each partition."""
        self.time.now += seconds
        records, lag, ends = [], 0, []
        for index, log in enumerate(self.logs):
            start, stable = self._fetched[index], self.uncommitted.get(index, len(log))
            if index not in {*self.silent, *self.processor.paused_partitions}:
                self._fetched[index] = min(start + size(), stable)
            records += log[start : self._fetched[index]]
            lag += stable - self._fetched[index]
            ends.append(End(start, math.inf) if index in self.silent else End(len(log), 0.0))
        fetched = Batch(Records.of(records), Position("id", self._fetched[:]), lag, ends)
        batch = self.processor.select(fetched)
        if transaction := self.processor.conclude(batch, update_space(self.processor, batch)):
            self.steps += 1
            self.consumed += batch.records
            self._journal.append(transaction.entry)
            for messages in transaction.outputs:
                self._outputs[messages.suffix] += messages.values
        is_json = self._settings.spaces[NAME].format == "json"
        return [json.loads(record.value) if is_json else record.value for record in batch.records]

    @property
    def unconsumed(self):
        return sum(map(len, self.logs)) - len(self.consumed)

    def read(self, suffix):
        return list(map(json.loads, self._outputs[suffix]))
