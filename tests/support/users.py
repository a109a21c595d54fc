"""A user who installs chatd in a home of their own, under a stand-in for the service manager."""

import re
import shutil
import socket
import sys

from chatd.db import programs
from tests.support.agents import Agent
from tests.support.owners import PASSWORD
from tests.support.processes import ROOT, Shell, finish

# All that the scripts may run. So they reach no real service manager, client or package manager.
TOOLS = "sh cat cp date dirname id ln mkdir mktemp readlink rm rmdir test"


class User(Shell):
    def __init__(self, home):
        home.mkdir()
        super().__init__(home, PATH=str(home / "bin"))
        # Root's default data_dir is outside the home, so every command must be given another.
        self.data = home / """da%ta $HOME "of" o'mine\\"""
        # Bound and never listening, it keeps other tests off the port between the server's runs.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._reservation.getsockname()[1]}"
        self.url = f"http://{self.address}"
        self.env |= {"CHATD_DATA_DIR": str(self.data), "CHATD_LISTEN": self.address}
        self.env.pop("SUDO_USER", None)
        for folder in ("bin", "manager"):
            (home / folder).mkdir()
        for tool in TOOLS.split():
            (home / "bin" / tool).symlink_to(shutil.which(tool))
        postgres = programs.installed("postgres")
        self.env["PATH"] += f":{postgres[max(postgres)].parent}"
        for name in ("systemctl", "loginctl"):
            self.add_manager(name)
        self.manager_refuses()

    def add_program(self, name, text):
        (file := self.home / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        file.chmod(0o755)
        return file

    def add_manager(self, name):
        script = ROOT / "tests/support/service_manager.py"
        self.add_program(name, f'exec "{sys.executable}" -I "{script}" {name} "$@"')

    def manager_refuses(self, *calls):
        (self.home / "manager/refused").write_text("\n".join(calls))

    def manager_calls(self):
        return (self.home / "manager/calls").read_text().splitlines()

    async def stop_service(self):
        self.manager_refuses()
        await self.ok("--user", "stop", "chatd.service", command=[self.home / "bin/systemctl"])

    async def close(self):
        await super().close()
        await self.stop_service()
        self._reservation.close()

    def open_new_terminal(self):
        """It lacks the variables that the installation was made with."""
        for name in ("CHATD_DATA_DIR", "CHATD_LISTEN", "CHATD_CONFIG"):
            self.env.pop(name)

    def files(self):
        """Those that are not the stand-ins' own."""
        found = (path for path in self.home.rglob("*") if path.is_symlink() or path.is_file())
        names = (path.relative_to(self.home) for path in found)
        return {str(name) for name in names if name.parts[0] not in ("bin", "manager")}

    async def sign_up(self, said, visitor):
        """Follow the setup link in what a command said, and return the owner's browser."""
        owner = await visitor(self.url)
        page = await owner.get(re.search(r"Create your account at (\S+)", said)[1])
        page = await owner.press(page, name="ana", password=PASSWORD, again=PASSWORD)
        assert page.status == 200
        return owner

    async def connect(self, owner, *clients, **options):
        process = await self.start("connect", *clients, "--url", self.url, **options)
        await owner.decide((await process.stderr.readline()).decode().split()[1])
        assert (await finish(process)).status == 0

    async def new_agent(self, http, **options):
        token = await self.ok("token", "create", "--account=ana", "--label=test", **options)
        return Agent(http, self.url, token.strip())
