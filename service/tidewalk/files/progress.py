"""Shows how far long work has got, on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

LOG_SECONDS = 10

Batch = TypeVar("Batch", bound=Sized)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the share of the work that is done.

    A terminal shows a bar, and a log gets an occasional line.
    """
    with (_bar if sys.stderr.isatty() else _log)(label) as report:
        yield report


def with_progress(label: str, batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """Yield the batches, and show progress towards their total of `rows` rows."""
    done = 0
    with progress(label) as report:
        for batch in batches:
            yield batch
            done += len(batch)
            report(done / rows)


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
    share, finished = "", threading.Event()

    def report(done: float) -> None:
        nonlocal share
        share = f"{done:.0%} after "

    def keep_telling() -> None:
        start = time.monotonic()
        while not finished.wait(LOG_SECONDS):
            print(f"{label}: {share}{time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)

    threading.Thread(target=keep_telling, daemon=True).start()
    try:
        yield report
    finally:
        finished.set()
