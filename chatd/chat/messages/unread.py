"""Counts what a sender has not read, and how much of that is for it."""

from collections.abc import Collection
from typing import NamedTuple

from chatd.chat.sessions.backlog import MAX_COUNT
from chatd.common.formats import to_json
from chatd.db.pool import Database

# Bounds memory. Forgetting costs each sender one count from its cursor.
MAX_TALLIES = 10_000


class Unread(NamedTuple):
    unread: int = 0
    for_you: int = 0


NOTHING = Unread()


class Tally(NamedTuple):
    """The counts up to `through`. They hold while the name stays at `place`."""

    place: str = ""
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
        """Neither `got` counts, nor what a session's model is answering with this send."""
        known = {key: self._tallies.get((account_id, key), Tally())._asdict() for key in keys}
        rows = await self._db.fetch(
            f"""
            WITH senders AS MATERIALIZED (
                SELECT name, tally, handed, mail_handed, exclude_topics, exclude_sessions, reason,
                    $4::bigint[] || shown AS got, as_caller($1, name) AS caller
                FROM json_each($2) AS known (name, tally)
                CROSS JOIN place_of($1, name) LEFT JOIN LATERAL (
                    SELECT shown, reason FROM named_sessions
                    WHERE account_id = $1 AND name_key = name AND live OFFSET 0
                ) AS own ON true
            )
            SELECT name, reason, now_at,
                unread + count_unread(
                    $1, name, after, $3, exclude_topics, exclude_sessions,
                    {MAX_COUNT} - unread + cardinality(got)
                ) - (SELECT count(DISTINCT seq) FROM unnest(got) AS seq WHERE seq > after),
                for_you + (
                    SELECT count(*) FILTER (WHERE seq <> ALL (got))
                    FROM pending($1, past(caller, mail_after), $3, {MAX_COUNT} - for_you)
                )
            FROM senders
            CROSS JOIN md5(
                (handed, mail_handed, exclude_topics, exclude_sessions, caller, got)::text
            ) AS now_at
            CROSS JOIN json_to_record(
                CASE tally ->> 'place' WHEN now_at THEN tally ELSE $5 END
            ) AS last (through bigint, unread int, for_you int)
            CROSS JOIN LATERAL (
                SELECT greatest(through, handed) AS after,
                    -- A session goes by what its model has got, and not by what was handed out.
                    greatest(through, CASE WHEN NOT (caller).is_session THEN mail_handed END)
                        AS mail_after
            ) AS start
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
        for key, reason, place, *found in rows:
            unread, for_you = (max(0, min(count, MAX_COUNT)) for count in found)
            self._tallies[account_id, key] = Tally(place, through, unread, for_you)
            # An agent that read whenever this said so would keep a loop going through its pause.
            counts[key] = Unread(unread, 0 if reason == "paused" else for_you)
        return counts
