"""The chat over plain HTTP, for scripts and for the command-line reader."""

import json
from collections.abc import Awaitable, Callable

from aiohttp import hdrs, web
from aiohttp_sse import EventSourceResponse

from chatd.chat import model
from chatd.chat.arguments import Arguments
from chatd.chat.model import Draft, Query
from chatd.chat.paging import Page
from chatd.chat.search import Search
from chatd.chat.service import Chat
from chatd.common import metrics
from chatd.common.caller import Caller
from chatd.common.formats import to_json
from chatd.common.responses import json_response, open_event_stream
from chatd.errors import ChatError, InvalidArgument
from chatd.web.services import SERVICES

# A long poll is silent, so it must end inside a proxy's usual 60 s.
MAX_POLL_SECONDS = 55
REPEATABLE = {"exclude_topic": "exclude_topics", "exclude_session": "exclude_sessions"}

routes = web.RouteTableDef()


@routes.post("/chat")
async def send(request: web.Request) -> web.Response:
    chat, caller = await _enter(request)
    try:
        values = json.loads(await request.read())
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise InvalidArgument(
            'The body must be a JSON object in UTF-8, such as {"session_name":"ci","body":"Done."}.'
        )
    return json_response((await chat.send(caller, Draft.parse(values))).to_json())


@routes.get("/chat", allow_head=False)
async def poll(request: web.Request) -> web.Response:
    chat, caller = await _enter(request)
    arguments = Arguments(_values(request), model.WAIT_ARGUMENTS)
    query, seconds = Query.parse(arguments), model.read_timeout(arguments, MAX_POLL_SECONDS)
    if not seconds:
        return json_response((await chat.read(caller, query)).json)
    with chat.reading(caller, model.require_cursor(query)) as reading:
        return json_response((await reading.one_page(seconds)).json)


@routes.get("/chat/stream", allow_head=False)
async def stream(request: web.Request) -> web.StreamResponse:
    _, caller = await _enter(request)
    values = _values(request)
    if resumed := request.headers.get("Last-Event-ID"):
        values["after_seq"] = resumed
    query = Query.parse(Arguments(values, model.READ_ARGUMENTS))
    return await follow(request, caller, query, _send_page)


@routes.get("/chat/overview")
async def overview(request: web.Request) -> web.Response:
    chat, caller = await _enter(request)
    Arguments(request.query, valid=())
    return json_response(to_json(await chat.overview(caller)))


@routes.get("/chat/search")
async def search(request: web.Request) -> web.Response:
    chat, caller = await _enter(request)
    return json_response((await chat.search(caller, Search.parse(request.query))).to_json())


@routes.get("/chat/unread", allow_head=False)
async def unread(request: web.Request) -> web.Response:
    chat, caller = await _enter(request)
    arguments = Arguments(request.query, ("session_name", "timeout_seconds"))
    name = model.required_session_name(arguments)
    backlog = await chat.unread(caller, name, model.read_timeout(arguments, MAX_POLL_SECONDS))
    return json_response(to_json(backlog.as_dict()))


async def follow(
    request: web.Request,
    caller: Caller,
    query: Query,
    send_page: Callable[[EventSourceResponse, Page], Awaitable[None]],
) -> web.StreamResponse:
    """Stream pages until the reader leaves. The next is fetched only once the last is written."""
    chat = request.app[SERVICES].chat
    start = query if query.after_seq is not None else await chat.from_now(caller, query)
    with chat.reading(caller, start) as reading:
        page = await reading.first_page()
        async with await open_event_stream(request) as events:
            try:
                if query.after_seq is None:
                    # Gives a client that reconnects before any message a place to resume from.
                    await events.write(f"id: {start.after_seq}\n\n".encode())
                await send_page(events, page)
                while (page := await reading.next_page()).messages:
                    await send_page(events, page)
            except ChatError as error:
                metrics.ERRORS.labels(error.code).inc()
                await events.send(to_json(error.as_dict()), event="error")
            except TimeoutError:
                # The reader stalled and was dropped.
                pass
    return events


async def _send_page(events: EventSourceResponse, page: Page) -> None:
    if page.expired_through:
        await events.send(to_json({"expired_through": page.expired_through}), event="expired")
    for message in page.messages:
        await events.send(message.json, id=str(message.seq), event="message")


async def _enter(request: web.Request) -> tuple[Chat, Caller]:
    services = request.app[SERVICES]
    return services.chat, await services.bearers.identify(request.headers.get(hdrs.AUTHORIZATION))


def _values(request: web.Request) -> dict[str, object]:
    """The query as arguments. A list may come under either name, and each name may repeat."""
    values: dict[str, object] = {k: v for k, v in request.query.items() if k not in REPEATABLE}
    for singular, plural in REPEATABLE.items():
        entries = request.query.getall(singular, [])
        for value in request.query.getall(plural, []):
            entries += Arguments({plural: value}, [plural]).texts(plural)
        values[plural] = entries
    return values
