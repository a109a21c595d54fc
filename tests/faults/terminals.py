"""Terminals that run one Claude Code after another, with real hooks and a played model."""

import asyncio
import itertools
import random
import re
import time
from contextlib import suppress

from tests.faults import transports
from tests.faults.history import Got, Life, Send, Wake
from tests.faults.transports import PASSING
from tests.support.hooks import FakeClaude
from tests.support.play import messages_in

# New folders keep coming, so that names are given out all through a run.
FOLDER_SECONDS = 20
GONE = frozenset({"ended", "offline"})


class Terminal:
    def __init__(self, label, machine, project, workload):
        # The states that would be true of its session now.
        self.true = GONE
        self.life = None
        # It has a session, which has nothing to do.
        self.is_resting = False
        self._label, self._machine, self._project = label, machine, project
        self._workload, self._history = workload, workload.history
        self._choices = random.Random(f"{workload.seed} {label}")
        self._numbers = itertools.count()
        # Each conversation that it could resume, with its client's latest id for it.
        self._ids = {}
        self._client = None

    @property
    def name(self):
        return self.life.names[-1][0] if self.life and self.life.names else None

    def close(self):
        if self._client:
            self._client.quit()

    async def run(self):
        while True:
            self._begin()
            wakes = asyncio.Queue()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._collect(wakes))
                await self._live(wakes)
                self.close()
            self.life.ended, self.true = time.monotonic(), GONE
            await self._workload.unfrozen.wait()
            await asyncio.sleep(self._choices.uniform(0, 2))

    def _begin(self):
        if self._ids and self._choices.random() < 0.5:
            conversation, folder = key = self._choices.choice(list(self._ids)[-3:])
        else:
            number = int(self._workload.age / FOLDER_SECONDS) + self._choices.randint(0, 1)
            conversation, folder = key = self._new_key(), f"/home/{self._project}/api{number}"
        self._source = "resume" if key in self._ids else "startup"
        self._key, its_id = key, self._ids.setdefault(key, conversation)
        self.life = Life(conversation, f"{self._machine.label}:{folder}", time.monotonic())
        self._history.lives.append(self.life)
        self._client = FakeClaude(self._machine.shell, folder, its_id)
        self._must_read = False

    async def _collect(self, wakes):
        while text := (await self._client.wake(seconds=None) or "").strip():
            if "you have not answered" not in text:
                seqs = [message["seq"] for message in messages_in(text)] or [_cursor_in(text) + 1]
                self.life.wakes.append(Wake(seqs, time.monotonic()))
            wakes.put_nowait(text)

    async def _live(self, wakes):
        """Return when its client is to be killed."""
        self._hear(await self._client.start(self._source))
        await self._turn(self._introduce)
        while not self._happens(0.12):
            text, self.is_resting = None, True
            with suppress(TimeoutError):
                text = await asyncio.wait_for(wakes.get(), self._choices.uniform(0.5, 3))
            self.is_resting = False
            if text and not await self._take_wake(text):
                return
            if not text and self._workload.working.is_set():
                await self._type()

    async def _take_wake(self, text):
        """Return whether it has survived. It may not, just before its model would get the text."""
        if self._happens(0.05):
            return False
        await self._client.prompt(text)
        if self._happens(0.05):
            return False
        if "blocked error" not in self.true and self._happens(0.04):
            await self._client.fail()
            self.true = {"blocked error"}
            return True
        self.true = {"working", "waiting"}
        self._hear(text)
        await self._answer(messages_in(text))
        await self._finish_turn()
        return True

    async def _type(self):
        if self._happens(0.1):
            self._client.session_id = self._ids[self._key] = self._new_key()
            self._hear(await self._client.start("clear"))
        await self._turn(self._choices.choices([self._ask, self._dialog, self._work], [6, 1, 1])[0])

    async def _turn(self, deed):
        self.true = {"working", "waiting"}
        await self._client.prompt()
        await deed()
        await self._finish_turn()

    async def _finish_turn(self):
        while True:
            while self._must_read:
                self._must_read = False
                page = await self._use("read_messages", for_me=True)
                self._must_read |= page["has_more"]
                await self._answer(page["messages"])
            if not (reason := (await self._client.stop()).get("reason")):
                break
            self._hear(reason)
        self.true = {"idle"}

    async def _introduce(self):
        while not self.name:
            await asyncio.sleep(0.3)
            self._hear(await self._client.works())
        if self._happens(0.3):
            self.life.released += (await self._use("release"))["released"]
        if self._happens(0.5):
            key = self._new_key()
            assert (await self._use("claim", keys=[key]))["granted"]
            self.life.claimed[key] = time.monotonic()
        # Otherwise it keeps no name, unless it is sent something.
        if self._choices.random() < 0.8:
            await self._send(to=["nobody"])

    async def _ask(self):
        if others := sorted(self._workload.names() - {self.name}):
            to = self._choices.sample(others, min(len(others), self._choices.randint(1, 2)))
            await self._send(to=to, timeout_seconds=self._choices.choice([0, 1, 5, 5]))

    async def _dialog(self):
        await self._client.fire("PermissionRequest", tool_name="Bash")
        self.true = {"blocked user"}
        await self._work()

    async def _work(self):
        await asyncio.sleep(1.5)
        await self._workload.unfrozen.wait()
        self._hear(await self._client.works())

    async def _answer(self, messages):
        for message in messages:
            self.life.got.setdefault(message["seq"], time.monotonic())
        for message in messages:
            is_question = "reply_to" not in message
            if is_question and self._workload.working.is_set() and self._happens(0.8):
                await self._send(message, reply_to=message["seq"])

    async def _send(self, parent=None, **draft):
        send = Send(self._new_key(), time.monotonic(), sender=self.name)
        send.parent = parent and parent["body"]
        self._history.letters.append(send)
        draft |= {"session_name": self.name, "body": send.key, "idempotency_key": send.key}
        result = {"error": PASSING[0]}
        while result.get("error") in PASSING:
            transport = transports.Streamable(self._machine.agent)
            result = await transports.attempt_send(transport, self._history, send, draft)
            await asyncio.sleep(0.1)
        assert result.get("error") in (None, "ambiguous_name", "message_not_found"), result
        send.meant = frozenset(draft.get("to") or [parent["session_name"]])
        send.audience = frozenset(result.get("to") or send.meant)
        send.replies = [Got(reply["seq"], reply["body"]) for reply in result.get("replies", ())]
        if "seq" in result:
            self.life.uses.append((send.sender, send.ended))
        await self._answer(result.get("replies", ()))
        self._hear(await self._client.called("send_message", draft, result))

    async def _use(self, tool, **arguments):
        arguments["session_name"] = self.name
        transport = transports.Streamable(self._machine.agent)
        while "error" in (
            result := await transports.call(transport, self._history, tool, **arguments)
        ):
            assert result["error"] in PASSING, result
            await asyncio.sleep(0.1)
        for message in result.get("messages", ()):
            self.life.got.setdefault(message["seq"], time.monotonic())
        self._hear(await self._client.called(tool, arguments, result))
        return result

    def _hear(self, text):
        """What a hook has said to the model."""
        if greeting := re.search(r"other agents is (\S+)\.", text or ""):
            self.life.names.append((greeting[1], time.monotonic()))
        self._must_read |= "for_me=true" in (text or "")

    def _happens(self, chance):
        return self._workload.working.is_set() and self._choices.random() < chance

    def _new_key(self):
        return f"{self._label}-{next(self._numbers)}"


def _cursor_in(notice):
    return int(re.findall(r"after_seq=(\d+)", notice)[-1])
