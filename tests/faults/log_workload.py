"""Writers and readers on every transport of both instances, recording all that they are told."""

import asyncio
import itertools
import random
import time

from tests.faults import transports
from tests.faults.history import Expired, Got, Send
from tests.faults.transports import PASSING

CALLERS = [transports.Http, transports.Streamable, transports.ModernStreamable, transports.Sse]
# Leaves the machine some time for the faults and for the team.
PAUSE_SECONDS = 0.15
# A key lives only as long as its message, so repeats must end well inside the retention.
REPEAT_SECONDS = 4
# A reader that only its timeout woke would miss the limit below.
WAIT_SECONDS = 50
CATCH_UP_SECONDS = 30


class LogWorkload:
    def __init__(self, agents, history, seed):
        self.history = history
        self.highest_acknowledged = 0
        self.working, self.streams_reading = asyncio.Event(), asyncio.Event()
        self.working.set()
        self.streams_reading.set()
        self._agents = agents
        self._seed = seed
        self._cursors = {}
        self._sends_in_flight = 0

    def tasks(self):
        for number, agent in enumerate(self._agents):
            for kind in CALLERS:
                for copy in "ab":
                    yield self._write(f"{kind.__name__}{number}{copy}", kind(agent))
                yield self._read(f"{kind.__name__}{number}", kind(agent))
            yield self._read(f"Stream{number}", transports.Stream(agent, self.streams_reading))

    async def lull(self):
        """Stop writing until all readers have caught up. Steady traffic hides a lost wake."""
        self.working.clear()
        self.streams_reading.set()
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while behind := self._behind() or self._sends_in_flight:
            if time.monotonic() > deadline:
                self.history.hangs.append(f"{behind} short of {self.highest_acknowledged}")
                break
            await asyncio.sleep(0.02)

    def _behind(self):
        return {name: seq for name, seq in self._cursors.items() if seq < self.highest_acknowledged}

    async def _write(self, name, transport):
        choices = random.Random(f"{self._seed} {name}")
        for number in itertools.count():
            await self.working.wait()
            send = Send(f"{name}-{number}", time.monotonic())
            self.history.sends.append(send)
            padding = "ж" * choices.choice([10, 50, 50, 50, 2000])
            draft = {
                "session_name": name,
                "idempotency_key": send.key,
                "body": f"{send.key} {padding}",
            }
            # Some answer a recent message, and some one that does not exist.
            draft["reply_to"] = choices.choices([0, self.highest_acknowledged, 10**12], [90, 8, 2])[
                0
            ]
            self._sends_in_flight += 1
            for _ in range(choices.choices([1, 2], [95, 5])[0]):
                while time.monotonic() < send.began + REPEAT_SECONDS and not await self._attempt(
                    transport, send, draft
                ):
                    await asyncio.sleep(0.1)
            self._sends_in_flight -= 1
            await asyncio.sleep(choices.uniform(0, 2 * PAUSE_SECONDS))

    async def _attempt(self, transport, send, draft):
        """Return whether there is no point in repeating it."""
        result = await transports.attempt_send(transport, self.history, send, draft)
        if "seq" in result:
            self.highest_acknowledged = max(self.highest_acknowledged, result["seq"])
            return True
        assert result["error"] in (*PASSING, "account_chat_disabled", "message_not_found"), result
        return result["error"] not in PASSING

    async def _read(self, name, transport):
        log = self.history.readers[name] = []
        self._cursors[name] = 0
        while True:
            if type(transport) is transports.Http:
                # It falls behind with the streams, and may find that cleanup has overtaken it.
                await self.streams_reading.wait()
            query = {
                "after_seq": self._cursors[name],
                "timeout_seconds": WAIT_SECONDS,
                "limit": 200,
            }
            page = await transports.call(
                transport, self.history, "wait_for_messages", session_name=name, **query
            )
            if "error" in page:
                assert page["error"] in (*PASSING, "account_chat_disabled"), page
                await transport.close()
                await asyncio.sleep(0.1)
                continue
            if "expired_through" in page:
                log.append(Expired(page["expired_through"]))
            log += [Got(m["seq"], m["body"].partition(" ")[0]) for m in page["messages"]]
            self._cursors[name] = page["next_after_seq"]
