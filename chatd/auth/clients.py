"""OAuth clients, which register themselves (RFC 7591). That alone gives them nothing."""

import hmac
import re
import secrets
from dataclasses import dataclass

from chatd.auth import redirects
from chatd.auth.connections import MAX_LABEL_LENGTH
from chatd.auth.secrets import digest, mint
from chatd.db.pool import Database
from chatd.errors import OAuthError

ID = re.compile(r"[0-9a-f]{32}")
MAX_REDIRECT_URIS = 20
CODE_GRANT = "authorization_code"
REFRESH_GRANT = "refresh_token"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
GRANT_TYPES = [CODE_GRANT, REFRESH_GRANT, DEVICE_GRANT]


@dataclass(frozen=True)
class Client:
    id: str
    name: str
    redirect_uris: list[str]
    grant_types: list[str]
    secret_hash: str | None
    approved: bool

    def require(self, grant_type: str) -> None:
        if grant_type not in self.grant_types:
            raise OAuthError(
                "unauthorized_client",
                f"This client did not register for {grant_type}. Register again, with that among "
                "grant_types.",
            )

    def redirect_uri(self, asked: str | None) -> str | None:
        """Where to answer a request that names `asked`, if that is allowed."""
        if not asked:
            return self.redirect_uris[0] if len(self.redirect_uris) == 1 else None
        return asked if any(redirects.same(uri, asked) for uri in self.redirect_uris) else None


async def register(
    db: Database, name: str, redirect_uris: list[str], grant_types: list[str], *, with_secret: bool
) -> tuple[Client, str | None]:
    if len(redirect_uris) > MAX_REDIRECT_URIS or not all(
        map(redirects.is_acceptable, redirect_uris)
    ):
        raise OAuthError(
            "invalid_redirect_uri",
            f"Give at most {MAX_REDIRECT_URIS} redirect URIs without a fragment, each https, http "
            "on loopback, or an app's own scheme.",
        )
    # The name is a stranger's text, bound for the consent page and for terminals.
    shown = " ".join("".join(c if c.isprintable() else " " for c in name).split())
    secret = mint("cs") if with_secret else None
    client = Client(
        secrets.token_hex(16),
        shown[:MAX_LABEL_LENGTH] or "Unnamed client",
        redirect_uris,
        grant_types,
        secret and digest(secret),
        approved=False,
    )
    await db.execute(
        "INSERT INTO clients (id, name, redirect_uris, grant_types, secret_hash) "
        "VALUES ($1, $2, $3, $4, $5)",
        client.id,
        client.name,
        client.redirect_uris,
        client.grant_types,
        client.secret_hash,
    )
    return client, secret


async def find(db: Database, client_id: str) -> Client | None:
    if not ID.fullmatch(client_id):
        return None
    row = await db.fetchrow(
        "SELECT id, name, redirect_uris, grant_types, secret_hash, approved "
        "FROM clients WHERE id = $1",
        client_id,
    )
    return Client(*row) if row else None


async def authenticate(db: Database, client_id: str, secret: str) -> Client:
    client = await find(db, client_id)
    if not client or not hmac.compare_digest(client.secret_hash or digest(secret), digest(secret)):
        raise OAuthError("invalid_client", "The client id or secret is wrong. Register again.")
    return client
