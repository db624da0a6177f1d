"""Serves the metrics and the health probes. No answer waits on Kafka or Redis."""

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from tidewalk.runtime.worker import Worker
from tidewalk.web.metrics import STATES, State, registry_of, state_of

_HEALTHY: set[State] = {"running", "recovering"}
_READY: set[State] = {"running"}


def routes(worker: Worker) -> list[web.RouteDef]:
    async def healthz(request: web.Request) -> web.Response:
        return _verdict(worker, request, _HEALTHY, started=True)

    async def readyz(request: web.Request) -> web.Response:
        return _verdict(worker, request, _READY, started=worker.joined)

    metrics = make_aiohttp_handler(registry_of(worker))
    return [web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)]


def _verdict(worker: Worker, request: web.Request, good: set[State], started: bool) -> web.Response:
    """Answer a probe. Probes need no token, so the answer gives states but never their reasons.

    `?allow=halted,failing` passes those states too, for a caller whose remedy would not cure them.
    """
    allowed = set(filter(None, request.query.get("allow", "").split(",")))
    if not allowed.issubset(STATES):
        raise web.HTTPBadRequest(text=f"allow takes these, with commas: {', '.join(STATES)}")
    states = {name: state_of(network.status) for name, network in worker.networks.items()}
    ok = started and set(states.values()) <= good | allowed
    answer = {"ok": ok, "joined": worker.joined, "networks": states}
    return web.json_response(answer, status=200 if ok else 503)
