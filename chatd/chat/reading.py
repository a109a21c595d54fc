"""Reads an account's messages, in the same snapshot as the right to read them."""

from collections.abc import AsyncIterator, Collection
from dataclasses import replace

from chatd.chat.model import MAX_LIMIT, Query
from chatd.chat.paging import MAX_PAGE_BYTES, Message, Page, Snapshot
from chatd.common.caller import Caller
from chatd.db.pool import Database
from chatd.errors import CursorAhead

# Enough for a newcomer to see what is going on, at little cost in context.
RECENT_MESSAGES = 20
# For a fetch that serves more than one page.
BULK_BYTES = 1_000_000

MESSAGE_COLUMNS = "seq, topic, session_name, connection_id, reply_to, thread, created_at, body"


async def snapshot(
    db: Database,
    account_id: int,
    credentials: Collection[str],
    query: Query,
    budget: int = MAX_PAGE_BYTES,
) -> Snapshot:
    """Fetch what `limit` and `budget` allow and one message more, which makes `has_more` exact."""
    rows = await db.fetch(
        f"""
        SELECT {MESSAGE_COLUMNS}, running_bytes, chat_enabled, latest_seq, expired_through,
            ARRAY(SELECT id FROM live_credentials WHERE account_id = $1 AND id = ANY ($2)) AS live
        FROM (SELECT chat_enabled, latest_seq, expired_through FROM accounts WHERE id = $1) AS head
        LEFT JOIN LATERAL (
            SELECT *, sum(octet_length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING)
                AS running_bytes
            FROM (
                SELECT {MESSAGE_COLUMNS} FROM messages
                WHERE account_id = $1 AND seq > greatest($3, expired_through)
                    AND topic <> ALL ($4) AND session_name <> ALL ($5)
                ORDER BY seq LIMIT $6 + 1
            ) AS next
        ) AS next ON running_bytes - octet_length(body) <= $7
        ORDER BY seq
        """,
        account_id,
        list(credentials),
        query.after_seq,
        query.exclude_topics,
        query.exclude_sessions,
        query.limit,
        budget,
    )
    if not rows:
        return Snapshot()
    last = rows[-1]
    messages = [Message(*row[:8]) for row in rows if row["seq"]]
    return Snapshot(
        last["chat_enabled"],
        frozenset(last["live"]),
        last["latest_seq"],
        last["expired_through"],
        query.after_seq or 0,
        messages,
        complete=len(messages) <= query.limit and (last["running_bytes"] or 0) <= budget,
    )


async def heads(db: Database, account_ids: Collection[int]) -> dict[int, Snapshot]:
    """The state of any number of accounts, without their messages, in one query."""
    asked = list(account_ids)
    rows = await db.fetch(
        """
        SELECT id, chat_enabled, latest_seq, expired_through, ARRAY(
            SELECT live.id FROM live_credentials AS live WHERE account_id = accounts.id
        ) AS live
        FROM accounts WHERE id = ANY ($1)
        """,
        asked,
    )
    return dict.fromkeys(asked, Snapshot()) | {
        account_id: Snapshot(enabled, frozenset(live), latest, expired, after_seq=latest)
        for account_id, enabled, latest, expired, live in rows
    }


async def admit(db: Database, caller: Caller) -> Snapshot:
    """Check access. Whatever is at or below the result's `latest_seq` may be handed out."""
    head = (await heads(db, [caller.account_id]))[caller.account_id]
    head.admit(caller)
    return head


async def read(db: Database, caller: Caller, query: Query) -> Page:
    if query.after_seq is None:
        cursor, has_earlier = await _default_start(db, caller, query.session_name)
        page = await read(db, caller, replace(query, after_seq=cursor))
        return replace(page, has_earlier=has_earlier)
    state = await snapshot(db, caller.account_id, [caller.credential], query)
    state.admit(caller)
    if query.after_seq > state.latest_seq:
        raise CursorAhead(state.latest_seq)
    return state.page(caller, query, query.after_seq)


async def everything(db: Database, caller: Caller) -> AsyncIterator[Message]:
    """The whole chat as it stands now, a bounded fetch at a time."""
    end, cursor = (await admit(db, caller)).latest_seq, 0
    while cursor < end:
        query = Query(cursor, MAX_LIMIT)
        state = await snapshot(db, caller.account_id, [caller.credential], query, BULK_BYTES)
        state.admit(caller)
        for message in state.messages:
            if message.seq <= end:
                yield message
        cursor = end if state.complete else state.messages[-1].seq


async def _default_start(db: Database, caller: Caller, name: str | None) -> tuple[int, bool]:
    """Where a read without a cursor starts, and whether messages come before that."""
    row = await db.fetchrow(
        """
        SELECT start, coalesce(start >= (
            SELECT min(seq) FROM messages WHERE account_id = $1 AND seq > expired_through
        ), false)
        FROM accounts, least(
            -- Counted in messages, since a restore leaves a gap in the numbers.
            coalesce((
                SELECT seq FROM messages WHERE account_id = $1 AND seq > expired_through
                ORDER BY seq DESC OFFSET $3 LIMIT 1
            ), expired_through),
            (SELECT max(read_through) FROM presence WHERE account_id = $1 AND session_name = $2)
        ) AS start
        WHERE id = $1
        """,
        caller.account_id,
        name,
        RECENT_MESSAGES,
    )
    return (row[0], row[1]) if row else (0, False)
