"""Writes a backup: chatd's schema, in pg_dump's custom format."""

import tempfile
from pathlib import Path

from chatd.db import dump_tools, migrate
from chatd.db.connecting import Direct, command_connection
from chatd.errors import CommandError

# A restore could not drop these.
OWNED_BY_OTHERS = f"""
    SELECT name FROM ({dump_tools.SCHEMA_OBJECTS}) AS objects
    WHERE owner <> (SELECT relowner FROM pg_class WHERE oid = 'accounts'::regclass)
"""

# A restore into a new database could not make these: an index on an extension's operators, say,
# or a trigger that calls into another schema. Objects with an id below 16384 are built in.
LEANING_ON_OTHERS = """
    WITH members AS (
        SELECT objid FROM pg_depend WHERE deptype = 'e'
    ), of_extensions AS (
        TABLE members
        UNION
        SELECT objid FROM pg_depend WHERE deptype IN ('a', 'i') AND refobjid IN (TABLE members)
    )
    SELECT ours.type || ' ' || ours.identity, theirs.identity
    FROM pg_depend,
        pg_identify_object(classid, objid, 0) AS ours,
        pg_identify_object(refclassid, refobjid, 0) AS theirs
    WHERE deptype = 'n' AND refobjid >= 16384 AND objid NOT IN (TABLE of_extensions)
        AND strpos(' ' || ours.identity, ' ' || quote_ident(current_schema) || '.') > 0
        AND (theirs.schema <> quote_ident(current_schema) OR refobjid IN (TABLE members))
"""


async def backup(url: str, target: Path, advice: str = "Choose another path.") -> None:
    """Write one consistent snapshot. An earlier file stays until the new one is whole."""
    async with command_connection(url) as connection:
        if migrate.is_everything(await migrate.pending(connection)):
            raise CommandError("this database holds no chatd data. Check database_url.")
        await _require_restorable(connection)
        schema = await connection.fetchval("SELECT quote_ident(current_schema)")
        # The oldest that will do, since a later one's file needs a later pg_restore.
        pg_dump = dump_tools.usable("pg_dump", connection)[0]
    arguments, environment = dump_tools.reaching(url)
    try:
        # Both are for this user alone.
        with tempfile.TemporaryDirectory(prefix=".chatd-", dir=target.parent) as folder:
            draft = Path(folder, "backup")
            draft.touch(mode=0o600)
            dump_tools.run(
                [pg_dump, "--format=custom", f"--schema={schema}", f"--file={draft}", *arguments],
                "the backup failed",
                env=environment,
            )
            draft.replace(target)
    except OSError as error:
        raise CommandError(f"cannot write {target}: {error.strerror}. {advice}") from None


async def _require_restorable(connection: Direct) -> None:
    if await connection.fetchval(
        "SELECT relnamespace::regnamespace::text <> quote_ident(current_schema) "
        "FROM pg_class WHERE oid = 'accounts'::regclass"
    ):
        raise CommandError(
            "the backup would miss chatd's tables, because another schema comes before theirs in "
            "this user's search_path. Put theirs first."
        )
    if name := await connection.fetchval(OWNED_BY_OTHERS):
        raise CommandError(
            f"a backup would not restore, because {name} is in chatd's schema and has another "
            "owner. Move it to another schema, or give it to chatd's user."
        )
    if row := await connection.fetchrow(LEANING_ON_OTHERS):
        raise CommandError(
            f"a backup would not restore, because the {row[0]} needs {row[1]}, which is not "
            "chatd's. Drop it, or back up the whole database with pg_dump."
        )
