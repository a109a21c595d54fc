"""The owner's sign-ins in a browser.

Browsers send a host's cookies to all of its ports. So a sign-in has two halves: a random path
that its pages are under, and a cookie that is sent only to that path. Another port cannot name
the path, and so never gets the cookie.
"""

import logging
import secrets
from dataclasses import dataclass
from datetime import timedelta

from chatd.auth import accounts
from chatd.auth.accounts import Account
from chatd.auth.secrets import digest, mint
from chatd.common.caller import OWNER_CONNECTION, Caller
from chatd.db.listener import announce_access_change
from chatd.db.pool import Database

log = logging.getLogger(__name__)

LIFETIME = timedelta(days=30)


@dataclass(frozen=True)
class Secret:
    key: str
    cookie: str

    @property
    def credential(self) -> str:
        return digest(f"{self.key} {self.cookie}")


@dataclass(frozen=True)
class SignIn:
    account: Account
    secret: Secret

    @property
    def credential(self) -> str:
        return self.secret.credential

    @property
    def caller(self) -> Caller:
        return Caller(self.account.id, self.account.name, OWNER_CONNECTION, self.credential)


async def start(db: Database, name: str, password: str, address: str) -> Secret | None:
    """Return the new sign-in's secret, or None for a wrong name or password."""
    secret, account_name = Secret(secrets.token_hex(16), mint("web")), None
    if password_hash := await accounts.check_password(db, name, password):
        # By the hash, so that a password changed while it was being checked signs nobody in.
        account_name = await db.fetchval(
            """
            WITH account AS (SELECT id, name FROM accounts WHERE password_hash = $2 FOR SHARE),
            started AS (INSERT INTO sign_ins SELECT $1, id, now() + $3 FROM account)
            SELECT name FROM account
            """,
            secret.credential,
            password_hash,
            LIFETIME,
        )
    if not account_name:
        # Not the name: people type their password there.
        log.warning("sign-in failed: address=%s", address)
        return None
    log.info("signed in: account=%s address=%s", account_name, address)
    return secret


async def find(db: Database, secret: Secret) -> SignIn | None:
    row = await db.fetchrow(
        f"SELECT {accounts.COLUMNS} FROM sign_ins JOIN accounts ON id = account_id "
        "WHERE hash = $1 AND expires_at > now()",
        secret.credential,
    )
    return SignIn(Account(*row), secret) if row else None


async def end(db: Database, sign_in: SignIn) -> None:
    async with db.transaction() as connection:
        await announce_access_change(connection, sign_in.account.id)
        await connection.execute("DELETE FROM sign_ins WHERE hash = $1", sign_in.credential)
    log.info("signed out: account=%s", sign_in.account.name)
