"""The servers under measurement, and the few moves that every measure is made of."""

import asyncio
import os
import statistics
import subprocess
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import psutil

from bench.peers import SHORT, Ntfy
from bench.wire import Line
from chatd.auth import connections
from chatd.common.names import fold
from chatd.db.pool import Database
from tests.support.owners import new_account
from tests.support.processes import Daemon, Postgres, eventually, free_port, open_folder

NO_LIMITS = {"send_rate_per_minute": 0, "max_waiters_per_account": 20_000}
NTFY_NO_LIMITS = [
    "--visitor-request-limit-exempt-hosts=127.0.0.1",
    "--visitor-request-limit-burst=100000000",
    "--visitor-subscription-limit=20000",
]


def scaled(amount):
    """Of the longest measures' rounds or seconds. BENCH_LENGTH=0.5 halves them."""
    return max(1, round(amount * float(os.environ.get("BENCH_LENGTH", "1"))))


class Site:
    """One chatd with a database of its own."""

    def __init__(self, daemon, db):
        self.daemon, self.db = daemon, db

    async def account(self, messages=0, age_days=0, body=SHORT, topics=20, names=8):
        """Return a token of a new account. Its messages are written straight into the tables."""
        account = self.last_account = await new_account(self.db)
        async with self.db.connection(seconds=None) as connection:
            await connection.execute(
                """
                WITH stored AS (
                    INSERT INTO messages SELECT $1, n, NULL, n, now() - make_interval(days => $3),
                        'topic-' || n % $6, 'agent-' || n % $7, '000000000000', NULL, $4, $5,
                        'agent-' || n % $7
                    FROM generate_series(1, $2::bigint) AS n
                )
                UPDATE accounts SET latest_seq = $2 WHERE id = $1
                """,
                *(account.id, messages, age_days, body, fold(body), topics, names),
            )
            if messages:
                await connection.execute("VACUUM ANALYZE")
                await connection.execute("CHECKPOINT")
        return await connections.create_static(self.db, account, "bench")


class Rig(AsyncExitStack):
    async def __aenter__(self):
        self.folder = self.enter_context(open_folder())
        self._postgres = self.enter_context(Postgres(self.folder / "data"))
        self._daemons = []
        return self

    async def chatd(self, **settings):
        url = self._postgres.new_database()
        daemon = self.enter_context(
            Daemon(self.folder, database_url=url, cleanup_interval_seconds=0, **settings)
        )
        self._daemons.append(daemon)
        return Site(daemon, await self.enter_async_context(Database(url)))

    def processor_seconds(self):
        """What PostgreSQL and each chatd have used so far. Other load hardly changes it."""
        postmaster = psutil.Process(self._postgres.postmaster().pid)
        daemons = [psutil.Process(daemon.process.pid) for daemon in self._daemons]
        seconds = 0
        for process in (*daemons, *postmaster.children(), postmaster):
            # One that has ended counts among its parent's children.
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    async def contenders(self, kinds, body):
        """Map a label to a maker of peers, for ntfy and for each way into one chatd."""
        port, site = free_port(), await self.chatd(**NO_LIMITS)
        (self.folder / "ntfy.yml").touch()
        options = [
            f"--listen-http=127.0.0.1:{port}",
            f"--cache-file={self.folder}/ntfy-{port}.db",
            "--log-level=error",
        ]
        ntfy = subprocess.Popen(
            ["ntfy", "serve", f"--config={self.folder}/ntfy.yml", *options, *NTFY_NO_LIMITS]
        )
        self.enter_context(ntfy)
        self.callback(ntfy.terminate)

        async def listening():
            with suppress(OSError):
                (await Line.open(port)).close()
                return True

        await eventually(listening)
        token = await site.account()
        ways = {kind.label: partial(kind, site.daemon.port, token, body) for kind in kinds}
        return {Ntfy.label: partial(Ntfy, port, body=body), **ways}


@asynccontextmanager
async def peers(make, count, **extras):
    opened = [await make(**extras).open() for _ in range(count)]
    try:
        yield opened
    finally:
        for peer in opened:
            peer.close()


async def timed(action):
    began = time.perf_counter()
    await action
    return (time.perf_counter() - began) * 1000


async def wake_times(make, waiters, rounds, settle):
    """Milliseconds from the start of each send until the last waiter has its answer."""
    times = []
    async with peers(make, 1 + waiters) as (sender, *others):
        seq = await sender.send()
        for _ in range(rounds):
            answers = [await peer.arm(seq, f"waiter-{n}") for n, peer in enumerate(others)]
            await asyncio.sleep(settle)
            began = time.perf_counter()
            sending = asyncio.ensure_future(sender.send())
            for answer in answers:
                await answer
            times.append((time.perf_counter() - began) * 1000)
            seq = await sending
    return times


async def times_during(event, action):
    """How long `action` takes, 200 times a second, until `event` is over. Also its result."""
    task, times = asyncio.ensure_future(event), []
    while not task.done():
        times.append(await timed(action()))
        await asyncio.sleep(0.005)
    return times, task.result()


def p99_against(during, usual):
    return f"p99 {p99(during):.2f} ms against {p99(usual):.2f} ms, {p99(during) / p99(usual):.1f}×"


def p99(samples):
    return statistics.quantiles(samples, n=100)[98]
