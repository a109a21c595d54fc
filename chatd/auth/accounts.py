"""Accounts, their passwords and their switch."""

import logging
import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime

from chatd.auth import passwords
from chatd.auth.secrets import digest, mint
from chatd.db.listener import announce_access_change
from chatd.db.pool import Database
from chatd.errors import Forbidden, InvalidArgument, TooSlow

log = logging.getLogger(__name__)

NAME = re.compile(r"\w[\w.@-]{0,63}")
COLUMNS = "id, name, chat_enabled, latest_seq, created_at"
# A sign-in that is being completed can collide with a deletion, and PostgreSQL may stop either.
DELETE_TRIES = 3


@dataclass(frozen=True)
class Account:
    id: int
    name: str
    chat_enabled: bool
    latest_seq: int
    created_at: datetime


def check_name(name: str) -> str:
    if not _is_name(name):
        raise InvalidArgument(
            "A name has 1 to 64 letters, digits and _.@-, and does not start with one of .@-. "
            "Choose another."
        )
    return name


async def create(db: Database, name: str, password: str, setup_token: str | None = None) -> Account:
    """Any new account ends every setup link. With `setup_token`, that one must still be open."""
    check_name(name)
    password_hash = await passwords.hash_password(password)
    async with db.transaction() as connection:
        ended = await connection.fetch("DELETE FROM setup_links RETURNING hash")
        if setup_token is not None and digest(setup_token) not in [row[0] for row in ended]:
            raise Forbidden("This setup link has been used. Sign in instead.")
        row = await connection.fetchrow(
            "INSERT INTO accounts (name, name_key, password_hash) VALUES ($1, $2, $3) "
            f"ON CONFLICT (name_key) DO NOTHING RETURNING {COLUMNS}",
            name,
            _key(name),
            password_hash,
        )
        if not row:
            raise InvalidArgument(f"The account {name} exists already. Choose another name.")
    log.info("account created: account=%s", name)
    return Account(*row)


async def new_setup_link(db: Database) -> str | None:
    """The token of a new setup link, unless there is an account."""
    token = mint("setup")
    stored = await db.fetchval(
        "INSERT INTO setup_links SELECT $1 WHERE NOT EXISTS (SELECT FROM accounts) RETURNING true",
        digest(token),
    )
    return token if stored else None


async def setup_link_is_open(db: Database, token: str) -> bool:
    return bool(await db.fetchval("SELECT true FROM setup_links WHERE hash = $1", digest(token)))


async def any_exist(db: Database) -> bool:
    return bool(await db.fetchval("SELECT EXISTS (SELECT FROM accounts)"))


async def every(db: Database) -> list[Account]:
    return [
        Account(*row) for row in await db.fetch(f"SELECT {COLUMNS} FROM accounts ORDER BY name")
    ]


async def named(db: Database, name: str) -> Account:
    row = await db.fetchrow(f"SELECT {COLUMNS} FROM accounts WHERE name_key = $1", _key(name))
    if not row:
        raise InvalidArgument(f"There is no account {name!r}. See chatd account list.")
    return Account(*row)


async def check_password(db: Database, name: str, password: str) -> str | None:
    """The account's password hash, if `password` is right."""
    stored: str | None = await db.fetchval(
        "SELECT password_hash FROM accounts WHERE name_key = $1", _key(name)
    )
    return stored if await passwords.matches(stored, password) else None


async def set_password(db: Database, account: Account, password: str, keep: str = "") -> None:
    """End every browser sign-in except the one whose credential is `keep`."""
    password_hash = await passwords.hash_password(password)
    async with db.transaction() as connection:
        await announce_access_change(connection, account.id)
        await connection.execute(
            # Never back, even if the clock is set back, since a restore keeps the later password.
            "UPDATE accounts SET password_hash = $2, "
            "password_set_at = greatest(password_set_at, now()) WHERE id = $1",
            account.id,
            password_hash,
        )
        await connection.execute(
            "DELETE FROM sign_ins WHERE account_id = $1 AND hash <> $2", account.id, keep
        )
    log.info("password changed: account=%s", account.name)


async def set_chat_enabled(db: Database, account: Account, enabled: bool) -> None:
    async with db.transaction() as connection:
        await announce_access_change(connection, account.id)
        await connection.execute(
            "UPDATE accounts SET chat_enabled = $2 WHERE id = $1", account.id, enabled
        )
    log.info("agent chat turned %s: account=%s", "on" if enabled else "off", account.name)


async def delete(db: Database, account: Account) -> None:
    for tries_left in reversed(range(DELETE_TRIES)):
        try:
            # No time limit: the whole chat goes with it.
            async with db.transaction(seconds=None) as connection:
                # The strongest lock first: holding a weaker one could deadlock with cleanup.
                await connection.execute(
                    "SELECT FROM accounts WHERE id = $1 FOR UPDATE", account.id
                )
                await announce_access_change(connection, account.id)
                await connection.execute("DELETE FROM accounts WHERE id = $1", account.id)
            break
        except TooSlow:
            if not tries_left:
                raise
    log.info("account deleted: account=%s", account.name)


def _is_name(name: str) -> bool:
    """Many scripts write vowels and tones as combining marks, which count as letters here."""
    rest = ("a" if unicodedata.category(c) in ("Mn", "Mc") else c for c in name[1:])
    return bool(NAME.fullmatch(name[:1] + "".join(rest)))


def _key(name: str) -> str:
    """What no account could be called gets a key that none has."""
    return unicodedata.normalize("NFKC", name).casefold() if _is_name(name) else ""
