"""Real clients come to no harm from chatd, and lose no message to their own habits."""

import json
import re
import shutil
import sys
from pathlib import Path

from tests.clients.programs import (
    PROGRAMS,
    Claude,
    Codex,
    Copilot,
    Gemini,
    OpenCode,
    OpenCode2,
    Pi,
    Qwen,
    each,
)

each_client = each(PROGRAMS)


@each_client
async def test_promise_11_a_client_works_on_when_chatd_is_gone(program, connect, machine):
    await connect(program)
    shutil.rmtree(machine.home / ".config/chatd")
    client = await machine.terminal(program)
    (await client.work(await client.prompt())).say("The answer.")
    await client.shows("The answer.")
    assert not re.search("(?i)hook.* (error|failed)", await client.screen())


@each_client
async def test_promise_11_a_headless_runs_answer_is_not_replaced(program, connect, machine, agent):
    await connect(program)
    if program is Codex:
        await (await machine.terminal(Codex, folder="api")).shows(Codex.ready)
    run = await machine.headless(program)
    request = await run.work(await run.request())
    await agent.send(to=["shop"])
    await machine.hook_has_heard()
    request.say("The answer.")
    assert "The answer." in await run.ends()
    assert run.model.requests.empty()
    assert (await agent.backlog("shop"))["for_you"] == 1


async def test_promise_11_a_nested_run_keeps_its_answer_and_leaves_the_message(
    connect, machine, agent
):
    await connect(Claude)
    child_model = await machine.new_model()
    parent = await machine.terminal(Claude, "--allowedTools", "Bash", CHATD_SESSION="reviewer")
    login = f"ANTHROPIC_BASE_URL={child_model.url} ANTHROPIC_AUTH_TOKEN=dummy"
    (await parent.prompt()).call("Bash", command=f"{login} claude -p Sum. </dev/null >answer.txt")
    request = await child_model.next()
    assert "other agents is reviewer-2." in request.whole_text
    await agent.send("For the parent.", to=["reviewer", "reviewer-2"])
    await machine.hook_has_heard(Claude)
    request.say("The sum.")
    assert "1 unread message" in (await parent.request()).text
    assert (parent.folder / "answer.txt").read_text() == "The sum.\n"


def add_server(machine, program):
    """Return the name of its tool, and the arguments that approve it."""
    command = [sys.executable, str(Path(__file__).with_name("long_server.py"))]
    entry = {"command": command[0], "args": command[1:]}
    path, key, entry, approval = {
        OpenCode: (
            ".config/opencode/opencode.json",
            "mcp",
            {"type": "local", "command": command},
            (),
        ),
        Gemini: (".gemini/settings.json", "mcpServers", entry | {"trust": True}, ()),
        Qwen: (
            ".qwen/settings.json",
            "mcpServers",
            entry | {"trust": True, "alwaysLoadTools": True},
            (),
        ),
        Pi: (".pi/agent/mcp.json", "mcpServers", entry | {"exposure": "direct"}, ()),
        Copilot: (
            ".copilot/mcp-config.json",
            "mcpServers",
            entry | {"type": "local", "tools": ["*"]},
            ("--allow-tool", "other"),
        ),
    }[OpenCode if program is OpenCode2 else program]
    settings = json.loads((machine.home / path).read_text()) if program is not Pi else {}
    settings.setdefault(key, {})["other"] = entry
    if program is OpenCode2:
        settings[key] = {"servers": {"other": entry | {"codemode": False}}}
    if issubclass(program, OpenCode):
        settings["permission"]["other_dump"] = "allow"
    (machine.home / path).write_text(json.dumps(settings))
    return program.tool.format("dump").replace("chatd", "other"), approval


@each([OpenCode, OpenCode2, Gemini, Copilot, Pi, Qwen])
async def test_a_message_arrives_with_another_servers_long_result(program, connect, machine, agent):
    await connect(program)
    tool, approval = add_server(machine, program)
    client = await machine.terminal(program, *approval)
    request = await client.work(await client.prompt())
    await agent.send(body := "Word for word. " * 230, to=["shop"])
    await machine.hook_has_heard()
    request.call(tool)
    request = await client.request()
    assert "Nothing much." in request.text
    if program is Gemini:
        # It would cut off whatever came with that result.
        request = await client.work(request)
    assert [message["body"] for message in request.page()] == [body]
