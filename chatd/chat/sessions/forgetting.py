"""Deletes a name at the owner's word or once it is long unseen, and whatever else has run out."""

from datetime import datetime

from chatd.chat.access import Access
from chatd.chat.arguments import quoted
from chatd.common.names import name_key
from chatd.db.listener import CHANNEL
from chatd.db.pool import Database
from chatd.errors import InvalidArgument

ABSENT = """NOT EXISTS (
    SELECT FROM live_attendance AS live
    WHERE live.account_id = doomed.account_id AND live.name_key = doomed.name_key
)"""
# A name stays while it has claims, or messages that are addressed to it.
UNWANTED = "NOT is_wanted(doomed)"
# A session's row says whose its names are, so it stays for as long as one of them does.
UNNEEDED = """NOT EXISTS (
    SELECT FROM known_names WHERE account_id = doomed.account_id AND holder = doomed.holder
)"""


async def forget_name(access: Access, name: str) -> None:
    """Free it for any place. No message that was addressed to it is told to the next to have it."""
    account_id, key = access.caller.account_id, name_key(name)
    async with access.one_at_a_time() as connection:
        # The lock that a send and a claim take.
        await connection.execute("SELECT FROM accounts WHERE id = $1 FOR NO KEY UPDATE", account_id)
        if await connection.fetch(
            """
            SELECT FROM live_attendance WHERE account_id = $1 AND name_key = $2
            UNION ALL SELECT FROM hooked_sessions
            WHERE account_id = $1 AND name_key = $2 AND reserved_until > now()
            """,
            account_id,
            key,
        ):
            raise InvalidArgument(
                f"{quoted(name)} is live or has only just started, so it was not forgotten. "
                "End it, and try again."
            )
        # In the order in which a report takes these locks.
        for table in ("hooked_sessions", "known_names"):
            await connection.execute(
                f"SELECT FROM {table} WHERE account_id = $1 AND name_key = $2 FOR NO KEY UPDATE",
                account_id,
                key,
            )
        # A session's row stays while it says whose another name is.
        await connection.execute(
            """
            DELETE FROM hooked_sessions AS own WHERE account_id = $1 AND (
                name_key = $2
                OR holder = (SELECT holder FROM known_names WHERE account_id = $1 AND name_key = $2)
            ) AND NOT EXISTS (
                SELECT FROM known_names
                WHERE account_id = $1 AND holder = own.holder AND name_key <> $2
            )
            """,
            account_id,
            key,
        )
        for table in ("known_names", "presence", "claims"):
            await connection.execute(
                f"DELETE FROM {table} WHERE account_id = $1 AND name_key = $2", account_id, key
            )
        # Cleanup may hold those that are expiring, and be waiting for the account.
        await connection.execute(
            """
            WITH closed AS (
                UPDATE questions SET answer = 0 WHERE account_id = $1 AND (seq, name_key) IN (
                    SELECT seq, name_key FROM questions
                    WHERE account_id = $1 AND answer IS NULL AND $2 IN (addressee, asker)
                    FOR KEY SHARE SKIP LOCKED
                )
            )
            DELETE FROM addressed WHERE account_id = $1 AND name_key = $2 AND seq IN (
                SELECT seq FROM addressed WHERE account_id = $1 AND name_key = $2
                FOR UPDATE SKIP LOCKED
            )
            """,
            *(account_id, key),
        )
        for subject in ("claims", f"reader {key}"):
            await connection.execute("SELECT pg_notify($1, $2)", CHANNEL, f"{account_id} {subject}")


async def forget_sessions(db: Database, cutoff: datetime) -> None:
    await _delete(db, "presence", f"last_seen < $1 AND {ABSENT}", cutoff)
    await _delete(db, "known_names", f"touched_at < $1 AND {ABSENT} AND {UNWANTED}", cutoff)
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
