"""Why a network stops until somebody decides how it should go on."""

from typing import TYPE_CHECKING

from tidewalk.errors import TidewalkError

if TYPE_CHECKING:
    from tidewalk.stream.intake import Batch


class Halt(TidewalkError):
    """Trying again would not help. `obstacle` is the batch that `tidewalk skip` would pass over."""

    def __init__(
        self, reason: str, obstacle: "Batch | None" = None, past_limit: bool = False
    ) -> None:
        super().__init__(reason)
        self.obstacle = obstacle
        self.past_limit = past_limit

    @classmethod
    def until_reset(cls, cause: str) -> "Halt":
        return cls(f"{cause}; `tidewalk reset` starts the network again from nothing")
