"""The overview, what a name has not read, and reads that resume."""

import asyncio
import signal

from chatd.auth.connections import id_for
from chatd.chat.sessions import free_names
from tests.support.agents import seqs
from tests.support.processes import eventually

SHORT_LEASE = {
    "chatd.chat.sessions.liveness.LEASE_SECONDS": 3,
    "chatd.chat.sessions.liveness.RENEW_SECONDS": 0.3,
}


async def test_the_overview_holds_across_instances(agent, other_server):
    await agent.send(topic="a")
    await agent.send(topic="b")
    await agent.read(after_seq=0, session_name="reader")
    await agent.read(after_seq=0, limit=1, session_name="reader")
    overview = await agent.at(other_server).call("chat_overview")
    assert overview["latest_seq"] == 2
    assert overview["topics"] == [{"topic": "b", "last_seq": 2}, {"topic": "a", "last_seq": 1}]
    sessions = {session.pop("session_name"): session for session in overview["sessions"]}
    assert sessions["writer"]["read_through"] is None
    assert sessions["reader"].pop("last_seen").endswith("Z")
    assert sessions["reader"] == {
        "connection_id": id_for(agent.token),
        "waiting": False,
        "read_through": 2,
        "state": "offline",
    }
    assert (await agent.get("/chat/overview")).json["topics"] == overview["topics"]


async def test_the_overview_shows_the_most_recent(agent):
    for n in range(55):
        await agent.send(topic=f"t{n}", session_name=f"s{n}")
    overview = await agent.call("chat_overview")
    assert [t["last_seq"] for t in overview["topics"]] == list(range(55, 5, -1))
    assert len(overview["sessions"]) == 10


async def test_a_read_without_a_cursor_resumes_after_a_restart(serve, agent):
    server = await serve()
    await agent.send_many(3)
    await agent.at(server).call("wait_for_messages", after_seq=0, session_name="slow")
    await server.restart()
    await agent.send_many(40)
    assert seqs(await agent.at(server).read(session_name="slow")) == list(range(4, 44))
    assert seqs(await agent.at(server).read(session_name="slow")) == list(range(24, 44))


async def test_a_name_is_waiting_until_its_last_wait_ends(agent, other_server):
    far = agent.at(other_server)
    waits = [await agent.start_wait(exclude_topics="a"), await far.start_wait()]
    await agent.send(topic="a")
    await waits[1]
    assert (await far.session("waiter"))["waiting"] is True
    await agent.send(topic="b")
    await waits[0]
    await far.until_waiting("waiter", False)


async def test_a_crash_clears_every_state_when_the_lease_ends(serve, agent):
    server = await serve(timers=SHORT_LEASE)
    wait = await agent.at(server).start_wait()
    async with agent.at(server).listen("hooked"):
        server.stop(signal.SIGKILL)
    await asyncio.gather(wait, return_exceptions=True)
    await agent.until_state("waiter", "offline")
    await agent.until_state("hooked", None)


async def test_a_lost_write_or_a_restore_is_made_good_while_others_still_wait(
    serve, agent, db, account
):
    """Both put the lease and its entries back as they were a moment ago."""
    timers = SHORT_LEASE | {"chatd.chat.sessions.liveness.LEASE_SECONDS": 3600}
    agent = agent.at(await serve(timers=timers))
    stays, leaves = await agent.start_wait(0, "stays"), await agent.start_wait(0, "leaves")
    [lease] = await db.fetch(
        "SELECT leases.id, version, json_agg(attendance) FROM leases JOIN attendance ON lease = id "
        "WHERE account_id = $1 GROUP BY id",
        account.id,
    )
    leaves.cancel()
    await agent.until_state("leaves", "offline")
    comes = await agent.start_wait(0, "comes")

    async with db.transaction() as connection:
        await connection.execute("UPDATE leases SET version = $2 WHERE id = $1", *lease[:2])
        await connection.execute("DELETE FROM attendance WHERE lease = $1", lease[0])
        await connection.execute(
            "INSERT INTO attendance SELECT * FROM json_populate_recordset(NULL::attendance, $1)",
            lease[2],
        )

    await agent.until_state("leaves", "offline")
    await agent.until_state("comes", "waiting")
    assert (await agent.session("stays"))["state"] == "waiting"
    await agent.send()
    assert [seqs(await wait) for wait in (stays, comes)] == [[1], [1]]


