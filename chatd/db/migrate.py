"""Brings a database's schema up to this release, or says why it cannot be used as it is."""

import asyncio
import logging
import re
from importlib.resources import files

import psycopg

from chatd.db import functions, listener, ownership, privileges, urls
from chatd.db.connecting import Direct, command_connection
from chatd.errors import CommandError

log = logging.getLogger(__name__)

FOLDER = files("chatd.migrations")
OLDEST_POSTGRESQL = 14
# "chatd" in ASCII.
ADVISORY_LOCK = 0x6368617464


class SchemaIsNewer(CommandError):
    pass


def known() -> list[str]:
    found = (re.fullmatch(r"(\d{4}_\w+)\.(sql|py)", file.name) for file in FOLDER.iterdir())
    names = sorted(match[1] for match in found if match)
    if not names:
        raise CommandError(f"there are no migrations in {FOLDER}. Install chatd again.")
    return names


def is_everything(names: list[str]) -> bool:
    """Whether these migrations, pending or just applied, are those of a new database."""
    return names == known()


async def pending(connection: Direct) -> list[str]:
    """Name the migrations that the database lacks, and refuse one that chatd cannot use.

    This asks without yoyo, which writes to a database merely to open it.
    """
    major = connection.get_server_version().major
    if major < OLDEST_POSTGRESQL:
        raise CommandError(f"this is PostgreSQL {major}. Use {OLDEST_POSTGRESQL} or later.")
    # SQL_ASCII passes bytes through unchanged, so it holds any text too.
    encoding = await connection.fetchval("SHOW server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise CommandError(
            f"the database's encoding is {encoding}, which cannot hold every message. Create one "
            "with: createdb --encoding UTF8 --locale C --template template0 NAME"
        )
    applied = await _applied(connection)
    return [name for name in known() if name not in applied]


async def names_in(connection: Direct) -> frozenset[str]:
    """Of the objects that are chatd's, by the release that the database is at."""
    names = ownership.names_after(applied := await _applied(connection))
    # The first release has this table only once a restore has added it, with its function.
    if "0006_numbering" in applied or await connection.fetchval(
        "SELECT to_regproc('move_numbering')"
    ):
        return names
    return names - {"numbering"}


async def _applied(connection: Direct) -> set[str]:
    if not await connection.fetchval("SELECT to_regclass('_yoyo_migration')"):
        return set()
    applied = {row[0] for row in await connection.fetch("SELECT migration_id FROM _yoyo_migration")}
    if newer := applied.difference(known()):
        raise SchemaIsNewer(
            f"the database's schema is newer than this chatd (it has {max(newer)}). Upgrade chatd."
        )
    return applied


async def require_current(url: str, *, or_empty: bool = False) -> None:
    async with command_connection(url) as connection:
        names = await pending(connection)
    if is_everything(names):
        if not or_empty:
            raise CommandError(
                "this database holds no chatd data. Check database_url, or run chatd migrate."
            )
    elif names:
        raise CommandError(
            "the database's schema is older than this chatd. Use the server's own chatd, or "
            "upgrade: stop the server, run chatd backup FILE, then chatd migrate."
        )


async def migrate(url: str, *, despite_servers: bool = False) -> list[str]:
    """Apply all that is pending or none of it, and return the names.

    Even with nothing pending, this takes back what other roles have been granted since.
    """
    async with command_connection(url) as connection:
        if not (await pending(connection) or await privileges.holders(connection)):
            return []
        # yoyo's own lock is a row, which outlives a crash. This one ends with the connection.
        await connection.execute("SELECT pg_advisory_lock($1)", ADVISORY_LOCK)
        if names := await pending(connection):
            if not despite_servers:
                await _require_no_server(connection)
            await asyncio.to_thread(_apply, url)
        elif holders := await privileges.holders(connection):
            log.warning(
                "revoking privileges on chatd's tables and functions: %s", ", ".join(holders)
            )
            await connection.execute(privileges.revoke())
        return names


async def _require_no_server(connection: Direct) -> None:
    """A server that runs on a schema with something pending is from an earlier release."""
    if await connection.fetchval(
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = $1",
        listener.APPLICATION_NAME,
    ):
        raise CommandError(
            "an earlier chatd is serving this database, and would break on the new schema. Stop "
            "every instance of it, run chatd backup FILE, then try again."
        )


def _apply(url: str) -> None:
    # Imported here because most starts have nothing to apply.
    import yoyo

    migrations = yoyo.read_migrations(str(FOLDER)).filter(lambda each: each.id != "__init__")
    address = urls.as_url("postgresql+psycopg", urls.parameters(url) | {"client_encoding": "utf8"})
    try:
        with yoyo.get_backend(address) as backend:
            backend.break_lock()
            wanted = backend.to_apply(migrations)
            # apply_migrations() commits each one apart from its record. A crash in between would
            # leave a database that no release can start on.
            with backend.transaction():
                for migration in wanted:
                    migration.process_steps(backend, "apply")
                    backend.mark_one(migration)
                backend.connection.execute(functions.script())
                backend.connection.execute(privileges.revoke())
    except psycopg.Error as error:
        # Class 42 is a name that is taken, or a right that is missing.
        advice = (
            "Give chatd a database of its own, owned by the user that it connects as."
            if (error.sqlstate or "").startswith("42")
            else "Nothing was changed. See PostgreSQL's log."
        )
        reason = str(error).splitlines()[0]
        raise CommandError(f"cannot migrate {urls.describe(url)}: {reason}. {advice}") from None
