"""The tokens of an OAuth grant: issued, rotated and revoked."""

import logging
from dataclasses import dataclass
from datetime import timedelta

from chatd.auth import connections
from chatd.auth.clients import Client
from chatd.auth.secrets import digest, mint
from chatd.config import Settings
from chatd.db.pool import Connection, Database
from chatd.errors import OAuthError

log = logging.getLogger(__name__)

SCOPE = "mcp"
REFRESH_LIFETIME = timedelta(days=90)


@dataclass(frozen=True)
class Tokens:
    connection_id: str
    access_token: str
    refresh_token: str
    expires_in: int


async def open_connection(
    connection: Connection,
    settings: Settings,
    account_id: int,
    client: Client,
    label: str | None = None,
) -> Tokens:
    """Turn an owner's approval into a connection, inside the transaction that spends it."""
    token = mint("at")
    await connections.insert(connection, account_id, token, label or client.name, client.id)
    account = await connection.fetchval("SELECT name FROM accounts WHERE id = $1", account_id)
    tokens = await _issue(connection, settings, connections.id_for(token), token)
    log.info(
        "grant issued: account=%s connection=%s client=%s", account, tokens.connection_id, client.id
    )
    return tokens


async def refresh(db: Database, settings: Settings, client: Client, refresh_token: str) -> Tokens:
    """Rotate. Parallel sessions share one credential, so a spent token works for a while yet."""
    async with db.transaction() as connection:
        # The connection's lock comes before its tokens', as in a revocation.
        connection_id = await connection.fetchval(
            """
            SELECT id FROM connections JOIN refresh_tokens ON connection_id = id
            WHERE hash = $1 AND client_id = $2 AND expires_at > now() FOR KEY SHARE OF connections
            """,
            digest(refresh_token),
            client.id,
        )
        if not connection_id:
            raise OAuthError(
                "invalid_grant", "The refresh token is unknown, lapsed or revoked. Sign in again."
            )
        in_grace = await connection.fetchval(
            """
            UPDATE refresh_tokens SET spent_at = coalesce(spent_at, now())
            WHERE hash = $1 AND coalesce(spent_at + $2 > clock_timestamp(), true) RETURNING true
            """,
            digest(refresh_token),
            timedelta(seconds=settings.refresh_grace_seconds),
        )
        if in_grace:
            return await _issue(connection, settings, connection_id, mint("at"))
    await connections.revoke(db, connection_id, "after a spent refresh token came back")
    raise OAuthError(
        "invalid_grant", "The refresh token was spent long ago, so it may be stolen. Sign in again."
    )


async def revoke(db: Database, client: Client, token: str) -> None:
    """End the whole connection of either kind of token. An unknown one is no error (RFC 7009)."""
    found = await db.fetchrow(
        """
        SELECT id, client_id FROM connections WHERE id IN (
            SELECT connection_id FROM access_tokens WHERE hash = $1
            UNION ALL SELECT connection_id FROM refresh_tokens WHERE hash = $1
        )
        """,
        digest(token),
    )
    if not found:
        return
    if found["client_id"] != client.id:
        raise OAuthError(
            "invalid_grant",
            "This token was not issued to this client, so it still works. The owner can revoke it "
            "in Settings.",
        )
    await connections.revoke(db, found["id"], "by its client")


async def _issue(
    connection: Connection, settings: Settings, connection_id: str, access_token: str
) -> Tokens:
    tokens = Tokens(connection_id, access_token, mint("rt"), settings.access_token_seconds)
    await connection.execute(
        """
        WITH access AS (INSERT INTO access_tokens VALUES ($2, $1, now() + $3))
        INSERT INTO refresh_tokens VALUES ($4, $1, now() + $5)
        """,
        connection_id,
        digest(tokens.access_token),
        timedelta(seconds=tokens.expires_in),
        digest(tokens.refresh_token),
        REFRESH_LIFETIME,
    )
    return tokens
