"""Where the owner allows or denies a client that has sent the browser here.

The request stays in the page's address and is checked at each step, so it outlasts a sign-in, a
sign-out and a restart.
"""

from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from chatd.auth import approvals, clients, code_grant, connections, redirects
from chatd.auth.clients import Client
from chatd.errors import InvalidArgument, OAuthError
from chatd.web.oauth import check_resource
from chatd.web.pages.addresses import HOME
from chatd.web.pages.visit import HEADERS, POLICY, Visit, owner_page, public_page

routes = web.RouteTableDef()


@dataclass(frozen=True)
class Asked:
    client: Client
    redirect_uri: str
    challenge: str


@routes.get("/oauth/authorize")
@public_page
async def enter(visit: Visit) -> web.Response:
    await _read_request(visit)
    return visit.go_to_sign_in(visit.address)


@routes.get(f"{HOME}/oauth/authorize")
@owner_page
async def ask(visit: Visit) -> web.Response:
    return await _page(visit, await _read_request(visit))


@routes.post(f"{HOME}/oauth/authorize")
@owner_page
async def decide(visit: Visit) -> web.Response:
    asked, account_id = await _read_request(visit), visit.owner.account.id
    request, decision = (account_id, asked.client.id, asked.challenge), visit.form.get("decision")
    if decision != "revoke" and await approvals.connected_as(visit.db, *request):
        # This page was drawn before another tab allowed it.
        return visit.go_to(visit.address)
    if decision != "allow":
        if await approvals.take_back(visit.db, *request):
            # The client has its answer already, and is not listening for another.
            return visit.go_to("/settings", "The connection that you allowed is revoked.")
        denial = OAuthError("access_denied", "The owner said no.")
        return visit.redirect(_answer(visit, asked.redirect_uri, denial.as_dict()))
    try:
        label = chosen_label(visit)
    except InvalidArgument as error:
        return await _page(visit, asked, error)
    code = await code_grant.approve(
        visit.db, account_id, asked.client.id, asked.redirect_uri, asked.challenge, label
    )
    if not code:
        return visit.go_to(visit.address)
    return visit.redirect(_answer(visit, asked.redirect_uri, {"code": code}))


def chosen_label(visit: Visit) -> str | None:
    label = visit.form.get("label", "").strip()
    return connections.check_label(label) if label else None


async def _page(visit: Visit, asked: Asked, error: InvalidArgument | None = None) -> web.Response:
    response = visit.page(
        "consent.html",
        error,
        client=asked.client.name,
        label=await connections.free_label(visit.db, visit.owner.account.id, asked.client.name),
        redirect_uri=asked.redirect_uri,
        loopback=redirects.is_loopback(asked.redirect_uri),
        connected_as=await approvals.connected_as(
            visit.db, visit.owner.account.id, asked.client.id, asked.challenge
        ),
    )
    # Chromium applies form-action to the redirect that follows, and would block it.
    response.headers["Content-Security-Policy"] = POLICY
    return response


async def _read_request(visit: Visit) -> Asked:
    query = visit.request.query
    client = await clients.find(visit.db, query.get("client_id", ""))
    if not client:
        raise InvalidArgument(
            "This client is not registered here. Clear its sign-in for chatd, and connect it again."
        )
    redirect_uri = client.redirect_uri(query.get("redirect_uri"))
    if not redirect_uri:
        raise InvalidArgument(
            "This request names a redirect address that its client did not register, so it was "
            "stopped. Start the sign-in again from your agent."
        )
    try:
        client.require(clients.CODE_GRANT)
        return Asked(client, redirect_uri, _challenge(visit.request))
    except OAuthError as error:
        # Anyone can register a client, so this would otherwise forward visitors to any site.
        if not (client.approved or redirects.is_loopback(redirect_uri)):
            raise InvalidArgument(f"{error.description} ({error.code})") from None
        answer = _answer(visit, redirect_uri, error.as_dict())
        raise web.HTTPSeeOther(answer, headers=HEADERS) from None


def _challenge(request: web.Request) -> str:
    """Return the PKCE challenge. Any scope is accepted, and the one scope is granted."""
    query = request.query
    if query.get("response_type") != "code":
        raise OAuthError("unsupported_response_type", "The client must ask for response_type=code.")
    challenge = query.get("code_challenge", "")
    if query.get("code_challenge_method") != "S256" or not code_grant.CHALLENGE.fullmatch(
        challenge
    ):
        raise OAuthError("invalid_request", "The client must send a code_challenge made with S256.")
    for resource in query.getall("resource", []):
        check_resource(request, resource)
    return challenge


def _answer(visit: Visit, uri: str, outcome: dict[str, str]) -> str:
    state = {"state": visit.request.query["state"]} if "state" in visit.request.query else {}
    query = urlencode({**outcome, **state, "iss": visit.origin}, errors="replace")
    return f"{uri}{'&' if '?' in uri else '?'}{query}"
