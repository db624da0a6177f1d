"""An engine as the service drives it: a batch in; a journal entry and messages out. No I/O."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from tidewalk.core.state import State
from tidewalk.events.avro import AvroToJson
from tidewalk.events.decode import Decoder, Fault
from tidewalk.events.encode import Messages, rejections
from tidewalk.events.outputs import Rejected
from tidewalk.runtime.stored_settings import Terms, refuse_changes, terms_of
from tidewalk.settings import Settings
from tidewalk.storage.kafka.reader import Batch, Position, SkippableHalt


class Work(NamedTuple):
    """What an engine made of a batch. `entry` has all that `_redo` needs to do it again."""

    entry: State
    events: int = 0
    faults: list[Fault] = []  # noqa: RUF012
    outputs: list[Messages] = []  # noqa: RUF012
    # For compacted topics, where a repeat does no harm: these follow in later transactions.
    afterwards: Iterable[Messages] = ()


class Step(NamedTuple):
    work: Work
    rejected: list[Rejected]

    @property
    def outputs(self) -> list[Messages]:
        values = [orjson.dumps(rejected) for rejected in self.rejected]
        return [*self.work.outputs, Messages("rejected", [None] * len(values), values)]


def pack_json(rows: list[Any]) -> NDArray[np.uint8]:
    return np.frombuffer(orjson.dumps(rows), np.uint8)


def unpack_json(packed: NDArray[np.uint8]) -> list[Any]:
    rows: list[Any] = orjson.loads(packed.tobytes())
    return rows


class Processor(ABC):
    """After any exception its state is unknown, and it must be discarded."""

    EVENTS: ClassVar[tuple[type, ...]]

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.position: Position | None = None
        self._wanted = self._terms = terms_of(settings, name)
        self._terms_journalled = False
        self._network = network = settings.network(name)
        registry = settings.schema_registry if network.format == "avro" else None
        to_json = AvroToJson(registry.get_secret_value()) if registry else None
        self._decoder = Decoder(self.EVENTS, network.fields, settings.max_message_bytes, to_json)
        self.engine = self._new_engine(self._terms["options"])

    @abstractmethod
    def _new_engine(self, options: dict[str, Any]) -> Any: ...

    @abstractmethod
    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> Any: ...

    @abstractmethod
    def _work(self, batch: Batch) -> Work | None:
        """Apply a batch, which may be empty. None if nothing happened."""

    @abstractmethod
    def _redo(self, entry: State) -> None:
        """Apply a step's entry again."""

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether something will fall due without further input."""

    @property
    def waiting(self) -> Collection[int]:
        """Partitions that should not be read for now."""
        return ()

    def _give_way(self, past_limit: bool) -> list[Messages]:
        """Input is being skipped: drop whatever depends on it, or would halt the network again."""
        return []

    def _own_state(self) -> State:
        """What must be stored beside the engine's state."""
        return State({}, {})

    def _restore_own(self, state: State) -> None:  # noqa: B027
        """The reverse of `_own_state`."""

    def step(self, batch: Batch) -> Step | None:
        work = self._work(batch)
        # Offsets also move over transaction markers, and would later look like expired messages.
        if work is None and self.position in (None, batch.position):
            return None
        return self._step(work or Work(State({}, {})), batch)

    def skip(self, halt: SkippableHalt) -> Step:
        """Reject the whole batch that the network halted at."""
        reason = f"skipped by an operator: {str(halt).partition(';')[0]}"
        faults = [Fault(index, None, reason) for index in range(len(halt.batch.records))]
        entry = State({"skipped_past_limit": halt.past_limit}, {})
        return self._step(Work(entry, 0, faults, self._give_way(halt.past_limit)), halt.batch)

    def _step(self, work: Work, batch: Batch) -> Step:
        self.position = batch.position
        work.entry.meta["position"] = list(batch.position)
        if not self._terms_journalled:
            work.entry.meta["terms"] = self._terms
            self._terms_journalled = True
        return Step(work, list(rejections(batch.records, work.faults)))

    def replay(self, entry: State) -> None:
        # A step is done again under the settings that it was first done under.
        self._follow(entry.meta.get("terms", self._terms))
        self.position = Position(*entry.meta["position"])
        if "skipped_past_limit" in entry.meta:
            self._give_way(entry.meta["skipped_past_limit"])
        elif entry.meta.keys() - {"position", "terms"}:
            self._redo(entry)

    def resume(self) -> None:
        """End the replay, and go on under today's settings."""
        self._follow(self._wanted)

    def _follow(self, terms: Terms) -> None:
        refuse_changes(self.name, terms, self._wanted)
        if json.dumps(terms) != json.dumps(self._terms):
            self._terms = terms
            self.engine = self._restored_engine(self.engine.state(), self._changeable())

    def _changeable(self) -> dict[str, Any]:
        options, fixed = self._terms["options"], self._terms["fixed"]
        return {name: value for name, value in options.items() if name not in fixed}

    def state(self) -> State:
        """A copy of everything, which the engine's `from_state` can read as it is."""
        assert self.position
        engine, own = self.engine.state(), self._own_state()
        service = own.meta | {"position": list(self.position), "terms": self._terms}
        arrays = {f"service.{name}": array for name, array in own.arrays.items()}
        return State(engine.meta | {"service": service}, engine.arrays | arrays)

    def restore(self, state: State) -> None:
        service = state.meta["service"]
        refuse_changes(self.name, service["terms"], self._wanted)
        self._terms, self.position = service["terms"], Position(*service["position"])
        self.engine = self._restored_engine(state, self._changeable())
        arrays = {name.removeprefix("service."): array for name, array in state.arrays.items()}
        self._restore_own(State(service, arrays))

    def base(self, state: State) -> State:
        """The part of a state that cannot be computed again."""
        return state

    def summary(self) -> dict[str, Any]:
        """Figures for the network's status."""
        return {"engine": self.engine.stats()}
