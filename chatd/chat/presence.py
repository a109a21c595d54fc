"""Records who is here and how far each name has read.

Changes gather in memory and are written together a moment later, so that neither a send nor a wake
waits for them. A crash forgets that moment, which can only make a name read a message again.
"""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass

from chatd.chat.model import Query
from chatd.common.caller import Caller
from chatd.common.formats import to_json
from chatd.db.pool import Database
from chatd.errors import Unavailable

GATHER_SECONDS = 0.1
# Callers share one lock, so in an outage they must not each sit through a whole timeout.
FLUSH_SECONDS = 1.0
# `waiting` outlives a crashed process by at most the lease.
LEASE_SECONDS = 15.0
RENEW_SECONDS = 5.0

# The account, the session name and the connection.
Key = tuple[int, str, str]


@dataclass(slots=True)
class Session:
    open_waits: int = 0
    read_through: int | None = None
    last_query: Query | None = None


class Presence:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._instance = uuid.uuid4()
        # Only those that are waiting here or not yet written.
        self._sessions: dict[Key, Session] = {}
        self._unwritten: set[Key] = set()
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()

    def seen(self, caller: Caller, session_name: str) -> Session:
        key = (caller.account_id, session_name, caller.connection_id)
        self._unwritten.add(key)
        self._changed.set()
        if key not in self._sessions:
            self._sessions[key] = Session()
        return self._sessions[key]

    def handed(self, caller: Caller, query: Query, next_after_seq: int) -> None:
        if query.session_name:
            session = self.seen(caller, query.session_name)
            session.read_through = max(session.read_through or 0, next_after_seq)
            session.last_query = query

    def count_wait(self, caller: Caller, query: Query, change: int) -> None:
        if query.session_name:
            session = self.seen(caller, query.session_name)
            session.open_waits += change
            session.last_query = query

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(RENEW_SECONDS):
                    await self._changed.wait()
                await asyncio.sleep(GATHER_SECONDS)
            self._changed.clear()
            if self._sessions:
                await self._flush(renew=True)

    async def flush(self) -> None:
        """Write what has gathered, for a caller that will look at it. Presence fails no call."""
        if self._unwritten or self._writing.locked():
            with suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_SECONDS):
                    await self._flush(renew=False)

    async def _flush(self, *, renew: bool) -> None:
        """In an outage, what has gathered stays for the next try."""
        async with self._writing:
            keys, self._unwritten = self._unwritten, set()
            try:
                with suppress(Unavailable):
                    if keys or renew:
                        await self._write(keys)
                    for key in keys - self._unwritten:
                        if not self._sessions[key].open_waits:
                            del self._sessions[key]
                    keys = set()
            finally:
                self._unwritten |= keys

    async def _write(self, keys: set[Key]) -> None:
        await self._db.execute(
            """
            WITH lease AS (
                INSERT INTO leases SELECT $1, now() + make_interval(secs => $2)
                -- Presence is not worth a wait for the disk.
                FROM set_config('synchronous_commit', 'off', true)
                ON CONFLICT (instance) DO UPDATE SET expires_at = excluded.expires_at
            )
            INSERT INTO presence AS old
            SELECT account_id, session_name, connection_id, now(),
                CASE WHEN waiting THEN ARRAY[$1::uuid] ELSE '{}' END,
                CASE WHEN exclude_topics IS NOT NULL THEN now() END,
                read_through, exclude_topics, exclude_sessions
            FROM json_to_recordset($3) AS (
                account_id bigint, session_name text, connection_id text, waiting boolean,
                read_through bigint, exclude_topics text[], exclude_sessions text[]
            )
            WHERE EXISTS (SELECT FROM accounts WHERE id = account_id)
            -- One order for every instance, so that two of them cannot deadlock.
            ORDER BY account_id, session_name, connection_id
            ON CONFLICT (account_id, session_name, connection_id) DO UPDATE SET
                last_seen = excluded.last_seen,
                waiting_on = array_remove(old.waiting_on, $1) || excluded.waiting_on,
                read_at = coalesce(excluded.read_at, old.read_at),
                read_through = greatest(excluded.read_through, old.read_through),
                exclude_topics = coalesce(excluded.exclude_topics, old.exclude_topics),
                exclude_sessions = coalesce(excluded.exclude_sessions, old.exclude_sessions)
            """,
            self._instance,
            LEASE_SECONDS,
            to_json([_as_record(key, self._sessions[key]) for key in keys]),
        )


def _as_record(key: Key, session: Session) -> dict[str, object]:
    query = session.last_query
    return {
        "account_id": key[0],
        "session_name": key[1],
        "connection_id": key[2],
        "waiting": session.open_waits > 0,
        "read_through": session.read_through,
        "exclude_topics": query.exclude_topics if query else None,
        "exclude_sessions": query.exclude_sessions if query else None,
    }
