"""Agents that sleep until a real `chatd watch` or a real hook wakes them."""

import asyncio
import random
import re
import time

from tests.faults import transports
from tests.faults.history import Got, Notice
from tests.faults.transports import PASSING

# An ignored notice comes again soon, and no cap holds one back.
LIMITS = ("--remind-after", 1, "--max-wakes-per-hour", 1_000_000)


class Follower:
    """It reads when it is woken. Now and then it dies of a notice, or abandons a wait."""

    def __init__(self, name, agent, shell, history, seed):
        self.name = name
        self.reliable = False
        self.waiting = False
        self.log = history.agents[name] = []
        self.process = None
        self._agent = agent
        self._shell = shell
        self._history = history
        self._choices = random.Random(f"{seed} {name}")
        self._cursor = 0

    @property
    def listening(self):
        return self.process is not None and self.process.returncode is None

    def kill(self):
        if self.listening:
            self.process.kill()

    async def run(self):
        mishaps = True
        while True:
            notice = await self._next_notice()
            self.log.append(Notice(int(re.search(r"after_seq=(\d+)", notice)[1]), time.monotonic()))
            # Never twice in a row, since each reminder comes twice as late.
            mishaps = mishaps and not self.reliable and self._choices.random() < 0.1
            if not mishaps:
                await self.read(self.log[-1].cursor)
                if not self.reliable and self._choices.random() < 0.3:
                    await self._abandon_a_wait()
            mishaps = not mishaps

    async def read(self, cursor):
        page = {"has_more": True, "next_after_seq": cursor}
        while page["has_more"]:
            result = await self._call("read_messages", after_seq=page["next_after_seq"])
            if "error" in result:
                assert result["error"] in PASSING, result
                await asyncio.sleep(0.1)
            else:
                self._take(page := result)

    async def _abandon_a_wait(self):
        """Once the wait is asleep, nobody looks at its answer, as after Esc."""
        if await self._state() != "idle":
            return
        self.waiting = True
        wait = asyncio.create_task(
            self._call("wait_for_messages", after_seq=self._cursor, timeout_seconds=3)
        )
        try:
            while not wait.done():
                if await self._state() == "waiting":
                    await wait
                    return
                await asyncio.sleep(0.05)
            # It was answered at once, or its answer was lost. A model would read again.
            await self.read(self._cursor)
        finally:
            self.waiting = False
            wait.cancel()

    def _take(self, page):
        self.log += [Got(m["seq"], m["body"].partition(" ")[0]) for m in page["messages"]]
        self._cursor = page["next_after_seq"]

    async def _state(self):
        overview = await transports.call(
            transports.Streamable(self._agent), self._history, "chat_overview"
        )
        sessions = overview.get("sessions", ())
        return next((s["state"] for s in sessions if s["session_name"] == self.name), None)

    async def _call(self, tool, **arguments):
        transport = transports.Streamable(self._agent)
        return await transports.call(
            transport, self._history, tool, session_name=self.name, **arguments
        )

    async def _start(self, *arguments):
        signed_in = {"CHATD_URL": self._agent.url, "CHATD_TOKEN": self._agent.token}
        self.process = await self._shell.start(*arguments, **signed_in)


class Watched(Follower):
    async def _next_notice(self):
        while not (self.process and (line := await self.process.stdout.readline())):
            if self.process:
                _, complaint = await self.process.communicate()
                assert self.process.returncode < 0, complaint
            await self._start("watch", "--session", self.name, *LIMITS, "--", "cat")
        return line.decode()
