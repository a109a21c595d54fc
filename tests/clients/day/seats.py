"""Who takes part, and how each client is opened."""

import re
from contextlib import asynccontextmanager

from tests.clients.programs import Claude, Codex, Copilot, OpenCode, OpenCode2


class Seat:
    """A client in a terminal. `name` is the one that it gets if the seats open in their order."""

    def __init__(self, name, place, program):
        self.name, self.place, self.program = name, place, program
        self.machine = self.terminal = None

    @property
    def folder(self):
        return self.machine.home / self.place

    async def open(self, *arguments):
        self.terminal = await self.machine.terminal(self.program, *arguments, folder=self.place)

    @asynccontextmanager
    async def at_keyboard(self):
        yield


class Job(Seat):
    """A job of `claude --bg`. A terminal shows it only for as long as a scene needs keys."""

    async def open(self):
        variables = Claude.variables(self.machine.models[Claude].url)
        command = (*Claude.terminal, "--bg", "Get to work.")
        said = await self.machine.run(*command, folder=self.place, **variables)
        self._id = re.search(r"claude stop (\w+)", said)[1]

    @asynccontextmanager
    async def at_keyboard(self):
        model = self.machine.models[Claude]
        terminal = await self.machine.terminal(Attaching, self._id, folder=self.place, model=model)
        self.terminal = terminal
        await terminal.shows("Done after")
        # After a failure it stays, for its screen.
        yield
        self.terminal = None
        await terminal.close()


class Mover(Seat):
    """A conversation of Claude Code's that goes from its terminal to the daemon, and back."""

    is_job = False

    async def to_background(self):
        await self.terminal.shows(Claude.ready)
        await self.terminal.press("Left")
        await self.terminal.shows("moved to the background")
        self.is_job = True

    async def to_screen(self):
        """The terminal shows it again, but the daemon still runs it."""
        await self.terminal.press("Enter")
        await self.terminal.shows("Done after")

    async def stop(self):
        await self.terminal.type("/stop")
        self.is_job = False

    async def resume(self):
        await self.terminal.close()
        await self.open(*Claude.resume)
        await self.terminal.shows("Done after")


class Attaching(Claude):
    terminal = ("claude", "attach")


class OpenCode2BesideVersion1(OpenCode2):
    @staticmethod
    def variables(model_url):
        """The two would otherwise share a database."""
        return OpenCode2.variables(model_url) | {"OPENCODE_DB": "version2.db"}


def new_seats():
    """The schedule has the last one move."""
    return [
        Seat("api", "shop/api", Claude),
        Seat("web", "shop/web", Codex),
        Seat("blog-api", "blog/api", OpenCode),
        Seat("blog-web", "blog/web", Copilot),
        Seat("docs", "shop/docs", OpenCode2BesideVersion1),
        Job("feed", "blog/feed", Claude),
        Mover("cart", "shop/cart", Claude),
    ]
