"""What happens on a send.

Each account has at most one commit in flight in a process. Sends that arrive meanwhile share the
next one, with no timer. The commit runs in a task of its own, so a send that has begun runs to
its end even if its caller hangs up.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import NamedTuple

from chatd.chat.messages import appending, receipts
from chatd.chat.messages.appending import Result, Send
from chatd.chat.messages.receipts import Addressee, Receipt, UnreadCounter
from chatd.chat.model import Draft
from chatd.chat.sessions.presence import Presence
from chatd.chat.waiting.rooms import Hub
from chatd.common import metrics
from chatd.common.caller import Caller
from chatd.db.pool import Database
from chatd.errors import ChatError, InternalError, Unavailable

log = logging.getLogger(__name__)

# Bounds how long one commit holds the account's lock.
MAX_BATCH = 100
IN_DOUBT = (
    "The database is not answering, and this message may or may not be stored. In a few seconds, "
    "repeat it with the same idempotency_key, or read before you send it again."
)


class Queued(NamedTuple):
    send: Send
    answer: asyncio.Future[Receipt | ChatError]

    def settle(self, outcome: Receipt | ChatError) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)


class Writer:
    def __init__(self, db: Database, hub: Hub, presence: Presence) -> None:
        self._db = db
        self._hub = hub
        self._presence = presence
        self._counter = UnreadCounter(db)
        self._queues: dict[int, list[Queued]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def send(self, caller: Caller, draft: Draft) -> Receipt:
        began = time.perf_counter()
        queued = Queued(Send(caller, draft), asyncio.get_running_loop().create_future())
        if caller.account_id not in self._queues:
            self._queues[caller.account_id] = []
            self._tasks[caller.account_id] = asyncio.create_task(self._drain(caller.account_id))
        self._queues[caller.account_id].append(queued)
        outcome = await queued.answer
        if isinstance(outcome, ChatError):
            raise outcome
        metrics.SEND_SECONDS.observe(time.perf_counter() - began)
        return outcome

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks.values())

    async def _drain(self, account_id: int) -> None:
        queue = self._queues[account_id]
        failure: ChatError = Unavailable(IN_DOUBT)
        try:
            while batch := queue[:MAX_BATCH]:
                await self._commit(account_id, batch)
                del queue[: len(batch)]
        except Unavailable:
            pass
        except ChatError as error:
            failure = error
        except Exception:
            log.exception("a send failed")
            failure = InternalError()
        finally:
            # Those behind a failed commit would only meet the same trouble in turn.
            for queued in queue:
                queued.settle(failure)
            del self._queues[account_id], self._tasks[account_id]

    async def _commit(self, account_id: int, batch: list[Queued]) -> None:
        # Taken before the commit, so that it speaks for these waiters' credentials.
        audience = self._hub.audience(account_id)
        sends = [queued.send for queued in batch]
        state, results = await appending.append(self._db, sends, audience.credentials)
        audience.serve(state)
        metrics.SENDS.inc(len(state.messages))
        accepted = []
        for queued, result in zip(batch, results, strict=True):
            try:
                result.check(state, queued.send)
                accepted.append((queued, result))
            except ChatError as refusal:
                queued.settle(refusal)
        if accepted:
            await self._acknowledge(account_id, accepted, state.latest_seq)

    async def _acknowledge(
        self, account_id: int, accepted: list[tuple[Queued, Result]], latest_seq: int
    ) -> None:
        """The messages are stored, so if anything fails here the receipts only say less."""
        senders = {each.send.draft.sender for each, _ in accepted if not each.send.caller.is_owner}
        named = {key for _, result in accepted for key in result.audience or ()}
        unread: dict[str, int] = {}
        addressees: dict[str, Addressee] = {}
        with suppress(ChatError):
            await self._presence.flush_reading_of(account_id, senders | named)
            if named:
                addressees = await receipts.addressees(self._db, account_id, list(named))
            unread = await self._counter.count(account_id, senders, latest_seq)
        for queued, result in accepted:
            draft = queued.send.draft
            spellings = dict(zip(draft.audience or (), draft.to, strict=False))
            states = {
                spellings.get(key, addressees[key].session_name): addressees[key].state
                for key in result.audience or ()
                if key in addressees
            }
            duplicate = result.outcome == "duplicate"
            count = unread.get(draft.sender, 0)
            queued.settle(Receipt(result.seq, result.topic, duplicate, count, states))
