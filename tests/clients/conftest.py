import os

import pytest

from tests.clients.machine import CHATD, PATH_VARIABLE, Machine
from tests.clients.programs import Codex
from tests.support.processes import open_folder

if PATH_VARIABLE not in os.environ:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
async def machine():
    with open_folder() as folder:
        async with Machine(folder) as running:
            yield running


@pytest.fixture
def connect(machine, agent):
    """Installs clients, and connects them with a token."""

    async def run(*programs, url=agent.url, flags=()):
        for program in programs:
            await machine.install(program)
        names = [program.name for program in programs]
        await machine.run(CHATD, "connect", *names, "--url", url, *flags, CHATD_TOKEN=agent.token)
        machine.asks_for_trust = Codex in programs

    return run
