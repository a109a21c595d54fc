"""What only the owner's page asks: what awaits the owner, and whom a post would be for."""

from chatd.chat.access import Access
from chatd.chat.message import COLUMNS, Message
from chatd.chat.model import Draft
from chatd.chat.sessions.backlog import MAX_COUNT
from chatd.common.caller import OWNER_NAME


async def unseen(access: Access) -> list[Message]:
    """The messages for the owner that the owner has not confirmed, oldest first."""
    rows = await access.fetch(
        f"""
        SELECT {COLUMNS} FROM addressed JOIN messages USING (account_id, seq)
        WHERE account_id = $1 AND name_key = $2 AND sender <> $2
            AND seq > (SELECT seen FROM place_of($1, $2)) AND seq <= $3
        ORDER BY seq LIMIT {MAX_COUNT}
        """,
        OWNER_NAME,
        access.latest_seq,
    )
    return [Message(*row) for row in rows]


async def would_reach(access: Access, draft: Draft) -> dict[str, str]:
    """The state of each name that the draft would be for, the liveliest first."""
    rows = await access.fetch(
        """
        WITH post AS (
            SELECT coalesce(topic, $3) AS topic,
                CASE WHEN $5 THEN $6 ELSE reply_audience(sender, audience, $2) END AS audience
            FROM (SELECT) AS one LEFT JOIN messages ON account_id = $1 AND seq = $4
        )
        SELECT coalesce(readers.session_name, key), state_of($1, key) FROM post
        CROSS JOIN LATERAL (
            SELECT unnest(audience)
            UNION SELECT name_key FROM readers WHERE account_id = $1 AND active AND audience IS NULL
        ) AS names (key)
        LEFT JOIN readers ON account_id = $1 AND name_key = key
        WHERE key <> $2 AND coalesce(topic <> ALL (exclude_topics), true)
            AND coalesce($2 <> ALL (exclude_sessions), true)
        ORDER BY nullif(state_of($1, key), 'unknown')::session_state, key
        """,
        draft.sender,
        draft.topic,
        draft.reply_to,
        bool(draft.to),
        draft.audience,
    )
    return {row[0]: row[1] for row in rows}
