"""What only the owner's page asks: what awaits the owner, and whom a post would be for."""

from collections.abc import Sequence

from chatd.chat.access import Access
from chatd.chat.messages import addressing
from chatd.chat.messages.search import LISTS
from chatd.chat.model import MAX_COUNT, Draft
from chatd.chat.names import MAX_RECIPIENTS


async def count_lists(access: Access) -> dict[str, int]:
    counts = (
        f"""(SELECT count(*) FROM (SELECT DISTINCT * FROM ({seqs}) AS listed LIMIT {MAX_COUNT})
            AS few) AS {name}"""
        for name, seqs in LISTS.items()
    )
    [row] = await access.fetch(f"SELECT {', '.join(counts)}")
    return dict(row)


async def first_unseen(access: Access) -> int | None:
    [(seq,)] = await access.fetch(
        "SELECT min(seq) FROM messages WHERE account_id = $1 AND NOT owner_has_seen"
    )
    return int(seq) if seq else None


async def seen_in_inbox(access: Access) -> list[int]:
    """Those that the owner has seen, and that are still in the inbox of the name `owner`."""
    rows = await access.fetch(
        """
        SELECT seq FROM inbox_of(record_of($1, 'owner'), 0, $2, NULL) AS found
        WHERE (SELECT owner_has_seen FROM messages WHERE account_id = $1 AND seq = found.seq)
            IS NOT FALSE
        """,
        access.latest_seq,
    )
    return [row["seq"] for row in rows]


async def mark_seen(access: Access, through: int, seqs: Sequence[int]) -> None:
    """Every message up to `through`, and those in `seqs`."""
    await access.fetch(
        """
        UPDATE messages SET owner_has_seen = true WHERE account_id = $1 AND seq = ANY (ARRAY(
            SELECT seq FROM messages
            WHERE account_id = $1 AND NOT owner_has_seen AND (seq <= $2 OR seq = ANY ($3))
            -- Whoever holds one is marking it too, or deleting it.
            FOR NO KEY UPDATE SKIP LOCKED
        ))
        """,
        through,
        seqs,
    )


async def would_reach(access: Access, draft: Draft) -> dict[str, str]:
    """The state of each name that the draft would be for, the liveliest first.

    Of the names that are not live it gives only the most recent, since there may be thousands.
    """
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
                'topic', coalesce(topic, $3), 'project', $9::text,
                'recipients', coalesce($5::text[], reply_recipients(parent, $2)),
                'audience', current_names($1, CASE
                    WHEN $5 IS NULL THEN reply_audience(sender, audience, $2) ELSE $6
                END)
            )) AS message
            FROM (SELECT) AS one LEFT JOIN messages AS parent ON account_id = $1 AND seq = $4
        ), reached AS (
            SELECT record_of($1, key) AS who FROM post, unnest((message).audience) AS key
            UNION ALL
            SELECT who FROM post, unnest('{true,false}'::boolean[]) AS is_live, LATERAL (
                SELECT who FROM known_names AS who
                WHERE account_id = $1 AND is_among_everyone(who, message) AND is_live = (
                    name_key IN (SELECT name_key FROM live_attendance WHERE account_id = $1)
                )
                ORDER BY touched_at DESC LIMIT CASE WHEN NOT is_live THEN $8::int END
            ) AS some_of_them
        )
        SELECT (who).session_name, state FROM post, reached, state_of($1, (who).name_key) AS state
        WHERE (who).name_key <> $2 AND NOT is_excluded(who, message)
        ORDER BY nullif(state, 'unknown')::session_state, (who).name_key
        """,
        draft.sender,
        draft.topic,
        draft.reply_to,
        draft.to or None,
        None if draft.is_for_all else audience.keys,
        access.latest_seq + 1,
        MAX_RECIPIENTS,
        draft.project,
    )
    return {row[0]: row[1] for row in rows}
