"""The HTTP responses that the MCP transports and the chat API are made of."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp_sse import EventSourceResponse

from chatd.common import metrics
from chatd.common.formats import to_bytes, to_json
from chatd.errors import ChatError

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


async def open_event_stream(
    request: web.Request, *, ping_seconds: float | None = None, stalled_seconds: float | None = None
) -> EventSourceResponse:
    """Use as `async with await open_event_stream(request) as stream`."""
    stream = EventSourceResponse(
        sep="\n",
        ping_interval=ping_seconds or KEEPALIVE_SECONDS,
        send_timeout=stalled_seconds or STALLED_SECONDS,
    )
    await stream.prepare(request)
    return stream


@asynccontextmanager
async def ending_on_error(events: EventSourceResponse) -> AsyncIterator[None]:
    """Once a stream is open, a refusal can only be its last event."""
    try:
        yield
    except ChatError as error:
        metrics.ERRORS.labels(error.code).inc()
        await events.send(to_json(error.as_dict()), event="error")
    except TimeoutError:
        # The reader stalled and was dropped.
        pass


def can_write_at_once(request: web.Request) -> bool:
    connection = request.transport
    return bool(connection and not (connection.is_closing() or connection.get_write_buffer_size()))
