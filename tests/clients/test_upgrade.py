"""The settings and hooks of the last release, against this server and this chatd."""

import subprocess
import sys

import pytest

from tests.clients.machine import CHATD
from tests.clients.programs import Claude, write
from tests.clients.test_claude import woken_by
from tests.support.hooks import KEEPER
from tests.support.processes import ROOT, eventually

RELEASE_0_2_0 = "dfae166"


def install_release(folder):
    """Return its command, which an upgrade in place overwrites."""
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", RELEASE_0_2_0, "chatd"], capture_output=True
    )
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    script = folder / "bin/chatd"
    write(
        script,
        f"#!{sys.executable}\nimport os, sys\n"
        f"sys.path[0] = os.environ['PYTHONPATH'] = {str(folder)!r}\n"
        "from chatd.cli.main import main\nmain()\n",
    )
    script.chmod(0o755)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return script


async def test_it_is_woken_before_and_after_its_own_chatd_is_upgraded(machine, agent):
    chatd = install_release(machine.home / "release")
    await machine.install(Claude)
    await machine.run(chatd, "connect", "claude", "--url", agent.url, CHATD_TOKEN=agent.token)
    client = await machine.terminal(Claude)

    async def exchange(body):
        request = await woken_by(client, agent, body)
        await agent.until_state("shop", "working")
        request = await client.chat(request, "send_message", session_name="shop", body="Here.")
        assert '"seq"' in request.text
        request.say()
        await agent.until_state("shop", "idle")

    await exchange("Before the upgrade.")
    assert machine.hooks("chatd.hooks.keeper")

    chatd.write_text(CHATD.read_text())
    # The old keeper still makes this wake, and the hook on its prompt starts the new one.
    request = await woken_by(client, agent, "During the upgrade.")
    await eventually(lambda: machine.hooks(KEEPER))
    await agent.until_state("shop", "working")
    request = await client.chat(request, "read_messages", session_name="shop")
    request.say()
    await exchange("After the upgrade.")
    assert (len(machine.hooks(KEEPER)), machine.hooks("chatd.hooks.keeper")) == (1, [])

    await client.close()
    said = await machine.run(
        chatd, "connect", "claude", "--url", agent.url, CHATD_TOKEN=agent.token
    )
    assert "another copy" not in said
    assert "ok    Claude Code" in await machine.run(chatd, "doctor")
    client = await machine.terminal(Claude, *Claude.resume)
    await exchange("With the new settings.")
