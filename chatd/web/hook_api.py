"""The routes by which a hook or a watcher follows a name."""

from aiohttp import web

from chatd.chat import model, names
from chatd.chat.arguments import Arguments
from chatd.chat.sessions.joining import Joiner
from chatd.chat.waiting.listeners import Interest
from chatd.common.formats import Json, to_json
from chatd.common.responses import ending_on_error, open_event_stream
from chatd.errors import InvalidArgument
from chatd.web.chat_api import MAX_POLL_SECONDS, enter, read_json, respond

# Together these drop the listener of a machine that has gone within the 15 seconds of a state.
PING_SECONDS = 7
UNREACHABLE_SECONDS = 7

routes = web.RouteTableDef()


@routes.get("/chat/unread", allow_head=False)
async def unread(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    arguments = Arguments(request.query, ("session_name", "timeout_seconds"))
    name = names.required_session_name(arguments, or_owner=True)
    backlog = await chat.unread(caller, name, model.read_timeout(arguments, MAX_POLL_SECONDS))
    return respond(backlog.as_dict())


@routes.get("/chat/listen", allow_head=False)
async def listen(request: web.Request) -> web.StreamResponse:
    chat, caller = await enter(request)
    with chat.listen(Interest.parse(caller, request.query)) as listening:
        backlog: Json | None = await listening.first()
        events = await open_event_stream(
            request, ping_seconds=PING_SECONDS, stalled_seconds=UNREACHABLE_SECONDS
        )
        async with events, ending_on_error(events):
            while backlog:
                await events.send(to_json(backlog), event="backlog")
                backlog = await listening.next()
    return events


@routes.post("/chat/join")
async def join(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    name, backlog = await chat.join(caller, Joiner.parse(await read_json(request)))
    return respond({"session_name": name, **backlog.as_dict()})


@routes.post("/chat/seen")
async def seen(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    arguments = Arguments(await read_json(request), ("session_name", "after_seq"))
    name, through = names.required_session_name(arguments), arguments.integer("after_seq")
    if through is None:
        raise InvalidArgument("after_seq is required. Pass the next_after_seq of the page.")
    await chat.confirm(caller, name, through)
    return respond({})
