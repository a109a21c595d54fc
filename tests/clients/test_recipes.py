"""The recipes for connecting by hand, exactly as Settings and the manual give them."""

import html
import shlex

import pytest

from chatd.auth import connections
from tests.clients.programs import Claude, Codex, Copilot, Gemini, OpenCode, write
from tests.support.processes import ROOT, eventually

# What is run in a shell, then what is typed into the client.
RECIPES = {
    Claude: (
        ["claude mcp add --transport http --scope user chatd URL", "claude mcp login chatd"],
        None,
    ),
    Codex: (["codex mcp add chatd --url URL"], None),
    Gemini: (["gemini mcp add --scope user --transport http --trust chatd URL"], "/mcp auth chatd"),
    OpenCode: (["opencode mcp add chatd --url URL", "opencode mcp auth chatd"], None),
    Copilot: (["copilot mcp add --transport http chatd URL"], None),
}
APPROVALS = {Claude: ("--allowedTools", "mcp__chatd"), Copilot: ("--allow-tool", "chatd")}


@pytest.mark.parametrize("program", RECIPES, ids=lambda program: program.name)
async def test_a_recipe_signs_in_once_and_gives_the_tools(
    program, machine, server, owner, agent, http, db, account
):
    commands, typed = RECIPES[program]
    url = f"{server.url}/mcp"
    manual = (ROOT / "docs/by-hand.md").read_text()
    page = html.unescape((await owner.get("/settings")).text)
    for step in filter(None, [*commands, typed]):
        assert step in manual
        assert step.replace("URL", f"'{url}'") in page

    await machine.install(program)
    links, browser = machine.home / "links", machine.home / "bin/xdg-open"
    write(browser, f'#!/bin/sh\necho "$1" >>{links}\n')
    browser.chmod(0o755)
    path = f"{browser.parent}:{machine.env['PATH']}"
    machine.env |= {"BROWSER": str(browser), "DISPLAY": ":99", "PATH": path}

    async def allow():
        link = await eventually(lambda: links.exists() and links.read_text().strip(), 90)
        async with http.get((await owner.decide(link)).headers["Location"]) as back:
            assert back.status == 200

    async def has_been_used():
        listed = await connections.of_account(db, account.id)
        return any(connection.last_used_at for connection in listed if not connection.static)

    # This is OpenCode's default.
    machine.env["OPENCODE_PERMISSION"] = '{"*": "allow"}'
    steps = [*(command.replace("URL", shlex.quote(url)) for command in commands), "echo FINISHED"]
    shell = await machine.shell(program, " && ".join(steps))
    signs_in_later = program in (Gemini, Copilot)
    if not signs_in_later:
        await allow()
    await shell.shows("FINISHED")
    client = await machine.terminal(program, *APPROVALS.get(program, ()))
    if typed:
        await client.type(typed)
        await client.shows("Do you want to continue")
        await client.press("Enter")
    if signs_in_later:
        await allow()
        await eventually(has_been_used)

    await client.chat(await client.prompt(), "send_message", session_name="me", body="By hand.")
    assert [message["body"] for message in await agent.history()] == ["By hand."]
    assert len(links.read_text().splitlines()) == 1
