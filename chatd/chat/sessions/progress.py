"""How far each name has come, and when it was last here, as this process has to report it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from chatd.chat.model import Query
from chatd.common.formats import Json, to_json
from chatd.db.listener import CHANNEL
from chatd.db.pool import Database

# The account, and the name's key.
Key = tuple[int, str]


@dataclass(slots=True)
class Progress:
    """What has happened to one name. Writing it twice does no harm."""

    session_name: str
    # The connections that it was used on, each with its spelling there.
    connections: dict[str, str] = field(default_factory=dict)
    appeared_after: int | None = None
    read_through: int | None = None
    seen_through: int | None = None
    last_query: Query | None = None

    def appear(self, latest_seq: int) -> None:
        if self.appeared_after is None:
            self.appeared_after = latest_seq

    def advance(self, through: int, *, seen: bool) -> None:
        self.read_through = max(self.read_through or 0, through)
        if seen:
            self.seen_through = max(self.seen_through or 0, through)

    def as_record(self) -> Json:
        query = self.last_query
        return {
            "session_name": self.session_name,
            "connections": self.connections,
            "active": query is not None,
            "appeared_after": self.appeared_after,
            "read_through": self.read_through,
            "seen_through": self.seen_through,
            "exclude_topics": query and query.exclude_topics,
            "exclude_sessions": query and query.exclude_sessions,
        }


async def write(db: Database, reports: Mapping[Key, Progress]) -> None:
    """Store the reports, and tell the listeners of the names that have read."""
    records = [
        {"account_id": account_id, "name_key": key, **report.as_record()}
        for (account_id, key), report in reports.items()
    ]
    await db.execute(
        """
        WITH reports AS (
            SELECT reports.* FROM json_to_recordset($1) AS reports (
                account_id bigint, name_key text COLLATE "C", session_name text, connections json,
                active boolean, appeared_after bigint, read_through bigint, seen_through bigint,
                exclude_topics text[], exclude_sessions text[]
            ),
            -- Losing this can only make a name hear of a message again.
            set_config('synchronous_commit', 'off', true)
            -- Only an account that is being deleted is locked against this.
            WHERE account_id = ANY (ARRAY(
                SELECT id FROM accounts WHERE id = ANY ($2) FOR KEY SHARE SKIP LOCKED
            ))
        ), read AS (
            INSERT INTO readers AS old
            SELECT account_id, name_key, session_name, now(), active, appeared_after, read_through,
                seen_through, CASE WHEN active THEN now() END, exclude_topics, exclude_sessions
            -- One order for every writer, so that none can deadlock with another.
            FROM reports ORDER BY account_id, name_key
            ON CONFLICT (account_id, name_key) DO UPDATE SET
                session_name = excluded.session_name,
                touched_at = excluded.touched_at,
                active = old.active OR excluded.active,
                appeared_after = least(old.appeared_after, excluded.appeared_after),
                read_through = greatest(old.read_through, excluded.read_through),
                seen_through = greatest(old.seen_through, excluded.seen_through),
                read_at = coalesce(excluded.read_at, old.read_at),
                exclude_topics = coalesce(excluded.exclude_topics, old.exclude_topics),
                exclude_sessions = coalesce(excluded.exclude_sessions, old.exclude_sessions)
        ), present AS (
            INSERT INTO presence
            SELECT account_id, name_key, used.key, used.value, now()
            FROM reports, json_each_text(connections) AS used ORDER BY 1, 2, 3
            ON CONFLICT (account_id, name_key, connection_id) DO UPDATE SET
                session_name = excluded.session_name, last_seen = excluded.last_seen
        )
        SELECT pg_notify($3, account_id || ' reader ' || name_key) FROM reports
        WHERE read_through IS NOT NULL AND EXISTS (
            SELECT FROM attendance WHERE state <> 'waiting'
                AND account_id = reports.account_id AND name_key = reports.name_key
        )
        """,
        to_json(records),
        list({account_id for account_id, _ in reports}),
        CHANNEL,
    )
