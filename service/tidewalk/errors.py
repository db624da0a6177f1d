"""The errors that users are meant to read. Each names its cause in one line."""


class TidewalkError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""


class InputError(TidewalkError, ValueError):
    """An argument, setting or file that cannot be used."""


class LimitError(TidewalkError):
    """Input past a stated limit."""
