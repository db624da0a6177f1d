"""What a user can say about how files are to be read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name."""

    fields: tuple[str, ...] = ()
    time_format: str | None = None
    time_zone: str = "UTC"
    frame_rate: float | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    id_from_name: bool = False
    metres: bool = False
