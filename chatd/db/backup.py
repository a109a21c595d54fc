"""Writes a backup: chatd's tables, in pg_dump's custom format."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from chatd.db import dump_tools, migrate, ownership
from chatd.db.connecting import Direct, command_connection
from chatd.errors import CommandError


async def backup(url: str, target: Path, advice: str = "Choose another path.") -> None:
    """Write one consistent snapshot. An earlier file stays until the new one is whole."""
    async with command_connection(url) as connection:
        if migrate.is_everything(await migrate.pending(connection)):
            raise CommandError("this database holds no chatd data. Check database_url.")
        names = await migrate.names_in(connection)
        await _require_restorable(connection, names)
        only_ours = await _leaving_out_others(connection, names)
        # The oldest that will do, since a later one's file needs a later pg_restore.
        pg_dump = dump_tools.usable("pg_dump", connection)[0]
    arguments, environment = dump_tools.reaching(url)
    try:
        # Both are for this user alone.
        with tempfile.TemporaryDirectory(prefix=".chatd-", dir=target.parent) as folder:
            draft = Path(folder, "backup")
            draft.touch(mode=0o600)
            dump_tools.run(
                [pg_dump, "--format=custom", *only_ours, f"--file={draft}", *arguments],
                "the backup failed",
                env=environment,
            )
            draft.replace(target)
    except OSError as error:
        raise CommandError(f"cannot write {target}: {error.strerror}. {advice}") from None


async def _leaving_out_others(connection: Direct, names: Collection[str]) -> list[str]:
    """pg_dump cannot leave out a function or a type, so a restore passes over those."""
    schema = await connection.fetchval("SELECT quote_ident(current_schema)")
    others = await connection.fetch(
        f"SELECT target FROM ({ownership.IN_SCHEMA}) AS objects "
        f"WHERE class = 'pg_class'::regclass AND NOT {ownership.is_among(names)}"
    )
    return [f"--schema={schema}", *(f"--exclude-table={row[0]}" for row in others)]


async def _require_restorable(connection: Direct, names: Collection[str]) -> None:
    if await connection.fetchval(
        "SELECT relnamespace::regnamespace::text <> quote_ident(current_schema) "
        "FROM pg_class WHERE oid = 'accounts'::regclass"
    ):
        raise CommandError(
            "the backup would miss chatd's tables, because another schema comes before theirs in "
            "this user's search_path. Put theirs first."
        )
    if tie := await connection.fetchval(
        f"SELECT tie FROM ({ownership.ties(names)}) AS ties WHERE spoils_backups"
    ):
        raise CommandError(
            f"a backup would not restore, because {tie}, which is not chatd's. Drop the first, or "
            "back up the whole database with pg_dump."
        )
