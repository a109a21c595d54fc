"""Runs an application on its sockets, and bounds what a stranger can make it hold."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from chatd.server import accepting

# Stopping has five seconds in all. aiohttp may spend this twice, and a private cluster needs its
# share afterwards.
HANDLER_GRACE_SECONDS = 0.6
# Room for 200 exclusions in a query string.
MAX_REQUEST_LINE_BYTES = 65_536
# A browser behind two proxies sends about 40, and its cookies make the longest.
MAX_HEADERS = 64
MAX_HEADER_BYTES = 8190
# For a request's headers to be complete, from the connection's start or from the last answer.
# Longer than most clients keep an idle connection, so that they are the ones to close it.
HEADERS_SECONDS = 20
# A refused body is read and dropped for this long, so that its sender gets to see the refusal.
LINGER_SECONDS = 5
# For a client to take any of the bytes that were sent to it.
UNTAKEN_SECONDS = 30


@asynccontextmanager
async def serving(
    application: web.Application, listening: list[socket.socket]
) -> AsyncIterator[web.AppRunner]:
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    crowded = asyncio.Event()
    application.middlewares.insert(0, accepting.making_room(crowded))
    runner = web.AppRunner(
        application,
        # Without this, the wait of a client that has gone would live until its timeout.
        handler_cancellation=True,
        shutdown_timeout=HANDLER_GRACE_SECONDS,
        max_line_size=MAX_REQUEST_LINE_BYTES,
        max_headers=MAX_HEADERS,
        max_field_size=MAX_HEADER_BYTES,
        keepalive_timeout=HEADERS_SECONDS,
        lingering_time=LINGER_SECONDS,
        # A small body can inflate a thousandfold, on the event loop and before any handler runs.
        auto_decompress=False,
        # URLs hold search words, device codes and the setup link.
        access_log=None,
    )
    await runner.setup()
    try:
        for sock in listening:
            # Linux only. Each accepted connection inherits it.
            if option := getattr(socket, "TCP_USER_TIMEOUT", None):
                sock.setsockopt(socket.IPPROTO_TCP, option, int(UNTAKEN_SECONDS * 1000))
            await accepting.Site(runner, sock, crowded).start()
        yield runner
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Two things need no line in the log.

    Malformed HTTP gets its 400. And aiohttp trips over an answer that goes out just as the grace
    for stopping ends. The same exception from a handler is logged by the guard, and not here.
    """
    error = record.exc_info and record.exc_info[1]
    harmless = HttpProcessingError | web.RequestPayloadError | asyncio.InvalidStateError
    return not isinstance(error, harmless)
