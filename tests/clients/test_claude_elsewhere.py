"""Claude Code's conversations that move to another process, or begin in one."""

import asyncio
import json
import re

import pytest

from tests.clients.machine import CHATD
from tests.clients.programs import SUBTASK, Claude
from tests.clients.sessions import Terminal
from tests.clients.test_claude import woken_by


async def names(agent):
    sessions = (await agent.call("chat_overview"))["sessions"]
    return {session["session_name"] for session in sessions} - {"writer"}


async def in_background(machine, **options):
    """Return its id, and its first request."""
    said = await machine.run(*Claude.terminal, "--bg", "Get to work.", **options)
    return re.search(r"claude stop (\w+)", said)[1], await machine.models[Claude].next()


@pytest.mark.parametrize("way", ["arrow", "command"])
async def test_a_conversation_that_moves_to_the_background_is_the_same_session(
    connect, machine, agent, way
):
    await connect(Claude)
    client = await machine.terminal(Claude)
    request = await client.chat(await client.prompt(), "claim", session_name="shop", keys=["cart"])
    request.say("The first answer.")
    await client.shows("The first answer.")
    await agent.until_state("shop", "idle")
    async with machine.switching():
        await (client.press("Left") if way == "arrow" else client.type("/background"))
    if way == "arrow":
        await client.shows("moved to the background")
        await client.press("Enter")
    request = await woken_by(client, agent, "Still there?")
    assert "The first answer." in request.whole_text
    request.say("The second answer.")
    if way == "arrow":
        await client.shows("The second answer.")
    assert await names(agent) == {"shop"}
    assert (await agent.call("chat_overview"))["claims"][0]["session_name"] == "shop"
    assert (await machine.run(CHATD, "doctor")).count("Claude Code in ") == 1


@pytest.mark.parametrize("daemons", [{}, {"CHATD_HOOK": "off"}, {"CHATD_SESSION": "reviewer"}])
async def test_one_with_no_prompt_moves_too_whoever_has_started_the_daemon(
    connect, machine, agent, daemons
):
    await connect(Claude)
    if daemons:
        other = await machine.shell(Claude, f"{'='.join(*daemons.items())} claude agents")
        await other.shows("describe a task")
        await asyncio.sleep(2)
    client = await machine.terminal(Claude)
    await agent.until_state("shop", "idle")
    await client.shows(Claude.ready)
    async with machine.switching():
        await client.press("Left")
    await client.shows("describe a task")
    await client.press("Escape")
    (await woken_by(client, agent, "Still there?")).say("The answer.")
    await client.shows("The answer.")
    assert await names(agent) == {"shop"}


async def test_a_task_from_the_list_of_agents_joins_with_its_first_prompt(connect, machine, agent):
    await connect(Claude)
    client = await machine.terminal(Claude)
    (await client.prompt()).say("The first answer.")
    await client.shows("The first answer.")
    async with machine.switching():
        await client.press("Left")
    await client.shows("describe a task")
    # So that the session which it keeps for the next task has started.
    await asyncio.sleep(3)
    request = await client.prompt("Another task.")
    assert "with other agents is shop-2." in request.whole_text
    await agent.until_state("shop-2", "working")
    request.say()
    await woken_by(client, agent, "For the task.", "shop-2")
    assert await names(agent) == {"shop", "shop-2"}


async def test_a_job_is_woken_and_does_not_take_the_name_of_the_first(connect, machine, agent):
    await connect(Claude)
    its_id, request = await in_background(machine, CHATD_SESSION="reviewer")
    await agent.until_state("reviewer", "working")
    request.say()
    job = Terminal(machine, Claude, machine.models[Claude], "shop")
    request = await woken_by(job, agent, "For the first.", "reviewer")
    (await job.chat(request, "send_message", session_name="reviewer", body="Here.")).say()
    await machine.run("claude", "stop", its_id)
    await agent.until_state("reviewer", "ended")

    _, request = await in_background(machine, folder="api")
    assert "with other agents is api." in request.whole_text


async def test_a_headless_run_that_a_job_starts_ends(connect, machine):
    await connect(Claude)
    await machine.run(*Claude.terminal, "--allowedTools", "Bash", "--bg", "--", "Get to work.")
    model, child_model = machine.models[Claude], await machine.new_model()
    login = f"ANTHROPIC_BASE_URL={child_model.url} ANTHROPIC_AUTH_TOKEN=dummy"
    (await model.next()).call("Bash", command=f"{login} claude -p Sum. </dev/null")
    request = await child_model.next()
    assert "with other agents is shop-2." in request.whole_text
    request.say("The sum.")
    assert "The sum." in (await model.next()).text


async def test_a_teammate_has_its_name_and_is_woken(connect, machine, agent):
    await connect(Claude)
    teams = {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1", "CHATD_SESSION": "lead"}
    client = await machine.terminal(Claude, "--teammate-mode", "tmux", **teams)
    (await client.prompt()).call("Agent", description="Test", prompt=SUBTASK, name="tester")

    async def answer_until(text):
        while text not in (request := await client.request()).text:
            request.say()
        return request

    (await answer_until("with other agents is tester.")).say()
    # Claude Code tells the lead each time that a teammate has gone idle.
    (await answer_until("idle")).say()
    await agent.until_state("tester", "idle")
    await agent.send("Are you there?", to="tester")
    request = await answer_until("Are you there?")
    assert "user" in request.roles_with(SUBTASK)
    request.say()
    request = await answer_until("idle")
    request.call("SendMessage", to="tester", message="From the lead.", summary="More")
    await answer_until(">\nFrom the lead.\n</teammate-message>")
    assert await names(agent) == {"lead", "tester"}


async def test_a_branch_keeps_the_name_unless_it_is_given_one(connect, machine, agent):
    await connect(Claude)
    client = await machine.terminal(Claude)
    (await client.prompt("Fix the cart.")).say("The first answer.")
    await client.shows("The first answer.")
    for command, name in [("/branch", "shop"), ("/branch", "shop"), ("/branch cart", "cart")]:
        async with machine.switching():
            await client.type(command)
        request = await client.prompt("Go on.")
        await agent.until_state(name, "working")
        request.say()
        request = await woken_by(client, agent, "Which branch?", name)
        await agent.until_state(name, "working")
        request.say()
        await agent.until_state(name, "idle")


GUARD = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}}
RULES = {
    "none": {},
    "ask": {"permissions": {"ask": ["mcp__chatd__send_message"]}},
    "no allow": {"permissions": {"allow": []}},
    "hook": {
        "hooks": {
            "PreToolUse": [
                {"hooks": [{"type": "command", "command": f"echo '{json.dumps(GUARD)}'"}]}
            ]
        }
    },
}


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
async def test_in_plan_mode_it_answers_unless_its_user_wants_to_be_asked(
    connect, machine, agent, rules
):
    await connect(Claude)
    settings = json.loads((file := machine.home / ".claude/settings.json").read_text())
    for key, more in rules.items():
        settings[key] |= more
    file.write_text(json.dumps(settings))
    client = await machine.terminal(Claude, "--permission-mode", "plan")
    request = await woken_by(client, agent, "Which port?")
    request.call(Claude.tool.format("send_message"), session_name="shop", body="80.", reply_to=1)
    if rules:
        await agent.until_state("shop", "blocked")
        await asyncio.sleep(2)
        assert len(await agent.history()) == 1
    else:
        request = await client.request()
        assert (await agent.history())[-1]["body"] == "80."
        await agent.until_state("shop", "working")
        await client.shows("plan mode on")
