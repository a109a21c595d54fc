"""Deletes what has expired. It is always a prefix of an account's numbers."""

import asyncio
import time
from datetime import datetime

from chatd.db.pool import Database

# Small enough that a send behind it on the account's lock barely notices.
BATCH = 500


async def expire_messages(db: Database, cutoff: datetime) -> int:
    """Delete the messages from before `cutoff`, and return how many there were."""
    total = 0
    for (account_id,) in await db.fetch("SELECT id FROM accounts"):
        while True:
            began = time.monotonic()
            count = await _expire_batch(db, account_id, cutoff)
            total += count
            if count < BATCH:
                break
            # Leave the database to the chat for most of the time.
            await asyncio.sleep(2 * (time.monotonic() - began))
    return total


async def _expire_batch(db: Database, account_id: int, cutoff: datetime) -> int:
    async with db.transaction() as connection:
        # Keeps the account from being deleted meanwhile, and lets sends pass.
        done = await connection.fetchval(
            "SELECT expired_through FROM accounts WHERE id = $1 FOR KEY SHARE SKIP LOCKED",
            account_id,
        )
        if done is None:
            # It is being deleted, with its messages.
            return 0
        [(count, last)] = await connection.fetch(
            """
            WITH oldest AS (
                -- Stop at the first young message, even if the clock once went backwards. One that
                -- is dated in the future has no known age, and goes when a later one expires.
                SELECT seq, bool_and(created_at < $3) OVER (ORDER BY seq) AS expired
                FROM messages WHERE account_id = $1 AND seq > $2 AND created_at <= now()
                ORDER BY seq LIMIT $4
            ), batch AS (
                SELECT seq FROM messages WHERE account_id = $1 AND seq > $2
                    AND seq <= (SELECT max(seq) FROM oldest WHERE expired)
                ORDER BY seq LIMIT $4
            ), deleted AS (
                DELETE FROM messages WHERE account_id = $1 AND seq > $2
                    AND seq <= (SELECT max(seq) FROM batch)
                RETURNING seq
            )
            SELECT count(*), max(seq) FROM deleted
            """,
            account_id,
            done,
            cutoff,
            BATCH,
        )
        if count:
            await connection.execute(
                "UPDATE accounts SET expired_through = greatest(expired_through, $2) WHERE id = $1",
                account_id,
                last,
            )
        return int(count)
