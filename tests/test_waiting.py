"""Waits: what ends them, what they cost, and what they ride out."""

import asyncio
import signal

from tests.support.agents import seqs, use
from tests.support.processes import eventually

QUICK_CHORES = {
    "chatd.chat.waiting.rooms.POLL_SECONDS": 0.5,
    "chatd.chat.sessions.liveness.RENEW_SECONDS": 0.5,
    "chatd.db.listener.PING_SECONDS": 0.5,
}


async def test_a_timeout_is_an_empty_page_past_the_excluded_messages(agent):
    await agent.send(topic="noise")
    arguments = {"after_seq": 0, "exclude_topics": ["noise"], "timeout_seconds": 2}
    wait = asyncio.create_task(agent.call("wait_for_messages", **arguments))
    # If an excluded message extended the deadline, this would never end.
    while not wait.done():
        await agent.send(topic="noise")
        await asyncio.sleep(0.05)
    page = await wait
    assert (page["messages"], page["has_more"]) == ([], False)
    assert page["next_after_seq"] == page["latest_seq"] > 0


async def test_the_cursor_passes_what_was_excluded_during_the_wait(agent):
    wait = await agent.start_wait(exclude_topics=["noise"], request_id=5)
    await agent.send(topic="noise")
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 5}}
    await agent.request("POST", "/mcp", json=notice)
    page = await wait
    assert (page["messages"], page["next_after_seq"], page["latest_seq"]) == ([], 1, 1)


async def test_each_waiter_gets_its_own_view_of_one_message(agent, other_server):
    far = agent.at(other_server)
    eager = [await agent.start_wait(session_name="a"), await far.start_wait(session_name="b")]
    choosy = [
        await each.start_wait(session_name=each.url, exclude_sessions="x") for each in (agent, far)
    ]
    await agent.send(session_name="x")
    assert [seqs(await wait) for wait in eager] == [[1], [1]]
    await agent.send(session_name="y")
    assert [seqs(await wait) for wait in choosy] == [[2], [2]]


async def test_idle_waiters_hold_no_connection_and_run_no_query(proxy, serve, agent):
    timers = {
        "chatd.chat.waiting.rooms.POLL_SECONDS": 3600,
        "chatd.chat.sessions.liveness.RENEW_SECONDS": 3600,
        "chatd.common.responses.KEEPALIVE_SECONDS": 1,
    }
    agent = agent.at(await serve(database_url=proxy.url, timers=timers))
    waits = [await agent.start_wait(session_name=f"w{n}") for n in range(30)]
    async with agent.stream(after_seq=0) as clock:
        await agent.call("chat_overview")
        before = proxy.round_trips
        # Keep-alives show that time has passed for the server.
        for _ in range(2):
            assert await clock.response.content.readuntil(b"\n\n") == b": ping\n\n"
        assert proxy.round_trips == before
    # Thirty waiters would have emptied a pool of ten.
    await agent.send()
    assert [seqs(await wait) for wait in waits] == [[1]] * 30
    assert proxy.round_trips > before


async def test_the_listener_comes_back_and_finds_what_it_missed(proxy, serve, agent):
    server = await serve(
        database_url=proxy.url, timers={"chatd.chat.waiting.rooms.POLL_SECONDS": 3600}
    )
    wait = await agent.at(server).start_wait()
    proxy.deaf = True
    proxy.cut(only_listeners=True)
    await agent.send()
    proxy.deaf = False
    assert seqs(await wait) == [1]
    await eventually(lambda: "listener reconnected" in server.log)


async def test_a_silent_listener_is_made_up_for_and_replaced(proxy, serve, agent):
    server = await serve(database_url=proxy.url, timers=QUICK_CHORES)
    wait = await agent.at(server).start_wait()
    proxy.deaf = True
    proxy.stall(only_listeners=True)
    await agent.send()
    assert seqs(await wait) == [1]
    await eventually(lambda: "listener lost" in server.log)


async def test_a_waiter_catches_up_on_more_than_one_fetch_holds(proxy, serve, agent):
    wait = await agent.at(await serve(database_url=proxy.url)).start_wait(exclude_topics="noise")
    proxy.go_down()
    await agent.send_many(450, topic="noise")
    await agent.send("the one")
    proxy.refusing = False
    page = await wait
    assert (seqs(page), page["has_more"]) == ([451], False)


async def test_an_outage_is_unavailable_and_never_a_401(proxy, serve, agent):
    server = await serve(database_url=proxy.url)
    cut_off = agent.at(server)
    wait = await cut_off.start_wait()
    proxy.go_down()

    assert (await cut_off.call("send_message", session_name="a", body="b"))[
        "error"
    ] == "unavailable"
    for answer in (
        await cut_off.get("/healthz"),
        await cut_off.rpc("tools/list"),
        await cut_off.get("/sse"),
    ):
        assert answer.error == (503, "unavailable")
        assert answer.headers["Retry-After"]
    await agent.send("meanwhile")
    assert not wait.done()

    proxy.refusing = False
    assert seqs(await wait) == [1]
    assert (await cut_off.get("/healthz")).status == 200


async def test_a_silent_database_is_given_up_on(proxy, serve, agent):
    agent = agent.at(await serve(database_url=proxy.url))
    await agent.read()
    proxy.stall()
    assert (await agent.post(session_name="a", body="b")).error == (503, "unavailable")
    proxy.cut()

    async def healthy():
        return (await agent.get("/healthz")).status == 200

    await eventually(healthy)


async def test_hanging_up_frees_every_kind_of_wait(serve, agent):
    agent = agent.at(await serve(max_waiters_per_account=1))

    async def hold(path):
        # The probe below may have the seat for a moment.
        while (await agent.get(path)).status == 429:
            pass

    async def seat_is(status):
        return (await agent.get(after_seq=0, timeout_seconds=0.001)).status == status

    named = ("/chat/unread?session_name=a", "/chat/listen?session_name=a")
    for path in ("/chat?after_seq=0", "/chat/stream", "/sse", *named):
        holding = asyncio.create_task(hold(path))
        await eventually(lambda: seat_is(429))
        holding.cancel()
        await eventually(lambda: seat_is(200))


async def test_sigterm_gives_waits_their_cursor_and_closes_streams(serve, agent):
    server = await serve()
    await agent.send()
    leaving = agent.at(server)
    waits = [await leaving.start_wait(1)]
    async with leaving.stream() as events, leaving.official("sse") as client:
        # The client would list the tools after the call, when the server has gone.
        await client.list_tools()
        waits.append(
            asyncio.create_task(use(client, "wait_for_messages", after_seq=1, session_name="s"))
        )
        await agent.until_waiting("s")
        assert await asyncio.to_thread(server.stop, signal.SIGTERM) == 0
        for page in await asyncio.gather(*waits):
            assert (page["messages"], page["next_after_seq"]) == ([], 1)
        assert await events.next() is None
    assert (await agent.session("waiter"))["waiting"] is False


async def test_sigterm_is_obeyed_while_the_database_is_silent(proxy, serve, agent):
    server = await serve(database_url=proxy.url, timers=QUICK_CHORES)
    agent = agent.at(server)
    await agent.send_many(20)
    wait = await agent.start_wait(20)
    proxy.stall()
    stuck = [agent.post(session_name="a", body="b"), agent.read(), agent.start_wait(20, "late")]
    stuck = asyncio.gather(*stuck, return_exceptions=True)
    # By then the server's own chores are caught in a query too.
    await eventually(lambda: "listener lost" in server.log)
    assert await asyncio.to_thread(server.stop) == 0
    assert seqs(await wait) == []
    await stuck
