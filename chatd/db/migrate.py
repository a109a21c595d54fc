"""Brings a database's schema up to this release."""

import asyncio
import re
from importlib.resources import files

from chatd.db.pool import Direct, command_connection
from chatd.db.urls import describe
from chatd.errors import CommandError

FOLDER = files("chatd.migrations")
OLDEST_POSTGRESQL = 14
# "chatd" in ASCII.
ADVISORY_LOCK = 0x6368617464


def known() -> list[str]:
    found = (re.fullmatch(r"(\d{4}_\w+)\.(sql|py)", file.name) for file in FOLDER.iterdir())
    names = sorted(match[1] for match in found if match)
    if not names:
        raise CommandError(f"there are no migrations in {FOLDER}. Install chatd again.")
    return names


async def pending(connection: Direct) -> list[str]:
    """Name the migrations that the database lacks, and refuse one that chatd cannot use."""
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
    applied = set()
    if await connection.fetchval("SELECT to_regclass('_yoyo_migration')"):
        applied = {
            row[0] for row in await connection.fetch("SELECT migration_id FROM _yoyo_migration")
        }
    if newer := applied.difference(known()):
        raise CommandError(
            f"the database's schema is newer than this chatd (it has {max(newer)}). Upgrade chatd."
        )
    return [name for name in known() if name not in applied]


async def migrate(url: str) -> list[str]:
    """Apply what is pending and return its names."""
    async with command_connection(url) as connection:
        if not await pending(connection):
            return []
        await connection.execute("SELECT pg_advisory_lock($1)", ADVISORY_LOCK)
        names = await pending(connection)
        await asyncio.to_thread(_apply, url, names)
        return names


def _apply(url: str, names: list[str]) -> None:
    # Imported here because most starts have nothing to apply.
    import psycopg
    import yoyo

    options = ("&" if "?" in url else "?") + "client_encoding=utf8"
    try:
        with yoyo.get_backend(f"postgresql+psycopg://{url.split('://', 1)[1]}{options}") as backend:
            # yoyo's lock is a row that outlives a crash. The advisory lock shows that it is stale.
            backend.break_lock()
            backend.ensure_internal_schema_updated()
            for migration in yoyo.read_migrations(str(FOLDER)):
                if migration.id in names:
                    # yoyo's own apply records a migration in a second transaction, and a crash
                    # between the two would leave a database that cannot start.
                    with backend.transaction():
                        migration.process_steps(backend, "apply")
                        backend.mark_one(migration)
    except psycopg.Error as error:
        raise CommandError(
            f"cannot migrate {describe(url)}: {str(error).splitlines()[0]}. "
            "chatd needs a database of its own, owned by the user that it connects as."
        ) from None
