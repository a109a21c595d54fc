"""What is going on in an account: its topics, its sessions, and what one of them has not read."""

from dataclasses import dataclass
from typing import Any

from chatd.chat import reading
from chatd.chat.model import Query
from chatd.common.caller import Caller
from chatd.common.formats import timestamp
from chatd.db.pool import Database

MOST_RECENT = 50


async def overview(db: Database, caller: Caller) -> dict[str, Any]:
    topics = await db.fetch(
        """
        -- One step down the index for each topic, however many messages there are.
        WITH RECURSIVE topics (topic, last_seq) AS (
            (SELECT topic, seq FROM messages WHERE account_id = $1 AND topic <> ''
                ORDER BY topic DESC, seq DESC LIMIT 1)
            UNION ALL
            SELECT next.* FROM topics AS last, LATERAL (
                SELECT topic, seq FROM messages
                WHERE account_id = $1 AND topic <> '' AND topic < last.topic
                ORDER BY topic DESC, seq DESC LIMIT 1
            ) AS next
        )
        SELECT * FROM topics ORDER BY last_seq DESC LIMIT $2
        """,
        caller.account_id,
        MOST_RECENT,
    )
    sessions = await db.fetch(
        """
        SELECT session_name, connection_id,
            CASE WHEN waiting THEN now() ELSE last_seen END AS last_seen,
            waiting, max(read_through) OVER (PARTITION BY session_name) AS read_through
        FROM sessions WHERE account_id = $1 ORDER BY 3 DESC, session_name LIMIT $2
        """,
        caller.account_id,
        MOST_RECENT,
    )
    # Last, so that nothing from after a revocation is shown.
    head = await reading.admit(db, caller)
    return {
        "latest_seq": head.latest_seq,
        "topics": [dict(row) for row in topics],
        "sessions": [{**row, "last_seen": timestamp(row["last_seen"])} for row in sessions],
    }


@dataclass(frozen=True)
class Backlog:
    unread: int
    latest_seq: int
    # None for a name that has never read.
    read_through: int | None
    waiting: bool
    # Matches the messages that would add to `unread`.
    query: Query

    def as_dict(self) -> dict[str, object]:
        return {
            "unread": self.unread,
            "latest_seq": self.latest_seq,
            "read_through": self.read_through,
            "waiting": self.waiting,
        }


async def backlog(db: Database, caller: Caller, session_name: str) -> Backlog:
    """Count what a name has not read, without its own messages and what it last excluded."""
    head = await reading.admit(db, caller)
    [row] = await db.fetch(
        """
        WITH named AS (SELECT * FROM sessions WHERE account_id = $1 AND session_name = $2),
        last_read AS (SELECT * FROM named ORDER BY read_at DESC NULLS LAST LIMIT 1),
        reader AS (
            SELECT max(read_through) AS read_through, coalesce(bool_or(waiting), false) AS waiting,
                coalesce((SELECT exclude_topics FROM last_read), '{}') AS topics,
                array_append((SELECT exclude_sessions FROM last_read), $2) AS names
            FROM named
        )
        SELECT *, (
            SELECT count(*) FROM messages
            WHERE account_id = $1 AND seq > coalesce(read_through, 0) AND seq <= $3
                AND topic <> ALL (topics) AND session_name <> ALL (names)
        ) AS unread
        FROM reader
        """,
        caller.account_id,
        session_name,
        head.latest_seq,
    )
    latest_seq = max(head.latest_seq, row["read_through"] or 0)
    query = Query(head.latest_seq, 1, tuple(row["topics"]), tuple(row["names"]))
    return Backlog(row["unread"], latest_seq, row["read_through"], row["waiting"], query)
