"""Users' ids, and the dense slots that kernels know them by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.lists import grown
from tidewalk.errors import InputError


class Ids:
    """Ids are strings or integers, and 7 and "7" are one id. Released slots are used again."""

    def __init__(self) -> None:
        self._slots: dict[str, int] = {}
        self._names: NDArray[Any] = np.zeros(0, object)
        self._free: list[int] = []
        self.numeric = True  # while every id was given as an integer

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def slot_count(self) -> int:
        """One more than the highest slot ever given out."""
        return len(self._slots) + len(self._free)

    def find(self, ids: Any) -> NDArray[np.int32]:
        """The slot of each id, or -1."""
        return np.array([self._slots.get(str(name), -1) for name in _listed(ids)], np.int32)

    def admit(self, ids: Any) -> NDArray[np.int32]:
        """The slot of each id, new ones included."""
        given = _listed(ids)
        self.numeric &= not any(isinstance(name, str) for name in given)
        return np.array([self._admit(str(name)) for name in given], np.int32)

    def _admit(self, name: str) -> int:
        if name not in self._slots:
            slot = self._free.pop() if self._free else len(self._slots)
            self._slots[name] = slot
            self._names = grown(self._names, slot + 1, "")
            self._names[slot] = name
        return self._slots[name]

    def release(self, slots: NDArray[Any]) -> None:
        for slot in slots.tolist():
            del self._slots[self._names[slot]]
            self._names[slot] = ""
            self._free.append(slot)

    def texts(self, slots: NDArray[Any]) -> NDArray[Any]:
        """The ids in these slots, as strings."""
        return self._names[slots]

    def names(self, slots: NDArray[Any]) -> NDArray[Any]:
        """The ids in these slots: integers if all were given so, and strings otherwise."""
        return self._names[slots].astype(np.int64) if self.numeric else self._names[slots]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The stored form: slot i's id is UTF-8 `text` up to `ends[i]`, and empty if free."""
        encoded = [name.encode() for name in self._names[: self.slot_count]]
        return {
            "ids.text": np.frombuffer(b"".join(encoded), np.uint8),
            "ids.ends": np.cumsum([len(name) for name in encoded], dtype=np.int64),
            "ids.free": np.array(self._free, np.int32),
            "ids.numeric": np.array([self.numeric]),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> "Ids":
        ids = cls()
        text, ends = arrays["ids.text"].tobytes(), arrays["ids.ends"].tolist()
        names = [text[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]
        ids._names = np.array(names, object)
        ids._slots = {name: slot for slot, name in enumerate(names) if name}
        ids._free = arrays["ids.free"].tolist()
        ids.numeric = bool(arrays["ids.numeric"][0])
        return ids


def _listed(ids: Any) -> list[Any]:
    given = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    for name in given:
        if name == "" or isinstance(name, bool) or not isinstance(name, str | int | np.integer):
            raise InputError(f"an id is an integer or a string that is not empty, not {name!r}")
    return given
