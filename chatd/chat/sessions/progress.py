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
    # The same, by reads with `for_me`.
    mail_read_through: int | None = None
    mail_seen_through: int | None = None
    # It has read or waited, and it has done so without `for_me`.
    active: bool = False
    read_all: bool = False
    exclusions: Query | None = None

    @property
    def has_moved(self) -> bool:
        return self.read_through is not None or self.mail_read_through is not None

    def appear(self, latest_seq: int) -> None:
        if self.appeared_after is None:
            self.appeared_after = latest_seq

    def advance(self, through: int, *, seen: bool, for_me: bool = False) -> None:
        if for_me:
            self.mail_read_through = max(self.mail_read_through or 0, through)
        else:
            self.read_through = max(self.read_through or 0, through)
        if seen and for_me:
            self.mail_seen_through = max(self.mail_seen_through or 0, through)
        elif seen:
            self.seen_through = max(self.seen_through or 0, through)

    def take_query(self, query: Query) -> None:
        self.active = True
        self.read_all |= not query.for_me
        if not query.for_me or query.exclude_topics or query.exclude_sessions:
            self.exclusions = query

    def as_record(self) -> Json:
        query = self.exclusions
        return {
            "session_name": self.session_name,
            "connections": self.connections,
            "active": self.active,
            "read_all": self.read_all,
            "appeared_after": self.appeared_after,
            "read_through": self.read_through,
            "seen_through": self.seen_through,
            "mail_read_through": self.mail_read_through,
            "mail_seen_through": self.mail_seen_through,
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
                active boolean, read_all boolean, appeared_after bigint, read_through bigint,
                seen_through bigint, mail_read_through bigint, mail_seen_through bigint,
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
            SELECT account_id, name_key, session_name, now(), active, appeared_after,
                greatest(read_through, unbroken), greatest(seen_through, unbroken),
                CASE WHEN read_all THEN now() END, exclude_topics, exclude_sessions,
                mail_read_through, mail_seen_through
            -- A read with for_me has seen all there is, up to the first message for others.
            FROM reports LEFT JOIN LATERAL (
                SELECT coalesce((
                    SELECT seq - 1 FROM messages
                    WHERE account_id = reports.account_id AND seq > seen
                        AND seq <= mail_seen_through
                        AND sender <> name_key AND name_key <> ALL (audience)
                    ORDER BY seq LIMIT 1
                ), mail_seen_through) AS unbroken
                FROM place_of(account_id, name_key) WHERE mail_seen_through IS NOT NULL OFFSET 0
            ) AS with_for_me ON true
            -- One order for every writer, so that none can deadlock with another.
            ORDER BY account_id, name_key
            ON CONFLICT (account_id, name_key) DO UPDATE SET
                session_name = excluded.session_name,
                touched_at = excluded.touched_at,
                active = old.active OR excluded.active,
                appeared_after = least(old.appeared_after, excluded.appeared_after),
                read_through = greatest(old.read_through, excluded.read_through),
                seen_through = greatest(old.seen_through, excluded.seen_through),
                mail_read_through = greatest(old.mail_read_through, excluded.mail_read_through),
                mail_seen_through = greatest(old.mail_seen_through, excluded.mail_seen_through),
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
        WHERE coalesce(read_through, mail_read_through) IS NOT NULL AND EXISTS (
            SELECT FROM attendance WHERE state <> 'waiting'
                AND account_id = reports.account_id AND name_key = reports.name_key
        )
        """,
        to_json(records),
        list({account_id for account_id, _ in reports}),
        CHANNEL,
    )
