"""The device grant (RFC 8628), for a terminal that has no browser."""

import re
import secrets
from datetime import timedelta

from chatd.auth import grants
from chatd.auth.clients import Client
from chatd.auth.secrets import digest, mint
from chatd.config import Settings
from chatd.db.pool import Database
from chatd.errors import OAuthError

LIFETIME = timedelta(minutes=10)
POLL_SECONDS = 2
# No vowels, so no words, and no look-alikes. Eight of these are 34 bits.
ALPHABET = "BCDFGHJKLMNPQRSTVWXZ"


async def start(db: Database, client: Client) -> tuple[str, str]:
    """Return the device's secret code, and the short one that the owner types."""
    device_code = mint("dc")
    user_code = tidy("".join(secrets.choice(ALPHABET) for _ in range(8)))
    await db.execute(
        "INSERT INTO device_codes (hash, user_code_hash, client_id, expires_at) "
        "VALUES ($1, $2, $3, now() + $4)",
        digest(device_code),
        digest(user_code),
        client.id,
        LIFETIME,
    )
    return device_code, user_code


def tidy(typed: str) -> str:
    letters = re.sub(r"[^A-Z]", "", typed.upper())
    return f"{letters[:4]}-{letters[4:]}"


async def asking_client(db: Database, user_code: str) -> str | None:
    """The name of the client that waits for a decision on this code."""
    name: str | None = await db.fetchval(
        "SELECT name FROM device_codes JOIN clients ON id = client_id "
        "WHERE user_code_hash = $1 AND allowed IS NULL AND expires_at > now()",
        digest(tidy(user_code)),
    )
    return name


async def decide(db: Database, account_id: int, user_code: str, allowed: bool) -> bool:
    """Return whether the code was still open."""
    row = await db.fetchrow(
        """
        WITH decided AS (
            UPDATE device_codes SET account_id = $2, allowed = $3
            WHERE user_code_hash = $1 AND allowed IS NULL AND expires_at > now() RETURNING client_id
        )
        UPDATE clients SET approved = approved OR $3 FROM decided WHERE id = client_id RETURNING id
        """,
        digest(tidy(user_code)),
        account_id,
        allowed,
    )
    return row is not None


async def withdraw(db: Database, client: Client, device_code: str) -> None:
    """The device has stopped waiting, so nobody is asked to allow it any more."""
    await db.execute(
        "DELETE FROM device_codes WHERE hash = $1 AND client_id = $2 AND connection_id IS NULL",
        digest(device_code),
        client.id,
    )


async def redeem(
    db: Database, settings: Settings, client: Client, device_code: str
) -> grants.Tokens:
    async with db.transaction() as connection:
        row = await connection.fetchrow(
            "SELECT *, expires_at > now() AS fresh FROM device_codes "
            "WHERE hash = $1 AND client_id = $2 FOR UPDATE",
            digest(device_code),
            client.id,
        )
        if not row:
            raise OAuthError("invalid_grant", "The device code is unknown or used. Start again.")
        if not row["fresh"]:
            raise OAuthError(
                "expired_token", "The code expired before it was allowed. Start again."
            )
        if row["allowed"] is None:
            raise OAuthError("authorization_pending", "The owner has not decided yet. Ask again.")
        if not row["allowed"]:
            raise OAuthError("access_denied", "The owner denied this sign-in.")
        await connection.execute("DELETE FROM device_codes WHERE hash = $1", row["hash"])
        return await grants.open_connection(connection, settings, row["account_id"], client)
