"""The crew's agents and its owner. Hooks and watchers are real, and the models are played."""

import asyncio
import itertools
import random
import re
import time
from contextlib import asynccontextmanager, suppress

from tests.faults import transports
from tests.faults.followers import LIMITS
from tests.faults.history import Got, Letter, Line, Rename, role_of
from tests.faults.transports import CUT_OFF, PASSING
from tests.support.hooks import FakeClaude
from tests.support.play import messages_in

# Well above the time that an answer takes, so an ask that misses one is seen to.
ASK_SECONDS = 15


class Member:
    """Writes letters, and knows from the manual alone whom each is for."""

    project = folder = None

    def __init__(self, role, crew):
        self.role, self.names = role, [role]
        self.is_busy = False
        self._crew, self._history, self._record = crew, crew.history, crew.history.crew
        self._choices = random.Random(f"{crew.seed} {role}")
        self._numbers = itertools.count()

    @property
    def name(self):
        return self.names[-1]

    def happens(self, chance):
        return self._crew.working.is_set() and self._choices.random() < chance

    async def _pause(self):
        await asyncio.sleep(self._choices.uniform(1, 4))
        # A message to an asker ends its ask, and most should live to be answered.
        if self.happens(0.8):
            await self._crew.until_no_ask_is_open()
        await self._crew.working.wait()

    async def _write(self):
        others = [each for each in self._crew.agents if each is not self]
        kind = self._choices.choice(["name", "name", "former", "folder", "all", "everyone"])
        if kind == "all":
            return await self._send(kind, others, is_for_everyone=True, to=["all"])
        if kind == "everyone":
            near = [each for each in others if each.is_in(self.project)]
            return await self._send(kind, near, is_for_everyone=True)
        chosen = self._choices.sample(others, self._choices.choice([1, 1, 2]))
        return await self._address(kind, chosen, [each.address(kind) for each in chosen])

    async def _address(self, kind, members, to):
        await self._send(kind, members, to=to)

    def is_in(self, project):
        return None in (project, self.project) or project == self.project

    def address(self, kind):
        if kind == "folder" and self.project:
            return "/".join(self.folder.parts[-2:])
        return self.names[-2:][0] if kind == "former" else self.name

    async def _answer(self, question, asked):
        """By a reply, or else by the next message to the asker."""
        asker = self._crew.members[question.sender]
        if self.role != "owner" and self.happens(0.3):
            await self._send("answer", [asker], answers=question.key, to=[asker.name])
        else:
            await self._send("reply", [asker], answers=question.key, reply_to=asked)

    async def _send(self, kind, members, is_for_everyone=False, answers=None, **draft):
        roles = frozenset(each.role for each in members)
        letter = Letter(f"{self.role}-{next(self._numbers)}", time.monotonic(), audience=roles)
        letter.sender, letter.kind, letter.answers = self.role, kind, answers
        letter.sent_as = self.name
        letter.parent = answers if "reply_to" in draft else None
        letter.to, letter.is_for_everyone = tuple(draft.get("to", ())), is_for_everyone
        letter.is_question = "timeout_seconds" in draft or "owner" in letter.to
        letter.timeout_seconds = draft.get("timeout_seconds", 0)
        self._record.letters.append(letter)
        self._crew.letters[letter.key] = letter
        draft |= {"body": letter.key, "idempotency_key": letter.key}
        while (result := await self._attempt(letter, draft)).get("error") in PASSING:
            await asyncio.sleep(0.1)
        # A restore may have taken the parent away.
        assert result.get("error") in (None, "message_not_found"), result
        await self._sent(letter, draft, result)

    async def _sent(self, letter, draft, result):
        pass


class Agent(Member):
    def __init__(self, role, crew, machine, folder, project=None):
        super().__init__(role, crew)
        self.machine, self.folder, self.project = machine, folder, project
        self.client = None
        self._turn = asyncio.Lock()
        self._cursors, self._owed = [], []

    def close(self):
        if self.client:
            self.client.quit()

    @asynccontextmanager
    async def turn(self, text="Get to work.", **fields):
        """One turn of its client, from a prompt or a wake."""
        async with self._turn:
            self.is_busy = True
            self.hear(await self.client.prompt(text, **fields))
            self.hear(text)
            yield
            while True:
                await self.catch_up()
                if not (reason := (await self.client.stop()).get("reason")):
                    break
                self.hear(reason)
            self.is_busy = False

    def hear(self, text):
        """What a hook or a watcher has said to the model."""
        for line in (text or "").splitlines():
            self._take(messages_in(line))
            if (name := re.search(r"other agents is (\S+)\.", line)) and name[1] not in self.names:
                self.names.append(name[1])
                if rename := self._record.renames.get(self.name):
                    rename.heard = time.monotonic()
            if cursor := re.search(r"for_me=true and after_seq=(\d+)", line):
                self._cursors.append(int(cursor[1]))
            if paths := re.search(r"adjacent lines of (.*?) as ", line):
                now = time.monotonic()
                self._record.lines += [Line(self.role, path, now) for path in paths[1].split(", ")]
            if numbers := re.search(r"not answered (.*?), and no sender", line):
                self._owed += map(int, re.findall(r"\d+", numbers[1]))

    async def catch_up(self):
        while self._cursors or self._owed:
            if self._cursors:
                await self._read(self._cursors.pop())
            else:
                seq = self._owed.pop(0)
                await self._answer(self._crew.numbered[seq], seq)

    def _take(self, messages, at=None):
        for message in messages:
            is_new = message["seq"] not in self._record.got[self.role]
            self._record.got[self.role].setdefault(message["seq"], at or time.monotonic())
            letter = self._crew.numbered[message["seq"]] = self._crew.letters[message["body"]]
            letter.first_got = min(letter.first_got, time.monotonic())
            if not self.client:
                letter.got_unhooked |= {self.role}
            # Now and then it answers only in its terminal. Then only a reminder changes its mind.
            if is_new and letter.is_question and not self.happens(0.25):
                self._owed.append(message["seq"])

    async def _read(self, cursor):
        began = time.monotonic()
        query = {"session_name": self.name, "for_me": True, "after_seq": cursor}
        transport = transports.Streamable(self.machine.agent)
        while "error" in (
            page := await transports.call(transport, self._history, "read_messages", **query)
        ):
            assert page["error"] in PASSING, page
            await asyncio.sleep(0.1)
        # Without hooks a page counts once it is returned. A reader that loses one reads it again.
        self._take(page["messages"], None if self.client else began)
        if page["has_more"]:
            self._cursors.append(page["next_after_seq"])
        await self._called("read_messages", query, page)

    async def _attempt(self, letter, draft):
        transport = transports.Streamable(self.machine.agent)
        draft.setdefault("session_name", self.name)
        return await transports.attempt_send(transport, self._history, letter, draft)

    async def _sent(self, letter, draft, result):
        letter.replies = [Got(reply["seq"], reply["body"]) for reply in result.get("replies", ())]
        if "replies" in result and "to" in result:
            letter.awaited = frozenset(map(role_of, result.get("still_awaited", ())))
        self._take(result.get("replies", ()))
        await self._called("send_message", draft, result)

    async def _called(self, tool, arguments, result):
        if self.client:
            self.hear(await self.client.called(tool, arguments, result))

    async def _take_wakes(self):
        while text := await self.client.wake(seconds=None):
            async with self.turn(text.strip()):
                pass


