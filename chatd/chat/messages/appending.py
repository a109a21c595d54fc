"""Commits a batch of drafts in one round trip, through the SQL function `append_messages`."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from chatd.chat.message import Message
from chatd.chat.messages.addressing import Audience
from chatd.chat.model import NOBODY_ASKED, Draft
from chatd.chat.snapshot import Snapshot
from chatd.common.caller import Caller
from chatd.common.formats import Json, to_json
from chatd.common.names import fold
from chatd.db.pool import Database
from chatd.errors import IdempotencyConflict, InvalidArgument, InvalidToken, MessageNotFound


class Send(NamedTuple):
    caller: Caller
    draft: Draft
    audience: Audience


class Result(NamedTuple):
    """What `append_messages` says of one draft."""

    outcome: str
    seq: int
    thread: int
    topic: str
    sender: str
    recipients: list[str] | None
    audience: list[str] | None
    project: str | None

    def heading(self, draft: Draft) -> Json:
        """The columns of its row that decide whom it is for."""
        return self._asdict() | {"session_name": draft.session_name}

    def check(self, state: Snapshot, send: Send) -> None:
        """Raise unless the database said that it holds this message."""
        state.admit(send.caller, sending=True)
        if self.outcome == "conflict":
            raise IdempotencyConflict(
                f"This idempotency_key already sent message {self.seq}, with other content. Use a "
                "new key for each new message."
            )
        if self.outcome == "refused" and send.audience.refusal:
            raise send.audience.refusal
        if self.outcome == "nobody_asked":
            raise InvalidArgument(NOBODY_ASKED)
        if self.outcome == "no_parent":
            raise MessageNotFound(
                f"reply_to is {send.draft.reply_to}, and that message has expired or never "
                "existed. Send without reply_to, or check the number."
            )
        if self.outcome not in ("stored", "duplicate"):
            raise InvalidToken


async def append(
    db: Database, batch: Sequence[Send], watching: Collection[str]
) -> tuple[Snapshot, list[Result]]:
    """Return the account as of the commit, which also judges the credentials in `watching`."""
    [row] = await db.fetch(
        "SELECT * FROM append_messages($1, $2, $3)",
        batch[0].caller.account_id,
        to_json([as_record(send) for send in batch]),
        list({*watching, *(send.caller.credential for send in batch)}),
    )
    results = [Result(**result) for result in json.loads(row["results"])]
    stored = [
        Message(
            result.seq,
            result.topic,
            draft.session_name,
            caller.connection_id,
            draft.reply_to,
            result.thread,
            row["stored_at"],
            draft.body,
            result.sender,
            result.recipients,
            result.audience,
            result.project,
        )
        for (caller, draft, _), result in zip(batch, results, strict=True)
        if result.outcome == "stored"
    ]
    latest = row["latest"] or 0
    db.numbering.saw(batch[0].caller.account_id, latest)
    state = Snapshot(
        bool(row["enabled"]),
        frozenset(row["live"]),
        latest,
        row["expired"] or 0,
        after_seq=latest - len(stored),
        through=latest,
        messages=stored,
    )
    return state, results


def as_record(send: Send) -> Json:
    caller, draft, audience = send
    folded = fold(draft.body)
    return {
        "credential": caller.credential,
        "connection_id": caller.connection_id,
        "session_name": draft.session_name,
        "sender": draft.sender,
        "topic": draft.topic,
        "reply_to": draft.reply_to,
        "recipients": draft.to or None,
        "named": audience.keys,
        "is_for_all": draft.is_for_all,
        "is_refused": bool(audience.refusal),
        "project": draft.project,
        "is_ask": bool(draft.timeout_seconds),
        "idempotency_key": draft.idempotency_key,
        "body": draft.body,
        "folded_body": None if folded == draft.body else folded,
    }
