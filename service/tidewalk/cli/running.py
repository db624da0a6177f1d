"""What `serve` and `demo` share: logs, signals, and the worker with its web server."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import uvloop
from aiokafka.errors import KafkaError
from pythonjsonlogger.json import JsonFormatter
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from tidewalk.agents.app import FaustAgents
from tidewalk.core.allocator import keep_freed_memory
from tidewalk.core.clock import SYSTEM_CLOCK
from tidewalk.runtime.worker import Worker, connected_worker
from tidewalk.storage.kafka.client import Kafka
from tidewalk.web.guard import refuse_open_address
from tidewalk.web.server import serving

_SWITCH_SECONDS = 0.0005


def start_logging(log_format: str, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    if log_format == "json":
        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp=True)
        )
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger("tidewalk").setLevel(level)


def _report_stray_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """aiokafka gives one failure to many futures. The one that was awaited has been reported."""
    if not isinstance(context.get("exception"), KafkaError):
        loop.default_exception_handler(context)


def run_until_signalled(main: Coroutine[Any, Any, None]) -> None:
    """Run `main` until SIGINT or SIGTERM cancels it. A second signal ends the process at once."""

    async def guarded() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(main)
        loop.set_exception_handler(_report_stray_error)
        signals = (signal.SIGINT, signal.SIGTERM)

        def stop() -> None:
            task.cancel()
            for each in signals:
                loop.remove_signal_handler(each)
                signal.signal(each, signal.SIG_DFL)

        for each in signals:
            loop.add_signal_handler(each, stop)
        with suppress(asyncio.CancelledError):
            await task
        # All is saved and closed. A normal exit would wait for any thread that still trains.
        sys.stdout.flush()
        os._exit(0)

    uvloop.run(guarded())


@asynccontextmanager
async def served_worker(kafka: Kafka) -> AsyncIterator[tuple[Worker, str]]:
    """Start a worker's web server, and yield the worker and its dashboard's address."""
    refuse_open_address(kafka.settings)
    # A query takes the GIL a dozen times, and by default waits 5 ms for a busy step each time.
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # a full collection stops every thread, so it should not search the libraries
    keep_freed_memory()
    agents = FaustAgents(kafka.settings)
    # BLAS's own threads would spin on the cores that the engines need.
    with threadpool_limits(1, "blas"):
        async with connected_worker(kafka, agents, SYSTEM_CLOCK) as worker, serving(worker) as url:
            yield worker, url