class Hooked(Agent):
    """One Claude Code for the whole run. It writes, asks and is renamed."""

    async def prepare(self):
        self.client = FakeClaude(self.machine.shell, self.folder)
        self.hear(await self.client.start())
        await self.machine.agent.until_state(self.name, "idle")

    def tasks(self):
        return [self._take_wakes(), self._type()]

    async def _type(self):
        rename = Rename(0)
        while True:
            await self._pause()
            if self.happens(0.2):
                title = f"{self.role}.{len(self._record.renames)}"
                rename.replaced = now = time.monotonic()
                rename = self._record.renames[title] = Rename(now)
                async with self.turn(session_title=title):
                    pass
            async with self.turn():
                if self.happens(0.1):
                    await self._send("owner", [self._crew.members["owner"]], to=["owner"])
                elif self._crew.working.is_set():
                    await self._write()

    async def _address(self, kind, members, to):
        asks = {"timeout_seconds": ASK_SECONDS} if self.happens(0.6) else {}
        self._crew.asks += bool(asks)
        await self._send(kind, members, to=to, **asks)
        self._crew.asks -= bool(asks)


class Bot(Agent):
    """`chatd watch` follows its name, and now and then a terminal is opened under it."""

    async def prepare(self):
        await self._read(0)
        arguments = ("--session", self.name, *LIMITS, "--", "cat")
        self._watch = await self.machine.shell.start("watch", *arguments)

    def tasks(self):
        return [self._take_notices(), self._open_terminals()]

    async def _take_notices(self):
        """Each is a run of its own, which no hook sees."""
        run = Agent(self.role, self._crew, self.machine, None)
        run._numbers = self._numbers
        while line := await self._watch.stdout.readline():
            run.hear(line.decode())
            await run.catch_up()
        raise AssertionError(await self._watch.stderr.read())

    async def _open_terminals(self):
        while True:
            # By then the last one's keeper has ended.
            await asyncio.sleep(self._choices.uniform(4, 10))
            await self._crew.working.wait()
            self.client = FakeClaude(self.machine.shell, self.folder, CHATD_SESSION=self.role)
            self.hear(await self.client.start())
            async with asyncio.TaskGroup() as group:
                wakes = group.create_task(self._take_wakes())
                async with self.turn():
                    pass
                await asyncio.sleep(self._choices.uniform(1, 8))
                async with self._turn:
                    wakes.cancel()
                    self._record.closings[self.role].append(time.monotonic())
                    self.close()
                    self.client = None


class Person(Member):
    """Posts from the page, and answers what the overview shows to await the owner."""

    def __init__(self, crew, browser):
        super().__init__("owner", crew)
        self._browser = browser

    def tasks(self):
        return [self._post()]

    async def dismiss(self, seq):
        began = time.monotonic()
        while (await self._submit("/owner/dismiss", {"seq": seq})).get("error"):
            await asyncio.sleep(0.1)
        self._record.dismissals.setdefault(seq, (began, time.monotonic()))

    async def _post(self):
        while True:
            await self._pause()
            self.is_busy = True
            self.project = self._choices.choice([None, "acme/shop"])
            await self._write()
            for seq, role in self._crew.awaiting:
                if role == self.role and (question := self._crew.acknowledged(seq)):
                    await self._answer(question, seq)
            self.is_busy = False

    async def _attempt(self, letter, draft):
        form = draft | {"to": ",".join(draft.get("to", ())), "project": self.project or ""}
        began, result = time.monotonic(), await self._submit("/owner/post", form)
        transports.record_attempt(letter, began, result)
        return result

    async def _submit(self, path, form):
        with suppress(*CUT_OFF):
            url = f"{self._browser.url}{self._browser.home}{path}"
            headers = {"Accept": "application/json"}
            async with self._browser.http.post(url, data=form, headers=headers) as response:
                return await response.json()
        return {"error": "unavailable"}
