"""Reading only what is for a name, and being told how much that is."""

import asyncio
import json
import random

import pytest

from tests.support.agents import seqs, use
from tests.test_addressing import send


async def mine(agent, name="api", **more):
    return await agent.read(session_name=name, for_me=True, **more)


async def test_one_question_behind_900_messages_between_others_takes_one_call(agent, reader):
    await agent.read(session_name="api")
    await agent.send_many(900, to="web")
    question = await agent.send("Which port?", to="api")
    await agent.send_many(30, to="web")
    async with agent.official() as client:
        page = await use(client, "read_messages", session_name="api", for_me=True)
    assert (seqs(page), page["has_more"], page["next_after_seq"]) == ([question], False, 931)
    again = await agent.get(session_name="api", for_me="true", after_seq=0, timeout_seconds=0)
    assert again.json == page
    printed = await reader.ok("read", "--session", "api", "--for-me", "--after", 0, "--json")
    assert json.loads(printed) == page

    assert seqs(await mine(agent)) == []
    result = await send(agent, "api", reply_to=question)
    assert (result["unread"], "for_you" in result) == (100, False)
    assert seqs(await agent.read(session_name="api", limit=1)) == [1]


async def test_it_holds_what_is_for_everyone_and_nothing_of_its_own(agent):
    await agent.read(session_name="api")
    for name, to in [("web", []), ("api", []), ("web", ["db"]), ("web", ["db", "all"])]:
        await agent.send(session_name=name, to=to)
    await agent.send(reply_to=2)
    await agent.send(to=["db", "API"])
    assert seqs(await mine(agent, after_seq=0)) == [1, 4, 5, 6]


async def test_it_needs_a_name(agent, reader):
    assert "session_name" in (await agent.read(for_me=True))["message"]
    assert "--for-me needs --session" in await reader.fails("wait", "--for-me")


async def test_it_keeps_the_last_exclusions_unless_it_has_its_own(agent):
    await agent.read(session_name="api", exclude_topics="ci")
    for topic in ("ci", "docs", "ci"):
        await agent.send(topic=topic)
    for _ in range(2):
        assert seqs(await mine(agent, after_seq=0)) == [2]
    assert seqs(await mine(agent, after_seq=0, exclude_topics="docs")) == [1, 3]
    assert seqs(await mine(agent, after_seq=0)) == [1, 3]


async def test_pages_skip_nothing_however_much_is_excluded(agent):
    await agent.read(session_name="api")
    choices = random.Random(1)
    drafts = [
        {"to": choices.choice([[], ["api"], ["web"]]), "topic": "ci" if n % 400 > 20 else "a"}
        for n in range(900)
    ]
    sent = await asyncio.gather(*(agent.send(**draft) for draft in drafts))
    found, page = [], {"has_more": True, "next_after_seq": 0}
    while page["has_more"]:
        page = await mine(agent, after_seq=page["next_after_seq"], exclude_topics="ci", limit=7)
        found += seqs(page)
    pairs = zip(sent, drafts, strict=True)
    assert found == sorted(seq for seq, d in pairs if d["to"] != ["web"] and d["topic"] == "a")


async def test_with_nothing_for_others_in_between_it_leaves_nothing_unread(agent):
    await agent.send(to="api")
    await mine(agent)
    assert "unread" not in await send(agent, "api")
    await agent.send(to="web")
    await agent.send(to="api")
    assert (await send(agent, "api")).items() >= {"unread": 2, "for_you": 1}.items()
    await mine(agent)
    backlog = await agent.backlog("api")
    assert (backlog["for_you"], backlog["after_seq"], backlog["for_you_after_seq"]) == (0, 2, 5)


@pytest.mark.parametrize("is_near", [True, False])
async def test_a_wait_sleeps_through_what_is_for_others(agent, other_server, is_near):
    sender = agent if is_near else agent.at(other_server)
    wait = await agent.start_wait(0, "api", for_me=True)
    await sender.send(to="web")
    await sender.send(session_name="api")
    question = await sender.send(to="api")
    assert seqs(await wait) == [question]
    backlog = await agent.backlog("api")
    assert (backlog["for_you"], backlog["unconfirmed"], backlog["after_seq"]) == (0, 1, 0)


