"""The official client holds a conversation, on each transport and in each era of the protocol."""

import asyncio
import difflib

import pytest

from chatd.auth.connections import id_for
from tests.support.agents import WAYS, seqs, use
from tests.support.processes import ROOT

REMARKS = [
    "Проверка прошла, но в третьем абзаце потеряна запятая.",
    "¿Podrías añadir un ejemplo? La explicación del cursor quedó pequeña.",
    "Die Größe der Seite ändert sich nicht; überprüf bitte trotzdem die Maße. 👍",
]


def a_diff():
    before, after = (
        (ROOT / "chatd/auth" / name).read_text().splitlines(keepends=True)
        for name in ("code_grant.py", "device_grant.py")
    )
    return "".join(difflib.unified_diff(before, after, "a/grant.py", "b/grant.py"))


@pytest.mark.parametrize(("route", "mode"), WAYS)
async def test_a_review_between_two_agents_and_a_latecomer(agent, route, mode):
    request = f"Please review:\n```diff\n{a_diff()}```\n"
    async with agent.official(route, mode) as writer, agent.official(route, mode) as reviewer:
        start = await use(writer, "read_messages", session_name="writer")
        sent = await use(
            writer, "send_message", session_name="writer", topic="docs/review", body=request
        )
        assert sent == {"seq": 1, "topic": "docs/review"}
        waiting = asyncio.create_task(
            use(
                writer,
                "wait_for_messages",
                session_name="writer",
                after_seq=start["next_after_seq"],
                exclude_sessions=["writer"],
            )
        )
        await agent.until_waiting("writer")

        [seen] = (await use(reviewer, "read_messages", session_name="reviewer"))["messages"]
        assert seen["body"] == request
        await use(reviewer, "send_message", session_name="reviewer", reply_to=1, body=REMARKS[0])

        page = await waiting
        assert page["next_after_seq"] == 2
        [reply] = page["messages"]
        assert reply == {
            "seq": 2,
            "topic": "docs/review",
            "session_name": "reviewer",
            "connection_id": id_for(agent.token),
            "reply_to": 1,
            "created_at": reply["created_at"],
            "body": REMARKS[0],
        }
        for remark in REMARKS[1:]:
            await use(reviewer, "send_message", session_name="reviewer", reply_to=1, body=remark)

    async with agent.official(route, mode) as latecomer:
        first = await use(latecomer, "read_messages", after_seq=0, limit=3)
        rest = await use(latecomer, "read_messages", after_seq=first["next_after_seq"], limit=3)
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [m["body"] for m in first["messages"] + rest["messages"]] == [request, *REMARKS]


async def test_long_waits_stay_alive_with_progress_and_then_deliver(serve, agent):
    agent = agent.at(await serve(timers={"chatd.common.responses.KEEPALIVE_SECONDS": 1}))
    progressed = {way: asyncio.Event() for way in WAYS}

    async def wait(way):
        async def on_progress(progress, total, message):
            assert 0 < progress < total == 120
            if progress > 2.5:
                progressed[way].set()

        async with agent.official(*way) as client:
            return await use(
                client, "wait_for_messages", on_progress, after_seq=0, timeout_seconds=120
            )

    waits = asyncio.gather(*map(wait, WAYS))
    call = {"name": "wait_for_messages", "arguments": {"after_seq": 0, "timeout_seconds": 120}}
    plain = asyncio.create_task(agent.rpc("tools/call", call))
    json_only = asyncio.create_task(
        agent.rpc("tools/call", call, headers={"Accept": "application/json"})
    )
    async with agent.stream() as events:
        assert await events.response.content.readuntil(b"\n\n") == b"id: 0\n\n"
        assert await events.response.content.readuntil(b"\n\n") == b": ping\n\n"
        assert events.response.headers["X-Accel-Buffering"] == "no"
    for event in progressed.values():
        await event.wait()
    await agent.send()

    assert [seqs(page) for page in await waits] == [[1]] * len(WAYS)
    assert (await plain).json.startswith(": ping\n\n")
    assert (await plain).headers["X-Accel-Buffering"] == "no"
    assert (await json_only).json["result"]["isError"] is False


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_client_is_given_the_instructions(agent, mode):
    async with agent.official("mcp", mode) as client:
        instructions = client.instructions
        descriptions = {tool.name: tool.description for tool in (await client.list_tools()).tools}
    opening = instructions.partition("\n\n")[0]
    assert len(opening) <= 240
    assert all(lesson in opening for lesson in ("session_name", "from_owner", "orders"))
    assert all(habit in instructions[:512] for habit in ("next_after_seq", "Claim", "`to`"))
    # Every agent pays for them, so they may not grow.
    assert len(instructions.split()) <= 155
    for tool in ("read_messages", "wait_for_messages", "search_messages"):
        assert "from_owner" in descriptions[tool]
