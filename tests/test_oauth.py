"""OAuth, as real clients do it and as it must be refused."""

import asyncio
import base64
import secrets
import time

import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.sse import sse_client
from yarl import URL

from chatd.auth.connections import id_for
from tests.support.agents import use
from tests.support.owners import CALLBACK, DEVICE_GRANT, OAuthClient, approving


@pytest.fixture
async def device(http, server):
    client = OAuthClient(http, server.url)
    await client.register(client_name="A terminal", redirect_uris=None, grant_types=[DEVICE_GRANT])
    grant = (await client.post("device_authorization", data={"client_id": client.id})).json
    return client, grant, lambda: client.token(DEVICE_GRANT, device_code=grant["device_code"])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("route", ["/mcp", "/sse"])
async def test_the_official_client_signs_in_from_the_bare_url(
    serve, visitor, account, db, monkeypatch, route, host
):
    server = await serve(access_token_seconds=3600)
    url = f"http://{host}:{server.port}"
    owner = await (await visitor(url)).sign_in(account.name)
    async with approving(owner) as (open_url, approvals):
        auth = BrowserAuth("Official client", open_url=open_url)
        if route == "/sse":
            client = Client(sse_client(url + route, auth=auth), mode="legacy")
        else:
            client = Client(url + route, auth=auth)
        async with client:
            await use(client, "send_message", session_name="a", body="before")
            # For the client, its token has run out.
            monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3601)
            await use(client, "send_message", session_name="a", body="after")
            before, after = (await use(client, "read_messages"))["messages"]
    assert len(approvals) == 1
    assert before["connection_id"] == after["connection_id"]
    spent = "SELECT count(spent_at) FROM refresh_tokens WHERE connection_id = $1"
    assert await db.fetchval(spent, after["connection_id"]) >= 1


async def test_five_refreshes_at_once_give_five_working_pairs(oauth, owner):
    first = await oauth.grant(owner)
    pairs = [
        answer.json for answer in await asyncio.gather(*(oauth.refresh(first) for _ in range(5)))
    ]
    assert len({pair["refresh_token"] for pair in pairs}) == 5
    for pair in [first, *pairs]:
        await oauth.agent(pair).send()
        assert (await oauth.refresh(pair)).status == 200
    senders = {message["connection_id"] for message in await oauth.agent(first).history()}
    assert senders == {id_for(first["access_token"])}


async def test_late_reuse_of_a_refresh_token_revokes_the_connection(oauth, owner, db):
    first = await oauth.grant(owner)
    second = (await oauth.refresh(first)).json
    await db.execute(
        "UPDATE refresh_tokens SET spent_at = spent_at - interval '25h' WHERE connection_id = $1",
        id_for(first["access_token"]),
    )
    assert (await oauth.refresh(first)).error == (400, "invalid_grant")
    assert (await oauth.refresh(second)).error == (400, "invalid_grant")
    assert (await oauth.agent(second).get("/chat/overview")).status == 401


@pytest.mark.parametrize(
    ("registered", "used", "accepted"),
    [
        ("http://localhost/callback", "http://localhost:58135/callback", True),
        ("http://[::1]:1/callback", "http://[::1]:58135/callback", True),
        ("http://localhost/callback", "http://localhost:58135/other", False),
        ("http://localhost/callback", "http://localhost:1@evil.example/callback", False),
        ("http://localhost/callback", "https://evil.example/callback", False),
        ("https://app.example/callback", "https://app.example:8443/callback", False),
    ],
)
async def test_the_port_is_ignored_on_loopback_and_only_there(
    oauth, owner, registered, used, accepted
):
    await oauth.register(redirect_uris=[registered])
    if accepted:
        code = await oauth.code(owner, redirect_uri=used)
        assert (await oauth.redeem(code, redirect_uri=used)).status == 200
    else:
        page = await owner.get(oauth.link(redirect_uri=used))
        assert (page.status, page.headers.get("Location")) == (400, None)


