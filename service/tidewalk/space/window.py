"""The stretch of time that an answer about past contacts covers."""

from typing import NamedTuple

from tidewalk.space.compiled import Array
from tidewalk.space.tables import Table


class Window(NamedTuple):
    """An answer says nothing about times outside `since` to `until`, in epoch seconds."""

    since: float
    until: float
    settled_time: float  # late pings can still add contacts after this time
    truncated: bool  # it begins at `since` only because earlier contacts are no longer kept


class WindowedTable(Table):
    """A table whose `window` says which times its rows were looked for in."""

    def __init__(self, name: str, *arrays: Array, window: Window) -> None:
        super().__init__(name, *arrays)
        self.window = window

    def __repr__(self) -> str:
        since, until, _, truncated = self.window
        dropped = "; earlier contacts are no longer kept" if truncated else ""
        return f"{super().__repr__()[:-1]}, from {since:.0f} to {until:.0f}{dropped}>"
