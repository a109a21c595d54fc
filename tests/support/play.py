"""A keeper's rules, between the server's real ones and a played client. The clock is the test's."""

import asyncio
import json
from contextlib import ExitStack
from datetime import UTC, datetime

from chatd.agents.clients import claude, qwen
from chatd.agents.events import Event, Kind, Takes, Waker
from chatd.agents.keeper.rules import Rules
from chatd.agents.keeper.signals import (
    Answer,
    Asked,
    Heard,
    Hold,
    Joined,
    Mail,
    Note,
    Printed,
    Rejoin,
    Report,
    Tick,
    Wake,
    WakerIs,
)
from chatd.auth import connections
from chatd.chat.access import Gate
from chatd.chat.inbox import backlog, mail
from chatd.chat.model import Draft
from chatd.chat.service import Chat
from chatd.chat.sessions import reports
from chatd.chat.sessions.joining import Joiner
from chatd.client.waking import Limits
from chatd.common.caller import OWNER_CONNECTION, Caller
from chatd.common.names import OWNER_NAME
from chatd.config import Settings
from chatd.db.pool import Database
from tests.support.owners import new_account

# How Claude Code, Qwen Code and the others are woken. None is a client that cannot be.
IN_TURNS, WITH_TEXT, WITH_NOTICE = claude.CLIENT.waker, qwen.CLIENT.waker, Waker()
WAKERS = [IN_TURNS, WITH_TEXT, WITH_NOTICE, None]


class Plays(ExitStack):
    """Makes plays, each with an account of its own. They call the chat with no HTTP between."""

    def __init__(self, database_url):
        super().__init__()
        self.run = self.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop)).run
        self.db = self.run(self._open(database_url))
        self.callback(lambda: self.run(self._close()))
        self.chat, self.gate = Chat(self.db, Settings(send_rate_per_minute=0)), Gate(self.db)

    def __call__(self, *arguments, **options):
        return Play(Inbox(self, options.pop("earlier", 0)), *arguments, **options)

    async def _open(self, url):
        return await Database(url).__aenter__()

    async def _close(self):
        await asyncio.sleep(0.01)
        await self.db.__aexit__()


class Inbox:
    """That of a session in the project `acme/shop`, on the server."""

    def __init__(self, plays, earlier):
        self._run, self._chat, self._gate = plays.run, plays.chat, plays.gate
        account = self._run(new_account(plays.db))
        its_id = connections.id_for(self._run(connections.create_static(plays.db, account, "play")))
        self._agent = Caller(account.id, account.name, its_id, its_id)
        self._owner = Caller(account.id, account.name, OWNER_CONNECTION, its_id)
        for _ in range(earlier):
            self.send("Earlier.", to=("shop",))
        place = {"holder": "h", "machine": "m", "folder": "/shop", "project": "acme/shop"}
        self._run(self._chat.join(self._agent, Joiner.parse(place)))
        self._changed()

    def send(self, body, to=(), project=None, from_owner=False, is_question=False):
        caller, name = (self._owner, OWNER_NAME) if from_owner else (self._agent, "api")
        draft = Draft(name, body, "general", None, None, tuple(to), is_question / 1000, project)
        seq = self._run(self._chat.send(caller, draft)).seq
        self._changed()
        return seq

    def answer(self, seq):
        self._run(self._chat.send(self._agent, Draft("shop", "Yes.", "general", seq, None, ())))
        self._changed()

    def receive(self, seqs, reminded):
        values = {"holder": "h", "messages": list(seqs), "reminded": list(reminded)}
        report = reports.Report.parse(values)
        self._run(self._chat.report(self._agent, report))
        self._changed()

    def _changed(self):
        self.event, self.holds = self._run(self._look())

    async def _look(self):
        access = await self._gate.admit(self._agent)
        holds = set(await backlog.outstanding(access, "shop", access.latest_seq))
        for found in (await mail.mail(access, ["shop"])).values():
            return found.as_dict(await mail.texts(access, set(found.seqs))), holds
        return None, holds


class Play:
    def __init__(self, inbox, waker=IN_TURNS, keeps_its_answer=False, **limits):
        self.now, self.turn = 1000.0, 0
        self.name, self.taken_names, self.is_up = "shop", set(), True
        self.in_a_wait, self.others, self.report, self.reports = False, [], None, []
        self.overlaps = []
        # When each message that is for the session was sent, by its number.
        self.messages = {}
        self._inbox, self._waker, self._wakes = inbox, waker, []
        options = {"limits": Limits(**limits), "keeps_its_answer": keeps_its_answer}
        self._new_rules = lambda: Rules(waker or Waker(), **options)
        self.greeting = self.restart()

    @property
    def acknowledged(self):
        return self.messages.keys() - self._inbox.holds

    def restart(self):
        """As when the keeper has been killed, and the next hook starts another."""
        self._rules, self._unsent = self._new_rules(), set()
        self.signal(Joined(self.name))
        self.signal(WakerIs(self._waker is not None))
        return self.event(Kind.START)

    def signal(self, signal):
        """Carry out the actions, and return the one that is for a hook."""
        outcome, is_stale = None, False
        for action in self._rules.handle(signal, self.now):
            match action:
                case Report():
                    self.report, is_stale = action, True
                    self.reports.append(action)
                    self._unsent.update(action.messages)
                case Rejoin(name):
                    self.name = self.name if name in self.taken_names else name
                    self.signal(Joined(self.name))
                    is_stale = True
                case Wake(text):
                    self._wakes.append(text)
                case Note():
                    self.note = action
                case Answer() | Hold():
                    outcome = action
        if is_stale and not (isinstance(outcome, Answer) and outcome.telling):
            self.hear()
        return outcome

    def hear(self):
        if not self.is_up:
            return self.signal(Heard(None))
        if (unsent := self._unsent) or (self.report and self.report.reminded):
            self._unsent = set()
            self._inbox.receive(unsent, self.report.reminded)
        event = self._inbox.event
        dated = [each | {"created_at": self.messages[each["seq"]]} for each in event["messages"]]
        played = {"messages": dated, "in_a_wait": self.in_a_wait, "others": self.others}
        return self.signal(Heard(Mail.parse(event | played)._replace(overlaps=self.overlaps)))

    def send(self, body="hello", age=0, **more):
        if (seq := self._inbox.send(body, **more)) in self._inbox.holds:
            self.messages[seq] = datetime.fromtimestamp((self.now - age) % 1e9, UTC).isoformat()
        self.hear()

    def answer_unseen(self, seq):
        self._inbox.answer(seq)

    def event(self, kind, is_printed=True, takes=Takes.NOTICE, **fields):
        """Return what the hook gives the model."""
        event = Event(kind, "id", takes=takes, **{"turn": str(self.turn), **fields})
        if isinstance(outcome := self.signal(event), Hold):
            outcome = self.signal(Asked(event))
        if outcome.telling and is_printed:
            self.signal(Printed(outcome.telling))
        self.hear()
        return outcome.telling.text if outcome.telling and is_printed else ""

    def prompt(self, text="Get to work.", **fields):
        self.turn += 1
        return self.event(Kind.PROMPT, prompt=text, **fields)

    def wake(self, after=0):
        """The text that the client has been woken with, if any."""
        self.now += after
        self.signal(Tick())
        return self._wakes.pop(0) if self._wakes else None

    @property
    def state(self):
        """With its reason, if it has one."""
        return " ".join(filter(None, [self.report.state, self.report.reason]))


def messages_in(text):
    line = text.rpartition("\n")[2]
    return json.loads(line)["messages"] if line.startswith("{") else []


def bodies(text):
    return [message["body"] for message in messages_in(text)]
