"""The routes by which a keeper follows its session, and a watcher a name or the alerts."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from chatd.chat import model, names
from chatd.chat.arguments import Arguments
from chatd.chat.inbox import listeners
from chatd.chat.inbox.lookout import Interest
from chatd.chat.model import Query
from chatd.chat.service import Chat
from chatd.chat.sessions.joining import Joiner
from chatd.chat.sessions.reports import Report, read_messages
from chatd.chat.sessions.states import read_state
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
    return await _stream(
        request, chat, listeners.interest_in_name(caller, request.query), "backlog"
    )


@routes.get("/chat/alerts", allow_head=False)
async def alerts(request: web.Request) -> web.StreamResponse:
    chat, caller = await enter(request)
    state, reason = read_state(Arguments(request.query, ("state", "reason", "since")), "idle")
    with chat.owner_view.alarm(caller, state, reason) as alarm:
        return await _send(request, "alerts", await alarm.first(), alarm.next)


@routes.post("/chat/join")
async def join(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    return respond(await chat.join(caller, Joiner.parse(await read_json(request))))


@routes.get("/chat/session", allow_head=False)
async def mail(request: web.Request) -> web.StreamResponse:
    chat, caller = await enter(request)
    return await _stream(
        request, chat, listeners.interest_in_session(caller, request.query), "mail"
    )


@routes.post("/chat/session")
async def report(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    await chat.report(caller, Report.parse(await read_json(request)))
    return respond({})


@routes.post("/chat/seen")
async def seen(request: web.Request) -> web.Response:
    chat, caller = await enter(request)
    values = await read_json(request)
    arguments = Arguments(values, ("session_name", "after_seq", "for_me", "messages"))
    names.required_session_name(arguments)
    read = Query.parse(arguments)
    got = read_messages(arguments) if "messages" in values else None
    if read.after_seq is None and got is None:
        raise InvalidArgument("after_seq is required. Pass the next_after_seq of the page.")
    await chat.confirm(caller, read, got)
    return respond({})


async def _stream(
    request: web.Request, chat: Chat, interest: Interest, kind: str
) -> web.StreamResponse:
    async with chat.listen(interest) as (event, listener):
        return await _send(request, kind, event, listener.next)


async def _send(
    request: web.Request, kind: str, event: Json | None, later: Callable[[], Awaitable[Json | None]]
) -> web.StreamResponse:
    events = await open_event_stream(
        request, ping_seconds=PING_SECONDS, stalled_seconds=UNREACHABLE_SECONDS
    )
    async with events, ending_on_error(events):
        while event:
            await events.send(to_json(event), event=kind)
            event = await later()
    return events
