"""The promises of docs/architecture.md, one test or more for each."""

import asyncio
import itertools
import random
import subprocess

import psutil
import pytest

from chatd.auth import accounts, connections
from chatd.db import programs
from chatd.db.cluster import Cluster
from chatd.db.pool import Database
from tests.support.agents import seqs, use
from tests.support.owners import DEVICE_GRANT, PASSWORD, OAuthClient, new_account, new_agent
from tests.support.processes import crash, eventually


async def test_acknowledged_means_stored(serve, folder, http):
    server = await serve(data_dir=folder / "data")
    cluster = Cluster(folder / "data")
    with cluster:
        async with Database(cluster.url) as db:
            agent = await new_agent(http, db, server)
            # This process is what would write an asynchronous commit out, a moment later.
            query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
            wal_writer = psutil.Process(await db.fetchval(query))
    await eventually(lambda: wal_writer.status() == psutil.STATUS_SLEEPING)
    wal_writer.suspend()
    try:
        await agent.send_many(50)
    finally:
        server.process.kill()
        crash(cluster)
    server.process.wait()
    await asyncio.to_thread(server.start)

    assert [m["seq"] for m in await agent.history()] == list(range(1, 51))


async def test_acknowledged_means_stored_even_where_the_database_would_not_wait(postgres):
    url = postgres.new_database()
    async with Database(url) as db:
        name = await db.fetchval("SELECT current_database()")
        await db.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
    async with Database(url) as db:
        assert await db.fetchval("SHOW synchronous_commit") == "on"


async def test_a_reader_never_skips_a_message(agent, other_server):
    writers, each = 16, 100
    instances = [agent, agent.at(other_server)]

    async def write(writer):
        return {
            await instances[writer % 2].send(f"{writer}/{n}"): f"{writer}/{n}" for n in range(each)
        }

    async def follow(instance):
        got, cursor = [], 0
        while len(got) < writers * each:
            page = await instance.call("wait_for_messages", after_seq=cursor)
            assert page["messages"]
            got += [(m["seq"], m["body"]) for m in page["messages"]]
            cursor = page["next_after_seq"]
        return got

    readers = asyncio.gather(*map(follow, instances))
    acknowledged = await asyncio.gather(*map(write, range(writers)))
    expected = sorted(pair for sent in acknowledged for pair in sent.items())
    assert [seq for seq, _ in expected] == list(range(1, writers * each + 1))
    assert await readers == [expected, expected]


async def test_a_reader_never_skips_a_message_because_refusals_take_no_number(agent):
    await agent.send("first", idempotency_key="k")
    attempts = [
        {"body": "good"},
        {"body": "orphan", "reply_to": 99},
        {"body": "first", "idempotency_key": "k"},
        {"body": "changed", "idempotency_key": "k"},
    ] * 5
    results = await asyncio.gather(
        *(agent.call("send_message", session_name="writer", **a) for a in attempts)
    )
    assert [r.get("error") for r in results] == [
        None,
        "message_not_found",
        None,
        "idempotency_conflict",
    ] * 5
    assert [m["seq"] for m in await agent.history()] == [1, 2, 3, 4, 5, 6]


async def test_no_number_is_used_twice_after_cleanup_has_emptied_the_chat(agent, expire):
    await agent.send_many(3)
    await expire(3)
    assert await agent.history() == []
    assert await agent.send() == 4


async def test_reading_consumes_nothing(agent, other_server):
    await agent.send_many(3)
    page = await agent.read(after_seq=1, session_name="reader")
    assert seqs(page) == [2, 3]
    assert await agent.at(other_server).read(after_seq=1, session_name="reader") == page
    assert await agent.call("wait_for_messages", after_seq=1, session_name="reader") == page


async def test_everything_arrives_unless_the_reader_excluded_it(agent):
    for name, topic in [
        ("me", "general"),
        ("a", "docs"),
        ("a", "docs/review"),
        ("b", "new"),
        ("B", "new"),
    ]:
        await agent.send(session_name=name, topic=topic)
    assert seqs(await agent.read(after_seq=0, session_name="me")) == [1, 2, 3, 4, 5]
    assert seqs(await agent.read(after_seq=0, exclude_topics=["docs"], exclude_sessions=["b"])) == [
        1,
        3,
        5,
    ]


