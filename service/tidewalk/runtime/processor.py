"""The base of every processor: an engine, with all that the service must store to go on with it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel

from tidewalk.core.clock import Clock
from tidewalk.core.migrations import StateFormat
from tidewalk.core.shards import Shard
from tidewalk.core.state import State, pack
from tidewalk.events.decoded import Decoded, Fault
from tidewalk.events.encode import MAX_VALUE_BYTES, Messages, Output, rejections
from tidewalk.events.outputs import Rejected
from tidewalk.runtime.formats import decoder_for, prefix_header, require_right_registry
from tidewalk.runtime.keying import KeyCheck
from tidewalk.runtime.memory import MemoryGuard
from tidewalk.runtime.migrations import upgrade_service_state
from tidewalk.runtime.rejects import Tally, tally
from tidewalk.runtime.stored_settings import Configuration, StoredSettings
from tidewalk.settings.worker import Settings
from tidewalk.storage.journal import Entry
from tidewalk.storage.kafka.reader import Batch, Position, SkippableHalt
from tidewalk.storage.kafka.records import NO_RECORDS, Records

_OWN_ARRAYS = "service."  # sets the processor's arrays apart from the engine's


class Result(NamedTuple):
    """What an agent made of a batch."""

    entry: State  # all that `_redo` needs to do the step again
    events: int = 0
    faults: Sequence[Fault] = ()
    outputs: Sequence[Output] = ()
    # For compacted topics, where a repeat does no harm: these follow in later transactions.
    afterwards: Iterable[Messages] = ()
    # For `rejected`: events of earlier batches that the engine has given up, and their number.
    dropped: Sequence[Rejected] = ()
    dropped_events: int = 0


class Transaction(NamedTuple):
    """A result that is ready to be committed, with its packed journal entry and its rejects."""

    result: Result
    entry: bytes
    outputs: list[Output]  # the result's, and the rejects
    rejects: Tally


def pack_json(rows: list[Any] | NDArray[Any]) -> NDArray[np.uint8]:
    return np.frombuffer(orjson.dumps(rows, default=np.ndarray.tolist), np.uint8)


def unpack_json(packed: NDArray[np.uint8]) -> list[Any]:
    rows: list[Any] = orjson.loads(packed.tobytes())
    return rows


def skip_reason(error: Exception) -> str:
    return f"skipped by an operator: {str(error).partition(';')[0]}"


class Processor(ABC):
    """Holds one shard's engine and its position in the input. Each kind of network has a subclass.

    Its methods block, so they run in the network's thread. After any exception its state is
    unknown, and it must be discarded.
    """

    EVENTS: ClassVar[tuple[type, ...]]
    KEY_CHECK: ClassVar[type[KeyCheck]]
    OPTIONS: ClassVar[type[BaseModel]]
    UNSTORED_OPTIONS: ClassVar[tuple[str, ...]] = ()
    STEP_FORMAT: ClassVar[StateFormat]
    STATE_FORMAT: ClassVar[StateFormat]

    def __init__(self, name: str, settings: Settings, clock: Clock) -> None:
        self.name, self.clock, self.shard = name, clock, Shard.named(name)
        name = self.shard.network
        self.position: Position | None = None
        self.start: Position | None = None  # where a reset had it begin, if not at the oldest
        self._configuration = self._configure(name, settings)
        self._settings = self._configuration.for_new_network
        self._settings_journalled = self._has_stored_state = False
        self._network = settings.network(name)
        self.passed_over: Counter[str] = Counter()  # input that is neither used nor wrong, by cause
        self._decoder = decoder_for(self._events(), settings, name, self.passed_over)
        self._doubts_registry = bool(prefix_header(settings, name))  # until it has given an event
        checks_keys = self.shard.is_part and self._network.check_keys
        self.key_check = self.KEY_CHECK(self.shard, clock) if checks_keys else None
        self.memory: MemoryGuard | None = None
        self._state_bytes = 0  # of the last copy
        self.max_rejected_bytes = MAX_VALUE_BYTES  # of one message on that topic
        self.engine = self._new_engine(self._settings.options)

    # What each kind supplies.

    @classmethod
    @abstractmethod
    def warm_up(cls, name: str, settings: Settings) -> None:
        """Compile the kernels that this network will run, or load them from the cache."""

    @abstractmethod
    def _new_engine(self, options: dict[str, Any]) -> Any:
        """Make an empty engine."""

    @abstractmethod
    def _restored_engine(self, state: State, changeable: dict[str, Any]) -> Any:
        """Make an engine from a state, with these options in place of the stored ones."""

    @abstractmethod
    def _redo(self, entry: State, written_in: int) -> None:
        """Apply a result's entry again. It was migrated from the journal format `written_in`."""

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether something will fall due without further input."""

    @property
    def paused_partitions(self) -> Collection[int]:
        """The partitions of the input that should not be read for now."""
        return ()

    @property
    def held_records(self) -> Records:
        """The messages that `select` has kept for later."""
        return NO_RECORDS

    @property
    def watermark(self) -> float | None:
        """The time before which events are late, if there is one."""
        return None

    @property
    def starts_with_state(self) -> bool:
        """Whether `resume` has filled the engine with a state that the journal lacks."""
        return False

    @property
    def size(self) -> int:
        """About how many bytes the engine holds."""
        return self._state_bytes

    def _events(self) -> tuple[type, ...]:
        """Return the definitions of the events that the network takes."""
        return self.EVENTS

    def _prepare_to_skip(self, past_limit: bool) -> Sequence[Output]:
        """Drop whatever depends on input that is skipped, or would halt the network again."""
        return []

    def _dropped_by(self, halt: SkippableHalt) -> tuple[list[Rejected], int]:
        """Return the record of the events that `_prepare_to_skip` will drop, and their number."""
        return [], 0

    def _engine_state(self) -> State:
        """Return a copy of the engine's state, in the form that a checkpoint should have."""
        state: State = self.engine.state()
        return state

    def _own_state(self) -> State:
        """Return what the subclass must store beside the engine's state."""
        return State({}, {})

    def _restore_own(self, state: State) -> None:  # noqa: B027
        """Take back what `_own_state` returned."""

    def base(self, state: State) -> State:
        """Return the part of a state that cannot be computed again, for a base in the journal."""
        return state

    def summary(self) -> dict[str, Any]:
        """Return figures for the network's status."""
        return {"engine": self.engine.stats(), "busy": self.busy}

    # Taking steps.

    def select(self, fetched: Batch) -> Batch:
        """Return the messages to work on now, in their order. Others may be kept for later."""
        return fetched

    def decode(self, batch: Batch) -> Decoded:
        """Validate a batch's messages, and return their events and faults."""
        decoded = self._decoder.decode(batch.records.values)
        self._doubts_registry &= not decoded
        if self._doubts_registry:
            require_right_registry(batch.records.values, decoded)
        if self.key_check and batch.records.keys:
            return self.key_check.check(batch.records.keys, decoded)
        return decoded

    def require_memory(self, more: int = 0) -> None:
        """Raise Halt if the worker has no room for the engine, and for so many more bytes."""
        if self.memory:
            self.memory.require(self.name, self.size, more)

    def conclude(self, batch: Batch, result: Result | None) -> Transaction | None:
        """Move past a batch, and return what must be committed for it, if anything."""
        # Offsets also move over transaction markers, and would later look like expired messages.
        # A shard without input still takes a first step, so that queries find its checkpoint.
        stands_still = self.position == batch.position or not (self.position or self.shard.is_part)
        if result is None and stands_still:
            return None
        return self._transaction(batch, result or Result(State({}, {})), {})

    def skip(self, halt: SkippableHalt) -> Transaction:
        """Reject the whole batch that the network halted at."""
        faults = [Fault(index, None, skip_reason(halt)) for index in range(len(halt.batch.records))]
        past_limit, dropped = bool(halt.limit), self._dropped_by(halt)
        result = Result(State({}, {}), 0, faults, self._prepare_to_skip(past_limit), (), *dropped)
        return self._transaction(halt.batch, result, {"skipped": {"past_limit": past_limit}})

    def stand_still(self) -> Transaction:
        """Take a step that reads nothing and changes nothing."""
        assert self.position
        return self._transaction(Batch(NO_RECORDS, self.position), Result(State({}, {})), {})

    def _transaction(self, batch: Batch, result: Result, meta: dict[str, Any]) -> Transaction:
        self.position = batch.position
        meta = meta | {"position": batch.position.to_json(), "processor": result.entry.meta}
        meta |= self._bookmark() | self._keying()
        if not self._settings_journalled:
            meta["settings"] = self._settings.to_json()
            self._settings_journalled = True
        entry = pack(State(meta, result.entry.arrays))
        records = replace(batch.records, partition=self.shard.partition(batch.records.partition))
        rejected = list(rejections(records, list(result.faults), self.max_rejected_bytes))
        # Copied, since orjson leaves kilobytes to spare in each.
        values = [bytes(memoryview(orjson.dumps(each))) for each in (*result.dropped, *rejected)]
        outputs = [*result.outputs, Messages("rejected", [None] * len(values), values)]
        now = self.clock.wall()
        counted = tally(rejected, result.faults, result.dropped, result.dropped_events, now)
        return Transaction(result, entry, outputs, counted)

    def _bookmark(self) -> dict[str, Any]:
        """Return what `read_bookmark` needs beside the position, in every step and base."""
        return {"start": self.start and self.start.to_json(), "watermark": self.watermark}

    def _keying(self) -> dict[str, Any]:
        return {"keys_have_groups": self.key_check.has_groups} if self.key_check else {}

    def _restore_keying(self, meta: dict[str, Any]) -> None:
        if self.key_check:
            self.key_check.has_groups = meta.get("keys_have_groups", False)

    # Storing and recovering.

    def state(self) -> State:
        """Return everything, for the engine's `from_state`. All but a `LiveArray` is a copy."""
        assert self.position
        self.require_memory(self.size)
        engine, own = self._engine_state(), self._own_state()
        self._state_bytes = sum(array.nbytes for array in engine.arrays.values())
        service = self.STATE_FORMAT.header() | {
            "position": self.position.to_json(),
            "settings": self._settings.to_json(),
            "processor": own.meta,
            **self._bookmark(),
            **self._keying(),
        }
        arrays = {_OWN_ARRAYS + name: array for name, array in own.arrays.items()}
        return State(engine.meta | {"service": service}, engine.arrays | arrays)

    def restore(self, state: State) -> None:
        """Go back to a checkpoint or a base of any format, and to the settings that it had."""
        service = self._service_state(state)
        self._settings = self._configuration.read(service.meta["settings"])
        self.position = Position.from_json(service.meta["position"])
        self.start = (start := service.meta.get("start")) and Position.from_json(start)
        self.engine = self._restored_engine(state, self._configuration.changeable(self._settings))
        self._restore_own(State(service.meta["processor"], service.arrays))
        self._restore_keying(service.meta)
        self._has_stored_state = True

    def replay(self, step: Entry) -> None:
        """Do a journalled step again, under the settings that it was first done under."""
        meta = step.body.meta
        if "settings" in meta:
            self._switch_to(self._configuration.read(meta["settings"]))
        self.position, self._has_stored_state = Position.from_json(meta["position"]), True
        self._restore_keying(meta)
        if "skipped" in meta:
            self._prepare_to_skip(meta["skipped"]["past_limit"])
        elif meta["processor"] or step.body.arrays:
            self._redo(State(meta["processor"], step.body.arrays), step.format)

    def resume(self) -> None:
        """End the recovery, and go on under this worker's settings."""
        self._switch_to(self._configuration.going_on_from(self._settings))

    @classmethod
    def check_settings(cls, name: str, settings: Settings, meta: dict[str, Any]) -> None:
        """Raise Halt if a state with this `meta` cannot go on under these settings."""
        configuration, service = cls._configure(name, settings), cls._service_state(State(meta, {}))
        configuration.going_on_from(configuration.read(service.meta["settings"]))

    @classmethod
    def _configure(cls, name: str, settings: Settings) -> Configuration:
        return Configuration(name, settings, cls.OPTIONS, cls.UNSTORED_OPTIONS)

    @classmethod
    def _service_state(cls, state: State) -> State:
        arrays = {
            name.removeprefix(_OWN_ARRAYS): array
            for name, array in state.arrays.items()
            if name.startswith(_OWN_ARRAYS)
        }
        return upgrade_service_state(State(state.meta["service"], arrays), cls.STATE_FORMAT)

    def _switch_to(self, settings: StoredSettings) -> None:
        before, self._settings = self._settings, settings
        if settings.options == before.options:
            return
        if self._has_stored_state:
            changeable = self._configuration.changeable(settings)
            self.engine = self._restored_engine(self.engine.state(), changeable)
        else:
            # The stored value of a fixed option may not be this release's default.
            self.engine = self._new_engine(settings.options)
