"""A send that waits for its replies."""

import asyncio
import json

import pytest

from tests.support.agents import WAYS, use
from tests.support.processes import finish


async def start_ask(agent, to="api", name="web", **more):
    """Return the call's task, once it waits."""
    arguments = {"session_name": name, "body": "Which port?", "to": to, **more}
    task = asyncio.create_task(agent.call("send_message", timeout_seconds=600, **arguments))
    await agent.until_waiting(name)
    return task


def bodies(result):
    return [reply["body"] for reply in result["replies"]]


@pytest.fixture
def far(agent, other_server):
    return agent.at(other_server)


@pytest.mark.parametrize(("route", "mode"), WAYS)
async def test_one_call_asks_and_brings_the_reply(agent, route, mode):
    async with agent.official(route, mode) as client:
        question = {"session_name": "web", "body": "Port?", "to": ["api"], "timeout_seconds": 60}
        ask = asyncio.create_task(use(client, "send_message", **question))
        await agent.until_waiting("web")
        await agent.send("8080.", "api", reply_to=1)
        result = await ask
    assert result == {
        "seq": 1,
        "topic": "general",
        "to": {"api": "offline"},
        "replies": (await agent.history())[1:],
    }
    assert (await agent.backlog("web"))["unconfirmed"] == 1


async def test_only_the_addressees_replies_to_this_message_count(agent, far):
    await agent.send("An older question.", "web", to="api")
    ask = await start_ask(agent, ["api", "DB"])
    await far.send("For everyone.", "api")
    await far.send("To the older one.", "api", reply_to=1, to="other")
    await far.send("Not asked.", "other", reply_to=2, to="api")
    await far.send("8080.", "api", reply_to=2)
    await far.send("5432.", "db", reply_to=2, to="all")
    result = await ask
    assert bodies(result) == ["8080.", "5432."]
    assert (result["unread"], result["for_you"], "still_awaited" in result) == (3, 1, False)


async def test_two_agents_that_ask_each_other_do_not_both_sleep(agent, far):
    first = await start_ask(agent, "api", "web")
    second = await start_ask(far, "web", "api")
    result = await first
    assert (bodies(result), "still_awaited" in result) == (["Which port?"], False)
    await agent.send("3000.", "web", reply_to=2)
    assert bodies(await second) == ["3000."]


async def test_a_message_from_another_ends_the_wait_and_is_no_answer(agent, far):
    ask = await start_ask(agent)
    await far.send("By the way.", "docs", to="web")
    result = await ask
    assert (result["replies"], result["for_you"], result["still_awaited"]) == ([], 1, ["api"])


async def test_the_asker_learns_at_once_that_the_turn_ended_without_a_reply(keepers, agent, far):
    api = await keepers.start("shop/api", far)
    ask = await start_ask(agent, "shop/api")
    await api.report(state="working", messages=[1])
    await api.report(state="blocked", reason="user")
    assert not ask.done()
    await api.report(state="idle")
    assert await ask == {"seq": 1, "topic": "general", "to": {"api": "idle"}, "replies": []}


async def test_a_turn_that_ends_without_the_message_is_not_its_answer(keepers, agent):
    api = await keepers.start("shop/api", state="working")
    ask = await start_ask(agent)
    await api.report(state="idle")
    await api.report(state="working", messages=[1])
    await agent.send("8080.", "api", reply_to=1)
    assert bodies(await ask) == ["8080."]


async def test_an_addressee_that_ends_or_has_excluded_it_is_not_waited_for(keepers, agent, far):
    api, web = await keepers.start("shop/api", far), await keepers.start("shop/docs")
    await web.report(exclude_topics=["general"])
    ask = await start_ask(agent, ["api", "docs"])
    await api.end()
    result = await ask
    assert (result["to"], "still_awaited" in result) == (
        {"api": "ended", "docs": "excluded"},
        False,
    )


async def test_an_addressee_is_waited_for_until_it_has_been_blocked_for_a_minute(
    keepers, agent, db, account
):
    api = await keepers.start("shop/api")
    await api.report(state="blocked", reason="user")
    ask = await start_ask(agent)
    assert not ask.done()
    older = "UPDATE hooked_sessions SET since = since - interval '60 s' WHERE account_id = $1"
    await db.execute(older, account.id)
    await api.report(state="blocked", reason="user")
    result = await ask
    assert (result["blocked"]["api"]["reason"], "still_awaited" in result) == ("user", False)


