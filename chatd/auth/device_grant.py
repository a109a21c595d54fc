"""The device grant (RFC 8628), for a terminal that has no browser."""

import re
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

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


@dataclass(frozen=True)
class Request:
    client: str
    label: str
    # It is allowed from the owner's decision until the device collects its tokens.
    state: Literal["asking", "allowed", "connected", "denied", "expired", "revoked"]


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


async def find(db: Database, account_id: int | None, user_code: str) -> Request | None:
    """The request, while it waits for a decision, or after this account has made one."""
    row = await db.fetchrow(
        """
        SELECT name, coalesce(connections.label, device_codes.label, name), CASE
            WHEN connections.id IS NOT NULL THEN 'connected'
            WHEN NOT allowed THEN 'denied'
            WHEN connection_id IS NOT NULL THEN 'revoked'
            WHEN expires_at <= now() THEN 'expired'
            WHEN allowed THEN 'allowed'
            ELSE 'asking'
        END
        FROM device_codes JOIN clients ON clients.id = device_codes.client_id
        LEFT JOIN connections ON connections.id = connection_id
        WHERE user_code_hash = $1
            AND (device_codes.account_id = $2 OR allowed IS NULL AND expires_at > now())
        """,
        digest(tidy(user_code)),
        account_id,
    )
    return Request(*row) if row else None


async def allow(db: Database, account_id: int, user_code: str, label: str | None) -> None:
    """Changes nothing once the request is decided."""
    await db.execute(
        """
        WITH decided AS (
            UPDATE device_codes SET account_id = $2, allowed = true, label = $3
            WHERE user_code_hash = $1 AND allowed IS NULL AND expires_at > now() RETURNING client_id
        )
        UPDATE clients SET approved = true FROM decided WHERE id = client_id
        """,
        digest(tidy(user_code)),
        account_id,
        label,
    )


async def deny(db: Database, account_id: int, user_code: str) -> None:
    """After an Allow this takes it back, unless the device has connected."""
    await db.execute(
        """
        UPDATE device_codes SET account_id = $2, allowed = false
        WHERE user_code_hash = $1 AND coalesce(account_id, $2) = $2 AND connection_id IS NULL
        """,
        digest(tidy(user_code)),
        account_id,
    )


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
        if not row or row["connection_id"]:
            raise OAuthError("invalid_grant", "The device code is unknown or used. Start again.")
        if not row["fresh"]:
            raise OAuthError(
                "expired_token", "The code expired before it was allowed. Start again."
            )
        if row["allowed"] is None:
            raise OAuthError("authorization_pending", "The owner has not decided yet. Ask again.")
        if not row["allowed"]:
            raise OAuthError("access_denied", "The owner denied this sign-in.")
        tokens = await grants.open_connection(
            connection, settings, row["account_id"], client, row["label"]
        )
        await connection.execute(
            "UPDATE device_codes SET connection_id = $2 WHERE hash = $1",
            row["hash"],
            tokens.connection_id,
        )
        return tokens
