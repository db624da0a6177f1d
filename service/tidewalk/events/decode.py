"""Decodes input messages into valid events, and gives a reason for each one that is not valid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from tidewalk.core.byte_strings import ByteStrings, Strings
from tidewalk.errors import InputError
from tidewalk.events.decoded import Decoded, Fault
from tidewalk.events.kinds import EventKind, Mask
from tidewalk.events.scanning import Scanner
from tidewalk.events.validation import events_in, validated


class Decoder:
    """Reads each message apart from the others, so two broken ones never fuse into a valid one.

    Messages whose events are all certainly valid are read as columns. pydantic takes the others
    one by one. No event may fit two of the definitions.

    `to_json` turns another format into JSON, and raises InputError for a message that it cannot.
    With `takes_null` it is also given the null and empty messages, as no bytes.
    """

    def __init__(
        self,
        definitions: Sequence[type],
        fields: Mapping[Any, str],
        max_bytes: int,
        to_json: Callable[[bytes], bytes] | None = None,
        takes_null: bool = False,
        attributes: Sequence[str] = (),
    ) -> None:
        self._definitions = definitions
        self._kinds = [EventKind(definition, fields, attributes) for definition in definitions]
        self._scanner = Scanner(
            path for kind in self._kinds for field in kind.fields for path in field.paths
        )
        self._max_bytes = max_bytes
        self._to_json, self._takes_null = to_json, takes_null

    def decode(self, values: Strings) -> Decoded:
        if not values:  # as in most steps of an idle network
            none = np.zeros(0, np.int64)
            return Decoded(self._definitions, none, none, none, {})
        faults: list[Fault] = []
        texts = self._as_json(ByteStrings.of(values), faults)
        parts, done = self._read_columns(texts)
        rest = np.flatnonzero(~done & (texts.sizes >= 0)).tolist()
        decoded = Decoded.merged([*parts, *self._read_singly(texts, rest, faults)])
        decoded.faults = sorted(faults, key=attrgetter("message"))
        return decoded

    def _as_json(self, values: ByteStrings, faults: list[Fault]) -> ByteStrings:
        """Return the messages as JSON, with None for those that have a fault already."""
        sizes, texts = values.sizes, list[bytes | None]()
        unfit = (sizes > self._max_bytes) | ((sizes <= 0) & (not self._takes_null))
        faults += [Fault(row, None, self._why_unfit(sizes[row])) for row in _rows(unfit)]
        if not self._to_json:
            return ByteStrings(values.data, values.starts, np.where(unfit, -1, sizes))
        for row, (value, is_unfit) in enumerate(zip(values, unfit.tolist(), strict=True)):
            try:
                texts.append(None if is_unfit else self._to_json(value or b""))
            except InputError as error:
                texts.append(None)
                faults.append(Fault(row, None, str(error)))
        return ByteStrings.of(texts)

    def _why_unfit(self, size: int) -> str:
        if size <= 0:
            return "the message is null" if size else "the message is empty"
        limit = f"max_message_bytes is {self._max_bytes:,}"
        return f"the message is too large: {size:,} bytes, and {limit}"

    def _read_columns(self, texts: ByteStrings) -> tuple[list[Decoded], Mask]:
        """Return the events of the messages that are certainly valid, and which those are."""
        (cells, done), parts = self._scanner.scan(texts), list[Decoded]()
        for index, kind in enumerate(self._kinds):
            fits, columns = kind.read(texts.data, cells, self._scanner.nodes)
            kinds = np.full(len(fits), index)
            part = Decoded(self._definitions, kinds, cells.message, cells.item, columns)
            if fits.all():
                return [*parts, part], done
            if fits.any():
                parts.append(part.take(fits))
                cells = cells.take(np.flatnonzero(~fits))
        done[cells.message] = False
        return [part.take(done[part.message]) for part in parts], done

    def _read_singly(
        self, texts: ByteStrings, rows: list[int], faults: list[Fault]
    ) -> Iterator[Decoded]:
        by_kind: list[list[Any]] = [[] for _ in self._kinds]
        for row in rows:
            try:
                events = list(events_in(texts[row] or b""))
            except InputError as error:
                faults.append(Fault(row, None, str(error)))
                continue
            for item, text in events:
                try:
                    index, event = validated(text, self._kinds)
                    by_kind[index].append((index, row, -1 if item is None else item, event))
                except InputError as error:
                    faults.append(Fault(row, item, str(error)))
        for index, (kind, found) in enumerate(zip(self._kinds, by_kind, strict=True)):
            if found or not index:
                kinds, message, items = np.array([each[:3] for each in found], int).reshape(-1, 3).T
                columns = kind.columns_of([each[3] for each in found])
                yield Decoded(self._definitions, kinds, message, items, columns)


def _rows(mask: Mask) -> list[int]:
    rows: list[int] = np.flatnonzero(mask).tolist()
    return rows
