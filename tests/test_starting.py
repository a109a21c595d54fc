"""Starting: the private cluster, migrations, and the one line that a failed start leaves."""

import asyncio
import os
import signal
import sys

import psutil
import pytest

from chatd.db import listener, migrate, programs
from chatd.db.cluster import Cluster
from chatd.db.connecting import connect
from chatd.db.pool import Database
from chatd.errors import CommandError
from tests.support.agents import Agent, seqs
from tests.support.owners import PASSWORD
from tests.support.processes import crash, eventually, free_port


async def first_agent(chatd, http, url):
    await chatd.ok("account", "add", "first", "--password-stdin", stdin=PASSWORD)
    token = await chatd.ok("token", "create", "--account", "first", "--label", "test")
    return Agent(http, url, token.strip())


@pytest.mark.parametrize("name", ["data", "a long, odd 'name' " * 7], ids=["plain", "odd"])
async def test_the_private_cluster_is_restarted_adopted_and_stopped(
    serve, chatd, http, folder, name
):
    cluster = Cluster(folder / name)
    chatd.env["CHATD_DATA_DIR"] = str(cluster.data_dir)
    server = await serve(data_dir=cluster.data_dir)
    agent = await first_agent(chatd, http, server.url)
    postgres = psutil.Process(cluster.postmaster().pid)
    assert postgres.uids().real != 0
    assert not postgres.net_connections("tcp")
    assert cluster.postmaster().socket_dir.stat().st_mode & 0o077 == 0

    wait = await agent.start_wait()
    crash(cluster)

    async def sent():
        return (await agent.post(session_name="a", body="b", idempotency_key="k")).status == 200

    await eventually(sent)
    assert seqs(await wait) == [1]

    running = cluster.postmaster()
    await server.restart(signal.SIGKILL)
    assert cluster.postmaster() == running
    assert await agent.send() == 2
    assert await asyncio.to_thread(server.stop) == 0
    assert not cluster.postmaster()


async def test_admin_commands_share_a_cluster_while_the_server_is_down(chatd, folder):
    chatd.env["CHATD_DATA_DIR"] = str(folder / "data")
    assert await chatd.ok("account", "list") == ""
    assert not (folder / "data").exists()
    adding = [chatd("account", "add", name, "--password-stdin", stdin=PASSWORD) for name in "abc"]
    results = await asyncio.gather(*adding)
    for result in results:
        assert result.status == 0
        assert result.err.endswith(f"chatd: used the private database in {folder}/data\n")
    assert sum("this database is new" in result.err for result in results) == 1
    assert not Cluster(folder / "data").postmaster()
    assert len((await chatd.ok("account", "list")).splitlines()) == 4


async def test_another_major_version_is_never_run_on_existing_data(chatd, folder):
    await chatd.ok("migrate", "--data-dir", folder / "data")
    (folder / "data/postgres/PG_VERSION").write_text("99\n")
    assert "PostgreSQL 99" in await chatd.fails("migrate", "--data-dir", folder / "data")


async def test_a_port_in_use(chatd, server, folder):
    line = await chatd.fails(
        "serve", f"--listen=127.0.0.1:{server.port}", "--data-dir", folder / "data"
    )
    assert "already in use" in line
    assert not (folder / "data").exists()


@pytest.mark.parametrize("port", [free_port(), "port"], ids=["unreachable", "malformed"])
async def test_a_database_that_cannot_be_reached(chatd, port):
    url = f"postgresql://me:hunter2@127.0.0.1:{port}/chatd"
    line = await chatd.fails("serve", "--listen=127.0.0.1:0", "--database-url", url)
    assert "database_url" in line
    assert "hunter2" not in line


async def test_missing_postgresql_programs(chatd, folder):
    hidden = "from chatd.db import programs; programs._folders = list; import chatd.__main__"
    arguments = ["serve", "--listen=127.0.0.1:0", "--data-dir", folder / "data"]
    line = await chatd.fails(*arguments, command=[sys.executable, "-c", hidden])
    assert "apt install postgresql, dnf install postgresql-server, brew install" in line


async def test_a_data_folder_that_postgresql_cannot_reach(chatd, folder):
    closed = folder / "closed"
    mode = 0o700 if os.geteuid() == 0 else 0o500
    closed.mkdir(mode)
    line = await chatd.fails("serve", "--listen=127.0.0.1:0", "--data-dir", closed / "data")
    assert "Set data_dir" in line
    assert closed.stat().st_mode & 0o777 == mode


