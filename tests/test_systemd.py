"""The units, and what the daemon says to systemd."""

import asyncio
import json
import re
import socket
import subprocess
import sys

import pytest

from tests.support.agents import Agent
from tests.support.processes import CHATD, ROOT, free_port, program

SERVICES = ["chatd.service", "chatd-cleanup.service"]
UNITS = [*SERVICES, "chatd.socket", "chatd-cleanup.timer"]


@pytest.fixture
def units(tmp_path):
    """The units as installed, with this environment standing in for /opt/chatd."""
    for name in UNITS:
        (tmp_path / name).write_text(
            (ROOT / "systemd" / name).read_text().replace("/opt/chatd", sys.prefix)
        )
    return tmp_path


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


def test_the_units_verify_clean(units):
    result = analyze("verify", *(units / name for name in UNITS))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("name", SERVICES)
def test_the_sandbox_rates_well(units, name):
    report = analyze("security", "--offline=true", units / name).stdout
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", report)[1]) <= 1.5


def test_the_sandbox_lets_a_push_out(units):
    report = analyze("security", "--offline=true", "--json=short", units / "chatd.service").stdout
    is_set = {check["name"]: check["set"] for check in json.loads(report)}
    for setting in (
        "PrivateNetwork=",
        "IPAddressDeny=",
        "RestrictAddressFamilies=~AF_(INET|INET6)",
    ):
        assert is_set[setting] is False


def test_both_services_have_one_sandbox():
    server, cleanup = (
        re.findall(
            r"(?m)^\w+=.*",
            (ROOT / "systemd" / name).read_text().partition("\nUser=")[2].partition("[Install]")[0],
        )
        for name in SERVICES
    )
    assert server == cleanup != []


async def test_readiness_and_a_watchdog_that_ignores_the_database(serve, proxy, folder, agent):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        manager.setblocking(False)

        async def until(state):
            while (await asyncio.get_running_loop().sock_recv(manager, 100)).decode() != state:
                pass

        address = f"127.0.0.1:{free_port()}"
        variables = {"NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "600000"}
        starting = asyncio.create_task(serve(database_url=proxy.url, listen=address, env=variables))
        await until("READY=1")
        probe = Agent(agent.http, f"http://{address}", "")
        assert (await probe.get("/healthz")).status == 200

        proxy.go_down()
        assert (await probe.get("/healthz")).status == 503
        for _ in range(15):
            await until("WATCHDOG=1")
        stopping = asyncio.create_task(asyncio.to_thread((await starting).stop))
        await until("STOPPING=1")
        assert await stopping == 0


async def test_a_start_under_socket_activation(chatd, database_url, agent):
    address = f"127.0.0.1:{free_port()}"
    activate = [
        program("systemd-socket-activate"),
        "--listen",
        address,
        "-E",
        "CHATD_CONFIG",
        *CHATD,
    ]
    process = await chatd.start(
        "serve", "--database-url", database_url, "--cleanup-interval-seconds=0", command=activate
    )
    assert b"Listening on" in await process.stderr.readline()
    assert await Agent(agent.http, f"http://{address}", agent.token).send() == 1
    process.terminate()
    assert f"listening on {address}," in (await process.communicate())[1].decode()
    assert process.returncode == 0
