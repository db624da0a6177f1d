"""Numbers each combination of the values of `same` and `different`, for as long as it is in use."""

import functools
import json
import math
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from tidewalk.core.ids import Ids
from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.errors import LimitError
from tidewalk.space.compiled import Array
from tidewalk.space.records import MAX_TIME
from tidewalk.space.rules.matching import FAILS
from tidewalk.space.rules.values import as_text

MAX_LABELS = 5_000_000
MAX_VALUE_LENGTH = 256

_FEW = 1024
_STORED = TypeAdapter(list[tuple[str, ...] | None])


class Labels:
    """A label is the number of one combination. Its number decides nothing but identity."""

    def __init__(self, same: Sequence[str], different: Sequence[str]) -> None:
        self.names, self._same_count = (*same, *different), len(same)
        self._rebuild([], np.zeros(0))

    def _rebuild(self, combinations: list[tuple[str, ...] | None], last_seen: Array) -> None:
        self._combinations, self._last_seen = combinations, last_seen
        self._free = [label for label, values in enumerate(combinations) if values is None]
        self._numbers: dict[tuple[str, ...], int] = {}
        self._code_books: list[dict[Any, int]] = [{} for _ in self._parts(self.names)]
        self.codes = np.zeros((len(combinations), len(self._code_books)), np.int32)
        for label, values in enumerate(combinations):
            if values is not None:
                self._enter(label, values)
        self._hashes, self._label_by_hash = Ids(), np.zeros(0, np.uint32)
        self._seed = secrets.randbits(62)
        self._next_look = 2 * len(self._numbers) + _FEW

    def __len__(self) -> int:
        return len(self._numbers)

    def _parts(self, values: tuple[str, ...]) -> tuple[Any, ...]:
        return values[: self._same_count], *values[self._same_count :]

    def _enter(self, label: int, values: tuple[str, ...]) -> None:
        self._combinations[label], self._numbers[values] = values, label
        books = zip(self._code_books, self._parts(values), strict=True)
        self.codes[label] = [book.setdefault(part, len(book)) for book, part in books]

    def give(self, pings: Array, columns: list[pl.Series]) -> int:
        """Label each ping, with FAILS if a value is blank or too long. Returns how many fail."""
        # Only a row whose hash is new becomes text. The seed is secret, so that nobody can choose
        # values that collide, and by chance two of a million do so once in 30 million such sets.
        hashes = functools.reduce(
            np.add,
            (
                column.to_frame()
                .hash_rows(self._seed + hash((place, column.dtype)) % 2**62)
                .to_numpy()
                for place, column in enumerate(columns)
            ),
        )
        known = len(self._hashes)
        slots = self._hashes.admit(hashes.view(np.int64))
        if len(self._hashes) > known:
            rows = np.flatnonzero(slots >= known)
            rows = rows[np.unique(slots[rows], return_index=True)[1]]
            values = (map(as_text, column.gather(rows).to_list()) for column in columns)
            self._label_by_hash = grown(self._label_by_hash, len(self._hashes))
            new = list(map(self._label, zip(*values, strict=True)))
            self._label_by_hash[known : len(self._hashes)] = new
        return _give(pings, slots, self._label_by_hash, self._last_seen)

    def _label(self, values: tuple[Any, ...]) -> int:
        if (label := self._numbers.get(values)) is not None:
            return label
        if None in values or max(map(len, values)) > MAX_VALUE_LENGTH:
            return FAILS
        if len(self) >= MAX_LABELS:
            raise LimitError(
                f"more than {MAX_LABELS:,} combinations of {', '.join(self.names)} are in use at "
                "once; same and different are for attributes that last, such as a route"
            )
        if not self._free:
            self._free.append(len(self._combinations))
            self._combinations.append(None)
            self._last_seen = grown(self._last_seen, len(self._combinations), -math.inf)
            self.codes = grown(self.codes, len(self._combinations))
        self._enter(label := self._free.pop(), values)
        return label

    def values(self, labels: Array) -> dict[str, Array]:
        """For each attribute, the text that it has in these labels."""
        if not self.names:
            return {}
        blank = (None,) * len(self.names)
        rows = [self._combinations[label] or blank for label in labels.tolist()]
        columns = np.array(rows, object).reshape(len(labels), len(self.names)).T
        return dict(zip(self.names, columns, strict=True))

    def release(self, before: float, in_use: Callable[[], Array]) -> None:
        """Now and then, free the labels last seen before this time, unless they are `in_use`."""
        if max(len(self), len(self._hashes) // 4) < self._next_look:
            return
        kept = self._last_seen[: len(self._combinations)] >= before
        kept[in_use()] = True
        pairs = zip(self._combinations, kept.tolist(), strict=True)
        self._rebuild([values if keep else None for values, keep in pairs], self._last_seen)

    def state(self) -> dict[str, Array]:
        text = json.dumps(self._combinations).encode()
        return {
            "rules.labels": np.frombuffer(text, np.uint8),
            "rules.last_seen": self._last_seen[: len(self._combinations)].copy(),
        }

    def restore(self, stored: StateReader) -> None:
        try:
            combinations = _STORED.validate_json(stored.array("rules.labels", np.uint8).tobytes())
        except ValidationError as error:
            raise stored.state.damaged("rules.labels is not a list of values") from error
        lengths = {len(values) for values in combinations if values is not None}
        stored.check(lengths <= {len(self.names)}, "a label has the wrong number of values")
        last_seen = stored.array("rules.last_seen", np.float64, (len(combinations),))
        stored.check_range(last_seen, -MAX_TIME, MAX_TIME, "rules.last_seen")
        self._rebuild(combinations, last_seen)
        self._next_look = _FEW  # some of these may be free by now
        stored.check(len(self) + len(self._free) == len(combinations), "two labels are alike")


@kernel
def _give(pings: Array, slots: Array, label_by_hash: Array, last_seen: Array) -> int:
    failed = 0
    for row in range(len(pings)):
        label = pings[row]["label"] = label_by_hash[slots[row]]
        if label == FAILS:
            failed += 1
        elif pings[row]["time"] > last_seen[label]:
            last_seen[label] = pings[row]["time"]
    return failed
