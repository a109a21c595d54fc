"""Sessions on two machines that share folder names, end, resume and ask each other."""

import asyncio
import itertools
import time
from contextlib import suppress

from chatd.errors import TEMPORARY
from tests.faults.followers import LIMITS
from tests.faults.history import Sample
from tests.faults.places_checker import unheard
from tests.faults.terminals import GONE, Terminal
from tests.faults.transports import CUT_OFF
from tests.support.hooks import start_hooks_with
from tests.support.processes import Shell

# Two retries after a failed turn fit in this.
CATCH_UP_SECONDS = 60
# Python's own start-up file gives a machine's hooks the host name that is in the file beside it.
HOST_FROM_FILE = """
import os, pathlib, socket
socket.gethostname = pathlib.Path(__file__).with_name("host").read_text
real = os.uname()
os.uname = lambda: os.uname_result((real[0], socket.gethostname(), *real[2:]))
"""


class Machine:
    def __init__(self, label, agent, folder):
        self.label, self.agent = label, agent
        self.shell = Shell(folder / label, CHATD_URL=agent.url, CHATD_TOKEN=agent.token)
        self.shell.home.mkdir()
        self._hosts = (f"{label}{number}.local" for number in itertools.count())
        self.rename()

    def rename(self):
        (new := self.shell.home / "host.new").write_text(next(self._hosts))
        new.replace(new.with_suffix(""))


class PlacesWorkload:
    def __init__(self, agents, db, account, folder, history, seed):
        self.history, self.seed = history, seed
        self.working, self.unfrozen = asyncio.Event(), asyncio.Event()
        self.working.set()
        self.unfrozen.set()
        self.machines = laptop, desktop = [
            Machine(label, agent, folder)
            for label, agent in zip(("laptop", "desktop"), agents, strict=True)
        ]
        places = [(laptop, "shop"), (laptop, "shop"), (laptop, "blog"), (desktop, "shop")]
        self._terminals = [Terminal(f"t{n}", *place, self) for n, place in enumerate(places)]
        self._db, self._account = db, account
        self._began = time.monotonic()
        self._false_states = None

    @property
    def age(self):
        return time.monotonic() - self._began

    def names(self):
        """Each terminal's last, though its session may have ended."""
        return {terminal.name for terminal in self._terminals if terminal.name}

    async def prepare(self):
        for machine in self.machines:
            await machine.shell.without_clients().ok("connect", "claude", *LIMITS)
            start_hooks_with(machine.shell, HOST_FROM_FILE)

    async def close(self):
        for terminal in self._terminals:
            terminal.close()
        for machine in self.machines:
            await machine.shell.close()

    def tasks(self):
        yield from (terminal.run() for terminal in self._terminals)
        yield self._sample_states()
        yield self._sample_acknowledgements()

    async def lull(self):
        """Hold each session as it is until its state is true. Then let all get their messages."""
        self.working.clear()
        self.unfrozen.clear()
        await self._settle()
        self.unfrozen.set()
        await self._settle(self._unfinished)

    def _unfinished(self):
        """A turn or a start that is under way may yet send a message, or get one."""
        busy = [f"{each.name} is busy" for each in self._terminals if not each.is_resting]
        return [*unheard(self.history), *busy]

    async def _settle(self, behind=list):
        self._false_states, deadline = None, time.monotonic() + CATCH_UP_SECONDS
        while (trouble := behind() or self._false_states) != []:
            if time.monotonic() > deadline:
                self.history.hangs.append(f"the sessions did not settle: {trouble}")
                return
            await asyncio.sleep(0.1)

    async def _sample_states(self):
        for machine in itertools.cycle(self.machines):
            await asyncio.sleep(0.3)
            with suppress(*CUT_OFF):
                answer = await machine.agent.get("/chat/overview")
                if answer.status == 200:
                    self._record(answer.json["sessions"])

    def _record(self, sessions):
        shown = {s["session_name"]: f"{s['state']} {s.get('reason', '')}".strip() for s in sessions}
        live = [each for each in self._terminals if each.true != GONE]
        named = [each for each in live if self._knows_its_name(each)]
        truth = dict.fromkeys(shown, GONE) if named == live else {}
        # Amid faults, its stream may really be down.
        doubt = {"offline"} if self.working.is_set() else set()
        truth |= {each.name: each.true | doubt for each in named}
        samples = [
            Sample(time.monotonic(), name, shown.get(name, "offline"), frozenset(true))
            for name, true in truth.items()
        ]
        self.history.samples += samples
        self._false_states = [sample for sample in samples if sample.shown not in sample.true]

    def _knows_its_name(self, terminal):
        """A rollback may have given it to another. The model hears of that only in a turn."""
        life, name = terminal.life, terminal.name
        others = (each for each in self.history.lives if each.ended > life.began)
        return name and not any(name in dict(each.names) for each in others if each is not life)

    async def _sample_acknowledgements(self):
        """No route shows these for a single message."""
        while True:
            await asyncio.sleep(0.3)
            with suppress(*TEMPORARY):
                rows = await self._db.fetch(
                    "SELECT name_key, seq FROM addressed JOIN known_names "
                    "USING (account_id, name_key) WHERE account_id = $1 AND holder IS NOT NULL "
                    "AND NOT seq <@ inbox ORDER BY seq DESC LIMIT 200",
                    self._account.id,
                )
                for row in rows:
                    self.history.acknowledged.setdefault(tuple(row), time.monotonic())
