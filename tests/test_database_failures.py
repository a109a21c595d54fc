"""An outage, a refusal to write, a slow statement and a bug each look like what they are."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from unittest.mock import AsyncMock

import pytest

from chatd.auth import accounts
from chatd.db import pool
from chatd.db.migrate import migrate
from chatd.db.pool import POOL_SIZE, Database
from chatd.errors import CannotWrite, InternalError, TooSlow, Unavailable
from tests.support.processes import eventually


async def test_a_bug_is_logged_with_its_place_and_without_its_text(db, caplog):
    with pytest.raises(InternalError):
        await db.fetchval("SELECT $1::text::int", "a private word")
    with pytest.raises(InternalError):
        await accounts.set_chat_enabled(db, accounts.Account("private", "", True, 0, None), True)
    first, second = caplog.messages
    assert first.startswith("bug: InvalidTextRepresentationError 22P02 at ")
    assert "auth/accounts.py:" in second
    assert "private" not in caplog.text


async def test_a_bug_in_preparing_a_connection_is_no_outage_either(database_url, monkeypatch):
    monkeypatch.setattr(pool, "SESSION_SETTINGS", "SELECT no_such_function();")
    async with Database(database_url) as db:
        with pytest.raises(InternalError):
            await db.execute("SELECT 1")


async def test_a_slow_statement_is_not_an_outage(database_url, monkeypatch):
    monkeypatch.setattr(pool, "STATEMENT_SECONDS", 0.2)
    async with Database(database_url) as db:
        # A new connection's own query would be under that limit too.
        monkeypatch.setattr(db.numbering, "check", AsyncMock())
        async with db.connection(seconds=None) as connection:
            await connection.execute("SELECT pg_sleep(0.3)")
        await asyncio.sleep(0)
        with pytest.raises(TooSlow):
            await db.execute("SELECT pg_sleep(5)")


async def test_the_loser_of_a_deadlock_is_told_to_try_again(db):
    both = asyncio.Barrier(2)

    async def lock(first, second):
        async with db.transaction() as connection:
            await connection.execute("SET LOCAL deadlock_timeout = '50ms'")
            await connection.execute("SELECT pg_advisory_xact_lock($1)", first)
            await both.wait()
            await connection.execute("SELECT pg_advisory_xact_lock($1)", second)

    results = await asyncio.gather(lock(1, 2), lock(2, 1), return_exceptions=True)
    assert {type(result) for result in results} == {TooSlow, type(None)}


async def test_waiting_for_a_connection_takes_no_time_from_its_use(db, monkeypatch):
    loop = asyncio.get_running_loop()

    def let_pass(seconds):
        clock = loop.time
        monkeypatch.setattr(loop, "time", lambda: clock() + seconds)

    async def use():
        async with db.connection(1000) as connection:
            let_pass(600)
            return await connection.fetchval("SELECT true")

    async with AsyncExitStack() as held:
        for _ in range(POOL_SIZE - 1):
            await held.enter_async_context(db.connection(3600))
        async with db.connection(3600):
            waiting = asyncio.create_task(use())
            await asyncio.sleep(0)
            let_pass(600)
        assert await waiting


async def test_a_busy_pool_is_not_an_outage(db):
    async def borrow(seconds):
        async with db.connection(seconds):
            await asyncio.Event().wait()

    async with AsyncExitStack() as held:
        for _ in range(POOL_SIZE - 1):
            await held.enter_async_context(db.connection())
        async with db.connection():
            ahead, behind = asyncio.create_task(borrow(10)), asyncio.create_task(borrow(0.3))
            await asyncio.sleep(0)
        with pytest.raises(TooSlow):
            await behind
        ahead.cancel()


async def test_a_lost_connection_is_an_outage(proxy):
    async def cut_off():
        async with db.transaction() as connection:
            proxy.go_down()
            await eventually(lambda: not pool._is_open(connection))
            await connection.execute("SELECT 1")

    async with Database(proxy.url) as db:
        with pytest.raises(Unavailable):
            await cut_off()
        with pytest.raises(Unavailable):
            await db.execute("SELECT 1")


async def test_a_read_only_database_is_named_and_writes_resume_by_themselves(postgres, db):
    url = postgres.new_database()
    await migrate(url)
    name = url.split("@/")[1].split("?")[0]
    await db.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    async with Database(url) as frozen:
        assert await accounts.every(frozen) == []
        await eventually(lambda: not frozen._returning)
        with pytest.raises(CannotWrite, match="read-only"):
            await accounts.new_setup_link(frozen)
        await db.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        assert await accounts.new_setup_link(frozen)


async def test_a_cancel_that_comes_late_strikes_no_other_statement(proxy, db):
    @asynccontextmanager
    async def held_up(far):
        async with db.transaction(seconds=None) as connection:
            await connection.execute("SELECT pg_advisory_xact_lock(14)")
            task = asyncio.create_task(far.fetchval("SELECT 1 FROM pg_advisory_xact_lock(14)"))
            await eventually(lambda: db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            yield task

    proxy.cancels = []
    async with Database(proxy.url) as far:
        async with held_up(far) as first:
            first.cancel()
            await eventually(lambda: proxy.cancels)
        await eventually(lambda: first.done() and not far._returning)
        async with held_up(far) as later:
            await proxy.pass_on_cancels()
        assert await later == 1
