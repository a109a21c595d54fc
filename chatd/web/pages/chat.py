"""The chat page: what the agents say, as a page, as a live stream and as a download."""

import asyncio
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace

from aiohttp import web
from aiohttp_sse import EventSourceResponse
from markupsafe import Markup

from chatd.auth import connections
from chatd.chat.message import Message
from chatd.chat.model import MAX_LIMIT, Query
from chatd.chat.paging import Page
from chatd.common.formats import to_json
from chatd.errors import ChatError, Unavailable
from chatd.web.chat_api import follow
from chatd.web.pages import panel, window
from chatd.web.pages.addresses import HOME, link
from chatd.web.pages.rendering import render
from chatd.web.pages.visit import HEADERS, Visit, owner_data, owner_page
from chatd.web.pages.window import View

# In a flood, lets messages gather rather than go out one by one. No eye notices it.
GATHER_SECONDS = 0.05
MESSAGE_NUMBER = re.compile(r"\s*#([1-9][0-9]{0,17})\s*")

routes = web.RouteTableDef()


@routes.get(f"{HOME}/")
@owner_page
async def show(visit: Visit) -> web.Response:
    number = MESSAGE_NUMBER.fullmatch(View.of(visit).query or "")
    # Otherwise it may be the number of a pull request, and is searched for as text.
    if number and await window.message(visit, seq := int(number[1])):
        return visit.go_to(f"/?at={seq}#m{seq}")
    return await page(visit)


@routes.get(f"{HOME}/owner/stream", allow_head=False)
@owner_data
async def stream(visit: Visit) -> web.StreamResponse:
    """Each event is the HTML of some messages, and its id is the cursor after them."""
    view = View.of(visit)

    async def send_page(events: EventSourceResponse, page: Page) -> None:
        html = await _draw(visit, [*filter(view.holds, page.messages)], replace(view, at=None))
        await events.send(html, id=str(page.next_after_seq), event="messages")
        if not page.has_more:
            await asyncio.sleep(GATHER_SECONDS)

    query = Query(view.after_seq, MAX_LIMIT)
    return await follow(visit.request, visit.owner.caller, query, send_page)


@routes.get(f"{HOME}/owner/stretch")
@owner_data
async def stretch(visit: Visit) -> web.Response:
    """The messages of an address without the page around them, for loading older or newer ones."""
    return visit.page("stretch.html", **await _stretch_values(visit))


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


async def page(visit: Visit, error: ChatError | None = None) -> web.Response:
    # In an outage a post may have been stored after all. With the same key it is stored once.
    key = visit.form.get("idempotency_key") if isinstance(error, Unavailable) else None
    return visit.page(
        "chat.html",
        error,
        idempotency_key=key or secrets.token_hex(16),
        panel=await panel.load(visit),
        is_connected=bool(await connections.of_account(visit.db, visit.owner.account.id)),
        **await _stretch_values(visit),
    )


async def _stretch_values(visit: Visit) -> dict[str, object]:
    view = View.of(visit)
    shown = await window.load(visit, view)
    live = ""
    if shown.after_seq is None and not (view.query or view.listed):
        root = shown.messages[0].thread if view.thread and shown.messages else view.thread
        live = link(f"{visit.home}/owner/stream", **view.scope | {"thread": root})
    messages = await _draw(visit, shown.messages, view, shown.words, shown.expired_through)
    return {"view": view, "window": shown, "live": live, "messages": messages}


async def _draw(
    visit: Visit,
    messages: Sequence[Message],
    view: View,
    words: Sequence[str] = (),
    expired_through: int = 0,
) -> Markup:
    ids = [message.connection_id for message in messages]
    # In a thread, since a page of Markdown can take long enough to hold up the agents' calls.
    html = await asyncio.to_thread(
        render,
        "messages.html",
        home=visit.home,
        messages=messages,
        labels=await connections.labels(visit.db, visit.owner.account.id, ids),
        marks=await visit.services.chat.owner_view.marks(visit.owner.caller, messages),
        view=view,
        words=words,
        expired_through=expired_through,
    )
    return Markup(html)
