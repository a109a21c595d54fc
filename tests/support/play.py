"""A keeper's rules, with a server and a client played around them. The clock is the test's."""

import json
from datetime import UTC, datetime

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
from chatd.client.waking import Limits, News


class Play:
    """Every message is for the session. One that is `quiet` is from another project."""

    def __init__(self, waker=Waker.AT_ANY_TIME, earlier=0, keeps_its_answer=False, **limits):
        self.now, self.turn = 1000.0, 0
        self.messages, self.acknowledged = [], set()
        self.name, self.taken_names, self.is_up = "shop", set(), True
        self.in_a_wait, self.report, self.reports = False, None, []
        self.others = []
        self._earlier, self._waker, self._wakes = earlier, waker, []
        self._new_rules = lambda: Rules(waker, Limits(**limits), keeps_its_answer=keeps_its_answer)
        self.greeting = self.restart()

    def restart(self):
        """As when the keeper has been killed, and the next hook starts another."""
        self._rules, self._unsent = self._new_rules(), set()
        self.signal(Joined(self.name))
        self.signal(WakerIs(self._waker is not Waker.NONE))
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
        self.acknowledged |= self._unsent
        pending = [m for m in self.messages if m["seq"] not in self.acknowledged]
        told = [m for m in pending if not m.get("quiet")] or pending
        seqs = [message["seq"] for message in told]
        owners = [message["seq"] for message in told if message.get("from_owner")]
        news = News(len(told), min(seqs, default=1) - 1, max(seqs, default=0), max([0, *owners]))
        wakes = bool(told) and not told[0].get("quiet")
        earlier = News(self._earlier, 0)
        return self.signal(
            Heard(Mail(news, wakes, ["api"], told, self.in_a_wait, earlier, None, self.others))
        )

    def send(self, body="hello", **fields):
        sent = {"created_at": datetime.fromtimestamp(self.now % 1e9, UTC).isoformat(), "body": body}
        self.messages.append({"seq": len(self.messages) + 1, **sent, **fields})
        self.hear()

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
