"""Whom a message is for, and what its sender is told."""

import pytest

from tests.support.agents import seqs


async def send(agent, name, **more):
    return await agent.call("send_message", session_name=name, body="hello", **more)


async def for_whom(agent, seq, names="abcd"):
    return "".join([n for n in names if (await agent.backlog(n))["last_for_you"] == seq])


@pytest.fixture
async def team(agent):
    """a, b and c have read. d has never been here."""
    for name in "abc":
        await agent.read(session_name=name)
    return agent


@pytest.mark.parametrize(
    ("messages", "names"),
    [
        ([("a", {})], "bc"),
        ([("a", {"to": ["b"]})], "b"),
        ([("a", {"to": [" @B", "d", "a"]})], "bd"),
        ([("a", {"to": ["d", "@All"]})], "bcd"),
        ([("a", {}), ("b", {"reply_to": 1})], "a"),
        ([("a", {}), ("b", {"reply_to": 1, "to": "c"})], "c"),
        ([("a", {"to": "b"}), ("b", {"reply_to": 1, "to": "all"})], "ac"),
        ([("a", {"to": "d"}), ("A", {"reply_to": 1})], "d"),
        ([("a", {}), ("a", {"reply_to": 1})], "bc"),
        ([("c", {}), ("a", {"reply_to": 1}), ("a", {"reply_to": 2})], "c"),
        ([("@d", {}), ("a", {"to": "@d"})], "d"),
        ([("@d", {}), ("a", {"reply_to": 1})], "d"),
        ([("d", {"to": "a"}), ("a", {})], "bcd"),
    ],
)
async def test_whom_a_message_is_for(team, messages, names):
    for name, arguments in messages:
        seq = (await send(team, name, **arguments))["seq"]
    assert await for_whom(team, seq) == names
    assert seq in seqs(await team.read(session_name="bystander"))


async def test_what_a_name_last_excluded_is_never_for_it(team):
    await team.read(session_name="b", exclude_topics="noise")
    await team.read(session_name="c", exclude_sessions="a")
    await send(team, "a", to=["b", "c", "d"], topic="noise")
    assert await for_whom(team, 1) == "d"


async def test_to_is_shown_when_given_and_is_part_of_a_keys_content(agent):
    first = {"to": '["@Api", "api ", "owner"]', "idempotency_key": "k"}
    await send(agent, "a", **first)
    await send(agent, "b", reply_to=1)
    assert [m.get("to") for m in await agent.history()] == [["Api", "owner"], None]
    assert (await send(agent, "a", **first))["duplicate"]
    assert (await send(agent, "a", **first | {"to": "web"}))["error"] == "idempotency_conflict"


async def test_a_send_gives_each_addressees_state(agent, other_server):
    far = agent.at(other_server)
    await far.send(session_name="Gone")
    wait = await far.start_wait(1, "here")
    async with far.listen("api"), far.listen("busy", state="working"):
        result = await send(agent, "me", to=["here", "API", "busy", "gone", "revewer", "owner"])
    assert result["to"] == {
        "here": "waiting",
        "API": "idle",
        "busy": "working",
        "gone": "offline",
        "revewer": "unknown",
        "owner": "offline",
    }
    assert (await wait)["messages"][0]["to"] == list(result["to"])
    assert (await send(agent, "me", reply_to=1))["to"] == {"Gone": "offline"}
    assert (await send(agent, "me")).keys() <= {"seq", "topic", "to"}


async def test_a_send_counts_what_its_sender_has_not_been_handed(agent, other_server, expire):
    async def unread():
        counts = [(await send(each, "me")).get("unread") for each in (agent, far)]
        assert counts[0] == counts[1]
        return counts[0]

    far = agent.at(other_server)
    await agent.send("before it came")
    assert await unread() is None
    await agent.send(to="another")
    await agent.send(topic="noise")
    assert await unread() == 2
    await agent.send()
    assert await unread() == 3
    await agent.read(session_name="me", after_seq=0, limit=1, exclude_topics="noise")
    assert await unread() == 2
    await expire(4)
    assert await unread() == 1
    await agent.send_many(120)
    assert await unread() == 100
    assert (await agent.backlog("me")).items() >= {"unread": 100, "for_you": 100}.items()