async def test_the_command_line_waits_for_its_own_and_confirms_only_that(agent, reader):
    await agent.read(session_name="api")
    for body in ("first", "second"):
        await agent.send("chatter", to="web")
        await agent.send(body, to="api")
        printed = await reader.ok("wait", "--session", "api", "--for-me")
        assert [line for line in printed.splitlines() if "|" in line] == [f"  | {body}"]
    assert seqs(await agent.read(session_name="api")) == [1, 2, 3, 4]
    assert (await reader("wait", "--session", "api", "--for-me", "--timeout", 0)).status == 124


async def test_for_you_goes_on_from_send_to_send(agent):
    await send(agent, "api")
    for count in range(1, 4):
        await agent.send(to="web")
        await agent.send(to="api" if count % 2 else [])
        result = await send(agent, "api")
        assert (result["unread"], result["for_you"]) == (2 * count, count)
    await agent.send_many(120, to="api")
    for _ in range(2):
        assert (await send(agent, "api"))["for_you"] == 100


async def test_a_sessions_for_you_goes_by_what_its_model_has(keepers, agent):
    api = await keepers.start("shop/api")
    question = await agent.send(to="api")
    await mine(agent)
    assert (await send(agent, "api"))["for_you"] == 1
    second = await agent.send(to="api")
    await api.report(messages=[question], shown=[second])
    assert not {"unread", "for_you"} & set(await send(agent, "api"))
    await api.report(shown=[])
    assert (await send(agent, "api"))["for_you"] == 1
    await api.report(state="working", reason="paused")
    assert "for_you" not in await send(agent, "api")


async def test_a_session_gets_what_came_under_its_last_name(keepers, agent):
    api = await keepers.start("shop/api")
    question = await agent.send(to="api")
    await api.join(session_name="tester", source="passed")
    assert seqs(await mine(agent, "tester")) == [question]


async def test_a_new_session_starts_near_the_end_or_at_its_first_unread_message(keepers, agent):
    old = await keepers.start("shop/api")
    await agent.read(session_name="api")
    await old.end()
    await agent.send_many(60, to="web")
    new = await keepers.start("shop/api")
    assert (await new.report())["cursor"] is None
    assert seqs(await agent.read(session_name="api"))[0] == 41
    await agent.send_many(30, to="web")
    assert seqs(await agent.read(session_name="api"))[0] == 61
    await new.end()

    await agent.send_many(5, to="web")
    question = await agent.send(to="api")
    await agent.send_many(30, to="web")
    await keepers.start("shop/api")
    assert seqs(await agent.read(session_name="api"))[0] == question


async def test_a_greeting_is_given_ten_live_sessions_and_its_own_projects_first(keepers):
    for number in range(11):
        await keepers.start(f"blog/a{number}")
    await (await keepers.start("shop/gone")).crash()
    await keepers.start("shop/web")
    api = await keepers.start("shop/api")
    others = (await api.report(greets=True))["others"]
    assert (len(others), others[0]) == (10, {"session_name": "web", "project": "acme/shop"})
    assert not {"gone", "api"} & {other["session_name"] for other in others}
    assert (await api.report())["others"] == []


async def test_an_excluded_message_does_not_hold_the_start_back(keepers, agent):
    api = await keepers.start("shop/api")
    await api.report(exclude_topics=["noise"])
    await agent.send(to="api", topic="noise")
    await api.report(messages=[await agent.send(to="api")])
    question = await agent.send(to="api")
    assert seqs(await mine(agent)) == [question]


async def test_it_brings_what_for_you_counted_after_a_session_came_and_went(keepers, agent):
    await agent.read(session_name="api")
    await send(agent, "lead")
    await (await keepers.start("shop/api")).end()
    assert (await send(agent, "api", to=["lead"]))["for_you"] == 1
    assert seqs(await mine(agent)) == [1]


async def test_promise_3_receiving_a_message_changes_no_page_that_has_a_cursor(keepers, agent):
    api = await keepers.start("shop/api")
    await send(agent, "lead")
    await api.report(state="working")
    assert seqs(await mine(agent, after_seq=0)) == [1]
    await api.report(messages=[1])
    assert seqs(await mine(agent, after_seq=0)) == [1]
