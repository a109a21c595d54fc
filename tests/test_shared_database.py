"""A backup and a restore leave alone what another program keeps beside chatd's tables."""

import asyncio
import os
import subprocess

import pytest

from chatd.config import Settings
from chatd.db import ownership
from chatd.db.connecting import command_connection
from chatd.db.migrate import migrate, names_in
from chatd.errors import CommandError
from chatd.installation import data
from tests.support.databases import FIXTURES, LAST_BEHIND, dump_of, load, sql, tool

each_release = pytest.mark.parametrize(
    "release", [*FIXTURES, None], ids=lambda path: path.stem if path else "current"
)
NUMBERING = {"numbering", "database_origin()", "move_numbering()"}
OTHERS = """
    CREATE TYPE currency AS ENUM ('EUR');
    CREATE TABLE invoices (id serial PRIMARY KEY, note text, paid_in currency);
    CREATE INDEX ON invoices (note);
    CREATE TABLE "accounts old*" (invoice int REFERENCES invoices);
    CREATE FUNCTION pending(int) RETURNS int LANGUAGE sql AS 'SELECT 1';
    INSERT INTO invoices (note) VALUES ('a secret');
"""


async def run(url, script):
    async with command_connection(url) as connection:
        await connection.execute(script)


@pytest.fixture
async def url(postgres, chatd, release):
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    if release:
        load(release, url)
    else:
        await migrate(url)
    return url


@each_release
async def test_the_list_of_each_release_is_what_its_database_holds(url):
    async with command_connection(url) as connection:
        held = {row["name"] for row in await connection.fetch(ownership.IN_SCHEMA)}
        assert await names_in(connection) - NUMBERING == held - NUMBERING


@each_release
async def test_a_restore_neither_drops_nor_rewinds_nor_copies_them(url, chatd, postgres):
    await run(url, OTHERS)
    await chatd.ok("backup", "saved")
    dumped = subprocess.check_output([tool("pg_restore"), "-f-", chatd.home / "saved"])
    assert b"a secret" not in dumped
    # As earlier releases saved it.
    subprocess.run([tool("pg_dump"), "-Fc", "-f", chatd.home / "whole", url], check=True)
    await run(url, "INSERT INTO invoices DEFAULT VALUES; CREATE TABLE later ()")
    count = await sql(url, "SELECT count(*) FROM messages")

    for file in ("saved", "whole"):
        await chatd.ok("restore", file, "--replace")
        assert await sql(url, "SELECT count(*) FROM invoices, pending(0)") == 2
        assert await sql(url, "SELECT count(*) FROM later") == 0
        assert await sql(url, "SELECT count(*) FROM messages") == count

    await run(new := postgres.new_database(), "CREATE TABLE theirs ()")
    await chatd.ok("restore", "whole", "--database-url", new)
    names = f"SELECT array_agg(name) FROM ({ownership.IN_SCHEMA}) AS objects"
    assert set(await sql(new, names)) == {"theirs", *ownership.NAMES}


@each_release
@pytest.mark.parametrize("schema", ["public", '"Team Chat"'])
async def test_a_restore_brings_back_every_part_of_chatds_own(url, chatd, schema):
    if schema != "public":
        database = await sql(url, "SELECT current_database()")
        await run(url, f"ALTER SCHEMA public RENAME TO {schema}")
        await run(url, f"ALTER DATABASE {database} SET search_path = {schema}")
    parts = (
        "SELECT array_agg(pg_describe_object(classid, objid, 0)) FROM pg_depend WHERE deptype = 'a'"
    )
    before = {part for part in await sql(url, parts) if "pg_toast" not in part}
    await chatd.ok("backup", "saved")
    await chatd.ok("restore", "saved", "--replace", "--keep-schema")
    assert before <= set(await sql(url, parts))


@pytest.mark.parametrize("release", [None])
async def test_anothers_table_is_not_replaced_by_chatds_of_that_name(url, chatd, postgres):
    await chatd.ok("backup", "saved")
    await run(theirs := postgres.new_database(), "CREATE TABLE accounts AS SELECT 7")
    refusal = await chatd.fails("restore", "saved", "--replace", "--database-url", theirs)
    assert "public.accounts is not chatd's" in refusal
    assert await sql(theirs, "TABLE accounts") == 7


