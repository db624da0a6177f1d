"""Brings a stored state from the format that it was written in up to the current one."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tidewalk.core.state import State
from tidewalk.errors import InputError

Migration = Callable[[State], State]
"""Turns a state of one format into the next. It leaves its argument as it is, and passes on the
keys that it does not know, since the service stores its own beside an engine's."""


class StateFormat(NamedTuple):
    """A kind of state and its history: `migrations[0]` leads from format 1 to 2, and so on."""

    kind: str
    migrations: tuple[Migration, ...] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def header(self) -> dict[str, Any]:
        """The keys with which the `meta` of a newly written state begins."""
        return {"kind": self.kind, "format": self.version}

    def upgrade(self, state: State) -> State:
        """The same state in the current format. Raises InputError if it cannot be read."""
        state.require(self.kind, self.version)
        for version in range(state.meta["format"], self.version):
            try:
                meta, arrays = self.migrations[version - 1](state)
            except InputError:
                raise
            except (LookupError, TypeError, ValueError) as error:
                raise state.damaged(f"it does not follow format {version} ({error!r})") from error
            state = State(meta | {"format": version + 1}, arrays)
        return state
