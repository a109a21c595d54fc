"""What happens on a send.

Each account has at most one commit in flight in a process. Sends that arrive meanwhile share the
next one.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from chatd.chat.batches import Batches, Queued
from chatd.chat.messages import addressing, appending
from chatd.chat.messages.appending import Send
from chatd.chat.messages.receipts import Receipt
from chatd.chat.model import Draft
from chatd.chat.snapshot import Snapshot
from chatd.common import metrics
from chatd.common.caller import Caller
from chatd.db.pool import Database
from chatd.errors import ChatError, Unavailable

# Bounds how long one commit holds the account's lock.
MAX_BATCH = 100
IN_DOUBT = (
    "The database is not answering, and this message may or may not be stored. In a few seconds, "
    "repeat it with the same idempotency_key, or read before you send it again."
)


class Waiters(Protocol):
    """Those who wait on an account in this process, at one moment."""

    @property
    def credentials(self) -> set[str]: ...
    def serve(self, state: Snapshot) -> None: ...


class Post(NamedTuple):
    caller: Caller
    draft: Draft


class Writer:
    def __init__(
        self,
        db: Database,
        waiters: Callable[[int], Waiters],
        fill_in: Callable[[int, Sequence[Receipt]], Awaitable[list[Receipt]]],
    ) -> None:
        self._db = db
        self._waiters = waiters
        self._fill_in = fill_in
        self._batches = Batches(self._commit, MAX_BATCH)

    async def send(self, caller: Caller, draft: Draft) -> Receipt:
        began = time.perf_counter()
        try:
            receipt = await self._batches.submit(caller.account_id, Post(caller, draft))
        except Unavailable:
            raise Unavailable(IN_DOUBT) from None
        metrics.SEND_SECONDS.observe(time.perf_counter() - began)
        return receipt

    async def finish(self) -> None:
        await self._batches.finish()

    async def _commit(self, account_id: int, batch: list[Queued[Post, Receipt]]) -> None:
        drafts = [queued.item.draft for queued in batch]
        audiences = await addressing.audiences(self._db.fetch, account_id, drafts)
        sends = [Send(*queued.item, to) for queued, to in zip(batch, audiences, strict=True)]
        # Taken before the commit, so that it speaks for these waiters' credentials.
        waiters = self._waiters(account_id)
        state, results = await appending.append(self._db, sends, waiters.credentials)
        waiters.serve(state)
        metrics.SENDS.inc(len(state.messages))
        accepted, receipts = [], []
        for queued, send, result in zip(batch, sends, results, strict=True):
            try:
                result.check(state, send)
                accepted.append(queued)
                receipts.append(Receipt(send.draft, result, state.latest_seq))
            except ChatError as refusal:
                queued.settle(refusal)
        # The messages are stored, so if this fails their receipts only say less.
        with suppress(ChatError):
            receipts = receipts and await self._fill_in(account_id, receipts)
        for queued, receipt in zip(accepted, receipts, strict=True):
            queued.settle(receipt)
