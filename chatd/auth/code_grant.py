"""The authorization code grant, with PKCE."""

import base64
import hmac
import re
from datetime import timedelta

from chatd.auth import approvals, connections, grants
from chatd.auth.clients import Client
from chatd.auth.secrets import digest, mint
from chatd.config import Settings
from chatd.db.pool import Database
from chatd.errors import OAuthError

# Long enough to paste a callback address into a terminal on another machine.
LIFETIME = timedelta(minutes=5)
CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


async def approve(
    db: Database,
    account_id: int,
    client_id: str,
    redirect_uri: str,
    challenge: str,
    label: str | None = None,
) -> str | None:
    """Return a code that replaces any earlier one, or None if the request has its connection."""
    code, request = mint("code"), (account_id, client_id, challenge)
    async with db.transaction() as connection:
        # The client's row is locked from here, so that approvals of one request take turns.
        approved = await connection.fetchval(
            "UPDATE clients SET approved = true WHERE id = $1 RETURNING true", client_id
        )
        await connection.execute(
            "DELETE FROM authorization_codes WHERE connection_id IS NULL "
            "AND (account_id, client_id, code_challenge) = ($1, $2, $3)",
            *request,
        )
        if not approved or await approvals.connected_as(connection, *request):
            return None
        await connection.execute(
            """
            INSERT INTO authorization_codes
                (account_id, client_id, code_challenge, hash, redirect_uri, expires_at, label)
            VALUES ($1, $2, $3, $4, $5, now() + $6, $7)
            """,
            *request,
            *(digest(code), redirect_uri, LIFETIME, label),
        )
    return code


async def redeem(
    db: Database, settings: Settings, client: Client, code: str, verifier: str, redirect_uri: str
) -> grants.Tokens:
    challenge = base64.urlsafe_b64encode(bytes.fromhex(digest(verifier))).decode().rstrip("=")
    async with db.transaction() as connection:
        row = await connection.fetchrow(
            "SELECT *, expires_at > now() AS fresh FROM authorization_codes "
            "WHERE hash = $1 AND client_id = $2 FOR UPDATE",
            digest(code),
            client.id,
        )
        if not row or not (row["fresh"] or row["connection_id"]):
            raise OAuthError("invalid_grant", "The code is unknown or expired. Sign in again.")
        # Before the replay rule: a code seen in a browser's history must not be enough to revoke.
        if not hmac.compare_digest(challenge, row["code_challenge"]):
            raise OAuthError("invalid_grant", "code_verifier does not match. Sign in again.")
        if redirect_uri and redirect_uri != row["redirect_uri"]:
            raise OAuthError("invalid_grant", "redirect_uri must be the one that got the code.")
        if not row["connection_id"]:
            tokens = await grants.open_connection(
                connection, settings, row["account_id"], client, row["label"]
            )
            await connection.execute(
                "UPDATE authorization_codes SET connection_id = $2 WHERE hash = $1",
                row["hash"],
                tokens.connection_id,
            )
            return tokens
    await connections.revoke(db, row["connection_id"], "after its code was replayed")
    raise OAuthError(
        "invalid_grant", "The code was used before, so it may be stolen. Sign in again."
    )
