"""A promoted standby that was behind never uses a number again."""

import asyncio
from contextlib import ExitStack

import pytest

from chatd.db.migrate import migrate
from chatd.db.pool import Database
from tests.support.agents import seqs
from tests.support.owners import new_agent
from tests.support.processes import Postgres, crash, eventually
from tests.support.standby import Standby


@pytest.fixture
def pair(folder):
    with ExitStack() as stack:
        primary = stack.enter_context(Postgres(folder / "primary"))
        yield primary, stack.enter_context(Standby(primary, folder / "standby"))


async def test_an_old_cursor_hides_nothing_after_a_failover(pair, serve, http, chatd):
    primary, standby = pair
    url = primary.new_database()
    await migrate(url)
    # One instance knows both hosts. The other's single address comes to lead to the standby.
    address = primary.data_dir.with_name("address")
    address.symlink_to(primary.postmaster().socket_dir)
    moving = url.replace(str(primary.postmaster().socket_dir), str(address))
    servers = await asyncio.gather(
        serve(database_url=standby.either(url)), serve(database_url=moving)
    )
    async with Database(url) as db:
        first = await new_agent(http, db, servers[0])
    second = first.at(servers[1])
    await first.send_many(3)
    standby.catch_up()
    standby.fall_behind()
    await first.send_many(2)
    waits = [await each.start_wait(after_seq=5) for each in (first, second)]

    crash(primary)
    address.unlink()
    address.symlink_to(standby.postmaster().socket_dir)

    async def refused():
        return (await second.post(session_name="a", body="b")).error == (503, "cannot_write")

    await eventually(refused)
    assert "is a standby" in (await chatd("doctor", "--database-url", moving)).out
    standby.promote()

    sent = sorted(await asyncio.gather(*(each.send() for each in (first, second) * 4)))
    assert 1_000_003 < sent[0] < 2_000_000
    assert sent == list(range(sent[0], sent[0] + 8))
    for wait in waits:
        assert seqs(await wait)[0] == sent[0]
    for each in (first, second):
        assert seqs(await each.read(after_seq=5)) == sent
        assert seqs(await each.read(after_seq=0)) == [1, 2, 3, *sent]
    assert sum(server.log.count("the numbering has jumped") for server in servers) == 1
    for server in servers:
        await asyncio.to_thread(server.stop)
