"""The open questions. db/functions/questions.sql says what opens and answers one."""

from dataclasses import dataclass
from datetime import datetime

from chatd.chat.access import Access
from chatd.common.formats import Json, timestamp

# In an overview, a notice or a briefing. An agent pays for each.
MAX_QUESTIONS = 20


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
