"""Other roles of the database get nothing of chatd's, whatever its default privileges say."""

import asyncio
import secrets

import psycopg
import pytest

from chatd.db.migrate import migrate
from tests.support.databases import FIXTURES, load, sql

# Asked of PostgreSQL and not of chatd's list, so that a migration cannot add an object unnoticed.
OPEN = """
    SELECT ARRAY(
        SELECT relname::text FROM pg_class WHERE relnamespace = 'public'::regnamespace AND CASE
            WHEN relkind = 'S' THEN has_sequence_privilege(oid, 'USAGE, SELECT, UPDATE')
            WHEN relkind IN ('r', 'p', 'v', 'm') THEN
                has_any_column_privilege(oid, 'SELECT, INSERT, UPDATE, REFERENCES')
                OR has_table_privilege(oid, 'DELETE, TRUNCATE, TRIGGER')
        END
        UNION ALL
        SELECT proname FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND has_function_privilege(oid, 'EXECUTE')
    )
"""


@pytest.fixture
async def generous(postgres, chatd):
    """A database with default privileges like Supabase's. Gives its owner's URL and a guest's."""
    owner, guest = (f"{name} {secrets.token_hex(4)}" for name in ("owner", "guest"))
    for role in (owner, guest):
        await sql(postgres.url, f'CREATE ROLE "{role}" LOGIN')
    url = postgres.new_database(f'OWNER "{owner}"')
    urls = [url.replace("//chatd@", f"//{role.replace(' ', '%20')}@") for role in (owner, guest)]
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS"):
        await sql(urls[0], f'ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO "{guest}"')
    chatd.env["CHATD_DATABASE_URL"] = urls[0]
    return urls


async def test_a_new_database_is_closed_to_other_roles(generous, chatd):
    _, guest = generous
    await chatd.ok("account", "add", "ana", "--password-stdin", stdin="long enough")
    assert await sql(guest, OPEN) == [], "add these to CHANGES in chatd/db/ownership.py"
    with psycopg.connect(guest, autocommit=True) as connection:
        for statement in ("TABLE messages", "DELETE FROM accounts", "SELECT move_numbering()"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


@pytest.mark.parametrize("release", FIXTURES, ids=lambda path: path.stem)
async def test_an_upgrade_and_a_restore_close_what_an_earlier_release_left_open(
    generous, chatd, release
):
    url, guest = generous
    load(release, url)
    assert await sql(guest, "SELECT count(*) FROM messages")
    await chatd.ok("backup", "saved")
    for command in ("migrate", "restore saved --replace --keep-schema", "restore saved --replace"):
        await chatd.ok(*command.split())
        assert await sql(guest, OPEN) == []


async def test_a_start_takes_back_later_grants_and_leaves_other_tables_alone(
    generous, chatd, serve
):
    url, guest = generous
    await migrate(url)
    name = await sql(guest, "SELECT quote_ident(current_user)")
    await sql(url, "CREATE TABLE sessions (id serial)")
    await sql(url, f"GRANT ALL ON messages TO {name} WITH GRANT OPTION")
    await sql(guest, "GRANT SELECT ON messages TO PUBLIC")
    await sql(url, "GRANT SELECT (password_hash) ON accounts TO PUBLIC")
    assert f"FAIL  privileges: {name}, PUBLIC may use" in (await chatd("doctor")).out

    await asyncio.gather(serve(database_url=url), serve(database_url=url))
    assert sorted(await sql(guest, OPEN)) == ["sessions", "sessions_id_seq"]
    assert "ok    privileges" in (await chatd("doctor")).out


async def test_a_restore_opens_nothing_that_it_makes_again(generous, chatd):
    url, guest = generous
    await migrate(url)
    name = await sql(guest, "SELECT quote_ident(current_user)")
    await sql(url, "CREATE TABLE payroll (id serial)")
    await sql(url, "CREATE FUNCTION pay() RETURNS int LANGUAGE sql AS 'SELECT 1'")
    await sql(url, f"REVOKE ALL ON payroll, payroll_id_seq FROM {name}")
    await sql(url, f"REVOKE ALL ON FUNCTION pay FROM {name}, PUBLIC")
    await chatd.ok("backup", "saved")
    await sql(url, "CREATE TABLE later ()")

    await chatd.ok("restore", "saved", "--replace")
    assert await sql(guest, OPEN) == ["later"]


async def test_a_function_that_only_shares_a_name_is_left_alone(generous):
    url, guest = generous
    await sql(url, "CREATE FUNCTION pending(int) RETURNS int LANGUAGE sql AS 'SELECT 1'")
    await migrate(url)
    assert await sql(guest, OPEN) == ["pending"]
    assert await sql(guest, "SELECT pending(0)")