async def test_one_registration_may_mix_app_https_and_loopback_callbacks(oauth, owner):
    uris = ["cursor://anysphere.cursor-mcp/oauth/callback", "https://app.example/cb?x=1", CALLBACK]
    answer = await oauth.register(redirect_uris=uris)
    assert (answer.status, answer.json["redirect_uris"]) == (201, uris)
    for uri in uris:
        page = await owner.decide(oauth.link(redirect_uri=uri))
        assert page.headers["Location"].startswith(uri)
        assert page.location.query["code"]


@pytest.mark.parametrize(
    "uri",
    [
        *("javascript:alert(1)", "JavaScript://x/%0aalert(1)", " javascript:x", "data:text/html,x"),
        *("file:///etc/passwd", "http://app.example/cb", "http://localhost.app.example/cb"),
        *(
            "http://app.example\\@localhost/",
            "https://app.example/#x",
            "/relative",
            "https://[",
            "\0",
        ),
    ],
    ids=ascii,
)
async def test_a_dangerous_callback_is_not_registered(oauth, uri):
    assert (await oauth.register(redirect_uris=[CALLBACK, uri])).error == (
        400,
        "invalid_redirect_uri",
    )


async def test_a_malformed_registration_is_refused(oauth):
    for body in (
        b"",
        b"[]",
        b'{"redirect_uris":"x"}',
        b'{"grant_types":["client_credentials"]}',
        b'{"token_endpoint_auth_method":"private_key_jwt"}',
    ):
        assert (await oauth.post("register", data=body)).error == (400, "invalid_client_metadata")
    assert (await oauth.register(client_name="a\0\ud83d\nb")).json["client_name"] == "a b"


async def test_resource_and_scope_have_defaults_and_a_foreign_resource_is_refused(
    oauth, owner, server
):
    ours = [f"{server.url}/sse", f"{server.url}/mcp/", f"{server.url.upper()}/mcp"]
    for extra in ({}, {"scope": "mcp offline_access"}, *({"resource": url} for url in ours)):
        answer = await oauth.redeem(await oauth.code(owner, **extra), **extra)
        assert answer.json["scope"] == "mcp"
        assert answer.headers["Cache-Control"] == "no-store"
    other_path = await oauth.redeem(await oauth.code(owner), resource=f"{server.url}/MCP")
    assert other_path.error == (400, "invalid_target")
    foreign = {"resource": "https://other.example/mcp"}
    assert (await owner.get(oauth.link(**foreign))).location.query["error"] == "invalid_target"
    assert (await oauth.redeem(await oauth.code(owner), **foreign)).error == (400, "invalid_target")


@pytest.mark.parametrize("route", ["/mcp", "/sse"])
async def test_each_route_has_metadata_that_names_it_and_one_token_serves_both(oauth, owner, route):
    stranger = oauth.agent({"access_token": ""})
    challenge = (await stranger.rpc("ping", path=route)).headers["WWW-Authenticate"]
    metadata = URL(challenge.split('resource_metadata="')[1].split('"')[0])
    assert (await stranger.get(metadata.path)).json["resource"] == oauth.url + route
    tokens = (await oauth.redeem(await oauth.code(owner, resource=f"{oauth.url}/mcp"))).json
    async with oauth.agent(tokens).official(route[1:]) as client:
        assert (await use(client, "read_messages"))["latest_seq"] == 0


async def test_the_issuer_has_one_spelling_and_no_unbuilt_feature_is_advertised(
    oauth, owner, agent
):
    metadata = (await agent.get("/.well-known/oauth-authorization-server")).json
    resource = (await agent.get("/.well-known/oauth-protected-resource")).json
    callback = (await owner.decide(oauth.link())).location
    assert [metadata["issuer"], *resource["authorization_servers"], callback.query["iss"]] == [
        oauth.url
    ] * 3
    assert callback.query["state"] == "a b&c"
    assert "client_id_metadata_document_supported" not in metadata


