"""The HTTP server of one worker."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from tidewalk.errors import TidewalkError
from tidewalk.runtime.worker import Worker
from tidewalk.settings.worker import Settings
from tidewalk.web import guard, openapi, operations
from tidewalk.web.api import Api
from tidewalk.web.status_history import StatusHistory

_DASHBOARD = Path(__file__).with_name("dashboard")

log = logging.getLogger(__name__)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keep malformed requests out of the log, since aiohttp quotes them, token included."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log.addFilter(_is_our_fault)


def _application(worker: Worker, api: Api, history: StatusHistory) -> web.Application:
    async def dashboard(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_DASHBOARD / "index.html")

    async def description(_: web.Request) -> web.Response:
        return web.json_response(openapi.document())

    async def base_map(_: web.Request) -> web.Response:
        names = {"map_tiles", "map_attribution", "map_max_zoom"}
        return web.json_response(worker.settings.model_dump(include=names))

    app = web.Application(middlewares=[guard.guard(worker.settings)])
    app.on_response_prepare.append(guard.headers(worker.settings))
    app.add_routes(operations.routes(worker))
    app.add_routes(api.routes())
    app.add_routes([web.get("/dashboard/map.json", base_map)])
    app.add_routes([web.get("/dashboard/statuses.json", history.handle)])
    app.add_routes([web.get("/", dashboard), web.static("/dashboard", _DASHBOARD)])
    app.add_routes([web.get("/openapi.json", description)])
    return app


@asynccontextmanager
async def serving(worker: Worker) -> AsyncIterator[str]:
    """Serve HTTP while the context is open, and yield the dashboard's URL."""
    api, history = Api(worker), StatusHistory(worker)
    runner = web.AppRunner(
        _application(worker, api, history),
        access_log=None,
        logger=log,
        handler_cancellation=True,
        shutdown_timeout=1,
    )
    await runner.setup()
    duties = [asyncio.create_task(each) for each in (api.relay.listen(), history.record())]
    try:
        await _listen(runner, worker.settings)
        host, port, *_ = runner.addresses[0]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        yield str(URL.build(scheme="http", host=reachable, port=port))
    finally:
        await runner.cleanup()
        for duty in duties:
            duty.cancel()
        await asyncio.wait(duties, timeout=1)


async def _listen(runner: web.AppRunner, settings: Settings) -> None:
    host, port = settings.http_host, settings.http_port
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            cause = str(error.strerror).rpartition(": ")[2]
            raise TidewalkError(f"cannot listen on {host}, port {port}: {cause}") from None
        if "http_port" in settings.model_fields_set:
            raise TidewalkError(f"port {port} is in use; choose another with --http-port") from None
        await web.TCPSite(runner, host, 0).start()
        log.warning("port %d is in use, so this worker takes %d", port, runner.addresses[0][1])
