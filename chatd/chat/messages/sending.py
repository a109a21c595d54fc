"""What happens on a send.

Each account has at most one commit in flight in a process. Sends that arrive meanwhile share the
next one.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

from chatd.chat.batches import Batches, Queued
from chatd.chat.messages import addressing, appending, receipts
from chatd.chat.messages.appending import Result, Send
from chatd.chat.messages.receipts import Addressee, Receipt, UnreadCounter
from chatd.chat.model import Draft
from chatd.chat.sessions.presence import Presence
from chatd.chat.snapshot import Snapshot
from chatd.common import metrics
from chatd.common.caller import OWNER_NAME, Caller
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
    def __init__(self, db: Database, waiters: Callable[[int], Waiters], presence: Presence) -> None:
        self._db = db
        self._waiters = waiters
        self._presence = presence
        self._counter = UnreadCounter(db)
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
        accepted = []
        for queued, send, result in zip(batch, sends, results, strict=True):
            try:
                result.check(state, send)
                accepted.append((queued, result))
            except ChatError as refusal:
                queued.settle(refusal)
        if accepted:
            await self._acknowledge(account_id, accepted, state.latest_seq)

    async def _acknowledge(
        self, account_id: int, accepted: list[tuple[Queued[Post, Receipt], Result]], latest_seq: int
    ) -> None:
        """The messages are stored, so if anything fails here the receipts only say less."""
        senders = {queued.item.draft.sender for queued, _ in accepted} - {OWNER_NAME}
        named = {key for _, result in accepted for key in result.audience or ()}
        headings = {result.seq: result.heading(queued.item.draft) for queued, result in accepted}
        addressed = [each for each in headings.values() if each["audience"]]
        for_all = [each for each in headings.values() if each["project"] and not each["audience"]]
        unread: dict[str, int] = {}
        addressees: list[Addressee] = []
        not_woken: dict[int, int] = {}
        with suppress(ChatError):
            await self._presence.flush_reading_of(account_id, senders | named)
            if addressed:
                addressees = await receipts.addressees(self._db, account_id, addressed)
            if for_all:
                not_woken = await receipts.not_woken(self._db, account_id, for_all)
            unread = await self._counter.count(account_id, senders, latest_seq)
        for queued, result in accepted:
            draft = queued.item.draft
            spellings = dict(zip(draft.named or (), draft.to, strict=False))
            states = {
                spellings.get(each.key, each.session_name): each.state
                for each in addressees
                if each.seq == result.seq
            }
            counts = unread.get(draft.sender, 0), not_woken.get(result.seq, 0)
            duplicate = result.outcome == "duplicate"
            queued.settle(Receipt(result.seq, result.topic, duplicate, states, *counts))
