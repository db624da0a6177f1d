"""Makes users' text safe to show."""


def printable(text: str) -> str:
    """Escape control characters and line breaks, as Python's literals do."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
