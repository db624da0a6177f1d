"""Shows how far long work has got, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 10


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share done: a bar in a terminal, rare lines in a log."""
    with (_bar if sys.stderr.isatty() else _log)(label) as report:
        yield report


@contextmanager
def _bar(label: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(escape(label), total=None)
        yield lambda done: bar.update(task, total=1, completed=done)


@contextmanager
def _log(label: str) -> Iterator[Callable[[float], None]]:
    last = time.monotonic()

    def report(done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            print(f"{label}: {done:.0%}", file=sys.stderr, flush=True)

    yield report
