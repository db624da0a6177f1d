"""Starts or reaches a Dask cluster, and runs functions on its workers."""

import functools
import logging
import os
import pickle
import signal
import sys
import tempfile
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from tidewalk.core.allocator import keep_freed_memory
from tidewalk.core.fingerprint import fingerprint
from tidewalk.errors import InputError, MissingExtra, TidewalkError
from tidewalk.files.archive.scratch import UnseenError
from tidewalk.files.progress import progress

CONNECT_SECONDS = 10
_TASKS_A_THREAD = 4  # so many may be ahead of the one whose result is awaited
_LOCAL_SETTINGS: dict[str, Any] = {
    # Dask always starts its web servers. With these they have no pages.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Nobody sees what these would measure.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}

Task = TypeVar("Task")
Result = TypeVar("Result")
Answer = tuple[str, Any]  # "done" with a pickle, or "unfit" or "failed" with a message


@functools.cache
def build() -> str:
    """The version, and a hash of all the code that decides what a worker finds."""
    code = fingerprint(Path(__file__).with_name("recording.py"))
    return f"{metadata.version('tidewalk')} ({code[:8]})"


class Workers:
    def __init__(self, client: Any) -> None:
        self._client, self._build, self._enter = client, build(), _entry_point()

    @property
    def threads(self) -> int:
        with _explaining():
            return sum(self._client.nthreads().values())

    def map(
        self, label: str, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[Result]:
        """Yield the result of each task, in order. Dask runs a task again if its worker dies."""
        run, sent = uuid.uuid4().hex, 0
        waiting: deque[Any] = deque()
        with progress(label) as report, _explaining():
            for done in range(len(tasks)):
                ahead = _TASKS_A_THREAD * max(self.threads, 1)
                while sent < min(done + ahead, len(tasks)):
                    call = self._build, pickle.dumps((function, tasks[sent]))
                    key = f"tidewalk-{function.__name__}-{run}-{sent}"
                    waiting.append(self._client.submit(self._enter, *call, key=key, priority=-sent))
                    sent += 1
                yield _unpacked("a worker", waiting.popleft().result())
                report((done + 1) / len(tasks))

    def check_each(self, function: Callable[[Task], None], task: Task) -> None:
        """Call a function on every worker there is now, and raise the first error."""
        call = self._build, pickle.dumps((function, task))
        with _explaining():
            answers = self._client.run(self._enter, *call, on_error="return")
        for address, own in sorted(answers.items()):
            if not isinstance(own, OSError):  # one that has just died is no obstacle
                _unpacked(f"the worker {address}", own)


def _entry_point() -> Callable[[str, bytes], Answer]:
    """A nested function is sent as its code, so it runs where tidewalk is missing or is another.

    For the same reason a call stays bytes until then, and the scheduler needs no tidewalk.
    """

    def enter(wanted: str, call: bytes) -> tuple[str, Any]:
        from importlib import import_module, metadata

        try:
            module = import_module("tidewalk.files.archive.cluster")
            own = module.build()
        except ImportError:
            own = next((each.version for each in metadata.distributions(name="tidewalk")), None)
        if own != wanted:
            has = f"tidewalk {own}" if own else "no tidewalk"
            return "unfit", f"has {has}, and this command is {wanted}; install that on all workers"
        outcome, value = module.answer(call)
        return outcome, value

    return enter


def answer(call: bytes) -> Answer:
    """Runs on a worker. An error that the user can put right is no reason for Dask to log it."""
    keep_freed_memory(has_threads=True)
    try:
        function, task = pickle.loads(call)
        return "done", pickle.dumps(function(task))
    except UnseenError as error:
        return "unfit", str(error)
    except (TidewalkError, OSError) as error:
        return "failed", str(error)
    except ImportError as error:  # as of the library for a URL
        return "unfit", f"lacks a package: {error}"


def _unpacked(worker: str, answer: Answer | Exception) -> Any:
    if isinstance(answer, Exception):
        raise InputError(f"{worker} cannot run tidewalk: {answer}") from answer
    outcome, value = answer
    if outcome != "done":
        raise InputError(f"{worker} {value}" if outcome == "unfit" else value)
    return pickle.loads(value)


@contextmanager
def _explaining() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    try:
        yield
    except KilledWorker as error:
        raise TidewalkError(
            f"{error.allowed_failures + 1} workers in a row died on one task; their logs say why, "
            "and too little memory is the usual cause"
        ) from error
    except (CancelledError, ClosedClientError, OSError) as error:
        raise TidewalkError(
            "lost the connection to the Dask scheduler; its log may say why"
        ) from error


def worker_folder() -> str | None:
    """Where a task keeps its temporary files. Dask clears it after a worker that was killed."""
    from distributed import get_worker

    try:
        return str(get_worker().local_directory)
    except ValueError:
        return None


@contextmanager
def connect(count: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Start so many workers on this machine, or else use those of a scheduler."""
    try:
        from distributed import Client
    except ImportError as error:
        raise MissingExtra("a run with --workers or --scheduler", "dask") from error
    with ExitStack() as stack:
        # Dask logs tracebacks of what it retries, and of what is raised here in one line.
        logging.disable(logging.ERROR)
        stack.callback(logging.disable, logging.NOTSET)
        stack.enter_context(_ending_tidily())
        target = stack.enter_context(_local_cluster(count)) if count else scheduler
        try:
            client = Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {cause}") from error
        stack.enter_context(client)
        if count:
            client.run(_ignore_interrupts, on_error="ignore")
        yield Workers(client)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches local workers too, but the command is to close them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _local_cluster(count: int) -> Iterator[Any]:
    import dask
    from distributed import LocalCluster

    with (
        tempfile.TemporaryDirectory(prefix="tidewalk-", ignore_cleanup_errors=True) as folder,
        dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": folder}),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            env={"POLARS_MAX_THREADS": str(max((os.cpu_count() or 1) // count, 1))},
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Batch systems end a job with SIGTERM, which would leave its scratch data behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
