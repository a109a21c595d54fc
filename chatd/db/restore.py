"""Replaces chatd's objects with a backup's, in one transaction: a failure changes nothing."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from chatd.db import contents, dump_tools, listener, migrate, ownership, privileges, replaced
from chatd.db.connecting import APPLICATION_NAME, COMMAND_NAME, Direct, command_connection
from chatd.errors import CommandError

# What belongs to the server that made the backup, and may not exist on this one.
LEFT_OUT = ("owner", "tablespaces")
# pg_restore 17 and later begin with this, and earlier servers refuse it.
TOO_NEW = b"SET transaction_timeout = 0;\n"
UNTIE = "chatd did not make the first. Drop it, and make it again afterwards."

# The connections of running instances. Another program's, such as a backup's, is waited for.
INSTANCES = f"""
    pg_stat_activity WHERE datname = current_database() AND usename = current_user
    AND application_name IN ('{APPLICATION_NAME}', '{listener.APPLICATION_NAME}')
"""

BEGIN = """
BEGIN;
SET client_min_messages = error;
-- Running instances take these locks in other orders. Whoever is in the way is cut off and
-- reconnects, since a deadlock could choose the restore as its victim.
SET LOCAL lock_timeout = '100ms';
DO $$
DECLARE
    relation text;
    obstacle text;
BEGIN
    FOR relation IN
        SELECT target FROM ({ours}) AS objects WHERE kind IN ('TABLE', 'VIEW')
    LOOP
        LOOP
            BEGIN
                EXECUTE format('LOCK %s', relation);
                EXIT;
            EXCEPTION WHEN lock_not_available THEN
                PERFORM pg_stat_clear_snapshot();
                PERFORM pg_terminate_backend(pid) FROM {instances};
            END;
        END LOOP;
    END LOOP;
    SELECT tie INTO obstacle FROM ({ties}) AS ties;
    IF FOUND THEN
        RAISE '%. {untie}', obstacle;
    END IF;
END $$;
SET LOCAL lock_timeout = 0;
{save}
-- A sequence goes with its table.
SELECT format('DROP %s IF EXISTS %s CASCADE', kind, target)
FROM ({ours}) AS objects WHERE kind <> 'SEQUENCE' \\gexec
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
ANALYZE accounts, messages;
-- Their statements were planned for tables that are gone, and their waits must look again.
SELECT pg_stat_clear_snapshot();
SELECT pg_terminate_backend(pid) FROM {instances};
COMMIT;
"""


async def restore(url: str, source: Path, *, replace: bool) -> None:
    failure = f"{source} cannot be restored, and nothing was changed"
    with tempfile.NamedTemporaryFile("w") as selection:
        async with command_connection(url) as connection:
            # The newest, which reads every other's files, and the psql that knows its scripts.
            pg_restore = dump_tools.usable("pg_restore", connection)[-1]
            psql = dump_tools.usable("psql", connection)[-1]
            saved = contents.read(pg_restore, source, failure)
            Path(selection.name).write_text(saved.selection)
            only_ours = [f"--use-list={selection.name}", *(f"--no-{part}" for part in LEFT_OUT)]
            script: list[str | Path] = [pg_restore, *only_ours, "--file=-", "--", source]
            # A dry run, so that a bad file takes no lock and is not answered with "pass --replace".
            dump_tools.run(script, failure, stdout=subprocess.DEVNULL)
            names = await _names_to_replace(connection, saved)
            if taken := await connection.fetchval(
                f"SELECT target FROM ({ownership.objects(saved.names - names)}) AS objects"
            ):
                raise CommandError(
                    f"{failure}: {taken} is not chatd's, and the backup needs its name. "
                    "Rename it, or restore into a new database."
                )
            if not replace:
                await _require_unused(connection, names)
        if error := _load(psql, url, script, saved, names):
            raise CommandError(f"{failure}: {error}")


async def find_obstacle(url: str) -> str | None:
    """What would stop a restore over this database, and what to do about it."""
    async with command_connection(url) as connection:
        ties = ownership.ties(await migrate.names_in(connection))
        tie = await connection.fetchval(f"SELECT tie FROM ({ties}) AS ties")
    return f"{tie}. {UNTIE}" if tie else None


async def _names_to_replace(connection: Direct, saved: contents.Contents) -> frozenset[str]:
    has_lost_its_migrations = await connection.fetchval(
        "SELECT to_regclass('_yoyo_migration') IS NULL FROM pg_attribute "
        "WHERE attrelid = to_regclass('accounts') AND attname = 'latest_seq'"
    )
    return saved.names if has_lost_its_migrations else await migrate.names_in(connection)


def _load(
    psql: Path, url: str, script: list[str | Path], saved: contents.Contents, names: Collection[str]
) -> str | None:
    """Put the backup in place of the objects that have these names. Returns what went wrong."""
    arguments, environment = dump_tools.reaching(url)
    # Terse, because the context of an error quotes the row, and so a message.
    variables = ["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse", f"--set=schema={saved.schema}"]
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
            session.stdin.write(_begin(names).encode())
            loaded = _copy_script(script, session.stdin, errors)
        # Without its COMMIT, the transaction rolls back when psql's input ends.
        session.communicate(_finish(saved.names).encode() if loaded else b"")
        if session.returncode or not loaded:
            errors.seek(0)
            return errors.readline().strip() or "psql or pg_restore was ended"
    return None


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


def _begin(names: Collection[str]) -> str:
    return BEGIN.format(
        ours=ownership.objects(names),
        ties=ownership.ties(names),
        untie=UNTIE,
        save=replaced.SAVE,
        instances=INSTANCES,
    )


def _finish(names: Collection[str]) -> str:
    numbering = (migrate.FOLDER / "0006_numbering.sql").read_text()
    known = json.dumps(migrate.known())
    return FINISH.format(
        known=known,
        numbering=numbering,
        carry_over=replaced.CARRY_OVER,
        revoke=privileges.revoke(names),
        instances=INSTANCES,
    )


async def _require_unused(connection: Direct, names: Collection[str]) -> None:
    if await connection.fetchval(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND pid <> pg_backend_pid() AND usesysid IS NOT NULL AND application_name <> $1",
        COMMAND_NAME,
    ):
        raise CommandError("the database is in use. Stop every chatd on it, or pass --replace.")
    # A server that has only been started leaves tables with nothing in them.
    has_accounts = "accounts" in names and await connection.fetchval(
        "SELECT to_regclass('accounts')"
    )
    if has_accounts and await connection.fetchval("SELECT EXISTS (SELECT FROM accounts)"):
        raise CommandError("the database is not empty. Pass --replace to discard what it holds.")
