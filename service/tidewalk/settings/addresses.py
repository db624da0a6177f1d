"""Checks the addresses of servers. No message repeats one, since it may hold a password."""

import re
from urllib.parse import urlsplit

from pydantic import (
    SecretStr,
)


def _names_a_host(url: str, *schemes: str) -> bool:
    """False too if an unescaped password has cut the URL short, and would show as its host."""
    try:
        parts = urlsplit(url)
        stray = "@" in parts.path + parts.query + parts.fragment
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and not stray
    except ValueError:
        return False


def checked_brokers(addresses: str) -> str:
    for address in addresses.split(","):
        if re.search("[/@]", address) or not _names_a_host(f"kafka://{address.strip()}", "kafka"):
            raise ValueError("should be HOST:PORT, with commas between several")
    return addresses


def checked_redis_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    if not (text.startswith("unix://") or _names_a_host(text, "redis", "rediss")):
        raise ValueError("should be redis://HOST:PORT, with any password percent-encoded")
    return url


def checked_registry_url(url: SecretStr) -> SecretStr:
    if not _names_a_host(url.get_secret_value(), "http", "https"):
        raise ValueError("should be http[s]://HOST:PORT, with any password percent-encoded")
    return url


def checked_token_url(url: str) -> str:
    if not _names_a_host(url, "http", "https") or "@" in url:
        raise ValueError("should be http[s]://HOST/PATH, without a password")
    return url


def checked_tile_url(url: str) -> str:
    # Its origin goes into the content security policy, which takes no other kind of host.
    plain_host = re.fullmatch(r"https?://[A-Za-z0-9.-]+(:[0-9]+)?/\S*", url)
    if not (plain_host and _names_a_host(url.replace("@", "%40"), "http", "https")):
        raise ValueError("should be http[s]://HOST/PATH, with one host and without a password")
    if set(re.findall(r"\{(.*?)\}", url)) != {"z", "x", "y"}:
        raise ValueError("should have {z}, {x} and {y}, and nothing else in braces")
    return url
