"""Agents that sleep until a real `chatd watch` or a real hook wakes them."""

import asyncio
import json
import random
import re
import time

from tests.faults import transports
from tests.faults.history import Got, Notice
from tests.faults.transports import PASSING
from tests.support.hooks import FakeClaude
from tests.support.processes import Shell

# An ignored notice comes again soon, and no cap holds one back.
LIMITS = ("--remind-after", 1, "--max-wakes-per-hour", 1_000_000)


class Follower:
    """It reads when it is woken. Now and then it dies of a notice, or abandons a wait."""

    def __init__(self, name, agent, folder, history, seed):
        self.name = name
        self.reliable = False
        self.waiting = False
        self.log = history.agents[name] = []
        self._agent = agent
        self._shell = Shell(folder / name, CHATD_URL=agent.url, CHATD_TOKEN=agent.token)
        self._shell.home.mkdir()
        self._history = history
        self._choices = random.Random(f"{seed} {name}")
        self._cursor = 0

    async def prepare(self):
        await self.read(0)

    async def close(self):
        await self._shell.close()

    async def run(self):
        survived_the_last = True
        while True:
            text = await self._next_wake()
            # Never twice in a row, since each reminder comes twice as late.
            dies = survived_the_last and not self.reliable and self._choices.random() < 0.1
            survived_the_last = not dies
            await self._take_wake(text, dies)
            if not (dies or self.reliable) and self._choices.random() < 0.3:
                await self._abandon_a_wait()

    def _note(self, notice):
        cursor = int(re.search(r"after_seq=(\d+)", notice)[1])
        self.log.append(Notice(cursor, time.monotonic()))
        return cursor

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


class Watched(Follower):
    _watch = None

    @property
    def listening(self):
        return self._watch is not None and self._watch.returncode is None

    def kill(self):
        if self.listening:
            self._watch.kill()

    async def _next_wake(self):
        while not (self._watch and (line := await self._watch.stdout.readline())):
            if self._watch:
                _, complaint = await self._watch.communicate()
                assert self._watch.returncode < 0, complaint
            arguments = ("--session", self.name, *LIMITS, "--", "cat")
            self._watch = await self._shell.start("watch", *arguments)
        return line.decode()

    async def _take_wake(self, text, dies):
        cursor = self._note(text)
        if not dies:
            await self.read(cursor)


class Hooked(Follower):
    """Plays Claude Code. When that is killed, the user resumes the session."""

    _client = None
    listening = False

    async def prepare(self):
        await self._shell.without_clients().ok("connect", "claude", *LIMITS)
        await super().prepare()
        await self._resume()
        # The first sleeper must be in place, or it would come later and replace the prompt's.
        await self._agent.until_state(self.name, "idle")

    async def close(self):
        self.kill()
        await super().close()

    def kill(self):
        self.listening = False
        if self._client:
            self._client.quit()

    async def _resume(self):
        self._client = FakeClaude(self._shell, session_id=self.name, CHATD_SESSION=self.name)
        self.listening = True
        await self._client.start("resume")

    async def _next_wake(self):
        while not (text := await self._client.wake(seconds=None)):
            await self._resume()
        return text

    async def _take_wake(self, text, dies):
        last_line = text.splitlines()[-1]
        page = json.loads(last_line) if last_line.startswith("{") else None
        cursor = self._note(f"after_seq={page['messages'][0]['seq'] - 1}" if page else last_line)
        if not dies:
            await self._client.prompt(text)
            if page:
                self._take(page)
            else:
                await self.read(cursor)
            await self._client.stop()
        if dies or not self.listening:
            self.kill()
            await self._resume()
