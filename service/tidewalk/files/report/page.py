"""Fills in a page's template. Everything put into one is escaped."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tidewalk.files.locations import Location
from tidewalk.files.read.times import CALENDAR_FROM
from tidewalk.input_rules.times import MILLISECONDS_FROM

UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def write_page(path: Path, template: str, **values: Any) -> None:
    pages = Environment(
        loader=PackageLoader("tidewalk.files.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"duration": duration, "number": "{:,}".format}
    path.write_text(pages.get_template(template).render(values), "utf-8", "replace")


def duration(seconds: float) -> str:
    unit, size = next((each for each in UNITS if seconds >= 2 * each[1]), ("s", 1))
    return (
        f"{seconds / size:,.{0 if seconds >= 100 * size else 1}f}".removesuffix(".0") + f" {unit}"
    )


def on_calendar(seconds: float) -> datetime | None:
    dated = CALENDAR_FROM < seconds < MILLISECONDS_FROM
    return datetime.fromtimestamp(seconds, UTC) if dated else None


def title_of(paths: list[Location]) -> str:
    names = ", ".join(path.name for path in paths[:3])
    return names if len(paths) <= 3 else f"{names} and {len(paths) - 3} more"
