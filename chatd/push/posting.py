"""Posts one push to its service."""

import functools
import re
import urllib.request
from http import HTTPStatus

import aiohttp
from yarl import URL

from chatd.common.trust import tls_context
from chatd.errors import InvalidArgument
from chatd.push import protocol
from chatd.push.protocol import Subscription

# A service answers in well under a second.
TIMEOUT_SECONDS = 10.0
# Apple's word for why it refuses. The rest of an answer may quote the endpoint.
REASON = re.compile(rb'"reason": ?"([A-Za-z]{1,40})"')

_tls_context = functools.cache(tls_context)


class Gone(Exception):
    """The subscription will never work again."""


class Failure(Exception):
    """Its text names no more of the endpoint than the host, since the rest is a secret."""

    def __init__(self, text: str, retry_after: float = 0) -> None:
        super().__init__(text)
        self.retry_after = retry_after


async def post(content: bytes, to: Subscription, key: bytes) -> None:
    try:
        service = protocol.service_of(to.endpoint)
    except InvalidArgument:
        raise Gone from None
    try:
        async with aiohttp.request(
            "POST",
            URL(to.endpoint, encoded=True),
            data=protocol.encrypt(content, to),
            headers=protocol.headers(service, key),
            allow_redirects=False,
            ssl=_tls_context(),
            proxy=_proxy_for(service),
            timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS),
        ) as response:
            status, pause = response.status, response.headers.get("Retry-After", "")
            start = await response.content.read(200) if status >= HTTPStatus.BAD_REQUEST else b""
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Failure(f"{service} could not be reached ({type(error).__name__})") from None
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise Gone
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        reason = f" ({found[1].decode()})" if (found := REASON.search(start)) else ""
        raise Failure(
            f"{service} answered {status}{reason}", float(pause) if pause.isdecimal() else 0
        )


def _proxy_for(host: str) -> str | None:
    """Not by aiohttp's `trust_env`, which would also send what ~/.netrc holds."""
    proxy = None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get("https")
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")