async def test_a_refresh_during_an_outage_is_a_503(oauth, owner, proxy, serve):
    tokens = await oauth.grant(owner)
    oauth.url = (await serve(database_url=proxy.url)).url
    proxy.go_down()
    assert (await oauth.refresh(tokens)).error == (503, "unavailable")
    assert (await oauth.agent(tokens).rpc("tools/list")).status == 503
    proxy.refusing = False
    assert (await oauth.refresh(tokens)).status == 200


async def test_cleanup_keeps_a_client_that_was_ever_approved(oauth, owner, http, db, admin):
    tokens = await oauth.grant(owner)
    never_approved = OAuthClient(http, oauth.url)
    await never_approved.register()
    connection_id = id_for(tokens["access_token"])
    await db.execute(
        "UPDATE clients SET created_at = '2020-01-01' WHERE id IN ($1, $2)",
        oauth.id,
        never_approved.id,
    )
    for table in ("access_tokens", "refresh_tokens"):
        await db.execute(
            f"UPDATE {table} SET expires_at = now() WHERE connection_id = $1", connection_id
        )
    assert (await oauth.refresh(tokens)).error == (400, "invalid_grant")
    assert (await oauth.agent(tokens).get("/chat/overview")).status == 401

    await admin.ok("cleanup")

    assert connection_id not in (await owner.get("/settings")).text
    assert (await owner.get(never_approved.link())).status == 400
    assert await oauth.agent(await oauth.grant(owner)).send() == 1


async def test_a_code_needs_its_verifier_its_client_and_its_redirect(oauth, owner, http):
    code = await oauth.code(owner)
    other = OAuthClient(http, oauth.url)
    await other.register()
    for wrong in (
        {"code_verifier": "x" * 43},
        {"client_id": other.id},
        {"redirect_uri": f"{CALLBACK}2"},
    ):
        assert (await oauth.redeem(code, **wrong)).error == (400, "invalid_grant")
    assert (await oauth.redeem(code, code_verifier="")).error == (400, "invalid_request")
    assert (await oauth.redeem(code)).status == 200


async def test_a_replayed_code_revokes_what_it_produced(oauth, owner):
    code = await oauth.code(owner)
    agent = oauth.agent((await oauth.redeem(code)).json)
    await agent.send()
    assert (await oauth.redeem(code)).error == (400, "invalid_grant")
    assert (await agent.get("/chat/overview")).status == 401


async def test_an_old_code_is_refused(oauth, owner, db):
    code = await oauth.code(owner)
    await db.execute(
        "UPDATE authorization_codes SET expires_at = now() WHERE client_id = $1", oauth.id
    )
    assert (await oauth.redeem(code)).error == (400, "invalid_grant")


async def test_pkce_is_required_and_deny_is_reported(oauth, owner):
    for weak in ({"code_challenge": None}, {"code_challenge_method": "plain"}):
        assert (await owner.get(oauth.link(**weak))).location.query["error"] == "invalid_request"
    denied = (await owner.decide(oauth.link(), "deny")).location.query
    assert (denied["error"], denied["state"], denied.get("code")) == (
        "access_denied",
        "a b&c",
        None,
    )


async def test_an_error_is_not_forwarded_to_a_site_that_nobody_approved(oauth, owner):
    await oauth.register(redirect_uris=["https://evil.example/"])
    page = await owner.get(oauth.link(redirect_uri=None, response_type="token"))
    assert (page.status, page.headers.get("Location")) == (400, None)