async def test_listening_beyond_loopback_needs_a_public_url(chatd):
    # No server could start on this, so one that misses the refusal does not stay open.
    chatd.env["CHATD_DATA_DIR"] = "/dev/null/data"
    for listen in ("0.0.0.0:0", "127.0.0.1:0,0.0.0.0:0", "127.0.0.1:0,[::]:0"):
        assert "needs public_url" in await chatd.fails("serve", f"--listen={listen}")


async def test_a_stalled_cluster_does_not_stall_the_one_who_checks_on_it(folder):
    with Cluster(folder) as cluster:
        running = cluster.postmaster()
        os.kill(running.pid, signal.SIGSTOP)
        try:
            assert {cluster.postmaster() for _ in range(5000)} == {running}
        finally:
            os.kill(running.pid, signal.SIGCONT)


async def test_a_misspelt_setting(chatd, folder):
    (folder / "c.toml").write_text("lisen = '127.0.0.1:1'")
    assert "Did you mean listen?" in await chatd.fails("serve", "--config", "c.toml")
    assert "CHATD_RETENTION_DAYS?" in await chatd.fails("serve", CHATD_RETENTION="3")
    assert "(from --retention-days)" in await chatd.fails("serve", "--retention-days=soon")


def test_a_postgresql_from_pypi_is_passed_over(tmp_path, monkeypatch):
    copy = tmp_path / "site-packages/pg/bin/postgres"
    copy.parent.mkdir(parents=True)
    copy.write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 99.0'\n")
    copy.chmod(0o755)
    monkeypatch.setenv("PATH", str(copy.parent), prepend=os.pathsep)
    assert 99 not in programs.installed("postgres")


@pytest.mark.parametrize(
    "place",
    [
        "Applications/Postgres.app/Contents/Versions/99/bin",
        "opt/homebrew/opt/libpq/bin",
        "usr/local/opt/libpq@99/bin",
    ],
)
def test_programs_are_found_where_a_mac_has_them(tmp_path, monkeypatch, place):
    copy = tmp_path / place / "pg_dump"
    copy.parent.mkdir(parents=True)
    copy.write_text("#!/bin/sh\necho 'pg_dump (PostgreSQL) 99.0 (Homebrew)'\n")
    copy.chmod(0o755)
    moved = [f"{tmp_path.relative_to('/')}/{pattern}" for pattern in programs.USUAL_PLACES]
    monkeypatch.setattr(programs, "USUAL_PLACES", moved)
    assert programs.installed("pg_dump")[99] == copy


async def test_migrations_run_once_among_racers_and_despite_a_stale_lock(chatd, postgres):
    url = postgres.new_database()
    async with Database(url) as db:
        await db.execute(
            "CREATE TABLE yoyo_lock (locked int PRIMARY KEY, ctime timestamp, pid int)"
        )
        await db.execute("INSERT INTO yoyo_lock VALUES (1, now(), 1)")
        outputs = await asyncio.gather(
            *(chatd.ok("migrate", "--database-url", url) for _ in range(3))
        )
        assert "".join(outputs).count("Applied") == len(migrate.known())

        await db.execute("INSERT INTO _yoyo_migration VALUES ('x', '9999_future', now())")
    assert "Upgrade chatd" in await chatd.fails(
        "serve", "--listen=127.0.0.1:0", "--database-url", url
    )


async def test_a_schema_is_not_changed_under_an_earlier_server(postgres):
    url = postgres.new_database()
    earlier = await connect(url, listener.APPLICATION_NAME)
    try:
        with pytest.raises(CommandError, match="Stop every instance"):
            await migrate.migrate(url)
    finally:
        await earlier.close()


async def test_only_commands_that_may_make_a_database_do_and_they_say_so(chatd, postgres):
    chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    assert "no chatd data" in await chatd.fails("account", "list")
    assert "this database is new" in (await chatd("migrate")).err
    assert "this database is new" not in (await chatd("migrate")).err


async def test_a_migration_that_fails_leaves_nothing_behind(postgres):
    url = postgres.new_database()
    async with Database(url) as db:
        await db.execute("CREATE TABLE presence ()")
        with pytest.raises(CommandError, match="a database of its own"):
            await migrate.migrate(url)
        assert await db.fetchval("SELECT to_regclass('accounts')") is None


async def test_a_database_that_cannot_hold_every_script_is_refused(postgres):
    with pytest.raises(CommandError, match="LATIN1"):
        await migrate.migrate(postgres.new_database("TEMPLATE template0 ENCODING LATIN1"))
