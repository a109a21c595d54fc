"""What `chatd doctor` finds of hooks that have run, and of sessions that are running."""

import signal

import psutil
import pytest

from chatd.agents.clients.client import client_named
from chatd.auth.connections import id_for
from chatd.cli import doctor_sessions
from chatd.cli.findings import Findings
from tests.support.hooks import (
    KEEPER,
    PATIENT,
    SLEEPER,
    FakeClaude,
    hooks_of,
    knows_of_revocation,
    set_hook_timers,
    start_hooks_with,
)
from tests.support.owners import new_agent
from tests.support.processes import eventually

TIMERS = PATIENT | {
    "chatd.agents.keeper.deliveries.TAKE_SECONDS": 1,
    "chatd.agents.keeper.link.REFUSED_SECONDS": 3600,
}


@pytest.fixture
async def connected(home):
    await home.ok("connect", "claude")
    (home.home / "bin/claude").touch(0o755)
    return home


@pytest.fixture
async def client(connected, agent):
    set_hook_timers(connected, TIMERS)
    with FakeClaude(connected) as client:
        client.run('/bin/sleep 300 | "$HOME/.config/chatd/hook" claude bridge', "")
        await client.start()
        await agent.until_state("shop", "idle")
        await eventually(
            lambda: any("hook" in p.info["cmdline"] for p in hooks_of(connected, "bridge"))
        )
        yield client


async def failures(home):
    result = await home("doctor")
    lines = [line for line in result.out.splitlines() if line.startswith("FAIL")]
    assert result.status == bool(lines), result
    return "\n".join(lines)


async def test_a_session_is_listed_with_its_name_and_state(client, home):
    line = f"ok    Claude Code in /work/shop (process {client.pid}): shop is idle"
    assert line in await home.ok("doctor")


async def test_a_hook_that_fails_for_any_reason_is_named_until_it_works_again(client, home):
    trouble = home.home / "trouble"
    start_hooks_with(
        home,
        f"import os, sys\nif os.path.exists('{trouble}') and 'stop' in sys.orig_argv:\n"
        "    print('the moon is full', file=sys.stderr, flush=True)\n    os._exit(3)",
    )
    trouble.touch()
    await client.prompt()
    await client.stop()
    await client.prompt()
    said = await failures(home)
    assert 'its "stop" hook failed on' in said
    assert '"the moon is full"' in said
    trouble.unlink()
    assert await failures(home) == said
    await client.stop()
    assert not await failures(home)


async def test_a_keeper_that_cannot_start_is_found_before_any_session(connected):
    start_hooks_with(connected, "import sys\nsys.modules['chatd.agents.keeper.rules'] = None")
    assert "import of chatd.agents.keeper.rules halted" in await failures(connected)


async def test_a_launcher_of_another_release_is_named(connected):
    launcher = connected.home / ".config/chatd/hook"
    launcher.write_text(launcher.read_text().replace("for_any_keeper", "each_keeper"))
    assert f"{launcher} is out of date. Run chatd connect claude" in await failures(connected)


@pytest.mark.parametrize(
    ("victim", "how", "cause"),
    [
        (KEEPER, signal.SIGKILL, "its keeper has ended. Type a prompt"),
        (KEEPER, signal.SIGSTOP, "its keeper does not answer. Run kill -9"),
        ("bridge", signal.SIGKILL, "shop is idle, but has none of chatd's tools"),
    ],
)
async def test_a_session_that_has_lost_a_process_fails(client, home, victim, how, cause):
    for process in hooks_of(home, victim):
        process.send_signal(how)
    assert cause in await failures(home)


@pytest.mark.parametrize(("version", "is_told"), [("0.99.1", False), ("1.0.0", True)])
async def test_a_newer_major_version_is_told(home, version, is_told):
    (program := home.home / "bin/gemini").write_text(f"#!/bin/sh\necho {version}\n")
    program.chmod(0o755)
    for said in (await home.ok("connect"), await home.ok("doctor")):
        assert (f"Gemini CLI {version} is a newer major version than 0.72.0" in said) == is_told


async def test_a_session_that_nothing_would_wake_fails(client, home, agent):
    [first] = hooks_of(home, SLEEPER)
    event = {"session_id": client.session_id, "cwd": client.folder}
    client.run('exec "$HOME/.config/chatd/hook" claude sleep', event, **client.variables())
    [second] = await eventually(lambda: set(hooks_of(home, SLEEPER)) - {first})
    second.kill()
    await agent.until_state("shop", "offline")
    assert "shop is offline, so no message wakes it" in await failures(home)


async def test_a_session_that_lets_a_wake_lie_for_any_reason_fails(client, home, agent):
    await agent.send(to="shop")
    await client.wake()
    await agent.until_state("shop", "blocked")
    assert "shop is blocked (waits for its user): it has not taken a wake" in await failures(home)


async def test_a_session_whose_token_was_revoked_fails_after_a_new_one_is_connected(
    client, home, http, db, server, account, owner
):
    await owner.submit("/settings/revoke", connection_id=id_for(home.env["CHATD_TOKEN"]))
    newer = await new_agent(http, db, server, account)
    await newer.until_closed("shop")
    await eventually(lambda: knows_of_revocation(home.home))
    home.env["CHATD_TOKEN"] = newer.token
    (home.home / "bin/claude").unlink()
    await home.ok("connect", "claude")
    assert "it is cut off from the server" in await failures(home)


def test_a_client_that_quits_while_it_is_looked_at_is_no_finding(folder, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    (gone := psutil.Popen(["true"])).wait()
    monkeypatch.setattr(doctor_sessions, "_without_keeper", lambda *_: [gone])
    doctor_sessions.check_sessions(findings := Findings(), client_named("claude"), [])
    assert findings.is_empty
