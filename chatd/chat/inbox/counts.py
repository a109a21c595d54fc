"""Counts what a sender has not read, and what is in its inbox."""

from collections.abc import Collection
from typing import NamedTuple

from chatd.chat.messages.receipts import Unread
from chatd.chat.model import MAX_COUNT
from chatd.common.formats import to_json
from chatd.db.pool import Database

# Bounds memory. Forgetting costs each sender one count from its cursor.
MAX_TALLIES = 10_000


class Tally(NamedTuple):
    """The counts up to `through`. They hold while the name's record has the same `digest`."""

    digest: int = 0
    through: int = 0
    unread: int = 0
    for_you: int = 0


class Counter:
    """Goes on from each name's last counts.

    Otherwise a name that only ever sends would scan all of its own messages at every send.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tallies: dict[tuple[int, str], Tally] = {}

    async def count(
        self, account_id: int, keys: Collection[str], through: int, got: Collection[int]
    ) -> dict[str, Unread]:
        """Neither `got` counts, nor what the sender is most likely answering with this send."""
        known = {key: self._tallies.get((account_id, key), Tally())._asdict() for key in keys}
        rows = await self._db.fetch(
            f"""
            WITH senders AS MATERIALIZED (
                SELECT name, tally, who, reason, read_position(who, $3) AS last_read,
                    $4::bigint[] || coalesce(shown, handed) AS got
                FROM json_each($2) AS known (name, tally)
                CROSS JOIN record_of($1, name) AS who LEFT JOIN LATERAL (
                    SELECT shown, reason FROM named_sessions
                    WHERE who.holder IS NOT NULL AND account_id = $1 AND name_key = name AND live
                    OFFSET 0
                ) AS own ON true
            )
            SELECT name, reason, digest,
                unread + count_unread(who, after, $3, {MAX_COUNT} - unread + cardinality(got))
                    - (SELECT count(DISTINCT seq) FROM unnest(got) AS seq WHERE seq > after),
                for_you + (
                    SELECT count(*) FILTER (WHERE seq <> ALL (got))
                    FROM inbox_of(who, through, $3, {MAX_COUNT} - for_you + cardinality(got))
                )
            FROM senders CROSS JOIN hashtextextended((
                last_read, got, (who).inbox, (who).appeared_after, (who).project,
                (who).exclude_topics, (who).exclude_sessions,
                (SELECT expired_through FROM accounts WHERE id = $1)
            )::text, 0) AS digest
            CROSS JOIN json_to_record(
                CASE (tally ->> 'digest')::bigint WHEN digest THEN tally ELSE $5 END
            ) AS last (through bigint, unread int, for_you int)
            CROSS JOIN greatest(through, last_read) AS after
            """,
            account_id,
            to_json(known),
            through,
            list(got),
            to_json(Tally()._asdict()),
        )
        if len(self._tallies) >= MAX_TALLIES:
            self._tallies.clear()
        counts = {}
        for key, reason, digest, *found in rows:
            unread, for_you = (max(0, min(count, MAX_COUNT)) for count in found)
            self._tallies[account_id, key] = Tally(digest, through, unread, for_you)
            # An agent that read whenever this said so would keep a loop going through its pause.
            counts[key] = Unread(unread, 0 if reason == "paused" else for_you)
        return counts
