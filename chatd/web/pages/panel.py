"""The chat page's side panel, and the news that its script keeps asking for."""

import asyncio
from dataclasses import dataclass
from itertools import groupby

from aiohttp import web

from chatd.chat import names
from chatd.chat.arguments import Arguments
from chatd.chat.claims.keys import ReleaseRequest
from chatd.chat.inbox.questions import MAX_AWAITED
from chatd.chat.messages.topics import MOST_RECENT
from chatd.chat.model import MAX_LIMIT
from chatd.chat.owner_view import Glance, Look
from chatd.chat.sessions.roster import PAGE, Folds, Member
from chatd.common.alerts import Alert
from chatd.common.formats import to_json
from chatd.common.paths import is_same_project
from chatd.common.responses import json_response
from chatd.web.pages.addresses import HOME, link
from chatd.web.pages.rendering import render
from chatd.web.pages.visit import Visit, owner_data, owner_page
from chatd.web.pages.window import View

# Past the end of any list, and within PostgreSQL's int.
MAX_PAGE = 10**6

routes = web.RouteTableDef()


@dataclass(frozen=True)
class Panel:
    """Its lists go by name and not by recency, or they would reshuffle as the owner reads them."""

    look: Look
    alerts: list[Alert]
    folds: Folds
    view: View
    page_size = PAGE

    @property
    def blocked(self) -> list[Member]:
        """The one that has waited longest comes first."""
        found = (member for member in self.look.roster.members if member.state == "blocked")
        return sorted(found, key=lambda member: (member.since, member.name_key))

    @property
    def projects(self) -> list[tuple[str, list[Member]]]:
        """Those that have a live session come first. The sessions of no project are under ""."""
        members = [m for m in self.look.roster.members if not m.gone and m.state != "blocked"]
        spellings = sorted({m.project for m in members if m.project}, key=lambda p: (-len(p), p))

        def heading(member: Member) -> str:
            """`shop` and `Acme/Shop` stand with `acme/shop`."""
            return next((p for p in spellings if is_same_project(p, member.project or "")), "")

        members.sort(key=lambda m: (not m.project, heading(m).lower(), not m.live, m.name_key))
        groups = [(name, [*some]) for name, some in groupby(members, heading)]
        return sorted(groups, key=lambda group: not group[1][0].live)

    @property
    def gone(self) -> list[Member]:
        return [member for member in self.look.roster.members if member.gone]

    @property
    def topics(self) -> list[str]:
        return sorted(self.look.topics[: None if self.folds.all_topics else MOST_RECENT])

    def link(self, path: str = "/", **changes: object) -> str:
        """An address that keeps the view, and what is unfolded but for `changes`."""
        folds = self.folds._asdict() | changes
        if not folds["claims_of"]:
            del folds["claims_page"]
        return link(path, **self.view.scope, **folds)


async def load(visit: Visit, glance: Glance | None = None) -> Panel:
    view, caller, folds = visit.services.chat.owner_view, visit.owner.caller, _folds(visit)
    glance = glance or await view.glance(caller, folds)
    return Panel(await view.look(caller, folds), glance.alerts, folds, View.of(visit))


@routes.get(f"{HOME}/owner/panel")
@owner_data
async def news(visit: Visit) -> web.Response:
    """A script that has the current `version` gets neither the panel nor the alerts again."""
    glance = await visit.services.chat.owner_view.glance(visit.owner.caller, _folds(visit))
    answer = {
        "chat_enabled": visit.owner.account.chat_enabled,
        "latest_seq": glance.latest_seq,
        "version": glance.version,
    }
    if glance.version != visit.request.query.get("version"):
        panel = await load(visit, glance)
        awaited = panel.look.awaited
        # In a thread, since a thousand live sessions take long enough to hold up their calls.
        answer |= {
            "panel": await asyncio.to_thread(
                render, "panel.html", home=visit.home, view=panel.view, panel=panel
            ),
            "blocked": len(panel.blocked),
            "alerts": [alert.as_dict() for alert in panel.alerts],
            "first_unseen": glance.first_unseen,
            "for_you": panel.look.lists["you"],
            "awaited": render("awaited.html", home=visit.home, view=panel.view, awaited=awaited),
            "awaited_from": awaited[0].seq if len(awaited) == MAX_AWAITED else 0,
        }
    return json_response(to_json(answer))


@routes.post(f"{HOME}/owner/release")
@owner_page
async def release(visit: Visit) -> web.Response:
    form = Arguments(visit.form, ("session_name", "key", "project"))
    holder, key = form.text("session_name") or "", form.verbatim("key") or ""
    await visit.services.chat.release(
        visit.owner.caller, ReleaseRequest(holder, (key,), form.text("project") or "")
    )
    return _done(visit)


@routes.post(f"{HOME}/owner/forget")
@owner_page
async def forget(visit: Visit) -> web.Response:
    name = names.required_session_name(Arguments(visit.form, ("session_name",)))
    await visit.services.chat.owner_view.forget(visit.owner.caller, name)
    return _done(visit)


@routes.post(f"{HOME}/owner/dismiss")
@owner_page
async def dismiss(visit: Visit) -> web.Response:
    seq = Arguments(visit.form, ("seq",)).integer("seq") or 0
    await visit.services.chat.owner_view.dismiss(visit.owner.caller, seq)
    return _done(visit)


@routes.post(f"{HOME}/owner/seen")
@owner_page
async def mark_seen(visit: Visit) -> web.Response:
    form = Arguments(visit.form, ("through", "messages"))
    await visit.services.chat.owner_view.mark_seen(
        visit.owner.caller, form.integer("through") or 0, form.integers("messages", MAX_LIMIT)
    )
    return _done(visit)


def _folds(visit: Visit) -> Folds:
    query = visit.request.query
    given = Arguments({name: query.get(name) for name in Folds._fields}, Folds._fields)
    gone, claims = (
        min(given.integer(name) or 0, MAX_PAGE) for name in ("gone_page", "claims_page")
    )
    return Folds(
        gone or None, given.text("claims_of"), claims or 1, given.integer("all_topics") and 1
    )


def _done(visit: Visit) -> web.Response:
    return json_response("{}") if visit.by_script else visit.go_to(visit.address)
