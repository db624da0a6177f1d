"""The errors that users are meant to read. Each names its cause in one line."""


class TidewalkError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""


class InputError(TidewalkError, ValueError):
    """An argument, setting or file that cannot be used."""


class LimitError(TidewalkError):
    """Input past a stated limit."""


class MissingExtra(TidewalkError):
    """An optional dependency is not installed."""

    def __init__(self, user: str, extra: str) -> None:
        super().__init__(user, extra)

    def __str__(self) -> str:
        user, extra = self.args
        return f"{user} needs the extra `{extra}`; in tidewalk's folder: pip install '.[{extra}]'"


class Halt(TidewalkError):
    """A network of the service must stop until an operator acts, as trying again would not help."""

    @classmethod
    def until_reset(cls, cause: str) -> "Halt":
        return cls(f"{cause}; `tidewalk reset` starts the network again from nothing")
