"""The routes of hooks and watchers: listening, confirming and joining."""

import asyncio

import pytest

from chatd.auth.secrets import digest
from tests.support.agents import seqs


async def confirm(agent, name, after_seq):
    values = {"session_name": name, "after_seq": after_seq}
    return await agent.request("POST", "/chat/seen", json=values)


async def join(agent, name, holder, **more):
    values = {"session_name": name, "holder": holder, "machine": "m", "folder": "/shop", **more}
    return (await agent.request("POST", "/chat/join", json=values)).json


async def test_of_four_idle_agents_only_the_one_that_is_asked_hears(agent, other_server):
    far = agent.at(other_server)
    for name in "abcd":
        await agent.read(session_name=name)
    async with agent.listen("a") as a, far.listen("b") as b, far.listen("c") as c:
        for listener in (a, b, c):
            await listener.backlog(for_you=0)
        await agent.send(to="b")
        await b.backlog(for_you=1, last_for_you=1)
        await agent.send()
        for listener in (a, c):
            assert (await listener.backlog()).items() >= {"for_you": 1, "last_for_you": 2}.items()


async def test_a_listener_hears_when_its_name_reads_on_another_instance(agent, other_server):
    await agent.send(to="reviewer")
    async with agent.at(other_server).listen("Reviewer") as listener:
        await listener.backlog(for_you=1)
        await agent.read(session_name="reviewer")
        await listener.backlog(for_you=0, after_seq=1, last_for_you=None)


@pytest.mark.parametrize("evidence", ["cursor", "confirmation", "read"])
async def test_a_page_from_a_wait_that_slept_is_unconfirmed_until_there_is_evidence(
    agent, other_server, evidence
):
    await agent.send_many(25)
    wait = await agent.start_wait(25, "me")
    await agent.send()
    await wait
    await agent.send_many(25, to="another")
    async with agent.at(other_server).listen("me") as listener:
        await listener.backlog(read_through=26, after_seq=25, unconfirmed=1, for_you=0)
        if evidence == "cursor":
            await agent.read(session_name="me", after_seq=26, limit=1)
        elif evidence == "confirmation":
            await confirm(agent, "me", 26)
        else:
            assert seqs(await agent.read(session_name="me"))[0] == 26
        assert (await listener.backlog(unconfirmed=0))["after_seq"] >= 26


async def test_a_page_that_was_answered_at_once_counts_as_seen(agent):
    await agent.send(to="me")
    await agent.call("wait_for_messages", session_name="me", after_seq=0)
    assert (await agent.backlog("me")).items() >= {"after_seq": 1, "unconfirmed": 0}.items()


async def test_a_listener_can_set_a_floor(agent):
    await agent.read(session_name="me", exclude_topics="noise")
    await agent.send("too old", to="me")
    async with agent.listen("me", after_seq=1) as listener:
        await listener.backlog(for_you=0)
        for name, topic in [("x", "noise"), ("ME", "a")]:
            await agent.send(session_name=name, topic=topic)
        await agent.send(to="me")
        await listener.backlog(for_you=1, unread=1, for_you_after_seq=1)
        assert (await confirm(agent, "me", 5)).error == (409, "cursor_ahead")


async def test_the_owner_can_be_listened_for_but_not_confirmed_for(agent):
    async with agent.listen("owner") as listener:
        await listener.backlog(for_you=0)
        await agent.send()
        result = await agent.call("send_message", session_name="a", body="b", to="owner")
        assert result["to"] == {"owner": "idle"}
        await listener.backlog(for_you=1, last_for_you=2)
        assert await agent.session("owner") == {}
    assert (await confirm(agent, "owner", 2)).error == (400, "invalid_argument")


