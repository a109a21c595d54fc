"""The owner's posts, and whom one would wake."""

import csv
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from aiohttp import web

from chatd.chat.message import Message
from chatd.chat.model import Draft
from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.errors import ChatError, InvalidArgument, MessageNotFound
from chatd.web.pages import chat, window
from chatd.web.pages.addresses import HOME
from chatd.web.pages.visit import Visit, owner_data, owner_page
from chatd.web.pages.window import View
from chatd.web.pages.wording import reword

routes = web.RouteTableDef()


@routes.post(f"{HOME}/owner/post")
@owner_page
async def post(visit: Visit) -> web.Response:
    try:
        draft, _ = await _with_parent(visit, _draft(visit.form))
        receipt = await visit.services.chat.send(visit.owner.caller, draft)
    except ChatError as error:
        if visit.by_script:
            raise reword(error) from None
        return await chat.page(visit, reword(error))
    if visit.by_script:
        return json_response(to_json(receipt.as_dict()))
    thread = View.of(visit).thread and receipt.seq
    return visit.go_to(f"/?{'thread' if thread else 'at'}={receipt.seq}#m{receipt.seq}")


@routes.get(f"{HOME}/owner/reach")
@owner_data
async def reach(visit: Visit) -> web.Response:
    try:
        draft = _draft({**visit.request.query, "body": "Any text reaches the same sessions."})
        draft, parent = await _with_parent(visit, draft)
        if draft.reply_to and not parent:
            raise MessageNotFound(f"There is no message #{draft.reply_to}.")
    except ChatError as error:
        raise reword(error) from None
    names = defaultdict(list)
    for name, state in (await visit.services.chat.would_reach(visit.owner.caller, draft)).items():
        names[state].append(name)
    return visit.page("reach.html", names=names)


async def _with_parent(visit: Visit, draft: Draft) -> tuple[Draft, Message | None]:
    """A reply is in its parent's project, so that it shows in the same views."""
    if not draft.reply_to:
        return draft, None
    parent = await window.message(visit, draft.reply_to)
    return replace(draft, project=parent.project if parent else None), parent


def _draft(form: Mapping[str, str]) -> Draft:
    values = {
        # A browser turns each line break in a text area into CRLF.
        "body": form.get("body", "").replace("\r\n", "\n"),
        "to": _names(form.get("to", "")),
        "topic": form.get("topic", "").strip(),
        "reply_to": form.get("reply_to", "").strip().removeprefix("#"),
        "idempotency_key": form.get("idempotency_key"),
        "project": form.get("project"),
    }
    return Draft.parse(values, from_owner=True, valid=[*values])


def _names(text: str) -> list[str]:
    """A name that holds a comma stands in quotes."""
    try:
        [names] = csv.reader([text], skipinitialspace=True)
    except csv.Error:
        raise InvalidArgument("to must be one line of names, with commas between.") from None
    return [name for name in names if name.strip()]
