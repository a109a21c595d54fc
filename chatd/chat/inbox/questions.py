"""The open questions. db/functions/questions.sql says what opens and answers one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from chatd.chat.access import Access
from chatd.common.formats import Json, timestamp
from chatd.common.names import OWNER_NAME
from chatd.db.listener import CHANNEL

# In an overview, a notice or a briefing. An agent pays for each.
MAX_QUESTIONS = 20
# For the owner.
MAX_AWAITED = 200


@dataclass(frozen=True)
class Question:
    seq: int
    session_name: str
    # The names that have yet to answer.
    awaits: list[str]
    created_at: datetime

    def as_dict(self) -> Json:
        return vars(self) | {"created_at": timestamp(self.created_at)}


async def oldest(access: Access) -> list[Question]:
    rows = await access.fetch(
        f"""
        SELECT seq, (record_of($1, asker)).session_name,
            ARRAY(SELECT (record_of($1, key)).session_name FROM unnest(awaits) AS key),
            (SELECT created_at FROM messages WHERE account_id = $1 AND seq = open.seq)
        FROM (
            SELECT seq, min(asker) AS asker, array_agg(DISTINCT addressee) AS awaits FROM questions
            WHERE account_id = $1 AND answer IS NULL GROUP BY seq ORDER BY seq LIMIT {MAX_QUESTIONS}
        ) AS open ORDER BY seq
        """
    )
    return [Question(*row) for row in rows]


@dataclass(frozen=True)
class Awaited:
    """An open question as the owner is shown it."""

    seq: int
    session_name: str
    created_at: datetime
    # The state of each name that has yet to answer.
    awaits: dict[str, str]

    @property
    def is_between_agents(self) -> bool:
        return self.awaits.keys() != {OWNER_NAME}

    def as_dict(self) -> Json:
        return vars(self) | {"created_at": timestamp(self.created_at)}


async def awaited(access: Access, seqs: Sequence[int] | None = None) -> list[Awaited]:
    """Those of these messages that are open, or else the newest that are. The oldest is first."""
    rows = await access.fetch(
        f"""
        SELECT seq, coalesce((record_of($1, asker)).session_name, asker),
            (SELECT created_at FROM messages WHERE account_id = $1 AND seq = open.seq), ARRAY(
                SELECT (coalesce((record_of($1, key)).session_name, key)::text, state_of($1, key))
                FROM unnest(awaits) AS key
            )
        FROM (
            SELECT seq, min(asker) AS asker, array_agg(DISTINCT addressee) AS awaits FROM questions
            WHERE account_id = $1 AND answer IS NULL AND ($2::bigint[] IS NULL OR seq = ANY ($2))
            GROUP BY seq ORDER BY seq DESC LIMIT {MAX_AWAITED}
        ) AS open ORDER BY seq
        """,
        seqs,
    )
    return [Awaited(seq, asker, at, dict(awaits)) for seq, asker, at, awaits in rows]


async def dismiss(access: Access, seq: int) -> None:
    """Close it for all who have yet to answer. An asker that still waits is told."""
    await access.fetch(
        """
        WITH closed AS (
            UPDATE questions SET answer = 0
            -- The lock that a send takes. Cleanup may hold the rows, and be waiting for that.
            WHERE account_id = (SELECT id FROM accounts WHERE id = $1 FOR NO KEY UPDATE)
                AND answer IS NULL AND (seq, name_key) IN (
                    SELECT seq, name_key FROM questions WHERE account_id = $1 AND seq = $2
                    FOR KEY SHARE SKIP LOCKED
                )
            RETURNING name_key, addressee
        )
        SELECT pg_notify($3, $1 || ' reader ' || key) FROM closed,
            unnest(ARRAY[name_key, addressee]) AS key
        """,
        *(seq, CHANNEL),
    )
