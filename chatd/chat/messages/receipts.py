"""What a sender is told: its message's number, its own unread counts, and who will hear."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chatd.chat.message import Message
from chatd.chat.messages.appending import Result
from chatd.chat.messages.unread import NOTHING, Counter, Unread
from chatd.chat.model import Draft
from chatd.chat.sessions.presence import Presence
from chatd.chat.sessions.standing import Standing
from chatd.common.caller import OWNER_NAME
from chatd.common.formats import Json, to_json
from chatd.db.pool import Database


class Addressee(NamedTuple):
    seq: int
    key: str
    session_name: str
    standing: Standing


@dataclass(frozen=True, slots=True)
class Receipt:
    draft: Draft
    result: Result
    # The account's, at the commit.
    latest_seq: int
    addressees: Sequence[Addressee] = ()
    unread: Unread = NOTHING
    # The idle sessions that it did not wake, because they are in other projects.
    other_projects: int = 0
    # If the sender has waited: the replies, how many more there are than fit, and the keys of the
    # addressees that may yet reply.
    replies: Sequence[Message] | None = None
    omitted: int = 0
    still_awaited: Sequence[str] = ()

    @property
    def seq(self) -> int:
        return self.result.seq

    def as_dict(self) -> Json:
        names = {each.key: each.session_name for each in self.addressees}
        names |= zip(self.draft.named or (), self.draft.to, strict=False)
        to = {names[each.key]: each.standing for each in self.addressees}
        extras = {
            "duplicate": self.result.outcome == "duplicate",
            **self.unread._asdict(),
            "to": {name: standing.state for name, standing in to.items()},
            "blocked": {name: each.blockage for name, each in to.items() if each.blockage},
            "other_projects": self.other_projects,
            "still_awaited": [names.get(key, key) for key in self.still_awaited],
            "omitted": self.omitted and {"replies": self.omitted},
        }
        told = {"seq": self.seq, "topic": self.result.topic}
        told |= {name: value for name, value in extras.items() if value}
        if self.replies is not None:
            told["replies"] = [reply.as_dict() for reply in self.replies]
        return told


class Clerk:
    """Fills receipts in, once their messages are stored."""

    def __init__(self, db: Database, presence: Presence) -> None:
        self._db, self._presence = db, presence
        self._counter = Counter(db)

    async def fill_in(
        self, account_id: int, receipts: Sequence[Receipt], got: Collection[int] = ()
    ) -> list[Receipt]:
        """They share one `latest_seq`. The messages in `got` do not count as unread."""
        senders = {each.draft.sender for each in receipts} - {OWNER_NAME}
        named = {key for each in receipts for key in each.result.audience or ()}
        headings = {each.seq: each.result.heading(each.draft) for each in receipts}.values()
        addressed = [each for each in headings if each["audience"]]
        for_all = [each for each in headings if each["project"] and not each["audience"]]
        await self._presence.flush_reading_of(account_id, senders | named)
        found = await _addressees(self._db, account_id, addressed) if addressed else []
        not_woken = await _not_woken(self._db, account_id, for_all) if for_all else {}
        unread = await self._counter.count(account_id, senders, receipts[0].latest_seq, got)
        return [
            Receipt(
                each.draft,
                each.result,
                each.latest_seq,
                [addressee for addressee in found if addressee.seq == each.seq],
                unread.get(each.draft.sender, NOTHING),
                not_woken.get(each.seq, 0),
            )
            for each in receipts
        ]


async def _addressees(db: Database, account_id: int, messages: Sequence[Json]) -> list[Addressee]:
    """Each message's, in the order of its `to`. A message is some of the columns of its row."""
    rows = await db.fetch(
        """
        WITH sent AS (
            SELECT message, key, number
            FROM json_populate_recordset(NULL::messages, $2) AS message,
                unnest(audience) WITH ORDINALITY AS named (key, number)
        ), names AS MATERIALIZED (
            SELECT key, recipient_of($1, key) AS recipient, standing.*, coalesce(
                (SELECT session_name FROM given_names WHERE account_id = $1 AND name_key = key),
                (SELECT session_name FROM readers WHERE account_id = $1 AND name_key = key),
                key
            ) AS spelling
            FROM (SELECT DISTINCT key FROM sent) AS keys, standing_of($1, key) AS standing
        )
        SELECT (message).seq, key, spelling, bearing(recipient, message), state, reason, since
        FROM sent JOIN names USING (key) ORDER BY number
        """,
        account_id,
        to_json(messages),
    )
    return [
        Addressee(seq, key, name, Standing(bearing) if bearing == "excluded" else Standing(*state))
        for seq, key, name, bearing, *state in rows
    ]


async def _not_woken(db: Database, account_id: int, messages: Sequence[Json]) -> dict[int, int]:
    """For each message for everyone, how many idle sessions it is for and does not wake."""
    rows = await db.fetch(
        """
        WITH idle AS MATERIALIZED (
            SELECT as_session($1, name_key) AS recipient FROM named_sessions
            WHERE account_id = $1 AND state = 'idle' AND live
        )
        SELECT seq, count(*) FROM json_populate_recordset(NULL::messages, $2) AS message, idle
        WHERE bearing(recipient, message) = 'quiet' GROUP BY seq
        """,
        account_id,
        to_json(messages),
    )
    return {row["seq"]: row["count"] for row in rows}
