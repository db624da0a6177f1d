"""Runs a space on the pings of files, and tells which of them could not be used."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import polars as pl

from tidewalk.files.locations import Location
from tidewalk.files.losses import apart_objects
from tidewalk.files.progress import with_progress
from tidewalk.files.read.pings import Pings
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.rhythms import Rhythms
from tidewalk.files.report.samples import PingSample
from tidewalk.space.losses import Loss
from tidewalk.space.network import ProximityNetwork
from tidewalk.space.options import SpaceOptions
from tidewalk.space.planar_sample import DEGREES_ADVICE
from tidewalk.space.tables import Results

_NOTES = {
    "ruled_out": "pings that the rules left out",
    "duplicates": "pings left out for repeating an id and time",
    "too_fast": "spans faster than max_speed, taken as gaps",
}


class Recording(Protocol):
    """Pings that have been read and sorted, by this process or by workers."""

    axes: tuple[str, ...]

    def __len__(self) -> int: ...
    def rhythms(self) -> Rhythms: ...
    def sample(self) -> PingSample: ...
    def results(self, options: SpaceOptions) -> Iterator[Results]: ...


class Health(Protocol):
    def stats(self) -> dict[str, float]: ...
    def losses(self) -> list[Loss]: ...
    def advice(self) -> str | None: ...


class OwnRecording(Pings):
    """A `Recording` of this process alone."""

    def __init__(
        self, paths: Sequence[Location], reader: Reader, attributes: Sequence[str]
    ) -> None:
        super().__init__(paths, reader, attributes)
        self._reader = reader

    def rhythms(self) -> Rhythms:
        return Rhythms.of(self)

    def sample(self) -> PingSample:
        sample = PingSample()
        for batch in self:
            sample.add_pings(batch)
        return sample

    def results(self, options: SpaceOptions) -> Iterator[Results]:
        space = ProximityNetwork(**options.model_dump())
        batches = with_progress("finding contacts", self, len(self))
        yield from run_through(space, batches, self._reader.rejects.add_refused)
        tell_of_losses(space, self, self._reader)


def run_through(
    space: ProximityNetwork,
    batches: Iterable[pl.DataFrame],
    refused: Callable[[pl.DataFrame, list[int], list[str]], None],
) -> Iterator[Results]:
    """Yield all that a space makes of batches of `Pings`. The rows it rejects go to `refused`."""
    for batch in batches:
        axes = ("lat", "lon") if "lat" in batch.columns else ("x", "y")
        place: dict[str, Any] = {axis: batch[axis] for axis in axes}
        results = space.push(
            batch["id"], batch["time"], **place, attributes=Pings.attributes(batch)
        )
        if (rejected := results.rejected).rows:
            refused(batch, rejected["row"].tolist(), rejected["reason"].tolist())
        yield from (results, space.advance(batch["time"][-1]))
    yield space.finish()


def tell_of_losses(space: Health, pings: Recording, reader: Reader) -> None:
    stats = space.stats()
    for name, meaning in _NOTES.items():
        if count := stats.get(name):
            reader.tell(f"{meaning}: {count:,.0f}")
    # The reader has refused degrees, unless --metres said that they are none.
    lines = [line for line in (space.advice() or "").splitlines() if line != DEGREES_ADVICE]
    for loss in space.losses():
        if loss.cause == "apart":  # the engine does not count the pings of these
            for with_count in apart_objects(pings.rhythms().objects):
                lines[lines.index(loss.message)] = with_count.message
    for line in lines:
        reader.tell("warning: " + re.sub(r"\bmax_gap(?= \d)", "--max-gap", line))
