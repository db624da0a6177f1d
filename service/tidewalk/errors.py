"""The errors that users are meant to read. Each names its cause in one line."""


class TidewalkError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""


class InputError(TidewalkError, ValueError):
    """An argument, setting or file that cannot be used."""


class LimitError(TidewalkError):
    """Input past a stated limit."""


class Halt(TidewalkError):
    """A network of the service must stop until an operator acts, as trying again would not help."""

    @classmethod
    def until_reset(cls, cause: str) -> "Halt":
        return cls(f"{cause}; `tidewalk reset` starts the network again from nothing")