@pytest.mark.parametrize("release", [dump_of("0.3.0")], ids=lambda path: path.stem)
async def test_a_name_that_only_another_release_has_is_not_chatds(url, chatd):
    await chatd.ok("backup", "saved")
    await run(url, "CREATE TABLE questions AS SELECT 1; CREATE TABLE sessions AS SELECT 2")
    await chatd.ok("restore", "saved", "--replace", "--keep-schema")
    assert await sql(url, "SELECT (TABLE questions) + (TABLE sessions)") == 3


@pytest.mark.parametrize("release", [None])
@pytest.mark.parametrize(
    ("addition", "named"),
    [
        ("CREATE SCHEMA bi CREATE VIEW report AS SELECT seq FROM public.messages", "bi.report"),
        ("CREATE TABLE bills (account bigint REFERENCES accounts)", "on table bills"),
        ("CREATE TABLE moods (mood session_state)", "column mood of table moods"),
        (
            "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';"
            "CREATE TRIGGER audit AFTER DELETE ON accounts EXECUTE FUNCTION audit()",
            "trigger audit",
        ),
        ("CREATE PUBLICATION feed FOR TABLE messages", "publication feed"),
        ("CREATE STATISTICS mix ON seq, topic FROM messages", "statistics object mix"),
    ],
    ids=["view", "key", "type", "trigger", "publication", "statistics"],
)
async def test_one_that_depends_on_chatds_stops_a_restore(url, chatd, addition, named):
    await chatd.ok("backup", "saved")
    await run(url, f"{addition}; UPDATE cleanup_state SET finished_at = now()")
    refusal = await chatd.fails("restore", "saved", "--replace")
    assert (named in refusal, "nothing was changed" in refusal) == (True, True)
    assert await sql(url, "SELECT finished_at FROM cleanup_state")


@pytest.mark.parametrize("release", [LAST_BEHIND], ids=lambda path: path.stem)
async def test_an_upgrade_that_could_not_be_taken_back_is_not_begun(url, folder):
    await run(url, "CREATE VIEW report AS SELECT seq FROM messages")
    settings = Settings(database_url=url, data_dir=str(folder / "data"))

    def upgrade():
        with data.migrated(settings, print, is_upgrade=True):
            raise CommandError("the service did not start")

    with pytest.raises(CommandError, match="view report"):
        await asyncio.to_thread(upgrade)
    assert await asyncio.to_thread(data.is_behind, settings)


@each_release
async def test_a_table_of_chatds_with_another_owner_is_restored(url, chatd, release):
    role = f"other_{os.getpid()}_{FIXTURES.index(release) if release else 'current'}"
    await run(url, f"CREATE ROLE {role}; ALTER TABLE messages OWNER TO {role}; {OTHERS}")
    subprocess.run([tool("pg_dump"), "-Fc", "-f", chatd.home / "whole", url], check=True)
    count = await sql(url, "SELECT count(*) FROM messages")
    await chatd.ok("restore", "whole", "--replace")
    assert await sql(url, "SELECT count(*) FROM messages") == count


@pytest.mark.parametrize("release", [None])
@pytest.mark.parametrize("schema", ["public", "logs"])
async def test_anothers_trigger_is_left_out_of_a_backup(url, chatd, postgres, schema):
    triggers = "SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal"
    own = await sql(url, triggers)
    await run(
        url,
        f"CREATE SCHEMA logs; CREATE FUNCTION {schema}.audit() RETURNS trigger "
        "LANGUAGE plpgsql AS 'BEGIN END';"
        f"CREATE TRIGGER audit AFTER DELETE ON accounts EXECUTE FUNCTION {schema}.audit()",
    )
    await chatd.ok("backup", "saved")
    await chatd.ok("restore", "saved", "--database-url", new := postgres.new_database())
    assert await sql(new, triggers) == own


@pytest.mark.parametrize("release", [None])
async def test_a_backup_mends_a_database_that_has_lost_its_list_of_migrations(url, chatd):
    await chatd.ok("backup", "saved")
    await run(url, "DROP TABLE _yoyo_migration")
    await chatd.ok("restore", "saved", "--replace")
    assert await migrate(url) == []


@pytest.mark.parametrize("release", FIXTURES[:1], ids=lambda path: path.stem)
async def test_anothers_numbering_beside_the_first_release_stays(url, chatd):
    await chatd.ok("backup", "saved")
    await run(url, "CREATE TABLE numbering AS SELECT 7")
    assert "numbering is not chatd's" in await chatd.fails("restore", "saved", "--replace")
    assert await sql(url, "TABLE numbering") == 7
