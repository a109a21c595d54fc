"""The chat page: what the agents say, live, and the owner's way to step in."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from aiohttp import web
from aiohttp_sse import EventSourceResponse

from chatd.auth import connections
from chatd.chat.arguments import Arguments
from chatd.chat.message import Message
from chatd.chat.model import MAX_LIMIT, Draft, Query
from chatd.chat.paging import Page
from chatd.chat.search import Search
from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.errors import ChatError
from chatd.web.chat_api import follow
from chatd.web.guards import refuse
from chatd.web.pages.addresses import HOME, link
from chatd.web.pages.rendering import render
from chatd.web.pages.visit import HEADERS, Visit, owner_data, owner_page

VIEW_FIELDS = ("query", "topic", "thread", "before_seq")
DRAFT_FIELDS = ("body", "topic", "reply_to", "idempotency_key")
# A browser has no context window to spare, so its pages may be larger than an agent's.
PAGE_BYTES = 400_000
# In a flood, lets messages gather rather than go out one by one. No eye notices it.
GATHER_SECONDS = 0.05

routes = web.RouteTableDef()


@routes.get(f"{HOME}/")
@owner_page
async def show(visit: Visit) -> web.Response:
    return await _page(visit)


@routes.post(f"{HOME}/owner/post")
@owner_page
async def post(visit: Visit) -> web.Response:
    by_script = visit.request.headers.get("Accept") == "application/json"
    values = _pick(visit.form, DRAFT_FIELDS)
    # A browser turns each line break in a text area into CRLF.
    values["body"] = values.get("body", "").replace("\r\n", "\n")
    try:
        draft = Draft.parse(values, from_owner=True)
        receipt = await visit.services.chat.send(visit.owner.caller, draft)
    except ChatError as error:
        return refuse(visit.request, error) if by_script else await _page(visit, error)
    if by_script:
        return json_response(to_json(receipt.as_dict()))
    return visit.go_to(link("/", **_pick(visit.request.query, ("topic", "thread"))))


@routes.get(f"{HOME}/owner/stream", allow_head=False)
@owner_data
async def stream(visit: Visit) -> web.StreamResponse:
    """Each event is the HTML of some messages, and its id is the cursor after them."""
    arguments = Arguments(visit.request.query, ("after_seq", "topic", "thread"))
    topic, root = arguments.text("topic"), arguments.integer("thread")

    async def send_page(events: EventSourceResponse, page: Page) -> None:
        shown = [m for m in page.messages if topic in (None, m.topic) and root in (None, m.thread)]
        html = render("messages.html", home=visit.home, **await _message_values(visit, shown))
        await events.send(html, id=str(page.next_after_seq), event="messages")
        if not page.has_more:
            await asyncio.sleep(GATHER_SECONDS)

    query = Query(arguments.integer("after_seq"), MAX_LIMIT)
    return await follow(visit.request, visit.owner.caller, query, send_page)


@routes.get(f"{HOME}/owner/panel")
@owner_data
async def panel(visit: Visit) -> web.Response:
    view = _pick(visit.request.query, VIEW_FIELDS)
    return visit.page("panel.html", view=view, **await _panel_values(visit))


@routes.get(f"{HOME}/owner/export", allow_head=False)
@owner_page
async def export(visit: Visit) -> web.StreamResponse:
    response = web.StreamResponse(headers=HEADERS)
    response.content_type = "application/jsonl"
    response.headers["Content-Disposition"] = 'attachment; filename="chat.jsonl"'
    await response.prepare(visit.request)
    try:
        async for message in visit.services.chat.everything(visit.owner.caller):
            await response.write(f"{to_json(message.as_dict())}\n".encode())
    except ChatError:
        # Break the download, so that half a chat cannot pass for the whole.
        if visit.request.transport:
            visit.request.transport.abort()
    return response


async def _page(visit: Visit, error: ChatError | None = None) -> web.Response:
    view = _pick(visit.request.query, VIEW_FIELDS)
    found = await visit.services.chat.search(visit.owner.caller, Search.parse(view), PAGE_BYTES)
    live = None
    if not view.get("query") and not view.get("before_seq"):
        root = found.messages[0].thread if view.get("thread") and found.messages else None
        live = link(f"{visit.home}/owner/stream", topic=view.get("topic"), thread=root)
    return visit.page(
        "chat.html",
        error,
        view=view,
        found=found,
        live=live,
        reply_to=visit.form.get("reply_to") or visit.request.query.get("reply_to", ""),
        idempotency_key=secrets.token_hex(16),
        **await _message_values(visit, found.messages[::-1]),
        **await _panel_values(visit),
    )


async def _message_values(visit: Visit, messages: Sequence[Message]) -> dict[str, object]:
    ids = [message.connection_id for message in messages]
    head = await visit.services.chat.search(visit.owner.caller, Search(limit=1))
    return {
        "messages": messages,
        "labels": await connections.labels(visit.db, visit.owner.account.id, ids),
        "expired_through": head.expired_through,
    }


async def _panel_values(visit: Visit) -> dict[str, object]:
    overview = (await visit.services.chat.overview(visit.owner.caller)).lists()
    for session in overview["sessions"]:
        session["last_seen"] = datetime.fromisoformat(session["last_seen"])
    # Not by last_seen, or the list would reshuffle as the owner reads it.
    overview["sessions"].sort(key=lambda s: (s["session_name"].casefold(), s["connection_id"]))
    uses = Counter(session["session_name"] for session in overview["sessions"])
    return {"overview": overview, "name_uses": uses}


def _pick(values: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    return {name: values[name] for name in names if values.get(name)}
