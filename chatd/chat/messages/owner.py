"""What only the owner's page asks: what awaits the owner, and whom a post would be for."""

from chatd.chat.access import Access
from chatd.chat.message import COLUMNS, Message
from chatd.chat.messages import addressing
from chatd.chat.model import Draft
from chatd.chat.sessions.backlog import MAX_COUNT
from chatd.common.caller import OWNER_NAME


async def unseen(access: Access) -> list[Message]:
    """The messages for the owner that the owner has not confirmed, oldest first."""
    rows = await access.fetch(
        f"""
        SELECT {COLUMNS} FROM messages WHERE account_id = $1 AND seq = ANY (ARRAY(
            SELECT seq FROM pending($1, recipient_of($1, $2), $3, NULL)
        ))
        ORDER BY seq LIMIT {MAX_COUNT}
        """,
        OWNER_NAME,
        access.latest_seq,
    )
    return [Message(*row) for row in rows]


async def would_reach(access: Access, draft: Draft) -> dict[str, str]:
    """The state of each name that the draft would be for, the liveliest first."""
    [audience] = await addressing.audiences(
        lambda sql, _, *args: access.fetch(sql, *args), access.caller.account_id, [draft]
    )
    if audience.refusal:
        raise audience.refusal
    rows = await access.fetch(
        """
        WITH post AS MATERIALIZED (
            SELECT json_populate_record(NULL::messages, json_build_object(
                'seq', $7::bigint, 'sender', $2::text, 'session_name', $2,
                'topic', coalesce(topic, $3), 'recipients', $5::text[], 'audience',
                CASE WHEN $5 IS NULL THEN reply_audience(sender, audience, $2) ELSE $6 END
            )) AS message
            FROM (SELECT) AS one LEFT JOIN messages ON account_id = $1 AND seq = $4
        ), known AS (
            SELECT name_key AS key, min(session_name) AS spelling FROM (
                SELECT name_key, session_name FROM readers WHERE account_id = $1
                UNION ALL SELECT name_key, session_name FROM given_names WHERE account_id = $1
            ) AS spellings GROUP BY name_key
        )
        SELECT coalesce(spelling, key), state
        FROM post CROSS JOIN LATERAL (
            SELECT unnest((message).audience)
            UNION SELECT key FROM known WHERE (message).audience IS NULL
        ) AS names (key)
        LEFT JOIN known USING (key), recipient_of($1, key) AS recipient, state_of($1, key) AS state
        WHERE bearing(recipient, message) = 'waking'
        ORDER BY nullif(state, 'unknown')::session_state, key
        """,
        draft.sender,
        draft.topic,
        draft.reply_to,
        draft.to or None,
        audience.keys,
        access.latest_seq + 1,
    )
    return {row[0]: row[1] for row in rows}
