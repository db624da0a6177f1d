"""Decoded columns as plain rows."""


def events_of(decoded):
    """Each event's fields, without the blank ones."""
    columns = {name: column.tolist() for name, column in sorted(decoded.columns.items())}
    rows = ({name: column[row] for name, column in columns.items()} for row in range(len(decoded)))
    return [{k: v for k, v in row.items() if v is not None and v == v} for row in rows]