async def test_idle_and_ignored_listeners_cause_no_query(proxy, serve, agent):
    timers = {
        "chatd.chat.waiting.rooms.POLL_SECONDS": 3600,
        "chatd.chat.sessions.liveness.RENEW_SECONDS": 3600,
    }
    agent = agent.at(await serve(database_url=proxy.url, timers=timers))
    await agent.send(to="ignored")
    async with agent.listen("idle") as idle, agent.listen("ignored") as ignored:
        await idle.backlog()
        await ignored.backlog(for_you=1)
        await agent.call("chat_overview")
        before = proxy.round_trips
        # Its first keep-alive shows that time has passed for the server.
        assert await idle.response.content.readuntil(b"\n\n") == b": ping\n\n"
        assert proxy.round_trips == before
        await agent.send(to="idle")
        await idle.backlog(for_you=1)
        assert proxy.round_trips > before


async def test_whatever_is_open_ends_when_its_access_token_expires(owner, oauth, db, agent):
    tokens = await oauth.grant(owner)
    await db.execute(
        "UPDATE access_tokens SET expires_at = now() + interval '4 s' WHERE hash = $1",
        digest(tokens["access_token"]),
    )
    await agent.claim("holder", "key")
    fading = oauth.agent(tokens)
    async with (
        fading.stream() as stream,
        fading.listen("a") as listener,
        fading.stream("/sse") as sse,
    ):
        calls = asyncio.gather(
            fading.call("wait_for_messages", after_seq=0, timeout_seconds=60),
            fading.claim("a", "key", timeout_seconds=60),
        )
        await listener.backlog()
        wait = {"name": "wait_for_messages", "arguments": {"after_seq": 0}}
        await fading.rpc("tools/call", wait, (await sse.next())["data"])
        assert "invalid_token" in (await sse.next())["data"]
        for events in (stream, listener):
            kind, farewell = await events.next_json()
            assert (kind, farewell["error"]) == ("error", "invalid_token")
            assert await events.next() is None
    assert [result["error"] for result in await calls] == ["invalid_token"] * 2


async def test_a_named_stream_without_a_cursor_starts_at_what_the_name_has_not_seen(agent):
    await agent.send("for another")
    await agent.send(to="api")
    async with agent.stream(session_name="api") as events:
        await agent.send()
        assert (await events.next())["id"] == "2"


async def test_excluded_messages_cost_a_listener_no_query(proxy, serve, agent):
    timers = {
        "chatd.chat.waiting.rooms.POLL_SECONDS": 3600,
        "chatd.chat.sessions.liveness.RENEW_SECONDS": 3600,
    }
    near = agent.at(await serve(database_url=proxy.url, timers=timers))
    await agent.read(session_name="api", exclude_topics="ci")
    # A server that starts to hear notifications has every listener look, so let that pass.
    async with near.stream() as clock:
        await agent.send(topic="ci")
        await clock.next()
    async with near.listen("api") as listener, near.stream() as clock:
        await listener.backlog()
        looks = proxy.sent.count(b"api")
        for _ in range(3):
            await agent.send(topic="ci")
            await clock.next()
        await near.call("search_messages")
        assert proxy.sent.count(b"api") == looks
        await agent.read(session_name="api")
        await agent.send(topic="ci")
        await listener.backlog(for_you=1)
        assert proxy.sent.count(b"api") > looks


async def test_a_name_first_appears_when_it_claims_or_its_session_joins(agent, keepers):
    await agent.send("too old")
    await agent.claim("claimant", "key")
    await keepers.start("hooked")
    await agent.send_many(2)
    for name in ("claimant", "hooked"):
        result = await agent.call("send_message", session_name=name, body="b", to="nobody")
        assert result["unread"] == result["seq"] - 2


async def test_a_name_appears_when_it_is_first_followed_and_again_if_that_is_undone(
    agent, db, account
):
    await agent.send("Too old.")
    async with agent.listen("late") as listener:
        await listener.backlog(for_you=0)
        await db.execute("DELETE FROM known_names WHERE account_id = $1", account.id)
        await agent.send()
        await listener.backlog(for_you=1, for_you_after_seq=1)
