"""The topics that an account's messages have."""

from dataclasses import dataclass

from chatd.chat.access import Access

MOST_RECENT = 50


@dataclass(frozen=True)
class Topic:
    topic: str
    last_seq: int


async def topics(access: Access, most: int = MOST_RECENT) -> list[Topic]:
    rows = await access.fetch(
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
        most,
    )
    return [Topic(*row) for row in rows]
