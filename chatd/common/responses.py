"""The HTTP responses that the MCP transports and the chat API are made of."""

import asyncio

from aiohttp import web
from aiohttp_sse import EventSourceResponse

from chatd.common.formats import to_bytes

# Well inside the idle timeouts of proxies and clients.
KEEPALIVE_SECONDS = 10
# A reader that takes nothing for this long is dropped. It loses nothing: it has its cursor.
STALLED_SECONDS = 30


def json_response(json_text: str, status: int = 200) -> web.Response:
    return web.Response(
        body=to_bytes(json_text),
        status=status,
        headers={"Content-Type": "application/json", "Cache-Control": "no-store"},
    )


async def open_event_stream(request: web.Request) -> EventSourceResponse:
    """Use as `async with await open_event_stream(request) as stream`."""
    stream = EventSourceResponse(
        sep="\n", ping_interval=KEEPALIVE_SECONDS, send_timeout=STALLED_SECONDS
    )
    await stream.prepare(request)
    return stream


def can_write_at_once(connection: asyncio.Transport) -> bool:
    return not connection.is_closing() and not connection.get_write_buffer_size()
