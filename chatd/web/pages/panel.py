"""The chat page's side panel, and the news that its script keeps asking for."""

from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from chatd.auth import connections
from chatd.chat.arguments import Arguments
from chatd.chat.claims.holding import Claim
from chatd.chat.claims.keys import ReleaseRequest
from chatd.chat.model import Query
from chatd.chat.sessions.overview import Session
from chatd.common.caller import OWNER_NAME
from chatd.common.formats import to_json
from chatd.common.names import name_key
from chatd.common.responses import json_response
from chatd.web.pages.addresses import HOME
from chatd.web.pages.rendering import render
from chatd.web.pages.visit import Visit, owner_data, owner_page
from chatd.web.pages.window import View

# About what a desktop's notification shows.
EXCERPT_LENGTH = 200

routes = web.RouteTableDef()


@dataclass
class Member:
    """One name. It may be on several connections, or on none and still hold claims."""

    session: Session | None = None
    connections: int = 0
    claims: list[Claim] = field(default_factory=list)

    @property
    def live(self) -> bool:
        return bool(self.session and self.session.live)


@dataclass(frozen=True)
class Panel:
    members: list[tuple[str, Member]]
    topics: list[str]
    latest_seq: int


async def load(visit: Visit) -> Panel:
    overview = await visit.services.chat.overview(visit.owner.caller)
    connected = {each.id for each in await connections.of_account(visit.db, visit.owner.account.id)}
    members: defaultdict[str, Member] = defaultdict(Member)
    for session in overview.sessions:
        # A name that listens on a new connection is still listed under the one that it last used.
        if session.live or session.connection_id in connected:
            member = members[session.name_key]
            member.session = member.session or session
            member.connections += session.connection_id in connected
    for claim in overview.claims:
        members[name_key(claim.session_name)].claims.append(claim)
    # By name and not by recency, or the lists would reshuffle as the owner reads them.
    return Panel(
        sorted(members.items(), key=lambda named: (not named[1].live, named[0])),
        sorted(topic.topic for topic in overview.topics),
        overview.latest_seq,
    )


@routes.get(f"{HOME}/owner/panel")
@owner_data
async def news(visit: Visit) -> web.Response:
    panel = await load(visit)
    unseen = await visit.services.chat.unseen_by_owner(visit.owner.caller)
    answer = {
        "panel": render("panel.html", home=visit.home, view=View.of(visit), panel=panel),
        "chat_enabled": visit.owner.account.chat_enabled,
        "latest_seq": panel.latest_seq,
        "unseen": [
            {"seq": each.seq, "from": each.session_name, "excerpt": each.body[:EXCERPT_LENGTH]}
            for each in unseen
        ],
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


@routes.post(f"{HOME}/owner/seen")
@owner_page
async def mark_seen(visit: Visit) -> web.Response:
    through = Arguments(visit.form, ("through",)).integer("through") or 0
    await visit.services.chat.confirm(visit.owner.caller, Query(through, session_name=OWNER_NAME))
    return _done(visit)


def _done(visit: Visit) -> web.Response:
    return json_response("{}") if visit.by_script else visit.go_to(visit.address)