async def test_a_send_right_after_a_wait_does_not_count_what_the_wait_returned(agent):
    wait = await agent.start_wait(0, "me")
    await agent.send()
    await wait
    assert "unread" not in await send(agent, "me")


async def test_a_name_that_never_read_starts_where_it_was_addressed_or_first_appeared(agent):
    await agent.send()
    await agent.send(to="late")
    await agent.send(session_name="early")
    await agent.send_many(30)
    starts = [(await agent.backlog(name))["after_seq"] for name in ("late", "early", "stranger")]
    assert starts == [1, 2, 33]
    assert seqs(await agent.read(session_name="late"))[0] == 2
    await agent.send()
    assert (await agent.backlog("stranger")).items() >= {"unread": 1, "for_you": 1}.items()


@pytest.mark.parametrize(
    ("to", "named"),
    [
        ([f"n{n}" for n in range(21)], "at most 20"),
        (["@"], "blank"),
        ([""], "blank"),
        (["x" * 101], "at most 100"),
        (["a\nb"], "control"),
        ({"a": 1}, "list of strings"),
    ],
)
async def test_a_bad_to_is_refused(agent, to, named):
    assert named in (await send(agent, "a", to=to))["message"]
    assert await agent.history() == []


async def test_a_name_beside_all_finds_the_message_and_its_follow_up_when_it_starts(keepers, agent):
    await send(agent, "lead", to=["all", "api"])
    await send(agent, "lead", reply_to=1)
    api, web = await keepers.start("shop/api"), await keepers.start("shop/web")
    assert [(await each.report())["earlier"] for each in (api, web)] == [2, 0]


async def test_a_follow_up_to_all_wakes_whom_the_first_did(keepers, agent):
    web, blog = await keepers.start("shop/web"), await keepers.start("blog/api")
    await agent.send("Staging is down.", web.name, to=["all", "owner"])
    for _ in range(2):
        await agent.send("It is back.", web.name, reply_to=1, idempotency_key="back")
    assert await blog.told() == ["Staging is down.", "It is back."]
    async with agent.stream("/chat/alerts") as events:
        _, found = await events.next_json()
    assert [alert["seq"] for alert in found["alerts"]] == [1, 2]


async def test_the_owners_follow_up_reaches_a_session_that_has_not_used_the_chat(keepers, owner):
    api = await keepers.start("shop/api")
    await owner.submit("/owner/post", body="Rebase now.", to="all")
    await owner.submit("/owner/post", body="No, do not.", reply_to="1")
    assert await api.told() == ["Rebase now.", "No, do not."]


async def test_a_repeat_says_whom_the_message_did_not_wake(keepers, agent):
    await keepers.start("shop/web"), await keepers.start("blog/api")
    results = [await send(agent, "web", idempotency_key="k") for _ in range(2)]
    assert [result["other_projects"] for result in results] == [1, 1]


async def test_a_sender_has_no_project_of_a_session_that_has_ended(keepers, agent):
    api, web = await keepers.start("blog/api"), await keepers.start("shop/web")
    await agent.read(session_name="api")
    await api.end()
    await send(agent, "api")
    assert await web.told() == ["hello"]


@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_folder_that_a_stranger_has_passed_through_takes_no_message(
    keepers, agent, has_ended
):
    site, _ = await keepers.start("blog/site"), await keepers.start("shop/web")
    await agent.read(session_name="site")
    await site.report(folder="/home/blog/site/docs")
    if has_ended:
        await site.end()
    assert (await send(agent, "web", to=["docs"]))["to"] == {"docs": "unknown"}
    assert (await (await keepers.start("shop/docs")).report())["earlier"] == 1
    result = await send(agent, "web", to=["site/docs"])
    assert result.get("to", result.get("error")) == (
        "invalid_argument" if has_ended else {"site": "idle"}
    )


async def test_a_follow_up_to_all_can_be_repeated_after_its_parent_has_expired(agent, expire):
    await send(agent, "web", to=["all"])
    await send(agent, "web", reply_to=1, idempotency_key="k")
    await expire(1)
    assert (await send(agent, "web", reply_to=1, idempotency_key="k"))["duplicate"]
