"""The chat over plain HTTP, for scripts and for the command-line reader."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from aiohttp import hdrs, web
from aiohttp_sse import EventSourceResponse

from chatd.chat import model
from chatd.chat.arguments import Arguments
from chatd.chat.claims.keys import ClaimRequest, ReleaseRequest
from chatd.chat.messages.search import Search
from chatd.chat.model import Draft, Query
from chatd.chat.paging import Page
from chatd.chat.service import Chat
from chatd.common.caller import Caller
from chatd.common.formats import Json, to_json
from chatd.common.responses import ending_on_error, json_response, open_event_stream
from chatd.errors import InvalidArgument
from chatd.web.services import SERVICES

# A long poll is silent, so it must end inside a proxy's usual 60 s.
MAX_POLL_SECONDS = 55
REPEATABLE = {"exclude_topic": "exclude_topics", "exclude_session": "exclude_sessions"}

routes = web.RouteTableDef()


@routes.post("/chat")
async def send(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    valid = (*model.SEND_ARGUMENTS, "project")
    draft = Draft.parse(await read_json(request), MAX_POLL_SECONDS, valid=valid)
    return respond((await chat.send(caller, draft)).as_dict())


@routes.get("/chat", allow_head=False)
async def poll(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    arguments = Arguments(_values(request), model.WAIT_ARGUMENTS)
    query, seconds = Query.parse(arguments), model.read_timeout(arguments, MAX_POLL_SECONDS)
    if not seconds:
        return respond((await chat.read(caller, query)).as_dict())
    with chat.wait(caller, model.require_cursor(query)) as wait:
        return respond((await wait.one_page(seconds)).as_dict())


@routes.get("/chat/start")
async def start(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    query = Query.parse(Arguments(request.query, ("session_name", "for_me")))
    return respond({"after_seq": await chat.start(caller, query, past_own=True)})


@routes.get("/chat/stream", allow_head=False)
async def stream(request: web.Request) -> web.StreamResponse:
    _, caller = await enter(request)
    values = _values(request)
    if resumed := request.headers.get("Last-Event-ID"):
        values["after_seq"] = resumed
    query = Query.parse(Arguments(values, model.READ_ARGUMENTS))
    return await follow(request, caller, query, _send_page)


@routes.get("/chat/overview")
async def overview(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    Arguments(request.query, valid=())
    found = await chat.overview(caller)
    return respond({"latest_seq": found.latest_seq, **found.lists()})


@routes.get("/chat/inbox")
async def inbox(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    Arguments(request.query, valid=())
    return respond(await chat.owner_view.inbox(caller))


@routes.get("/chat/search")
async def search(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    return respond((await chat.search(caller, Search.parse(request.query))).as_dict())


@routes.post("/chat/claim")
async def claim(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    wanted = ClaimRequest.parse(await read_json(request), MAX_POLL_SECONDS)
    return respond((await chat.claim(caller, wanted)).as_dict())


@routes.post("/chat/release")
async def release(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    given_up = ReleaseRequest.parse(await read_json(request))
    return respond({"released": await chat.release(caller, given_up)})


async def follow(
    request: web.Request,
    caller: Caller,
    query: Query,
    send_page: Callable[[EventSourceResponse, Page], Awaitable[None]],
) -> web.StreamResponse:
    """Stream pages until the reader leaves. The next is fetched only once the last is written."""
    chat = request.app[SERVICES].chat
    start = query
    if query.after_seq is None:
        start = replace(query, after_seq=await chat.start(caller, query))
    with chat.wait(caller, start) as wait:
        page = await wait.first_page()
        async with await open_event_stream(request) as events, ending_on_error(events):
            if query.after_seq is None:
                # Gives a client that reconnects before any message a place to resume from.
                await events.write(f"id: {start.after_seq}\n\n".encode())
            await send_page(events, page)
            while (page := await wait.next_page()).messages:
                await send_page(events, page)
    return events


async def _send_page(events: EventSourceResponse, page: Page) -> None:
    if page.expired_through:
        await events.send(to_json({"expired_through": page.expired_through}), event="expired")
    for message in page.messages:
        await events.send(to_json(message.as_dict()), id=str(message.seq), event="message")


async def enter(request: web.Request) -> tuple[Chat, Caller]:
    services = request.app[SERVICES]
    return services.chat, await services.bearers.identify(request.headers.get(hdrs.AUTHORIZATION))


def respond(result: Json) -> web.Response:
    return json_response(to_json(result))


async def read_json(request: web.Request) -> Json:
    try:
        values = json.loads(await request.read())
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise InvalidArgument(
            'The body must be a JSON object in UTF-8, such as {"session_name":"ci",…}.'
        )
    return values


def _values(request: web.Request) -> dict[str, object]:
    """The query as arguments. A list may come under either name, and each name may repeat."""
    values: dict[str, object] = {k: v for k, v in request.query.items() if k not in REPEATABLE}
    for singular, plural in REPEATABLE.items():
        entries = request.query.getall(singular, [])
        for value in request.query.getall(plural, []):
            entries += Arguments({plural: value}, [plural]).texts(plural, model.MAX_EXCLUSIONS)
        values[plural] = entries
    return values