async def test_a_client_with_a_secret_must_show_it(oauth, owner):
    secret = (await oauth.register(token_endpoint_auth_method="client_secret_basic")).json[
        "client_secret"
    ]
    code = await oauth.code(owner)
    assert (await oauth.redeem(code)).error == (401, "invalid_client")
    basic = {"Authorization": "Basic " + base64.b64encode(f"{oauth.id}:{secret}".encode()).decode()}
    assert (await oauth.redeem(code, headers=basic)).status == 200


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
async def test_a_client_revokes_its_own_connection_only(oauth, owner, agent, http, kind):
    def revoke(client, token):
        return client.post("revoke", data={"client_id": client.id, "token": token})

    tokens, other = await oauth.grant(owner), OAuthClient(http, oauth.url)
    await other.register()
    assert (await revoke(other, tokens[kind])).error == (400, "invalid_grant")
    assert (await revoke(oauth, agent.token)).error == (400, "invalid_grant")
    assert await oauth.agent(tokens).send() == 1
    for token in (tokens[kind], tokens[kind], "unknown"):
        assert (await revoke(oauth, token)).status == 200
    assert (await oauth.agent(tokens).get("/chat/overview")).status == 401
    assert await agent.send() == 2


async def test_a_client_is_held_to_the_grants_that_it_registered(oauth, owner, device):
    unauthorized = (400, "unauthorized_client")
    asked = await oauth.post("device_authorization", data={"client_id": oauth.id})
    assert asked.error == unauthorized
    assert (await device[0].redeem("any code")).error == unauthorized

    await oauth.register(grant_types=["authorization_code"])
    assert "refresh_token" not in await oauth.grant(owner)
    assert (await oauth.refresh({"refresh_token": "any"})).error == unauthorized


async def test_a_client_stored_without_its_grant_types_keeps_every_grant(oauth, owner, db):
    oauth.id = secrets.token_hex(16)
    stored = "INSERT INTO clients (id, name, redirect_uris) VALUES ($1, 'From 0.1.0', $2)"
    await db.execute(stored, oauth.id, [CALLBACK])
    assert (await oauth.refresh(await oauth.grant(owner))).status == 200
    assert (await oauth.post("device_authorization", data={"client_id": oauth.id})).status == 200


async def test_each_step_may_reach_another_instance_or_follow_a_restart(
    serve, other_server, visitor, account, http
):
    server = await serve()
    oauth = OAuthClient(http, server.url)
    await oauth.register()
    owner = await (await visitor(server.url)).sign_in(account.name)
    consent = await owner.get(oauth.link())
    await server.restart()
    allowed = await owner.press(consent, decision="allow")
    oauth.url = other_server.url
    tokens = (await oauth.redeem(allowed.location.query["code"])).json
    assert await oauth.agent(tokens).at(server).send() == 1


async def test_a_device_gets_its_tokens_once_after_the_owner_allows(device, owner):
    client, grant, poll = device
    assert (await poll()).error == (400, "authorization_pending")
    typed = grant["user_code"].lower().replace("-", " ")
    assert "Device allowed" in (await owner.decide(f"/device?user_code={typed}")).text
    assert await client.agent((await poll()).json).send() == 1
    assert (await poll()).error == (400, "invalid_grant")


async def test_a_denied_or_expired_device_is_told_so(device, owner, db):
    client, grant, poll = device
    await owner.decide(grant["verification_uri_complete"], "deny")
    assert (await poll()).error == (400, "access_denied")
    assert "Device denied" in (await owner.get(grant["verification_uri_complete"])).text
    await db.execute("UPDATE device_codes SET expires_at = now() WHERE client_id = $1", client.id)
    assert (await poll()).error == (400, "expired_token")


async def test_registrations_device_codes_and_guesses_are_throttled(device, owner):
    client, _, _ = device
    codes = [
        await client.post("device_authorization", data={"client_id": client.id}) for _ in range(60)
    ]
    registrations = [await client.register() for _ in range(60)]
    guesses = [await owner.get("/device?user_code=BBBB-BBBB") for _ in range(20)]
    for answers in (codes, registrations, guesses):
        assert answers[0].status != 429
        assert any(answer.status == 429 and answer.headers["Retry-After"] for answer in answers)
