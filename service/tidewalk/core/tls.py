"""Verifies certificates alike on every supported Python."""

import ssl
from pathlib import Path

# Python 3.13 turns this on, and then refuses an authority made by plain `openssl req -x509`, which
# has no key usage. Without it the chain and the host name are still verified.
STRICTNESS = ssl.VERIFY_X509_STRICT


def client_context(authority: Path | None = None) -> ssl.SSLContext:
    """Trusts that authority alone, or else the system's."""
    context = ssl.create_default_context(cafile=authority)
    context.verify_flags &= ~STRICTNESS
    return context
