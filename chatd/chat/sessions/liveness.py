"""This process's open waits and listeners, copied to the database under a lease.

Memory is the truth. Each write counts up the lease's version, so a write that a crash or a restore
has undone shows at the next, and the whole copy is then made again.
"""

import itertools
import time
import uuid
from dataclasses import dataclass
from datetime import datetime

from chatd.common.caller import Caller
from chatd.common.formats import Json, to_json
from chatd.common.names import name_key
from chatd.db.listener import CHANNEL
from chatd.db.pool import Database

# A state outlives a crashed process by at most this, which is inside the promised 15 seconds.
LEASE_SECONDS = 12.0
RENEW_SECONDS = 4.0


@dataclass(frozen=True, slots=True)
class Entry:
    caller: Caller
    session_name: str
    state: str = "waiting"
    # A hooked session's id.
    holder: str | None = None
    # These three are what a watcher says of itself.
    client: str | None = None
    host: str | None = None
    folder: str | None = None
    # These two are for one that is blocked.
    reason: str | None = None
    since: datetime | None = None

    @property
    def key(self) -> str:
        return name_key(self.session_name)

    def as_record(self) -> Json:
        return {
            "account_id": self.caller.account_id,
            "name_key": self.key,
            "connection_id": self.caller.connection_id,
            "session_name": self.session_name,
            "state": self.state,
            "holder": self.holder,
            "client": self.client,
            "host": self.host,
            "folder": self.folder,
            "reason": self.reason,
            "since": self.since and self.since.isoformat(),
        }


class Attendance:
    def __init__(self, db: Database) -> None:
        self.entries: dict[int, Entry] = {}
        self._db = db
        self._numbers = itertools.count()
        self._lease, self._version = uuid.uuid4(), 0
        self._written: set[int] = set()
        self._written_at = 0.0

    def add(self, entry: Entry) -> int:
        number = next(self._numbers)
        self.entries[number] = entry
        return number

    @property
    def needs_writing(self) -> bool:
        ageing = time.monotonic() - self._written_at > RENEW_SECONDS / 2
        return self._written != self.entries.keys() or (ageing and bool(self.entries))

    async def write(self) -> None:
        """Renew the lease, and bring the copy up to date."""
        if not await self._write_changes():
            await self._take_new_lease()
            await self._write_changes()

    async def _write_changes(self) -> bool:
        """Return False, and write nothing, if the copy is not as this process left it."""
        entries = dict(self.entries)
        came = [{"entry": n, **entries[n].as_record()} for n in entries.keys() - self._written]
        renewed = await self._db.fetchval(
            """
            WITH renewed AS (
                UPDATE leases SET version = $2 + 1, expires_at = now() + make_interval(secs => $3)
                -- A lost write is noticed and made good, so it need not wait for the disk.
                FROM set_config('synchronous_commit', 'off', true)
                WHERE id = $1 AND version = $2 RETURNING id
            ), came AS (
                INSERT INTO attendance
                SELECT id, entry, account_id, name_key, connection_id, session_name, state,
                    holder, client, host, folder, reason, since
                FROM renewed, json_populate_recordset(NULL::attendance, $4)
            ), gone AS (
                DELETE FROM attendance USING renewed WHERE lease = id AND entry = ANY ($5)
                RETURNING account_id, name_key, holder
            ), left_at AS (
                UPDATE hooked_sessions SET touched_at = now() WHERE ctid = ANY (ARRAY(
                    SELECT own.ctid FROM gone JOIN hooked_sessions AS own USING (account_id, holder)
                    -- Whoever holds one is touching it too.
                    FOR NO KEY UPDATE OF own SKIP LOCKED
                ))
            )
            -- A watcher that held back for a session takes over. The end of a wait is no news,
            -- since its result is still on its way to the model.
            SELECT true, (
                SELECT count(pg_notify($6, account_id || ' reader ' || name_key)) FROM gone
                WHERE holder IS NOT NULL
            ) FROM renewed
            """,
            self._lease,
            self._version,
            LEASE_SECONDS,
            to_json(came),
            list(self._written - entries.keys()),
            CHANNEL,
        )
        if renewed:
            self._version += 1
            self._written, self._written_at = set(entries), time.monotonic()
        return bool(renewed)

    async def _take_new_lease(self) -> None:
        new = uuid.uuid4()
        await self._db.execute(
            "WITH old AS (DELETE FROM leases WHERE id = $1) "
            "INSERT INTO leases VALUES ($2, 0, now() + make_interval(secs => $3))",
            self._lease,
            new,
            LEASE_SECONDS,
        )
        self._lease, self._version, self._written = new, 0, set()
