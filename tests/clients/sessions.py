"""A running client, as its model and its user see it."""

import asyncio
import re
import secrets
from contextlib import suppress

import psutil

from tests.clients.model import PATIENCE_SECONDS
from tests.clients.programs import SUBTASK
from tests.support.processes import eventually


class Session:
    """The model's side of one running client."""

    def __init__(self, machine, program, model, folder):
        self.machine, self.program, self.model = machine, program, model
        self.folder = machine.home / folder

    async def request(self):
        try:
            return await self.model.next()
        except TimeoutError:
            raise AssertionError(f"no request came:\n{await self.screen()}") from None

    async def chat(self, request, tool, **arguments):
        """Answer with a call to chatd, and return the request that brings its result."""
        request.call(self.program.tool.format(tool), **arguments)
        return await self.request()

    async def work(self, request):
        """The same, with a tool of the client's own."""
        tool, arguments = self.program.ordinary_call(self.folder / "notes.txt")
        request.call(tool, **arguments)
        return await self.request()

    async def delegate(self, request):
        """Start a subagent. Return the parent's next request, if it goes on, and the subagent's."""
        tool, arguments = self.program.subagent
        request.call(tool, **arguments)
        requests = [await self.request() for _ in range(1 + self.program.works_beside_subagent)]
        [child] = [r for r in requests if "user" in r.roles_with(SUBTASK)]
        return next((r for r in requests if r is not child), None), child


class Headless(Session):
    def __init__(self, machine, program, model, folder, process):
        super().__init__(machine, program, model, folder)
        self.process = process

    async def screen(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        return await self.process.communicate()

    async def ends(self):
        try:
            output = await asyncio.wait_for(self.process.communicate(), PATIENCE_SECONDS)
        except TimeoutError:
            waiting = None if self.model.requests.empty() else (await self.request()).text
            raise AssertionError(f"it has not ended. Its next request: {waiting}") from None
        assert self.process.returncode == 0, output
        return output[0].decode()


class Terminal(Session):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.id = secrets.token_hex(4)

    async def screen(self):
        return await self.machine.tmux("capture-pane", "-p", "-J", "-t", self.id)

    async def shows(self, pattern):
        async def is_shown():
            await asyncio.sleep(0.2)
            return re.search(pattern, await self.screen())

        try:
            return await eventually(is_shown, PATIENCE_SECONDS)
        except AssertionError:
            raise AssertionError(f"{pattern!r} is not in:\n{await self.screen()}") from None

    async def press(self, *keys):
        await self.machine.tmux("send-keys", "-t", self.id, *keys)

    async def type(self, line):
        await self.shows(self.program.ready)
        await self.press("-l", line)
        await self.shows(re.escape(line))
        # An Enter that follows text at once is taken for part of a paste.
        await asyncio.sleep(0.3)
        await self.press("Enter")

    async def prompt(self, line="Get to work."):
        await self.type(line)
        return await self.request()

    async def trust_hooks(self):
        """Codex drops the keys that come just after it has asked."""
        await self.shows("Trust all and continue")

        async def is_chosen():
            await self.press("2")
            await asyncio.sleep(1)
            return "› 1. Review hooks" not in await self.screen()

        await eventually(is_chosen)
        await self.press("Enter")

    async def clear(self, old_text):
        await self.type(self.program.clear)
        await self.shows(rf"(?s)\A(?!.*{old_text})")

    async def interrupt(self):
        await self.shows(self.program.busy)
        for _ in range(self.program.escapes):
            await self.press("Escape")
            await asyncio.sleep(0.3)
        await self.shows(self.program.interrupted)

    async def process(self):
        pid = await self.machine.tmux("display-message", "-p", "-t", self.id, "#{pane_pid}")
        return psutil.Process(int(pid))

    async def freeze(self):
        """tmux would revive its own child, so the client must run below a shell."""
        [process] = (await self.process()).children()
        process.suspend()
        return process

    async def close(self):
        process = await self.process()
        await self.machine.tmux("kill-session", "-t", self.id)
        await eventually(lambda: process not in self.machine.processes())
