"""What happens on a send.

Each account has at most one commit in flight in a process. Sends that arrive meanwhile share the
next one, with no timer. The commit runs in a task of its own, so a send that has begun runs to
its end even if its caller hangs up.
"""

import asyncio
import time
from collections.abc import Collection
from typing import NamedTuple

from chatd.chat.model import Draft, fold
from chatd.chat.paging import Message, Snapshot
from chatd.chat.rooms import Hub
from chatd.common import metrics
from chatd.common.caller import Caller
from chatd.common.formats import to_json
from chatd.db.pool import Connection, Database
from chatd.errors import ChatError, IdempotencyConflict, MessageNotFound, Unavailable

# Bounds how long one commit holds the account's lock.
MAX_BATCH = 100
IN_DOUBT = (
    "The database is not answering, and this message may or may not be stored. In a few seconds, "
    "repeat it with the same idempotency_key, or read before you send it again."
)


class Receipt(NamedTuple):
    seq: int
    topic: str
    duplicate: bool

    def to_json(self) -> str:
        duplicate = ',"duplicate":true' if self.duplicate else ""
        return f'{{"seq":{self.seq},"topic":{to_json(self.topic)}{duplicate}}}'


class Send(NamedTuple):
    caller: Caller
    draft: Draft
    answer: asyncio.Future[Receipt | ChatError]

    def settle(self, outcome: Receipt | ChatError) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)


class Result(NamedTuple):
    """What `append_messages` says of one draft."""

    outcome: str
    seq: int
    thread: int
    topic: str


class Writer:
    def __init__(self, db: Database, hub: Hub) -> None:
        self._db = db
        self._hub = hub
        self._queues: dict[int, list[Send]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def send(self, caller: Caller, draft: Draft) -> Receipt:
        began = time.perf_counter()
        send = Send(caller, draft, asyncio.get_running_loop().create_future())
        if caller.account_id not in self._queues:
            self._queues[caller.account_id] = []
            self._tasks[caller.account_id] = asyncio.create_task(self._drain(caller.account_id))
        self._queues[caller.account_id].append(send)
        outcome = await send.answer
        if isinstance(outcome, ChatError):
            raise outcome
        metrics.SEND_SECONDS.observe(time.perf_counter() - began)
        return outcome

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks.values())

    async def _drain(self, account_id: int) -> None:
        queue = self._queues[account_id]
        try:
            while batch := queue[:MAX_BATCH]:
                # Taken before the commit, so that it speaks for these waiters' credentials.
                audience = self._hub.audience(account_id)
                async with self._db.connection() as connection:
                    state, results = await _append(connection, batch, audience.credentials)
                    audience.serve(state)
                    # Let the waiters answer before the bookkeeping.
                    await asyncio.sleep(0)
                metrics.SENDS.inc(len(state.messages))
                for send, result in zip(batch, results, strict=True):
                    send.settle(_fate(state, send, result))
                del queue[: len(batch)]
        except Unavailable:
            pass
        finally:
            # Those behind a failed commit would only wait out the same outage in turn.
            for send in queue:
                send.settle(Unavailable(IN_DOUBT))
            del self._queues[account_id], self._tasks[account_id]


async def _append(
    connection: Connection, batch: list[Send], watching: Collection[str]
) -> tuple[Snapshot, list[Result]]:
    """Commit the batch in one round trip. Return the account as of that commit, and the results."""
    [row] = await connection.fetch(
        "SELECT * FROM append_messages($1, $2, $3)",
        batch[0].caller.account_id,
        to_json([_as_record(send) for send in batch]),
        list({*watching, *(send.caller.credential for send in batch)}),
    )
    results = list(map(Result, row["outcomes"], row["seqs"], row["threads"], row["topic_names"]))
    stored = [
        Message(
            seq,
            topic,
            draft.session_name,
            caller.connection_id,
            draft.reply_to,
            thread,
            row["stored_at"],
            draft.body,
        )
        for (caller, draft, _), (outcome, seq, thread, topic) in zip(batch, results, strict=True)
        if outcome == "stored"
    ]
    latest = row["latest"] or 0
    state = Snapshot(
        bool(row["enabled"]),
        frozenset(row["live"]),
        latest,
        row["expired"] or 0,
        latest - len(stored),
        stored,
    )
    return state, results


def _as_record(send: Send) -> dict[str, object]:
    caller, draft, _ = send
    folded = fold(draft.body)
    return {
        "credential": caller.credential,
        "connection_id": caller.connection_id,
        "session_name": draft.session_name,
        "topic": draft.topic,
        "reply_to": draft.reply_to,
        "idempotency_key": draft.idempotency_key,
        "body": draft.body,
        "folded_body": None if folded == draft.body else folded,
    }


def _fate(state: Snapshot, send: Send, result: Result) -> Receipt | ChatError:
    outcome, seq, _, topic = result
    try:
        state.admit(send.caller, sending=True)
    except ChatError as refusal:
        return refusal
    if outcome == "conflict":
        return IdempotencyConflict(
            f"This idempotency_key already sent message {seq}, with other content. Use a new key "
            "for each new message."
        )
    if outcome == "no_parent":
        return MessageNotFound(
            f"reply_to is {send.draft.reply_to}, and that message has expired or never existed. "
            "Send without reply_to, or check the number."
        )
    return Receipt(seq, topic, duplicate=outcome == "duplicate")
