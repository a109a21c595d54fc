"""The states of docs/team.md, in each real client."""

import asyncio

from tests.clients.programs import (
    DELEGATING,
    PROGRAMS,
    Codex,
    Copilot,
    Gemini,
    Pi,
    each,
)
from tests.clients.test_every_client import each_client
from tests.support.processes import eventually


async def until_blocked(agent, reason):
    await agent.until_state("shop", "blocked")
    assert (await agent.session("shop"))["reason"] == reason


async def open_dialog(client, agent, request, call):
    tool, arguments = call
    request.call(tool, **arguments)
    await client.shows(r"Yes, |Allow once|\bBlue\b")
    await until_blocked(agent, "user")
    # Some clients drop the keys that come just after they have asked.
    await asyncio.sleep(1)


@each_client
async def test_a_dialog_and_a_failed_turn_show_as_blocked(program, connect, machine, agent):
    await connect(program)
    client = await machine.terminal(program)
    await open_dialog(client, agent, await client.prompt(), program.needs_permission)
    await agent.send("Are you stuck?", to="shop")
    await asyncio.sleep(3)
    await until_blocked(agent, "user")
    assert not (client.folder / "made").exists()
    await client.press("Enter")
    request = await client.request()
    await agent.until_state("shop", "working")
    request = await client.chat(request, "read_messages", session_name="shop", for_me=True)

    await open_dialog(client, agent, request, program.needs_permission)
    await client.press("Escape")
    if program is Pi:
        (await client.request()).say()
    await agent.until_state("shop", "blocked" if program is Gemini else "idle")

    request = await client.prompt("Go on.")
    await agent.until_state("shop", "working")
    with client.model.refusing(request):
        await until_blocked(agent, "error")
        await asyncio.sleep(1)
    [blocked] = (await agent.get("/chat/inbox")).json["blocked"]
    assert bool(blocked["error"]) == (program not in (Gemini, Pi)), blocked
    await agent.send("Try again.", to="shop")
    request = await (client.prompt("Again.") if program is Gemini else client.request())
    await client.work(request)
    await agent.until_state("shop", "working")


@each([program for program in PROGRAMS if program.question])
async def test_a_question_shows_as_blocked(program, connect, machine, agent):
    await connect(program)
    client = await machine.terminal(program)
    if program is Codex:
        await client.type("/plan")
    await open_dialog(client, agent, await client.prompt(), program.question)
    await client.press("Enter")
    await client.request()
    await agent.until_state("shop", "working")


@each(DELEGATING)
async def test_a_subagents_dialog_shows_as_blocked(program, connect, machine, agent):
    await connect(program)
    client = await machine.terminal(program)
    parent, child = await client.delegate(await client.prompt())
    if parent:
        parent.say()
        await agent.until_state("shop", "idle")
    await open_dialog(client, agent, child, program.needs_permission)
    await asyncio.sleep(2)
    await until_blocked(agent, "user")
    await client.press("Enter")
    child = await client.request()
    if program is Copilot:
        program.finish_subagent(child)
    await agent.until_state("shop", "idle" if parent else "working")


@each_client
async def test_a_model_that_answers_whatever_it_is_told_is_paused(program, connect, machine, agent):
    await connect(program, flags=("--max-wakes-per-hour", 2))
    client = await machine.terminal(program)
    request, tellings = await client.prompt(), []
    for _ in range(4):
        await agent.send(to="shop")
        await asyncio.sleep(1)
        request = await client.chat(request, "send_message", session_name="shop", body="Noted.")
        tellings.append("chatd: " in request.text)
    assert (tellings, '"for_you"' in request.text) == ([True, True, False, False], False)
    request.say()
    if program is Gemini:
        await agent.until_state("shop", "offline")
    else:
        await until_blocked(agent, "paused")
    request = await client.prompt("Go on.")
    assert "chatd: " in request.text + (await client.work(request)).text


@each_client
async def test_it_asks_in_one_call_and_is_not_told_of_the_replies_again(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    request = await client.prompt()
    question = {"session_name": "shop", "body": "Port?", "to": ["a", "b"], "timeout_seconds": 50}
    request.call(program.tool.format("send_message"), **question)
    await agent.until_waiting("shop")
    await agent.send("The first.", "a", reply_to=1)
    await asyncio.sleep(3)
    await agent.send("The second.", "b", reply_to=1)
    request = await client.request()
    assert request.roles_with("The first.") == request.roles_with("The second.") == {"tool"}
    request = await client.work(request)
    assert "unread message" not in request.whole_text
    assert "new chat messages" not in request.whole_text

    async def is_acknowledged():
        return not (await agent.backlog("shop"))["for_you"]

    await eventually(is_acknowledged)
