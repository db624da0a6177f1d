"""The calls that a step makes on a space's engine, and their form in the journal."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import RecurringIds
from tidewalk.core.state import State
from tidewalk.input_rules.times import Seconds
from tidewalk.runtime.processor import pack_json, unpack_json
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.tables import Results
from tidewalk.space.tracks.clock import Delivery


class Push(NamedTuple):
    ids: list[str] | RecurringIds
    times: NDArray[np.float64]
    position: dict[str, NDArray[np.float64]]  # lat and lon, or x and y
    delivery: Delivery
    attributes: Mapping[str, list[Any]] = {}

    @classmethod
    def of_nothing(cls, wall: float, waited: float) -> "Push":
        """The call that lets real time pass."""
        return cls([], np.zeros(0), {}, Delivery(wall, wall, waited, "sequence"))

    def part(self, first: int, stop: int) -> "Push":
        """The call for these rows alone. The clock passes no merged ping that is left for later."""
        rows, delivery = slice(first, stop), self.delivery
        if delivery.order == "merged":
            delivery = delivery._replace(floor=float(self.times[stop:].min(initial=delivery.floor)))
        return Push(
            self.ids[rows],  # type: ignore[arg-type]
            self.times[rows],
            {axis: column[rows] for axis, column in self.position.items()},
            delivery._replace(waited=0.0) if first else delivery,
            {name: column[rows] for name, column in self.attributes.items()},
        )

    def make(self, engine: ProximityNetwork) -> Results:
        # A journal may hold times too large to be right, which must stay rejected.
        columns = {"id": self.ids, "time": Seconds(self.times), **self.position}
        return engine.receive(columns | {"attributes": self.attributes}, self.delivery)


class Advance(NamedTuple):
    watermark: float
    written: float
    flush: bool = False

    def make(self, engine: ProximityNetwork) -> Results:
        return engine.advance(Seconds(self.watermark), self.flush, self.written)


Call = Push | Advance


def to_entry(calls: list[Call], meta: dict[str, Any]) -> State:
    listed: list[dict[str, Any]] = []
    arrays: dict[str, Any] = {}
    for index, call in enumerate(calls):
        if isinstance(call, Advance):
            listed.append(call._asdict())
            continue
        listed.append({"axes": list(call.position), "delivery": call.delivery._asdict()})
        parts = {"id": pack_json(call.ids), "time": call.times, **call.position}
        if call.attributes:
            parts["attributes"] = pack_json(list(call.attributes.items()))
        arrays |= {f"{index}.{name}": array for name, array in parts.items()}
    return State(meta | {"calls": listed}, arrays)


def calls_of(entry: State) -> list[Call]:
    def push(index: int, axes: list[str], delivery: dict[str, Any]) -> Push:
        ids, times, *position = (entry.arrays[f"{index}.{name}"] for name in ("id", "time", *axes))
        by_axis = dict(zip(axes, position, strict=True))
        packed = entry.arrays.get(f"{index}.attributes")
        attributes = {} if packed is None else dict(unpack_json(packed))
        return Push(unpack_json(ids), times, by_axis, Delivery(**delivery), attributes)

    listed = enumerate(entry.meta["calls"])
    return [push(index, **call) if "axes" in call else Advance(**call) for index, call in listed]