@pytest.mark.parametrize("word", ["off", "revoke", "delete"])
async def test_the_owners_word_holds_at_once(agent, owner, other_server, word):
    status, code = (403, "account_chat_disabled") if word == "off" else (401, "invalid_token")
    far = agent.at(other_server)
    await far.send("before")
    waits = [await agent.start_wait(1, "near"), await far.start_wait(1, "far")]
    poll = asyncio.create_task(far.get(after_seq=1, session_name="poll"))
    await agent.until_waiting("poll")
    async with (
        far.stream(after_seq=1) as events,
        far.listen("hooked") as listener,
        far.official("sse") as client,
    ):
        await listener.backlog()
        waits.append(
            asyncio.create_task(use(client, "wait_for_messages", after_seq=1, session_name="sse"))
        )
        await agent.until_waiting("sse")

        if word == "off":
            await owner.set_chat(False)
        elif word == "revoke":
            await owner.submit("/settings/revoke", connection_id=connections.id_for(agent.token))
        else:
            await owner.submit("/settings/delete", password=PASSWORD)

        for instance in (far, agent):
            assert (await instance.post(session_name="a", body="after")).error == (status, code)
            for path in (
                "/chat?timeout_seconds=0",
                "/chat/overview",
                "/chat/search",
                "/chat/stream",
            ):
                assert (await instance.get(path)).error == (status, code)
            for path in ("/chat/unread", "/chat/listen"):
                assert (await instance.get(path, session_name="a")).error == (status, code)
            for path, values in {
                "claim": {"keys": "k"},
                "release": {},
                "seen": {"after_seq": 0},
                "join": {"machine": "m", "folder": "/a", "holder": "h"},
            }.items():
                body = {"session_name": "a", **values}
                answer = await instance.request("POST", f"/chat/{path}", json=body)
                assert answer.error == (status, code)
        assert [(await wait)["error"] for wait in waits] == [code] * 3
        assert (await poll).error == (status, code)
        for stream in (events, listener):
            kind, farewell = await stream.next_json()
            assert (kind, farewell["error"]) == ("error", code)
            assert await stream.next() is None


async def test_the_owners_word_holds_even_if_no_notification_arrives(
    proxy, serve, agent, http, db, account
):
    proxy.deaf = True
    deaf = await serve(database_url=proxy.url)
    doomed = await new_agent(http, db, deaf, account)
    wait = await doomed.start_wait()
    await connections.revoke(db, connections.id_for(doomed.token), "by a test")

    await agent.at(deaf).send("a secret")

    assert (await wait)["error"] == "invalid_token"
    call = {"name": "send_message", "arguments": {"session_name": "a", "body": "b"}}
    assert (await doomed.rpc("tools/call", call)).error == (401, "invalid_token")


async def test_turning_the_chat_on_again_brings_it_back(agent, owner):
    await agent.send("kept")
    async with agent.official("sse") as client:
        await owner.set_chat(False)
        assert (await agent.rpc("tools/list")).status == 200
        arguments = {
            "send_message": {"session_name": "a", "body": "b"},
            "wait_for_messages": {"after_seq": 0},
            "claim": {"session_name": "a", "keys": ["k"]},
            "release": {"session_name": "a"},
        }
        for tool in (await client.list_tools()).tools:
            refusal = await use(client, tool.name, **arguments.get(tool.name, {}))
            assert refusal["error"] == "account_chat_disabled"
        await owner.set_chat(True)
        assert seqs(await use(client, "read_messages")) == [1]


async def test_accounts_see_nothing_of_each_other(agent, http, db, server, account):
    stranger = await new_agent(http, db, server, await new_account(db))
    wait = await stranger.start_wait(session_name="same")
    await agent.send_many(3, "private {}", topic="plans")
    await agent.send("private", "same", idempotency_key="k", to="x")
    assert (await agent.claim("a", "key"))["granted"]
    assert (await stranger.claim("same", "key"))["granted"]
    assert (await stranger.backlog("x"))["for_you"] == 0

    refusal = await stranger.call("send_message", session_name="x", body="y", reply_to=2)
    assert refusal["error"] == "message_not_found"
    assert await stranger.send("mine", "same", idempotency_key="k") == 1
    assert [m["body"] for m in (await wait)["messages"]] == ["mine"]
    assert seqs(await stranger.call("search_messages", query="private")) == []
    assert (await stranger.call("search_messages", thread=2))["error"] == "message_not_found"
    overview = await stranger.call("chat_overview")
    assert (overview["latest_seq"], len(overview["topics"]), len(overview["sessions"])) == (1, 1, 1)

    await accounts.delete(db, account)
    for table in ("messages", "addressed", "presence", "known_names", "claims", "connections"):
        assert (
            await db.fetchval(f"SELECT count(*) FROM {table} WHERE account_id = $1", account.id)
            == 0
        )
    assert len(await stranger.history()) == 1


