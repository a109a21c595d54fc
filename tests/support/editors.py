"""A stand-in for Claude Code that really changes files."""

import subprocess

from tests.support.processes import eventually
from tests.support.repositories import CART, VARIABLES


class Editor:
    def __init__(self, client, agent, tree, name):
        self.client, self.tree, self.name, self._agent = client, tree, name, agent
        # What it has been told with its calls' results, since it was last asked.
        self._lines = []

    async def begin(self):
        async def is_reported():
            return "branch" in await self._agent.session(self.name)

        await self.client.start()
        await self.client.prompt()
        await eventually(is_reported)
        return self

    async def edits(self, number, text=None, path=CART, **by):
        self.tree.change(number, text or f"{self.name} {number}", path)
        return await self.calls("Edit", by, file_path=str(self.tree.root / path))

    async def runs(self, command):
        options = {"cwd": self.client.folder, "env": VARIABLES, "capture_output": True}
        subprocess.run(command, shell=True, check=False, **options)
        return await self.calls("Bash", command=command)

    async def next_line(self):
        """Go on reading until it is told something."""

        async def is_told():
            return self._lines or await self.calls("Read")

        await eventually(is_told)
        return self._take()

    async def stops(self):
        """End the turn, and return all that it has been told."""
        self._lines.append((await self.client.stop()).get("reason"))
        return self._take()

    async def calls(self, tool, by=None, **arguments):
        """A line may come with any call's result, so it is kept for `next_line` and `stops`."""
        call = {"tool_name": tool, "tool_input": arguments, "tool_response": ""}
        if line := await self.client.works(**by or {}, **call):
            self._lines.append(line)
        return line

    def _take(self):
        lines, self._lines = self._lines, []
        told = "\n".join(filter(None, lines)).splitlines()
        return "\n".join(line for line in told if "your session_name" not in line)
