"""The options that the commands on files share."""

import functools
import math
import sys
import tempfile
import zoneinfo
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tidewalk.core.text import printable
from tidewalk.files.locations import Location, is_url, locate, matches, path_of, reaching, store_of

if TYPE_CHECKING:
    from pydantic import BaseModel

    from tidewalk.files.read.reader import Reader
    from tidewalk.files.write.outputs import Outputs

Command = Callable[..., None]
Model = TypeVar("Model", bound="BaseModel")


class _PathOrUrl(click.Path):
    def __init__(self, **checks: Any) -> None:
        super().__init__(path_type=Path, **checks)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        place = locate(value) if isinstance(value, str) and is_url(value) else Path(value)
        return super().convert(place, param, ctx) if isinstance(place, Path) else place


class _Copied(click.ParamType):
    """A small file, which is copied to this machine if it is behind a URL."""

    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (is_url(value) and ctx):
            return value
        place = locate(value)
        copy = Path(ctx.with_resource(tempfile.TemporaryDirectory(prefix="tidewalk-")), place.name)
        with reaching(place):
            store_of(place).get_file(path_of(place), str(copy))
        return str(copy)


INPUT = _PathOrUrl(exists=True, dir_okay=False)
INPUTS = _PathOrUrl(exists=True)  # a file, or a folder of them
OUTPUT = _PathOrUrl(dir_okay=False)
FOLDER = _PathOrUrl(file_okay=False)
COPIED = _Copied()
TIME_WORDS = ("day-first", "month-first", "s", "seconds", "ms", "milliseconds", "us", "ns", "excel")


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise click.BadParameter(f"{text} is not a positive number")
    return float(text)


