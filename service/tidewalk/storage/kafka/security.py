"""How Kafka clients encrypt, and how they sign in."""

import asyncio
import math
import ssl
import time
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from tidewalk.core.tls import client_context
from tidewalk.settings.worker import Settings

_TOKEN_SECONDS = 5  # to get one
_USABLE_SHARE = 0.8  # of a token's life


class NoToken(KafkaConnectionError):  # type: ignore[misc]
    """No token could be had. A client takes it for a broker that is away, and tries again."""


def security_options(settings: Settings) -> dict[str, Any]:
    protocol = "SSL" if settings.kafka_tls else "PLAINTEXT"
    options: dict[str, Any] = {"security_protocol": protocol}
    if settings.kafka_tls:
        options["ssl_context"] = context = client_context(settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if settings.kafka_sasl_mechanism == "OAUTHBEARER":
        options["sasl_oauth_token_provider"] = _Tokens(settings)
    elif settings.kafka_password:
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    else:
        return options
    mechanism = settings.kafka_sasl_mechanism
    return options | {"security_protocol": f"SASL_{protocol}", "sasl_mechanism": mechanism}


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Gives each new connection a token, from the user's function or by client credentials."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._token, self._usable_until = "", -math.inf
        self._lock = asyncio.Lock()

    def extensions(self) -> dict[str, str]:
        return self._settings.kafka_oauth_extensions

    async def token(self) -> str:
        provider = self._settings.kafka_token_provider
        try:
            async with asyncio.timeout(_TOKEN_SECONDS):
                if not provider:
                    return await self._granted()
                given = await asyncio.to_thread(provider, **self._settings.kafka_token_arguments)
                return given if isinstance(given, str) else str(given[0])
        except Exception as error:  # a user's function may raise anything
            source = "kafka_token_provider" if provider else "kafka_oauth_url"
            cause = str(error) or type(error).__name__
            raise NoToken(f"{source} gives no token: {cause}") from None

    async def _granted(self) -> str:
        async with self._lock:
            if (now := time.monotonic()) >= self._usable_until:
                grant = await self._request_grant()
                self._token = grant["access_token"]
                self._usable_until = now + _USABLE_SHARE * float(grant.get("expires_in", 0))
            return self._token

    async def _request_grant(self) -> Any:
        import aiohttp  # the file commands otherwise start without it

        settings = self._settings
        assert settings.kafka_oauth_url and settings.kafka_username and settings.kafka_password
        form = {"grant_type": "client_credentials"}
        if settings.kafka_oauth_scope:
            form["scope"] = settings.kafka_oauth_scope
        secret = settings.kafka_password.get_secret_value()
        headers = {"Authorization": aiohttp.encode_basic_auth(settings.kafka_username, secret)}
        async with (
            aiohttp.ClientSession(headers=headers) as session,
            session.post(
                settings.kafka_oauth_url, data=form, ssl=self._trust(), allow_redirects=False
            ) as response,
        ):
            if response.status != 200:
                raise ConnectionError(f"it answers with status {response.status}")
            return await response.json()

    def _trust(self) -> ssl.SSLContext:
        """The brokers' private authority may have signed the token server, or a public one has."""
        context = client_context(self._settings.kafka_ca_file)
        context.load_default_certs()
        return context
