"""HTTP for the reader, on the standard library so that a hook starts fast and stays small."""

import ipaddress
import os
import re
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from urllib.error import URLError
from urllib.parse import urlsplit

from chatd import __version__
from chatd.client.failures import Outage
from chatd.common.trust import tls_context
from chatd.errors import CommandError

USABLE_PROXY = re.compile(r"(?i)(http://)?((?!\w+://).*@)?([\w.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?/?")


class Transport:
    """Follows no redirect, which could carry a token to another server."""

    def __init__(self, origin: str) -> None:
        self._origin = self._route = origin
        self._opener = urllib.request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", f"chatd/{__version__}")]
        self._opener.add_handler(urllib.request.HTTPHandler())
        url = urlsplit(origin)
        if url.scheme == "https":
            self._opener.add_handler(urllib.request.HTTPSHandler(context=tls_context()))
        if proxy := _proxy_for(origin):
            self._opener.add_handler(urllib.request.ProxyHandler({url.scheme: proxy}))
            self._route = f"{origin} through the proxy in {url.scheme}_proxy"

    def open(
        self, target: str, headers: dict[str, str], body: bytes | None, seconds: float
    ) -> HTTPResponse:
        """POST if there is a body. `seconds` bounds each silence, while reading too."""
        request = urllib.request.Request(self._origin + target, body, headers)
        with self.explaining():
            response: HTTPResponse = self._opener.open(request, timeout=seconds)
        return response

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the network's errors into an outage, or into a failure where waiting is no use."""
        try:
            yield
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise self._explained(cause) from None

    def _explained(self, cause: object) -> CommandError:
        # Claude Code's sandbox sets this, and has a loopback of its own.
        is_sandboxed = isinstance(cause, ConnectionRefusedError) and "SANDBOX_RUNTIME" in os.environ
        if is_sandboxed or isinstance(cause, PermissionError):
            return CommandError(
                f"this process may not connect to {self._route} ({_in_words(cause)}). A sandbox or "
                "a firewall forbids it: allow network access, or use chatd's MCP tools."
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            return CommandError(
                f"no trusted TLS connection to {self._route}: {cause}. Check the URL, or name "
                "your certificate authority in SSL_CERT_FILE."
            )
        if str(cause).startswith("Tunnel connection failed: 4"):
            return CommandError(
                f"refused on the way to {self._route} ({_in_words(cause)}). Allow the host at the "
                "proxy, check the proxy's password, or add the host to NO_PROXY."
            )
        return Outage(
            f"no answer from {self._route} ({_in_words(cause)}). Check that chatd is running there."
        )


def _proxy_for(origin: str) -> str | None:
    url = urlsplit(origin)
    if _is_loopback(url.hostname or "") or urllib.request.proxy_bypass(url.netloc):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    if proxy and not USABLE_PROXY.fullmatch(proxy):
        raise CommandError(
            f"{url.scheme}_proxy is not an http:// proxy, the one kind that chatd can use. Write "
            f"it as http://HOST:PORT, or add {url.hostname} to NO_PROXY."
        )
    return proxy


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _in_words(cause: object) -> str:
    return str(getattr(cause, "strerror", None) or cause).lower()