def duration(text: str) -> float:
    from tidewalk.core.durations import duration_seconds

    try:
        return positive(str(duration_seconds(text)))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def period(text: str) -> float | str:
    from tidewalk.core.durations import read_period

    try:
        return read_period(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _time_format(text: str) -> str:
    if text not in TIME_WORDS and "%" not in text:
        raise click.BadParameter(
            f"give a pattern such as '%d/%m/%Y %H:%M', or {', '.join(TIME_WORDS)}"
        )
    # Python's spelling of a fraction of a second means nanoseconds to polars.
    return text.replace(".%f", "%.f")


def _time_zone(name: str) -> str:
    if name not in zoneinfo.available_timezones():
        raise click.BadParameter(f"{name!r} is no time zone such as Europe/Copenhagen")
    return name


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError as error:
        raise click.BadParameter(str(error)) from None
    return name


def options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Combine several options into one decorator. The help shows them in this order."""
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


_files_argument = functools.partial(
    click.argument,
    "files",
    nargs=-1,
    type=INPUTS,
    callback=lambda _context, _option, places: tuple(chain.from_iterable(map(matches, places))),
)
files_argument, optional_files_argument = _files_argument(required=True), _files_argument()
speed_option = click.option(
    "--speed",
    type=positive,
    metavar="N",
    help="Play by the times in the files, at N times real time.",
)
report_option = click.option(
    "--report",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Also write an HTML page.  [default: report.html with the other output]",
)
set_option = click.option(
    "--set", "others", multiple=True, metavar="NAME=VALUE", help="Any other option of the engine."
)
slot_option = click.option(
    "--slot",
    type=duration,
    metavar="SECONDS",
    help="Rows are t,i,j, each a contact during the slot that ends at t.",
)
weights_option = click.option(
    "--weights",
    type=click.Choice(["strict", "positive", "absolute", "count", "ignore"]),
    default="strict",
    help="strict (the default) stops at many negative weights; positive leaves those rows out; "
    "absolute drops the sign; count adds up repeated edges; ignore uses no weights.",
)
time_zone_option = click.option(
    "--time-zone",
    type=_time_zone,
    metavar="NAME",
    help="The zone of times that name none, and of any windows.  [default: UTC]",
)
table_options = options(
    click.option(
        "--out",
        required=True,
        type=FOLDER,
        help="The folder or URL for the tables.",
    ),
    click.option(
        "--format",
        "suffix",
        type=click.Choice(["csv", "parquet"]),
        default="csv",
        show_default=True,
        help="The tables' format.",
    ),
    click.option("--triangles", is_flag=True, help="List every triangle too."),
    report_option,
)
encounter_options = options(
    click.option(
        "--min-duration",
        metavar="DURATION",
        help="Also list the contacts this long, as encounters.",
    ),
    click.option(
        "--within",
        metavar="DURATION",
        help="A pair's contacts add up to --min-duration over a rolling window this long.",
    ),
)
summary_options = options(
    encounter_options,
    click.option(
        "--every",
        metavar="PERIOD",
        help="Also add up each pair's contacts by windows, such as 1h, 1d, 1w, 1mo or 1y.",
    ),
    click.option("--graphml", is_flag=True, help="With --every, also write the pairs as GraphML."),
)
ping_options = options(
    click.option("--id-from-name", is_flag=True, help="Each file is one object, named after it."),
    click.option(
        "--metres", is_flag=True, help="x and y are metres, even if they look like degrees."
    ),
)
_reading_options = options(
    click.option(
        "--fields",
        multiple=True,
        metavar="LIST",
        help="The columns: by name (id=MMSI,time=When), by position (id=2), "
        "or in order (time,id,_,x,y).",
    ),
    click.option(
        "--time-format",
        type=_time_format,
        metavar="FORMAT",
        help="day-first, month-first, s, ms, us, ns, excel, or a strptime pattern.",
    ),
    time_zone_option,
    click.option(
        "--frame-rate", type=positive, metavar="N", help="Times count frames, N a second."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", type=_encoding, metavar="NAME", help="For text that is not UTF-8."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet.  [default: the fullest]"),
)


def with_reader(command: Command) -> Command:
    """Replace the options about reading by one argument, `reader`."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        from tidewalk.files.read.options import ReadOptions
        from tidewalk.files.read.reader import Reader

        flags = {name: arguments.pop(name, None) for name in ReadOptions.__annotations__}
        given = ReadOptions(**{name: flag for name, flag in flags.items() if flag is not None})
        command(reader=Reader(given, say), **arguments)

    return _reading_options(with_flags)


def say(line: str) -> None:
    """Print a line with its control characters escaped, since it may quote a file."""
    shown = "\n".join(map(printable, line.split("\n")))
    encoding = sys.stdout.encoding or "utf-8"  # a progress bar's stand-in has none
    print(shown.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def draft_report(outputs: "Outputs", report: str | None, folder: Location) -> Path | None:
    if report and not report.lower().endswith((".html", ".htm")):
        # "--report pings.csv" must not write over what was meant as an input.
        raise click.BadParameter(f"{report} does not end in .html", param_hint="--report")
    if report is None:
        return None
    return outputs.draft(locate(report) if report else folder / "report.html")


def report_notes(reader: "Reader") -> list[str]:
    """What the terminal was told about the run, for the readers of a report."""
    summary = reader.rejects.summary(Path("rejected.csv")).replace("\n  ", "; ")
    return [*map(printable, reader.notes), *summary.split("\n")]


def engine_options(model: type[Model], others: tuple[str, ...], **flags: Any) -> Model:
    """Build an engine's options from `--set`, and from the flags that were given."""
    from pydantic import ValidationError

    from tidewalk.core.options import cause_of

    values = {name.strip(): value for name, _, value in (item.partition("=") for item in others)}
    try:
        return model(**{name: flag for name, flag in flags.items() if flag is not None} | values)
    except ValidationError as error:
        fault = error.errors()[0]
        unknown = fault["type"] == "extra_forbidden"
        cause = f"is none of {', '.join(model.model_fields)}" if unknown else cause_of(fault)
        named = "".join(f"{name}: " for name in fault["loc"][:1])
        raise _OptionError(named + printable(cause)) from None


class _OptionError(click.ClickException):
    """A usage error that is shown as one line."""

    exit_code = click.UsageError.exit_code