async def test_offline_unknown_and_watched_names_are_waited_for(keepers, agent):
    await (await keepers.start("shop/api")).crash()
    async with agent.listen("docs"):
        ask = await start_ask(agent, ["api", "docs", "nobody"])
        await agent.read(session_name="docs")
        assert not ask.done()
        await agent.send("This ends the wait.", to="web")
        result = await ask
    assert result["to"] == {"api": "offline", "docs": "idle", "nobody": "unknown"}
    assert result["still_awaited"] == ["api", "docs", "nobody"]


@pytest.mark.parametrize("to", [[], ["all"], ["api", "all"], ["web"]])
async def test_it_needs_named_addressees(agent, to):
    answer = await agent.post(session_name="web", body="Anyone?", to=to, timeout_seconds=1)
    assert (answer.error, await agent.history()) == ((400, "invalid_argument"), [])


async def test_a_reply_may_ask_back_and_the_owner_may_be_asked(agent, owner):
    await owner.submit("/owner/post", source="/", body="Deploy it.")
    ask = await start_ask(agent, [], reply_to=1)
    await owner.submit("/owner/post", source="/", body="Staging.", reply_to=2)
    assert bodies(await ask) == ["Staging."]


async def test_replies_that_do_not_fit_are_counted_and_stay_for_the_asker(agent):
    ask = await start_ask(agent, ["a", "b", "c"])
    for name in "abc":
        await agent.send("x" * 4000, name, reply_to=1)
    result = await ask
    assert (len(result["replies"]), result["omitted"], result["for_you"]) == (2, {"replies": 1}, 1)
    assert len(json.dumps(result)) < 10_000


async def test_the_message_stays_whatever_ends_the_wait(agent, owner, serve):
    ask = await start_ask(agent, request_id=7)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
    await agent.request("POST", "/mcp", json=cancel)
    assert (await ask)["still_awaited"] == ["api"]
    await agent.until_waiting("web", False)

    crowded = agent.at(await serve(max_waiters_per_account=1))
    ask = await start_ask(crowded)
    again = {"session_name": "ci", "body": "b", "to": "db", "idempotency_key": "k"}
    answer = await crowded.post(**again, timeout_seconds=50)
    assert (answer.json["seq"], answer.json["still_awaited"]) == (3, ["db"])
    await agent.send("5432.", "db", reply_to=3)
    assert bodies((await crowded.post(**again, timeout_seconds=50)).json) == ["5432."]

    await owner.set_chat(False)
    refusal = await ask
    assert refusal["error"] == "account_chat_disabled"
    assert refusal["message"].endswith("Message 2 was sent.")


async def test_it_rides_out_an_outage_of_the_database(agent, proxy, serve):
    ask = await start_ask(agent.at(await serve(database_url=proxy.url)))
    proxy.go_down()
    await agent.send("8080.", "api", reply_to=1)
    proxy.refusing = False
    assert bodies(await ask) == ["8080."]


async def test_chatd_ask_waits_through_chatter_and_a_restart(reader, agent, serve):
    server = await serve()
    flags = ("--url", server.url, "--session", "ci", "--to", "api")
    process = await reader.start("ask", *flags, "Is main green?")
    await agent.until_waiting("ci")
    await agent.send("Chatter.")
    await agent.send("Something else.", to="ci")
    await server.restart()
    await agent.send("It is.", "api", reply_to=1)
    result = await finish(process)
    assert result.status == 0, result
    assert [line for line in result.out.splitlines() if "|" in line] == ["  | It is."]
    assert [m["session_name"] for m in await agent.history()].count("ci") == 1
    assert (await agent.backlog("ci"))["unread"] == 3


