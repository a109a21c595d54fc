"""The rules for messages and pages."""

import asyncio
import json
import re

import pytest

from tests.support.agents import seqs
from tests.support.owners import new_agent


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ({"body": ""}, "invalid_argument", "body"),
        ({"body": " \n\t"}, "invalid_argument", "body"),
        ({"body": 12}, "invalid_argument", "body"),
        ({"body": "я" * 8193}, "too_large", "16384"),
        ({"body": '"' * 11_001}, "too_large", "22000"),
        ({"session_name": None}, "invalid_argument", "session_name"),
        ({"session_name": "x" * 101}, "invalid_argument", "session_name"),
        ({"session_name": "two\nlines"}, "invalid_argument", "control"),
        ({"session_name": " OwNeR "}, "invalid_argument", "reserved"),
        ({"session_name": "ｏwn\u200ber\u00a0"}, "invalid_argument", "reserved"),
        ({"session_name": "owner\u3164\ufe0f\u2800"}, "invalid_argument", "reserved"),
        ({"reply_to": "\x1c1"}, "invalid_argument", "reply_to"),
        ({"topic": "Docs Review"}, "invalid_argument", "'docs-review'"),
        ({"topic": "/Größe"}, "invalid_argument", "'grosse'"),
        ({"topic": "docs\n"}, "invalid_argument", "'docs'"),
        ({"topic": "a" * 101}, "invalid_argument", "a" * 100),
        ({"reply_to": -1}, "invalid_argument", "reply_to"),
        ({"reply_to": True}, "invalid_argument", "reply_to"),
        ({"reply_to": 10**30}, "message_not_found", "reply_to"),
        ({"idempotency_key": "k" * 101}, "invalid_argument", "idempotency_key"),
        ({"from_owner": True}, "invalid_argument", "session_name, body, to, topic, reply_to"),
    ],
    ids=lambda value: ascii(value)[:30],
)
async def test_a_bad_send_is_refused_alike_over_mcp_and_http(agent, change, code, named):
    values = {"session_name": "a", "body": "b", **change}
    refusal = await agent.call("send_message", **values)
    assert refusal["error"] == code
    assert named in refusal["message"]
    answer = await agent.post(**values)
    # Only HTTP takes a project.
    assert answer.json | {"message": answer.json["message"].replace(", project.", ".")} == refusal
    assert (
        answer.status == {"invalid_argument": 400, "message_not_found": 404, "too_large": 413}[code]
    )
    assert await agent.history() == []


async def test_bodies_and_names_come_back_exactly(agent):
    bodies = [
        "я" * 8192,
        '"' * 11_000,
        "null",
        '["a"]',
        " a\r\n\tb \n",
        "\ufeff\x1b[0m\u2028\\u0000 😀 %s $1",
    ]
    for body in bodies:
        await agent.send(body, session_name=" Zoë <b> ")
    history = await agent.history()
    assert [m["body"] for m in history] == bodies
    assert history[0]["session_name"] == " Zoë <b> "
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", history[0]["created_at"])
    assert list(history[0]) == [
        "seq",
        "topic",
        "session_name",
        "connection_id",
        "created_at",
        "body",
    ]


async def test_a_result_is_compact_unescaped_and_cursor_first(agent, account):
    await agent.send("привет")
    text = (
        await agent.rpc("tools/call", {"name": "read_messages", "arguments": {"session_name": "a"}})
    ).json["result"]["content"][0]["text"]
    assert text == json.dumps(json.loads(text), ensure_ascii=False, separators=(",", ":"))
    assert text.startswith(
        f'{{"next_after_seq":1,"has_more":false,"latest_seq":1,"account":"{account.name}","messages":['
    )


async def test_a_reply_takes_its_parents_topic_whatever_was_passed(agent):
    await agent.send(topic="docs")
    for topic in ("other", "Not Even Valid"):
        sent = await agent.call("send_message", session_name="a", body="b", reply_to=1, topic=topic)
        assert sent["topic"] == "docs"


