"""The doctor calls a client connected exactly where the real one runs chatd's hooks."""

import asyncio
import json

import pytest

from chatd.cli.doctor_sessions import STARTING_SECONDS
from tests.clients.machine import CHATD
from tests.clients.programs import PROGRAMS, Claude, Codex, Gemini, OpenCode2, each, write
from tests.support.processes import eventually, finish
from tests.support.switches import CASES

# The clients take managed settings only from the machine's own folders.
POSSIBLE = {name: case for name, case in CASES.items() if "managed" not in name}


@pytest.mark.parametrize("case", POSSIBLE.values(), ids=POSSIBLE)
async def test_the_doctor_agrees_with_the_client(connect, machine, case):
    program = next(program for program in PROGRAMS if program.name == case.client)
    await connect(program)
    await machine.run("git", "init")
    case.set_up(machine.home)
    options = {"folder": case.folder, **(case.variables or {})}
    doctor = await finish(await machine.start(CHATD, "doctor", **options))
    client = await machine.headless(program, **options)
    if program is Gemini and ("trust" in str(case.cause) or "MODE" in str(case.cause)):
        # With no terminal, it does not even start in a folder that it does not trust.
        assert b"trust" in (await client.process.communicate())[1]
        has_hooks = False
    else:
        (request := await client.request()).say()
        has_hooks = "your session_name" in request.whole_text
        await client.ends()
    assert (has_hooks, doctor.status) == (not case.cause, bool(case.cause)), doctor.out


async def failures(machine, **variables):
    result = await finish(await machine.start(CHATD, "doctor", **variables))
    assert result.status == 1, result
    return "\n".join(line for line in result.out.splitlines() if line.startswith("FAIL"))


@each(PROGRAMS)
async def test_it_lists_a_running_client_and_fails_for_one_that_has_not_joined(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    (await client.prompt()).say()
    await agent.until_state("shop", state := "offline" if program is Gemini else "idle")
    lines = (await machine.run(CHATD, "doctor")).splitlines()
    [line] = [line for line in lines if f"{program.title} in " in line]
    assert f"{program.title} in ~/shop (process " in line
    assert f"shop is {state}" in line

    # Hooks now do nothing, and leave no trace.
    launcher = machine.home / ".config/chatd/hook"
    launcher.write_text(launcher.read_text().replace("event=$(cat)", "exit 0"))
    deaf = await machine.terminal(program, folder="api")
    await deaf.shows(program.ready)
    await asyncio.sleep(STARTING_SECONDS)
    [line] = [line for line in (await failures(machine)).splitlines() if "(process " in line]
    assert f"{program.title} in ~/api (process " in line
    assert "it has not joined the chat" in line


async def test_it_names_a_shell_that_prints_before_codexs_hooks(connect, machine, agent):
    await connect(Codex)
    write(noise := machine.home / ".zshenv", "echo Good morning\n")
    # The user's shell may be either.
    machine.env["BASH_ENV"] = str(noise)
    client = await machine.terminal(Codex)
    (await client.prompt()).say()
    await client.shows("(?i)hook failed")
    assert 'which first prints "Good morning"' in await failures(machine)
    noise.write_text("")
    await machine.run(CHATD, "doctor")


async def test_it_names_a_second_profile_without_the_tools(connect, machine, agent):
    write(settings := machine.home / ".claude/settings.json", {"model": "opus"})
    before = settings.read_text()
    await connect(Claude)
    profile = {"CLAUDE_CONFIG_DIR": str(second := machine.home / "work")}
    Claude.prepare(second, machine.folders, None)
    (second / "settings.json").symlink_to(settings)
    client = await machine.terminal(Claude, **profile)
    await agent.until_state("shop", "idle")
    said = await failures(machine)
    assert f"has none of chatd's tools. With its CLAUDE_CONFIG_DIR={second}:" in said
    await client.close()

    await machine.run(
        CHATD, "connect", "claude", "--url", agent.url, CHATD_TOKEN=agent.token, **profile
    )
    await machine.terminal(Claude, **profile)
    await agent.until_state("shop", "idle")
    await eventually(lambda: machine.hooks("bridge"))
    await machine.run(CHATD, "doctor")
    await machine.run(CHATD, "disconnect")
    assert settings.read_text() == before
    assert "chatd" not in json.loads((second / ".claude.json").read_text()).get("mcpServers", {})


async def test_disconnect_takes_back_what_opencode_2_has_copied(connect, machine, agent):
    await connect(OpenCode2)
    client = await machine.terminal(OpenCode2)
    await agent.until_state("shop", "idle")
    assert "failed" not in await client.screen()
    folder = machine.home / ".config/opencode"
    assert "chatd" in (folder / "cli.json").read_text()
    await machine.run(CHATD, "disconnect")
    assert "chatd" not in (folder / "cli.json").read_text()
    assert not list(folder.rglob("chatd*"))