async def test_chatd_ask_says_who_did_not_answer_and_why(reader, keepers, agent):
    api, docs = await keepers.start("shop/api"), await keepers.start("shop/docs")
    ci = await keepers.start("shop/ci")
    everyone = [f"--to={name}" for name in ("api", "docs", "DB", "ci")]
    process = await reader.start("ask", "--session=ci", *everyone, "Well?")
    await agent.until_waiting("ci")
    await agent.send("Fine.", "db", reply_to=1)
    await api.report(messages=[1])
    await docs.end()
    result = await finish(process)
    assert (result.status, "  | Fine." in result.out) == (1, True)
    assert result.err.splitlines() == [
        "chatd: api has not replied to #1: it ended its turn.",
        "chatd: docs has not replied to #1: its session has ended.",
    ]
    # Its hooks have not seen that.
    assert await ci.told() == ["Fine."]

    await api.report(state="blocked", reason="error")
    result = await reader("ask", "--session=ci", "--to=api", "--to=x", "--timeout=0", "--json", "?")
    assert (result.status, json.loads(result.out)["still_awaited"]) == (124, ["api", "x"])
    assert "its last turn failed" in result.err
    assert "x has not replied to #3: no session has that name." in result.err


async def test_two_questions_in_one_commit_end_both_waits(agent, db, account):
    async with db.transaction() as connection:
        await connection.execute("SELECT FROM accounts WHERE id = $1 FOR NO KEY UPDATE", account.id)
        sends = [asyncio.create_task(agent.send())]
        for name, to in ("ab", "ba"):
            await asyncio.sleep(0.2)
            question = {"session_name": name, "body": "?", "to": to, "timeout_seconds": 600}
            sends.append(asyncio.create_task(agent.call("send_message", **question)))
        await asyncio.sleep(0.2)
    done, _ = await asyncio.wait(sends[1:], timeout=30, return_when=asyncio.FIRST_COMPLETED)
    for task in sends:
        task.cancel()
    assert [bodies(task.result()) for task in done] == [["?"]]


async def test_an_old_error_gives_the_addressee_a_minute_to_try_again(keepers, agent, db, account):
    api = await keepers.start("shop/api")
    await api.report(state="blocked", reason="error")
    older = "UPDATE hooked_sessions SET since = since - interval '3 h' WHERE account_id = $1"
    await db.execute(older, account.id)
    result = await agent.post(session_name="web", body="?", to="api", timeout_seconds=0.01)
    assert result.json["still_awaited"] == ["api"]


async def test_a_turn_that_only_seems_over_is_waited_for(keepers, agent):
    api = await keepers.start("shop/api")
    question = {"session_name": "web", "body": "?", "to": "api", "idempotency_key": "k"}
    await agent.post(**question)
    await api.report(state="offline", in_turn=True, messages=[1])
    assert (await agent.post(**question, timeout_seconds=0.01)).json["still_awaited"] == ["api"]


async def test_a_paused_session_does_not_wait_for_replies(keepers, agent):
    await (await keepers.start("shop/web")).report(state="working", reason="paused")
    ask = agent.call("send_message", session_name="web", body="?", to="api", timeout_seconds=600)
    assert (await asyncio.wait_for(ask, 30))["still_awaited"] == ["api"]


async def test_claude_code_is_not_woken_for_a_reply_that_is_on_its_way_to_it(claude, agent):
    client = claude(folder="/work/web")
    await client.start()
    await client.prompt()
    # Only once the keeper knows of the turn does it hold a wake back for more than two seconds.
    await agent.until_state("web", "working")
    ask = await start_ask(agent)
    await agent.send("8080.", "api", reply_to=1)
    result = await ask
    # Time for a wrong wake.
    await asyncio.sleep(1)
    await client.called("send_message", {"session_name": "web"}, result)
    await client.stop()
    await agent.send("Next.", to="web")
    assert "Next." in await client.wake()


async def test_chatd_ask_takes_a_reply_in_place_of_names(reader, agent):
    await agent.send("Ready.", "api")
    asking = await reader.start("ask", "--session=web", "--reply-to=1", "Which port?")
    await agent.until_waiting("web")
    await agent.send("8080.", "api", reply_to=2)
    assert (await finish(asking)).status == 0


async def test_replies_are_on_their_way_even_to_a_look_that_comes_after_the_ask(keepers, agent):
    web = await keepers.start("shop/web", state="working")
    ask = await start_ask(agent)
    await agent.send("8080.", "api", reply_to=1)
    await ask
    await agent.until_state("web", "working")
    assert (await web.report()).items() >= {"for_you": 1, "in_a_wait": True}.items()