async def test_hanging_up_while_presence_is_being_written_leaves_no_false_state(agent, db, account):
    stays, leaves = await agent.start_wait(0, "stays"), await agent.start_wait(0, "leaves")
    async with db.transaction() as connection:
        await connection.execute(
            "SELECT FROM leases WHERE id IN (SELECT lease FROM attendance WHERE account_id = $1) "
            "FOR UPDATE",
            account.id,
        )
        leaves.cancel()
        polls = [asyncio.create_task(agent.backlog("leaves")) for _ in range(5)]
        await eventually(lambda: db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        for poll in polls:
            poll.cancel()
    await agent.until_state("leaves", "offline")
    await agent.send()
    assert seqs(await stays) == [1]


async def test_unread_leaves_out_own_and_excluded_messages_and_no_trace(agent, other_server):
    await agent.send()
    assert (await agent.backlog("me"))["read_through"] is None
    assert await agent.session("me") == {}

    await agent.read(session_name="me", exclude_topics="noise", exclude_sessions="bot")
    poll = asyncio.create_task(agent.at(other_server).backlog("me", 50))
    for name, topic in [("me", "a"), ("ME ", "a"), ("x", "noise"), ("bot", "a"), ("x", "a")]:
        await agent.send(session_name=name, topic=topic)
    assert await poll == {
        "unread": 1,
        "latest_seq": 6,
        "read_through": 1,
        "waiting": False,
        "hooked": False,
        "for_you": 1,
        "unconfirmed": 0,
        "after_seq": 1,
        "for_you_after_seq": 1,
        "last_for_you": 6,
        "last_from_owner": None,
    }


async def test_a_name_is_the_same_in_any_case_and_padding(agent):
    await agent.send(session_name="Größe")
    await agent.send(session_name="x")
    await agent.read(session_name=" GRÖSSE ")
    assert (await agent.backlog("größe"))["unread"] == 0
    sessions = (await agent.call("chat_overview"))["sessions"]
    assert sorted(session["session_name"] for session in sessions) == [" GRÖSSE ", "x"]
    assert seqs(await agent.read(after_seq=0, exclude_sessions="größe")) == [1, 2]


async def test_a_state_is_the_liveliest_of_what_is_open_for_a_name(agent, other_server):
    far = agent.at(other_server)
    hook = {"client": "codex", "host": "<b>", "folder": "~/shop"}
    async with agent.listen("shop", state="offline", **hook):
        assert (await far.session("shop")).items() >= {"state": "offline", **hook}.items()
        async with far.listen("Shop"):
            assert (await agent.session("shop"))["state"] == "idle"
            async with far.listen("shop", state="working"):
                assert (await agent.session("shop"))["state"] == "working"
    await far.until_state("shop", None)
    async with agent.listen("shop", **hook):
        wait = await far.start_wait(0, "shop")
        assert (await agent.session("shop")).items() >= {"state": "waiting", **hook}.items()
        wait.cancel()
        await agent.until_state("shop", "idle")


async def test_a_live_session_comes_first_and_never_drops_off_the_overview(agent):
    async with agent.listen("old"):
        await agent.read(session_name="old")
        await asyncio.gather(*(agent.send(session_name=f"s{n}") for n in range(55)))
        sessions = (await agent.call("chat_overview"))["sessions"]
    assert (sessions[0]["session_name"], len(sessions)) == ("old", 11)


async def test_a_nameless_read_over_mcp_offers_a_name_that_nobody_has(agent, db, account):
    every_name = [
        f"{a}-{b}" for a in free_names.QUALITIES.split() for b in free_names.ANIMALS.split()
    ]
    assert (await agent.read())["free_name"] in every_name
    await db.execute(
        "INSERT INTO known_names (account_id, name_key, session_name, appeared_after) "
        "SELECT $1, name, name, 0 FROM unnest($2::text[]) AS name",
        account.id,
        every_name,
    )
    assert (await agent.read())["free_name"].removesuffix("-2") in every_name
    assert (await agent.read())["free_name"] not in every_name
    assert "free_name" not in await agent.read(session_name="me")
    assert "free_name" not in (await agent.get(timeout_seconds=0)).json


async def test_last_used_moves_while_a_stream_is_open(serve, agent, db):
    agent = agent.at(await serve(timers={"chatd.auth.bearers.REMEMBER_SECONDS": 0.2}))
    query = ("SELECT last_used_at FROM connections WHERE id = $1", id_for(agent.token))
    async with agent.stream():
        at_first = await db.fetchval(*query)

        async def has_moved():
            return await db.fetchval(*query) > at_first

        await eventually(has_moved)


async def test_presence_wakes_nobody(agent):
    wait = await agent.start_wait()
    await agent.read(session_name="passer-by")
    assert await agent.session("passer-by")
    await agent.send()
    assert seqs(await wait) == [1]
