"""What a sender is told: its message's number, its own unread count, and who will hear."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chatd.chat.sessions.backlog import MAX_COUNT
from chatd.common.formats import Json, to_json
from chatd.db.pool import Database

# Bounds memory. Forgetting costs each sender one count from its cursor.
MAX_TALLIES = 10_000


@dataclass(frozen=True, slots=True)
class Receipt:
    seq: int
    topic: str
    duplicate: bool
    # The state of each name that the message is addressed to.
    to: Mapping[str, str]
    unread: int
    # The idle sessions that it did not wake, because they are in other projects.
    other_projects: int

    def as_dict(self) -> Json:
        extras = {"duplicate": self.duplicate, "unread": self.unread, "to": self.to}
        extras["other_projects"] = self.other_projects
        return {"seq": self.seq, "topic": self.topic} | {k: v for k, v in extras.items() if v}


class Tally(NamedTuple):
    """A count of unread messages up to `through`. It holds while the name stays at `place`."""

    place: str
    through: int
    unread: int


class UnreadCounter:
    """Goes on from each name's last count.

    Otherwise a name that only ever sends would scan all of its own messages at every send.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tallies: dict[tuple[int, str], Tally] = {}

    async def count(self, account_id: int, keys: Collection[str], through: int) -> dict[str, int]:
        known = [
            {"name": key, **self._tallies.get((account_id, key), Tally("", 0, 0))._asdict()}
            for key in keys
        ]
        rows = await self._db.fetch(
            f"""
            SELECT name, now_at, least({MAX_COUNT}, CASE place
                WHEN now_at THEN unread + count_unread(
                    $1, name, through, $3, exclude_topics, exclude_sessions, {MAX_COUNT} - unread
                )
                ELSE count_unread(
                    $1, name, handed, $3, exclude_topics, exclude_sessions, {MAX_COUNT}
                )
            END)
            FROM json_to_recordset($2) AS (name text, place text, through bigint, unread int),
                place_of($1, name), concat(handed, ' ', read_at) AS now_at
            """,
            account_id,
            to_json(known),
            through,
        )
        if len(self._tallies) >= MAX_TALLIES:
            self._tallies.clear()
        for key, place, unread in rows:
            self._tallies[account_id, key] = Tally(place, through, unread)
        return {key: unread for key, _, unread in rows}


class Addressee(NamedTuple):
    seq: int
    key: str
    session_name: str
    state: str


async def addressees(db: Database, account_id: int, messages: Sequence[Json]) -> list[Addressee]:
    """Each message's, in the order of its `to`. A message is some of the columns of its row."""
    rows = await db.fetch(
        """
        WITH sent AS (
            SELECT message, key, number
            FROM json_populate_recordset(NULL::messages, $2) AS message,
                unnest(audience) WITH ORDINALITY AS named (key, number)
        ), names AS MATERIALIZED (
            SELECT key, recipient_of($1, key) AS recipient, state_of($1, key) AS state, coalesce(
                (SELECT session_name FROM given_names WHERE account_id = $1 AND name_key = key),
                (SELECT session_name FROM readers WHERE account_id = $1 AND name_key = key),
                key
            ) AS spelling
            FROM (SELECT DISTINCT key FROM sent) AS keys
        )
        SELECT (message).seq, key, spelling,
            CASE bearing(recipient, message) WHEN 'excluded' THEN 'excluded' ELSE state END
        FROM sent JOIN names USING (key) ORDER BY number
        """,
        account_id,
        to_json(messages),
    )
    return [Addressee(*row) for row in rows]


async def not_woken(db: Database, account_id: int, messages: Sequence[Json]) -> dict[int, int]:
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
