"""Runs an application on its sockets."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from chatd.server import sockets

# Stopping has five seconds in all. aiohttp may spend this twice, and a private cluster needs its
# share afterwards.
HANDLER_GRACE_SECONDS = 0.6
# Room for 200 exclusions in a query string.
MAX_REQUEST_LINE_BYTES = 65_536


@asynccontextmanager
async def serving(
    application: web.Application, listening: list[socket.socket]
) -> AsyncIterator[web.AppRunner]:
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        application,
        # Without this, the wait of a client that has gone would live until its timeout.
        handler_cancellation=True,
        shutdown_timeout=HANDLER_GRACE_SECONDS,
        max_line_size=MAX_REQUEST_LINE_BYTES,
        # URLs hold search words, device codes and the setup link.
        access_log=None,
    )
    await runner.setup()
    try:
        for sock in listening:
            await web.SockSite(runner, sock, backlog=sockets.BACKLOG).start()
        yield runner
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Malformed HTTP gets its 400, and needs no line in the log."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)