async def test_no_secret_is_stored_or_logged_and_no_body_is_logged(serve, folder, http, visitor):
    server = await serve(data_dir=folder / "data")
    link = (await eventually(lambda: server.log.partition("account at ")[2])).split()[0]
    setup_token = link.rpartition("=")[2]
    owner = await visitor(server.url)
    await owner.submit("/setup", link, token=setup_token, name="owner1", password=PASSWORD)
    await (await visitor(server.url)).try_sign_in(PASSWORD, "a wrong password")
    static = (
        (await owner.submit("/settings/tokens", label="ci")).text.split("<code>")[1].split("<")[0]
    )
    client = OAuthClient(http, server.url)
    secret = (await client.register(token_endpoint_auth_method="client_secret_post")).json[
        "client_secret"
    ]
    code = await client.code(owner)
    tokens = (await client.redeem(code, client_secret=secret)).json
    agent = client.agent(tokens)
    await client.register(grant_types=[DEVICE_GRANT])
    device = (await client.post("device_authorization", data={"client_id": client.id})).json
    await owner.decide(device["verification_uri_complete"])
    await agent.send("an ordinary body")

    cluster = Cluster(folder / "data")
    with cluster:
        async with Database(cluster.url) as db:
            server.errors_expected = True
            # The error that this causes quotes the whole row.
            await db.execute("ALTER TABLE messages ADD CHECK (seq < 2)")
        assert (await agent.post(session_name="a", body="a refused body")).status == 500
        pg_dump = max(programs.installed("pg_dump").items())[1]
        dump = subprocess.check_output([pg_dump, cluster.url], text=True)
    logs = server.log.replace(link, "", 1) + (folder / "data/postgres.log").read_text()

    [cookie] = owner.http.cookie_jar
    secrets = [PASSWORD, "a wrong password", setup_token, static, secret, code, cookie.value]
    secrets += [
        tokens["access_token"],
        tokens["refresh_token"],
        device["device_code"],
        device["user_code"],
    ]
    assert static.startswith("chatd_")
    assert "an ordinary body" in dump
    assert [s for s in secrets if s in dump + logs] == []
    assert " body" not in logs
    for event in ("signed in", "sign-in failed", "token created", "grant issued", "CheckViolation"):
        assert event in logs


async def test_a_message_for_an_agent_reaches_it_although_its_wait_reached_nobody(
    agent, other_server
):
    async with agent.at(other_server).listen("me") as listener:
        # As after Esc in a client that leaves the wait open: its answer is never looked at.
        abandoned = await agent.start_wait(0, "me")
        await agent.send("the question", to="me")
        await abandoned
        await listener.backlog(read_through=1, unconfirmed=1, after_seq=0)
        await agent.send("another", to="me")
        notice = await listener.backlog(last_for_you=2)
        assert seqs(await agent.read(session_name="me", after_seq=notice["after_seq"])) == [1, 2]
        await listener.backlog(last_for_you=None)


async def test_a_message_for_an_agent_reaches_it_although_it_started_later(agent):
    await agent.send("the question", to="late")
    await agent.send_many(120)
    async with agent.listen("late") as listener:
        await listener.backlog(for_you=1, after_seq=0)


async def test_a_message_for_an_agent_reaches_it_through_an_outage(proxy, serve, agent):
    async with agent.at(await serve(database_url=proxy.url)).listen("me") as listener:
        await listener.backlog()
        proxy.go_down()
        await agent.send(to="me")
        await agent.send_many(250, to="another")
        proxy.refusing = False
        await listener.backlog(for_you=1, after_seq=0)


async def test_a_key_has_one_holder(agent, other_server):
    """Sixteen agents on two instances want overlapping sets of keys, in every order."""
    instances = [agent, agent.at(other_server)]
    covers = {"a": {"a"}, "b": {"b"}, "d/x": {"x"}, "d/y": {"y"}, "d/": {"x", "y"}}
    orders = [order for size in (1, 2, 3) for order in itertools.permutations(covers, size)]
    random.Random(1).shuffle(orders)
    in_use, turns = set(), []

    async def race(number):
        instance, name = instances[number % 2], f"agent-{number}"
        for keys in orders[number::16]:
            assert (await instance.claim(name, *keys, timeout_seconds=120))["granted"]
            things = set().union(*map(covers.get, keys))
            assert not things & in_use
            in_use.update(things)
            await asyncio.sleep(0.01)
            in_use.difference_update(things)
            turns.append(keys)
            await instance.call("release", session_name=name)

    await asyncio.gather(*map(race, range(16)))
    assert sorted(turns) == sorted(orders)


@pytest.mark.parametrize("end", ["release", "expiry", "a shorter renewal"])
async def test_a_key_has_one_holder_and_then_the_one_who_waited(agent, other_server, end):
    far = agent.at(other_server)
    await agent.claim("first", "src/", hold_seconds=2 if end == "expiry" else 3600)
    waiting = asyncio.create_task(far.claim("second", "src/api.py", timeout_seconds=3600))
    await far.claim("third", "src/", timeout_seconds=0.2, hold_seconds=0.001)
    if end == "release":
        await agent.call("release", session_name="first")
    elif end == "a shorter renewal":
        await agent.claim("first", "src/", hold_seconds=0.1)
    assert (await asyncio.wait_for(waiting, 60))["granted"]
