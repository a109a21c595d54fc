"""A team in one account: questions for sleeping agents, racing claimants, and their states."""

import asyncio
import itertools
import random
import time
from contextlib import suppress

from tests.faults import transports
from tests.faults.followers import Hooked, Watched
from tests.faults.history import Got, Hold, Sample, Send
from tests.faults.transports import CUT_OFF, PASSING

KEYS = ["task", "src/", "src/a", "src/b/", "src/b/c"]
HOLD_SECONDS = 3
CATCH_UP_SECONDS = 40
GONE = frozenset({"offline"})


class TeamWorkload:
    def __init__(self, agents, folder, history, seed):
        self.history = history
        self.working = asyncio.Event()
        self.working.set()
        self._addressed = [
            kind(f"{kind.__name__.lower()}{number}", agent, folder, history, seed)
            for kind in (Watched, Hooked)
            for number, agent in enumerate(agents)
        ]
        # Nobody addresses it, so only a message for everyone may wake it.
        self.followers = [*self._addressed, Watched("bystander", agents[0], folder, history, seed)]
        self._agents = agents
        self._seed = seed
        self._asking = False
        # For each session that came and went: whether it is still there.
        self._visitors = {}
        self._states_are_true = False

    async def prepare(self):
        for follower in self.followers:
            await follower.prepare()

    async def close(self):
        for follower in self.followers:
            await follower.close()

    def tasks(self):
        yield from (each.run() for each in self.followers)
        yield from (self._claim(number) for number in range(4))
        yield self._ask()
        yield self._sample()

    async def visit(self, agent, seconds):
        """Listen and wait for a while, and never come back. A fault may lose the leaving."""
        name = f"visitor{len(self._visitors)}"
        self._visitors[name] = True
        wait = {"session_name": name, "after_seq": 0, "exclude_sessions": "asker"}
        with suppress(*CUT_OFF, AssertionError, TimeoutError):
            async with asyncio.timeout(seconds), agent.listen(name):
                await agent.get(**wait)
        self._visitors[name] = False

    async def lull(self):
        """Stop asking until every agent has seen what is for it and every state is true."""
        self.working.clear()
        self._states_are_true = False
        for follower in self.followers:
            follower.reliable = True
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while (behind := self._behind()) or self._asking or not self._states_are_true:
            if time.monotonic() > deadline:
                self.history.hangs.append(
                    f"the team did not settle: {behind or 'a state is false'}"
                )
                break
            await asyncio.sleep(0.1)
        for follower in self.followers:
            follower.reliable = False

    def _behind(self):
        return [
            (follower.name, seq)
            for follower in self.followers
            for got in [set(follower.log)]
            for send in self.history.questions
            if follower.name in send.audience
            for seq, began, ended in send.acknowledgements
            if Got(seq, send.key) not in got and not self.history.may_be_undone(began, ended)
        ]

    async def _ask(self):
        choices = random.Random(f"{self._seed} asker")
        names = [follower.name for follower in self._addressed]
        for number in itertools.count():
            await self.working.wait()
            to = choices.sample([*names, "absent"], choices.choice([0, 1, 1, 1, 1, 2]))
            audience = frozenset(to or [follower.name for follower in self.followers])
            send = Send(f"question-{number}", time.monotonic(), audience=audience)
            self.history.questions.append(send)
            draft = {"session_name": "asker", "to": to, "idempotency_key": send.key}
            self._asking = True
            while not send.acknowledgements:
                transport = transports.Streamable(choices.choice(self._agents))
                result = await transports.attempt_send(
                    transport, self.history, send, {**draft, "body": f"{send.key} ?"}
                )
                assert "seq" in result or result["error"] in PASSING, result
                await asyncio.sleep(0.1)
            self._asking = False
            await asyncio.sleep(choices.uniform(0, 0.8))

    async def _claim(self, number):
        choices = random.Random(f"{self._seed} claimant {number}")
        transport = transports.Streamable(self._agents[number % 2])
        for turn in itertools.count():
            await self.working.wait()
            # A new name each turn, so that a release that was delayed cannot undo a later claim.
            name, keys = f"claimant{number}-{turn}", choices.sample(KEYS, choices.randint(1, 2))
            wanted = {"keys": keys, "hold_seconds": HOLD_SECONDS, "timeout_seconds": 1}
            asked = time.monotonic()
            result = await transports.call(
                transport, self.history, "claim", session_name=name, **wanted
            )
            granted, until = time.monotonic(), asked + HOLD_SECONDS
            assert "granted" in result or result["error"] in PASSING, result
            await asyncio.sleep(choices.uniform(0.05, 0.2))
            if result.get("granted"):
                # Some die with their keys.
                if choices.random() < 0.95:
                    until = min(until, time.monotonic())
                    await transports.call(transport, self.history, "release", session_name=name)
                self.history.holds += [Hold(name, key, asked, granted, until) for key in keys]

    async def _sample(self):
        for agent in itertools.cycle(self._agents):
            await asyncio.sleep(0.3)
            with suppress(*CUT_OFF):
                answer = await agent.get("/chat/overview")
                if answer.status == 200:
                    self._record({s["session_name"]: s["state"] for s in answer.json["sessions"]})

    def _record(self, shown):
        truth = {name: GONE for name, there in self._visitors.items() if not there}
        for follower in self.followers:
            truth[follower.name] = frozenset(
                ({"idle", "working"} if follower.listening else GONE)
                | ({"waiting"} if follower.waiting else set())
                # Amid faults, its stream may really be down.
                | (GONE if self.working.is_set() else set())
            )
        samples = [
            Sample(time.monotonic(), name, shown.get(name, "offline"), true)
            for name, true in truth.items()
            if name in shown or true != GONE
        ]
        self.history.samples += samples
        self._states_are_true = all(sample.shown in sample.true for sample in samples)
