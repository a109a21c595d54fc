"""Deletes credentials that can never work again."""

from chatd.db.pool import Database

# Each table, and what marks a row of it as dead.
DEAD = {
    "sign_ins": "expires_at < now()",
    "access_tokens": "expires_at < now()",
    "refresh_tokens": "expires_at < now()",
    # Codes stay a day longer, so that a replay is still noticed and a late poll is told why.
    "authorization_codes": "expires_at < now() - interval '1 day'",
    "device_codes": "expires_at < now() - interval '1 day'",
    "connections": """
        NOT EXISTS (SELECT FROM access_tokens WHERE connection_id = connections.id)
        AND NOT EXISTS (SELECT FROM refresh_tokens WHERE connection_id = connections.id)
    """,
    # An approved client stays for ever: clients keep their id for months and never ask for another.
    # Its codes go first, because a cascade to them could not skip one that is locked.
    "clients": """
        NOT approved AND created_at < now() - interval '7 days'
        AND NOT EXISTS (SELECT FROM authorization_codes WHERE client_id = clients.id)
        AND NOT EXISTS (SELECT FROM device_codes WHERE client_id = clients.id)
    """,
}


async def expire_credentials(db: Database) -> None:
    """A locked row is left for the next round, so that this deadlocks with no deletion."""
    for table, dead in DEAD.items():
        await db.execute(
            f"DELETE FROM {table} WHERE ctid = ANY (ARRAY("
            f"SELECT ctid FROM {table} WHERE {dead} FOR UPDATE SKIP LOCKED))"
        )
