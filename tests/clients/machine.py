"""A user's machine: a scratch home, an empty environment, and terminals to type into."""

import asyncio
import os
import re
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil

from tests.clients.model import Model
from tests.clients.programs import Claude, Codex
from tests.clients.sessions import Headless, Terminal
from tests.support.hooks import SLEEPER, cards_in, hooks_of
from tests.support.processes import eventually, finish

# scripts/test-clients names the folders that hold the clients, Node and tmux.
PATH_VARIABLE = "CLIENTS_PATH"
CHATD = Path(sys.executable).with_name("chatd")


class Machine:
    def __init__(self, folder):
        interfaces = [name for _, name in socket.if_nameindex()]
        assert interfaces == ["lo"], "clients run only without a network: use scripts/test-clients"
        self.home = folder / "home"
        self.folders = [self.home / "shop", self.home / "api"]
        for project in self.folders:
            project.mkdir(parents=True)
            (project / "notes.txt").write_text("Nothing much.\n")
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ[PATH_VARIABLE],
            "TMPDIR": str(folder),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/sh",
        }
        self.models = {}
        # Whether Codex's next start will ask about hooks that are new to it.
        self.asks_for_trust = False
        # tmux would otherwise end with its last terminal, just as the next one asks for it.
        (folder / "tmux.conf").write_text("set -s exit-empty off\nset -s escape-time 0\n")
        self._tmux = ("tmux", "-S", folder / "tmux", "-f", folder / "tmux.conf")
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            await asyncio.sleep(0.1)
        await self._stack.aclose()

    def processes(self):
        """All that was started here, daemons included: nothing else has this home."""
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline", "name"])
            if (process.info["environ"] or {}).get("HOME") == str(self.home)
        ]

    def hooks(self, *kinds):
        """chatd's keepers and sleepers."""
        return hooks_of(self, *kinds)

    @asynccontextmanager
    async def switching(self):
        """Then wait until a keeper follows another conversation."""

        def followed():
            return {card.conversation for card in cards_in(self.home)}

        before = followed()
        yield
        await eventually(lambda: followed() - before)

    async def hook_has_heard(self, program=None):
        """Wait until a message that was just sent lies ready for the client's next step."""

        def is_ready():
            if program is Claude:
                return not self.hooks(SLEEPER)
            # A keeper leaves one while it has something for the next hook.
            return list(self.home.glob(".local/state/chatd/sessions/*/*.note"))

        await eventually(is_ready)
        # The client needs a moment to notice that its sleeper has ended.
        await asyncio.sleep(0.5 if program is Claude else 0)

    async def connect_with_allow(self, url, owner, *names):
        process = await self.start(CHATD, "connect", *names, "--url", url, "--no-browser")
        link = re.search(r"http\S+", (await process.stderr.readline()).decode())[0]
        await owner.decide(link)
        result = await finish(process)
        assert result.status == 0, result
        self.asks_for_trust = Codex in self.models
        return result.out

    async def new_model(self):
        return await self._stack.enter_async_context(Model())

    async def install(self, program):
        self.models[program] = await self.new_model()
        program.prepare(self.home, self.folders, self.models[program].url)
        self.env |= program.variables(self.models[program].url)

    async def start(self, *command, folder="shop", **variables):
        pipe = asyncio.subprocess.PIPE
        return await asyncio.create_subprocess_exec(
            *map(str, command),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**self.env, **variables},
            cwd=self.home / folder,
        )

    async def run(self, *command, **options):
        result = await finish(await self.start(*command, **options))
        assert result.status == 0, result
        return result.out

    async def tmux(self, *arguments):
        return await self.run(*self._tmux, *arguments)

    async def headless(self, program, prompt="Get to work.", folder="shop", **variables):
        run = await self.piped(program, *program.headless, prompt, folder=folder, **variables)
        run.process.stdin.close()
        return run

    async def piped(self, program, *command, folder="shop", **variables):
        process = await self.start(*command, folder=folder, **variables)
        return Headless(self, program, self.models[program], folder, process)

    async def shell(self, program, line):
        """A terminal that runs a line, and then stays open."""
        terminal = Terminal(self, program, self.models[program], "shop")
        await self._open(terminal, ["sh", "-c", f"{line}; cat"], {})
        return terminal

    async def _open(self, terminal, command, variables):
        variables = variables | terminal.program.variables(terminal.model.url)
        await self.tmux(
            *("new-session", "-d", "-s", terminal.id, "-x", "160", "-y", "50"),
            *("-c", terminal.folder, "env"),
            *(f"{name}={value}" for name, value in variables.items()),
            *command,
        )

    async def terminal(self, program, *arguments, folder="shop", model=None, **variables):
        """Open the client, without waiting until it is ready."""
        terminal = Terminal(self, program, model or self.models[program], folder)
        await self._open(terminal, [*program.terminal, *arguments], variables)
        if program is Codex and self.asks_for_trust:
            await terminal.trust_hooks()
            self.asks_for_trust = False
        return terminal
