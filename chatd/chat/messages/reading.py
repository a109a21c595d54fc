"""What happens on a read."""

from collections.abc import AsyncIterator
from dataclasses import replace

from chatd.chat.access import Access, Gate
from chatd.chat.message import Message
from chatd.chat.model import MAX_LIMIT, Query
from chatd.chat.paging import MAX_RESULT_BYTES, Page
from chatd.common.caller import Caller
from chatd.errors import CursorAhead

# Enough for a newcomer to see what is going on, at little cost in context.
RECENT_MESSAGES = 20
# For a fetch that serves more than one page.
BULK_BYTES = 1_000_000


async def read(gate: Gate, caller: Caller, query: Query) -> Page:
    """Go on, a step at a time, until the page is full or the chat is at its end."""
    if query.after_seq is None:
        cursor, has_earlier = await default_start(await gate.admit(caller), query, RECENT_MESSAGES)
        page = await read(gate, caller, replace(query, after_seq=cursor, only_inbox=query.for_me))
        return replace(page, has_earlier=has_earlier)
    state = await gate.snapshot(caller, query, MAX_RESULT_BYTES)
    if query.after_seq > state.latest_seq:
        raise CursorAhead(state.latest_seq)
    while True:
        page = state.page(caller, query, max(query.after_seq, state.expired_through))
        if page.has_more or state.complete:
            return page
        rest = replace(query, after_seq=state.through)
        step = await gate.snapshot(caller, rest, MAX_RESULT_BYTES, scan=True)
        state = replace(step, messages=[*state.messages, *step.messages])


async def everything(gate: Gate, caller: Caller) -> AsyncIterator[Message]:
    """The whole chat as it stands now, a bounded fetch at a time."""
    end, cursor = (await gate.admit(caller)).latest_seq, 0
    while cursor < end:
        state = await gate.snapshot(caller, Query(cursor, MAX_LIMIT), BULK_BYTES, scan=True)
        for message in state.messages:
            if message.seq <= end:
                yield message
        cursor = end if state.complete else state.through


async def default_start(
    access: Access, query: Query, recent: int = 0, *, past_own: bool = False
) -> tuple[int, bool]:
    """Where to start without a cursor, and whether that leaves older messages out.

    It is `recent` messages before the end, or after what the name has seen if that is earlier. With
    `past_own`, a name that has only sent so far starts at the first message of another's.
    """
    if query.for_me:
        return await _start_of_inbox(access, query), False
    [(start, has_earlier)] = await access.fetch(
        """
        SELECT start, start >= (SELECT min(seq) FROM messages WHERE account_id = $1 AND seq > $3)
        FROM least(
            -- Counted in messages, since a restore leaves a gap in the numbers.
            CASE WHEN $4 = 0 THEN $6 ELSE coalesce((
                SELECT seq FROM messages WHERE account_id = $1 AND seq > $3
                ORDER BY seq DESC OFFSET $4 LIMIT 1
            ), $3) END,
            (SELECT CASE
                -- A new session does not go on from where an earlier one of its name stopped.
                WHEN $4 > 0 AND (
                    SELECT live AND (read_through >= began_after) IS NOT TRUE FROM named_sessions
                    WHERE account_id = $1 AND name_key = $2
                ) THEN (
                    SELECT min(seq) - 1 FROM addressed
                    WHERE account_id = $1 AND name_key = $2 AND seq >= lower(inbox) AND seq <@ inbox
                )
                WHEN $5 AND read_through IS NULL THEN (
                    SELECT min(seq) - 1 FROM messages
                    WHERE account_id = $1 AND seq > seen AND sender <> $2
                )
                ELSE seen
            END FROM record_of($1, $2) AS who, resume_position(who, $6) AS seen)
        ) AS start
        """,
        query.key,
        access.expired_through,
        recent,
        past_own,
        access.latest_seq,
    )
    return start, bool(has_earlier)


async def _start_of_inbox(access: Access, query: Query) -> int:
    [(start,)] = await access.fetch(
        "SELECT least($3, min(seq) - 1) FROM inbox_of(record_of($1, $2), 0, $3, 1)",
        query.key,
        access.latest_seq,
    )
    return int(start)