async def test_an_idempotency_key_belongs_to_a_name_and_to_its_content(agent):
    first = {"session_name": "a", "body": "b", "topic": "t", "idempotency_key": "k"}
    results = await asyncio.gather(*(agent.call("send_message", **first) for _ in range(8)))
    assert results.count({"seq": 1, "topic": "t"}) == 1
    assert results.count({"seq": 1, "topic": "t", "duplicate": True}) == 7
    for change in ({"body": "c"}, {"topic": "u"}, {"reply_to": 1}):
        assert (await agent.post(**first | change)).error == (409, "idempotency_conflict")
    assert await agent.send(**first | {"session_name": "other"}) == 2


async def test_has_more_counts_only_what_passes_the_filters(agent):
    for topic in ("a", "a", "noise", "a", "noise"):
        await agent.send(topic=topic)
    page = await agent.read(after_seq=0, limit=2, exclude_topics="noise")
    assert (seqs(page), page["has_more"], page["next_after_seq"]) == ([1, 2], True, 2)
    page = await agent.read(after_seq=0, limit=3, exclude_topics="noise")
    assert (seqs(page), page["has_more"], page["next_after_seq"]) == ([1, 2, 4], False, 5)


async def test_a_read_without_a_cursor_starts_twenty_from_the_end(agent):
    await agent.send_many(20)
    assert "has_earlier" not in await agent.read()
    await agent.send_many(5)
    page = await agent.read()
    assert (seqs(page), page["has_earlier"]) == (list(range(6, 26)), True)
    assert "has_earlier" not in await agent.read(after_seq=5)


async def test_limits_are_lowered_or_refused(agent):
    await agent.send_many(205, "x", session_name="a", topic="t")
    assert len((await agent.read(after_seq=0))["messages"]) == 50
    most = await agent.read(after_seq=0, limit=200)
    assert seqs(await agent.read(after_seq=0, limit=10**40)) == seqs(most)
    assert seqs(await agent.call("wait_for_messages", after_seq=204, timeout_seconds=1e300)) == [
        205
    ]
    too_many = [f"t{n}" for n in range(101)]
    for bad in (
        {"limit": 0},
        {"limit": -1},
        {"after_seq": -1},
        {"after_seq": 1.5},
        {"exclude_topics": too_many},
    ):
        assert (await agent.read(**bad))["error"] == "invalid_argument"
    assert "after_seq is required" in (await agent.call("wait_for_messages"))["message"]


@pytest.mark.parametrize("cursor", [3, 10**25])
async def test_a_cursor_past_the_end_names_the_end(agent, cursor):
    await agent.send_many(2)
    for tool in ("read_messages", "wait_for_messages"):
        refusal = await agent.call(tool, after_seq=cursor)
        assert refusal["error"] == "cursor_ahead"
        assert "which is 2" in refusal["message"]


async def test_the_send_limit_is_for_each_connection(serve, agent, http, db, account):
    server = await serve(send_rate_per_minute=3)
    limited = agent.at(server)
    await limited.send_many(3)
    answer = await limited.post(session_name="a", body="b")
    assert answer.error == (429, "rate_limited")
    assert 1 <= int(answer.headers["Retry-After"]) <= 20
    assert await (await new_agent(http, db, server, account)).send() == 4


async def test_an_exclusion_that_no_topic_could_match_is_refused_with_the_right_spelling(agent):
    refusal = await agent.read(exclude_topics=["#Frontend"])
    assert refusal["message"].startswith("exclude_topics")
    assert "Try 'frontend'" in refusal["message"]


async def test_one_large_message_comes_alone_and_whole(agent):
    for body in ("small", "x" * 16_000, "small"):
        await agent.send(body)
    pages = [await agent.read(after_seq=seq) for seq in range(3)]
    assert [(seqs(page), page["has_more"]) for page in pages] == [
        ([1], True),
        ([2], True),
        ([3], False),
    ]
