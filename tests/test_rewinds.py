"""A database that goes back in time on the same timeline, as a disk or a Neon branch can."""

import asyncio
import shutil

import pytest

from chatd.db import cluster as clusters
from chatd.db.migrate import migrate
from chatd.db.pool import Database
from tests.support.agents import seqs
from tests.support.databases import load, sql
from tests.support.owners import new_agent
from tests.support.processes import ROOT, Postgres, eventually
from tests.support.proxy import Proxy

JUMPED = "the numbering has jumped"


class Disk:
    """A cluster whose files can be saved and put back. Each of the two restarts it."""

    def __init__(self, cluster):
        self.url = cluster.new_database()
        self._cluster = cluster
        self._live, self._saved = cluster.data_dir / "postgres", cluster.data_dir / "saved"

    async def save(self):
        await asyncio.to_thread(self._copy, self._live, self._saved)

    async def rewind(self):
        await asyncio.to_thread(self._copy, self._saved, self._live)

    def _copy(self, source, target):
        self._cluster.__exit__()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        for path in (target, *target.rglob("*")):
            self._cluster._user.hand_over(path)
        self._cluster.__enter__()


@pytest.fixture
async def disk(folder):
    with Postgres(folder / "database") as cluster:
        made = Disk(cluster)
        await migrate(made.url)
        yield made


async def agents_at(server, disk, http, count=1):
    async with Database(disk.url) as db:
        return [await new_agent(http, db, server) for _ in range(count)]


async def test_no_number_is_used_again_after_a_rewind(disk, serve, http):
    server = await serve(database_url=disk.url)
    agent, quiet = await agents_at(server, disk, http, 2)
    await agent.send_many(3)
    await disk.save()
    # A restart alone leaves no gap.
    assert [await agent.send(), await agent.send()] == [4, 5]
    wait = await agent.start_wait(after_seq=5)

    await disk.rewind()
    sent = sorted(await asyncio.gather(*(agent.send() for _ in range(8))))
    assert 1_000_005 < sent[0] < 2_000_000
    assert sent == list(range(sent[0], sent[0] + 8))
    assert seqs(await wait)[0] == sent[0]
    assert seqs(await agent.read(after_seq=0)) == [1, 2, 3, *sent]
    # It too may have lost messages, which another instance stored.
    assert await quiet.send() > 1_000_000
    assert server.log.count(JUMPED) == 1


async def test_a_rewind_to_before_several_jumps_passes_them_all(disk, serve, http, chatd):
    [agent] = await agents_at(await serve(database_url=disk.url), disk, http)
    await disk.save()
    await chatd.ok("backup", "saved", "--database-url", disk.url)
    for _ in range(3):
        await chatd.ok("restore", "saved", "--replace", "--database-url", disk.url)
    cursor = await agent.send()
    await disk.rewind()
    sent = await agent.send()
    assert seqs(await agent.read(after_seq=cursor)) == [sent]


@pytest.mark.parametrize("way", ["notification", "read", "wait"])
async def test_an_instance_minds_the_numbers_that_another_gave_out(disk, serve, http, way):
    async with Proxy(disk.url) as proxy:
        proxy.deaf = way != "notification"
        timers = {"chatd.chat.waiting.rooms.POLL_SECONDS": 0.2} if way == "wait" else None
        first, second = await asyncio.gather(
            serve(database_url=disk.url), serve(database_url=proxy.url, timers=timers)
        )
        agent, other = await agents_at(first, disk, http, 2)
        await disk.save()
        if way == "notification":
            await eventually(lambda: "listener reconnected" in second.log)
        wait = await (agent if way == "wait" else other).at(second).start_wait()
        assert await agent.send() == 1
        if way == "notification":
            # Notifications come in order, so this one's wake shows that the first has arrived.
            await other.send()
        if way == "read":
            assert seqs(await agent.at(second).read(after_seq=0)) == [1]
            await other.at(second).send()
        assert seqs(await wait) == [1]
        await asyncio.to_thread(first.stop)

        await disk.rewind()
        assert await agent.at(second).send() > 1_000_001
        await asyncio.to_thread(second.stop)


async def test_a_false_notification_cannot_use_the_numbers_up(disk, serve, http):
    server = await serve(database_url=disk.url)
    agent, other = await agents_at(server, disk, http, 2)
    wait = await other.start_wait()
    async with Database(disk.url) as db:
        await db.execute(f"NOTIFY chatd, '1 message {2**63}'")
    await other.send()
    await wait
    await disk.save()
    assert await agent.send() < 3_000_000


async def test_doctor_does_not_ask_for_fsync_on_neon(folder, chatd, monkeypatch):
    monkeypatch.setitem(clusters.OPTIONS, "fsync", "off")
    monkeypatch.setitem(clusters.OPTIONS, "neon.timeline_id", "70a96b36")
    with Postgres(folder / "database") as cluster:
        assert (
            "ok    durability: Neon" in (await chatd("doctor", "--database-url", cluster.url)).out
        )


async def test_a_restore_on_neon_is_noticed_with_no_server_running(postgres):
    url = postgres.new_database()
    name = await sql(url, "SELECT current_database()")

    async def counter_on(branch):
        await sql(url, f"ALTER DATABASE {name} SET neon.timeline_id = '{branch}'")
        await migrate(url)
        async with Database(url) as db:
            return await db.fetchval("SELECT max(latest_seq) FROM accounts")

    load(ROOT / "tests/fixtures/0.2.0.sql", url)
    await sql(url, "UPDATE numbering SET origin = database_origin()")
    before = await sql(url, "SELECT max(latest_seq) FROM accounts")
    assert await counter_on("first") == before
    assert await counter_on("second") > before + 1_000_000
