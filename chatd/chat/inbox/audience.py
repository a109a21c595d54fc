"""Fills a send's receipt in, once its message is stored: whom it reaches, and the counts."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from chatd.chat.inbox.counts import Counter
from chatd.chat.messages.receipts import NOTHING, Addressee, Receipt
from chatd.chat.names import MAX_RECIPIENTS
from chatd.chat.sessions.presence import Presence
from chatd.chat.sessions.states import Standing
from chatd.common.formats import to_json
from chatd.common.names import OWNER_NAME
from chatd.db.pool import Database


class Clerk:
    def __init__(self, db: Database, presence: Presence) -> None:
        self._db, self._presence = db, presence
        self._counter = Counter(db)

    async def fill_in(
        self, account_id: int, receipts: Sequence[Receipt], got: Collection[int] = ()
    ) -> list[Receipt]:
        """They share one `latest_seq`. The messages in `got` do not count as unread."""
        senders = {each.result.sender for each in receipts} - {OWNER_NAME}
        named = {key for each in receipts for key in each.result.audience or ()}
        await self._presence.flush_reading_of(account_id, senders | named)
        addressees, left_out = await _audiences(self._db, account_id, receipts)
        unread = await self._counter.count(account_id, senders, receipts[0].latest_seq, got)
        return [
            Receipt(
                each.draft,
                each.result,
                each.latest_seq,
                addressees[each.seq],
                unread.get(each.result.sender, NOTHING),
                left_out[each.seq],
            )
            for each in receipts
        ]


async def _audiences(
    db: Database, account_id: int, receipts: Sequence[Receipt]
) -> tuple[dict[int, list[Addressee]], dict[int, int]]:
    """By message: its addressees or some of everyone, and how many it leaves out by project."""
    headings = {each.seq: each.result.heading(each.draft) for each in receipts}
    rows = await db.fetch(
        f"""
        WITH live AS MATERIALIZED (
            SELECT who FROM (
                SELECT DISTINCT name_key FROM attendance
                WHERE account_id = $1 AND (SELECT expires_at FROM leases WHERE id = lease) > now()
                ORDER BY name_key
            ) AS open, LATERAL (
                SELECT who FROM known_names AS who
                WHERE account_id = $1 AND name_key = open.name_key OFFSET 0
            ) AS known
        ), sent AS MATERIALIZED (
            SELECT message, coalesce(audience, ARRAY(
                SELECT (who).name_key::text COLLATE "default" FROM live
                WHERE is_among_everyone(who, message) AND NOT is_excluded(who, message)
                LIMIT {MAX_RECIPIENTS}
            )) AS keys,
            CASE WHEN audience IS NULL AND recipients IS NULL AND project IS NOT NULL THEN (
                SELECT count(*) FROM live
                WHERE (who).name_key <> sender AND NOT same_project(project, (who).project)
            ) ELSE 0 END AS left_out
            FROM json_populate_recordset(NULL::messages, $2) AS message
        ), names AS MATERIALIZED (
            SELECT key, who, standing.*
            FROM (SELECT DISTINCT unnest(keys) FROM sent) AS named (key),
                record_of($1, key) AS who, standing_of($1, key) AS standing
        )
        SELECT (message).seq, left_out, key, (who).session_name,
            CASE WHEN NOT same_project((message).project, (who).project) THEN (who).project END,
            -- The next session of a name excludes nothing.
            is_excluded(who, message) AND state <> 'ended', state, reason, since
        FROM sent LEFT JOIN LATERAL unnest(keys) WITH ORDINALITY AS named (key, number) ON true
        LEFT JOIN names USING (key) ORDER BY number
        """,
        account_id,
        to_json(list(headings.values())),
    )
    addressees = defaultdict(list)
    for seq, _, key, name, elsewhere, is_excluded, *state in rows:
        if key:
            standing = Standing("excluded") if is_excluded else Standing(*state)
            addressees[seq].append(Addressee(key, name, standing, elsewhere))
    return addressees, {row["seq"]: row["left_out"] for row in rows}
