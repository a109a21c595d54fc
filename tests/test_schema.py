"""The live SQL in chatd/db/functions/, and how it reaches a database."""

import shutil

import pytest

from chatd.db import functions, migrate
from chatd.db.backup import backup
from chatd.errors import CommandError
from tests.support.databases import FIXTURES, load, sql

DEFINITIONS = """
    SELECT array_agg(text ORDER BY text) FROM (
        SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'public'::regnamespace
        UNION ALL SELECT viewname || definition FROM pg_views WHERE schemaname = 'public'
    ) AS definitions (text)
"""


def test_the_last_migration_records_the_functions_as_they_are():
    [last] = migrate.FOLDER.glob(f"{migrate.known()[-1]}.*")
    line = f"functions: {functions.digest()}"
    assert line in last.read_text(), f"a new migration needs the comment '{line}'"


async def test_no_function_or_view_is_left_that_the_files_do_not_define(database_url):
    defined = functions.script()
    count = defined.count("REPLACE FUNCTION") + defined.count("REPLACE VIEW")
    assert len(await sql(database_url, DEFINITIONS)) == count


@pytest.mark.parametrize("release", FIXTURES, ids=lambda path: path.stem)
async def test_an_upgrade_gives_the_functions_of_a_new_database(postgres, database_url, release):
    load(release, url := postgres.new_database())
    await migrate.migrate(url)
    assert await sql(url, DEFINITIONS) == await sql(database_url, DEFINITIONS)


async def test_a_change_to_a_function_alone_is_a_new_schema(postgres, chatd, tmp_path, monkeypatch):
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    await migrate.migrate(url)
    await chatd.ok("backup", "earlier")
    script, last = functions.script(), migrate.known()[-1]
    with monkeypatch.context() as release:
        release.setattr(migrate, "FOLDER", shutil.copytree(migrate.FOLDER, tmp_path / "later"))
        (migrate.FOLDER / "9000_functions.sql").write_text(f"-- depends: {last}\n")
        release.setattr(functions, "script", lambda: f"{script} CREATE VIEW later AS SELECT 1 / a;")
        with pytest.raises(CommandError, match='"a" does not exist'):
            await migrate.migrate(url)
        release.setattr(functions, "script", lambda: f"{script} CREATE VIEW later AS SELECT 1;")
        assert await migrate.migrate(url) == ["9000_functions"]
        assert await sql(url, "TABLE later") == 1
        await backup(url, chatd.home / "later")
    assert "Upgrade chatd" in await chatd.fails("migrate")
    assert "Upgrade chatd" in await chatd.fails("restore", "earlier", "--replace")
    refusal = await chatd.fails("restore", "later", "--database-url", postgres.new_database())
    assert "not made by this chatd or an earlier one" in refusal
