"""Checks each request's token and origin, and sets the security headers of each response."""

import base64
import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from tidewalk.errors import InputError
from tidewalk.settings.worker import Settings

PROBES = ("/healthz", "/readyz")

_POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "object-src 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache, private",
    "Server": "tidewalk",
}
_NO_TOKEN = (
    "this needs http_token: send `Authorization: Bearer TOKEN`, or in a browser give it as the "
    "password, with any user name"
)
_OTHER_HOST = "without http_token, only localhost and loopback addresses are served"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def refuse_open_address(settings: Settings) -> None:
    if not (settings.http_token or is_loopback(settings.http_host)):
        raise InputError(
            f"http_host {settings.http_host!r} is open to other machines, so it needs a token; "
            "set TIDEWALK_HTTP_TOKEN to 16 characters or more"
        )


def guard(settings: Settings) -> Middleware:
    token = settings.http_token.get_secret_value().encode() if settings.http_token else None

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in PROBES:
            return await handler(request)
        if token and not hmac.compare_digest(_offered_token(request), token):
            challenge = {"WWW-Authenticate": 'Basic realm="tidewalk", charset="UTF-8"'}
            return web.json_response({"error": _NO_TOKEN}, status=401, headers=challenge)
        # A page elsewhere can point its own name at 127.0.0.1, but that name then shows here.
        if not token and not _names_loopback(request):
            return web.json_response({"error": _OTHER_HOST}, status=403)
        # Such a page could not read an answer, but it could keep the worker busy.
        if request.headers.get("Sec-Fetch-Site") == "cross-site" and request.path != "/":
            return web.json_response({"error": "other sites may link to / only"}, status=403)
        return await handler(request)

    return check


def headers(settings: Settings) -> Callable[[web.Request, web.StreamResponse], Awaitable[None]]:
    """The page may load nothing from elsewhere, but for images from the base map's server."""
    policy = _POLICY
    if settings.map_tiles:
        tiles = urlsplit(settings.map_tiles)
        policy += f"; img-src 'self' {tiles.scheme}://{tiles.netloc}"

    async def add(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS | {"Content-Security-Policy": policy})

    return add


def _offered_token(request: web.Request) -> bytes:
    """Return the request's bearer token, or the password that a browser sent in its place."""
    scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    if scheme.lower() == "bearer":
        return token.encode(errors="surrogateescape")
    try:
        return base64.b64decode(token).partition(b":")[2]
    except ValueError:
        return b""


def _names_loopback(request: web.Request) -> bool:
    try:
        return is_loopback(request.url.host or "")
    except ValueError:
        return False
