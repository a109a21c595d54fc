"""`chatd inbox`, and what a session tells the owner's panel."""

import asyncio

from chatd.agents.events import Kind
from chatd.agents.keeper.signals import Busy
from tests.support.processes import eventually, finish


async def test_it_prints_what_needs_the_owner_and_marks_nothing(reader, agent, keepers, owner):
    assert await reader.ok("inbox") == "Nothing needs you.\n"
    await (await keepers.start("shop/api")).report(state="blocked", reason="error", error="a <b>")
    await agent.send("May I \x1b[2Jdeploy?", "web", to=["owner"])
    await agent.send("Port?", "web", to=["api"], timeout_seconds=0.01)
    await agent.send("Not for you.", "web")
    printed = await reader.ok("inbox")
    for part in ("For you:\n#1 ", "  | May I \\u001b[2Jdeploy?", "failed  a-b ", "api (blocked)"):
        assert part in printed
    assert "Not for you" not in printed
    assert "(1) Chat" in (await owner.get("/?topic=none")).text
    await owner.submit("/owner/seen", through="3")
    assert await reader.ok("inbox") == printed
    await owner.submit("/owner/dismiss", seq="1")
    assert "For you" not in await reader.ok("inbox")


async def test_an_asker_learns_that_its_question_was_dismissed(reader, agent, owner):
    process = await reader.start("ask", "--session", "ci", "--to", "api", "Port?")
    await agent.send(session_name="api")
    await agent.until_waiting("ci")
    [question] = (await agent.call("chat_overview"))["questions"]
    await owner.submit("/owner/dismiss", seq=str(question["seq"]))
    assert "the owner has dismissed the question" in (await finish(process)).err


async def test_a_claim_is_awaited_only_while_the_call_waits(agent, owner):
    await agent.claim("api", "a")
    values = {"session_name": "web", "keys": ["a"], "timeout_seconds": 50}
    waiting = asyncio.ensure_future(agent.request("POST", "/chat/claim", json=values))

    async def is_shown():
        return "Waits for" in (await owner.get("/")).text

    async def is_gone():
        return not await is_shown()

    await eventually(is_shown)
    waiting.cancel()
    await eventually(is_gone)


def test_a_turn_is_silent_until_any_hook_runs_and_tellings_count_for_an_hour(new_play):
    play = new_play()
    play.send(to=["shop"])
    play.prompt(play.wake())
    play.wake(after=119)
    assert (play.report.silent_seconds, play.report.tellings) == (0, 1)
    play.wake(after=1)
    assert play.report.silent_seconds == 120
    play.signal(Busy())
    assert play.report.silent_seconds == 0
    play.event(Kind.STOP)
    play.wake(after=3600)
    assert (play.report.silent_seconds, play.report.tellings) == (0, 0)
