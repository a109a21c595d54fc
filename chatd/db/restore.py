"""Replaces chatd's schema with a backup's, in one transaction: a failure changes nothing."""

import json
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from chatd.db import dump_tools, listener, migrate, privileges, replaced
from chatd.db.connecting import APPLICATION_NAME, COMMAND_NAME, Direct, command_connection
from chatd.errors import CommandError

# What belongs to the server that made the backup, and may not exist on this one.
LEFT_OUT = ("owner", "acl", "comments", "publications", "security-labels", "tablespaces")
# pg_restore 17 and later begin with this, and earlier servers refuse it.
TOO_NEW = b"SET transaction_timeout = 0;\n"

# The connections of running instances. Another program's, such as a backup's, is waited for.
INSTANCES = f"""
    pg_stat_activity WHERE datname = current_database() AND usename = current_user
    AND application_name IN ('{APPLICATION_NAME}', '{listener.APPLICATION_NAME}')
"""

BEGIN = f"""
BEGIN;
SET client_min_messages = error;
-- Running instances take these locks in other orders. Whoever is in the way is cut off and
-- reconnects, since a deadlock could choose the restore as its victim.
SET LOCAL lock_timeout = '100ms';
DO $$
DECLARE
    relation text;
BEGIN
    FOR relation IN
        SELECT name FROM ({dump_tools.SCHEMA_OBJECTS}) AS objects WHERE kind IN ('TABLE', 'VIEW')
    LOOP
        LOOP
            BEGIN
                EXECUTE format('LOCK %s', relation);
                EXIT;
            EXCEPTION WHEN lock_not_available THEN
                PERFORM pg_stat_clear_snapshot();
                PERFORM pg_terminate_backend(pid) FROM {INSTANCES};
            END;
        END LOOP;
    END LOOP;
END $$;
SET LOCAL lock_timeout = 0;
{replaced.SAVE}
SELECT format('DROP %s IF EXISTS %s CASCADE', kind, name)
FROM ({dump_tools.SCHEMA_OBJECTS}) AS objects \\gexec
{privileges.NOTE_EXISTING}
SELECT format('CREATE SCHEMA %I', :'schema')
WHERE NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = :'schema') \\gexec
"""

FINISH = """
RESET search_path;
DO $$ BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_tables WHERE schemaname = current_schema AND tablename = 'accounts'
    ) THEN
        RAISE 'its schema is not the first in this user''s search_path. Put it first';
    ELSIF EXISTS (SELECT FROM _yoyo_migration WHERE NOT '{known}'::jsonb ? migration_id) THEN
        RAISE 'it was not made by this chatd or an earlier one';
    END IF;
END $$;
SELECT to_regclass('numbering') IS NULL AS lacks_numbering \\gset
\\if :lacks_numbering
{numbering}
\\endif
UPDATE numbering SET origin = 'a backup';
SELECT move_numbering();
{carry_over}
{revoke}
-- Their statements were planned for tables that are gone, and their waits must look again.
SELECT pg_stat_clear_snapshot();
SELECT pg_terminate_backend(pid) FROM {instances};
COMMIT;
ANALYZE accounts, messages;
"""


async def restore(url: str, source: Path, *, replace: bool) -> None:
    failure = f"{source} cannot be restored, and nothing was changed"
    async with command_connection(url) as connection:
        # The newest, which reads every other's files, and the psql that knows its scripts.
        pg_restore = dump_tools.usable("pg_restore", connection)[-1]
        psql = dump_tools.usable("psql", connection)[-1]
        contents = dump_tools.run([pg_restore, "--list", "--", source], failure)
        if not (found := re.search(r"(?m)^[\d; ]+ TABLE (?!DATA )(.+) _yoyo_migration ", contents)):
            raise CommandError(f"{failure}: it is not a backup of chatd")
        # Earlier releases backed up the whole database, with others' schemas and extensions.
        only_ours = [f"--schema={found[1]}", *(f"--no-{part}" for part in LEFT_OUT)]
        script: list[str | Path] = [pg_restore, *only_ours, "--file=-", "--", source]
        # A dry run, so that a bad file takes no lock and is not answered with "pass --replace".
        dump_tools.run(script, failure, stdout=subprocess.DEVNULL)
        if not replace:
            await _require_unused(connection)

    arguments, environment = dump_tools.reaching(url)
    # Terse, because the context of an error quotes the row, and so a message.
    variables = ["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse", f"--set=schema={found[1]}"]
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [psql, "--no-psqlrc", *variables, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=environment,
        ) as session,
    ):
        assert session.stdin
        loaded = False
        with suppress(BrokenPipeError):
            session.stdin.write(BEGIN.encode())
            loaded = _copy_script(script, session.stdin, errors)
        # Without its COMMIT, the transaction rolls back when psql's input ends.
        session.communicate(_finish().encode() if loaded else b"")
        if session.returncode or not loaded:
            errors.seek(0)
            raise CommandError(f"{failure}: {errors.readline().strip()}")


def _copy_script(command: list[str | Path], target: IO[bytes], errors: IO[str]) -> bool:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as script:
        assert script.stdout
        # Only the head is filtered. Further on, such a line could be part of a message.
        for line in script.stdout:
            if line != TOO_NEW:
                target.write(line)
            if line.startswith(b"-- Name:"):
                break
        shutil.copyfileobj(script.stdout, target)
    return script.returncode == 0


def _finish() -> str:
    numbering = (migrate.FOLDER / "0006_numbering.sql").read_text()
    known = json.dumps(migrate.known())
    return FINISH.format(
        known=known,
        numbering=numbering,
        carry_over=replaced.CARRY_OVER,
        revoke=privileges.REVOKE_ON_NEW,
        instances=INSTANCES,
    )


async def _require_unused(connection: Direct) -> None:
    if await connection.fetchval(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND pid <> pg_backend_pid() AND usesysid IS NOT NULL AND application_name <> $1",
        COMMAND_NAME,
    ):
        raise CommandError("the database is in use. Stop every chatd on it, or pass --replace.")
    # A server that has only been started leaves tables with nothing in them.
    if await connection.fetchval(
        "SELECT to_regclass('_yoyo_migration') IS NOT NULL AND to_regclass('accounts') IS NOT NULL"
    ):
        filled = await connection.fetchval("SELECT EXISTS (SELECT FROM accounts)")
    else:
        filled = await connection.fetchval(f"SELECT EXISTS ({dump_tools.SCHEMA_OBJECTS})")
    if filled:
        raise CommandError("the database is not empty. Pass --replace to discard what it holds.")
