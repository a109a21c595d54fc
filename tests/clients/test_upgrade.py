"""The settings and hooks of earlier releases, against this server and this chatd."""

import subprocess
import sys

import pytest

from tests.clients.machine import CHATD
from tests.clients.programs import Claude, write
from tests.clients.test_claude import woken_by
from tests.support.processes import ROOT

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


async def test_the_user_of_0_2_0_is_told_to_connect_again(machine, agent):
    chatd = install_release(machine.home / "release")
    await machine.install(Claude)
    connect = chatd, "connect", "claude", "--url", agent.url
    await machine.run(*connect, CHATD_TOKEN=agent.token)
    for advice in ("too old for this server", "out of date"):
        client = await machine.terminal(Claude)
        await client.shows(advice)
        await client.close()
        chatd.write_text(CHATD.read_text())

    assert "another copy" not in await machine.run(*connect, CHATD_TOKEN=agent.token)
    assert "ok    Claude Code" in await machine.run(chatd, "doctor")
    client = await machine.terminal(Claude)
    request = await woken_by(client, agent, "With the new settings.")
    request = await client.chat(request, "send_message", session_name="shop", body="Here.")
    assert '"seq"' in request.text
