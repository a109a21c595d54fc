"""Deletes the names that have not been seen for long, and the claims and leases that ran out."""

from datetime import datetime

from chatd.db.pool import Database

ABSENT = """NOT EXISTS (
    SELECT FROM live_attendance AS live
    WHERE live.account_id = doomed.account_id AND live.name_key = doomed.name_key
)"""
# A session's row says whose its names are, so it stays for as long as one of them is kept.
UNNEEDED = """NOT EXISTS (
    SELECT FROM live_attendance AS live
    WHERE live.account_id = doomed.account_id AND live.holder = doomed.holder
) AND NOT EXISTS (
    SELECT FROM given_names AS given
    WHERE given.account_id = doomed.account_id AND given.holder = doomed.holder
        AND is_kept(given.account_id, given.name_key)
)"""


async def forget_sessions(db: Database, cutoff: datetime) -> None:
    await _delete(db, "presence", f"last_seen < $1 AND {ABSENT}", cutoff)
    await _delete(db, "readers", f"touched_at < $1 AND {ABSENT}", cutoff)
    for table in ("claims", "leases"):
        await _delete(db, table, "expires_at < now()")
    await _delete(db, "hooked_sessions", f"touched_at < $1 AND {UNNEEDED}", cutoff)


async def _delete(db: Database, table: str, condition: str, *args: object) -> None:
    """A row that is in use is left for the next round, so cleanup waits for nobody."""
    await db.execute(
        f"""
        DELETE FROM {table} WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {table} AS doomed WHERE {condition} FOR UPDATE SKIP LOCKED
        ))
        """,
        *args,
    )
