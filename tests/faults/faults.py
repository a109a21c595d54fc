"""The kinds of fault."""

import asyncio
import shutil
import signal
import time
from contextlib import suppress

import psutil

from chatd.auth import accounts
from chatd.errors import TEMPORARY
from tests.faults import stage as staging
from tests.faults.history import Rollback
from tests.support.processes import crash, eventually
from tests.support.standby import Standby

RETENTION_SECONDS = 10
# Well below the length of the waits that a stop must end, and enough for a busy machine.
STOP_SECONDS = 20


class Faults:
    """Each public method is one kind."""

    def __init__(self, choices, stage, account, log, team, places):
        self._choices = choices
        self._stage = stage
        self._account = account
        self._log = log
        self._team = team
        self._places = places
        self._history = log.history

    async def kill_instance(self):
        await self._choices.choice(self._stage.instances).restart(signal.SIGKILL)

    async def terminate_instance(self):
        instance, began = self._choices.choice(self._stage.instances), time.monotonic()
        status = await asyncio.to_thread(instance.stop)
        seconds = time.monotonic() - began
        if status or seconds > STOP_SECONDS:
            self._history.hangs.append(f"SIGTERM took {seconds:.1f} s, status {status}")
        await asyncio.to_thread(instance.start)

    async def kill_sleeper(self):
        self._choices.choice(self._team.followers).kill()

    async def rename_host(self):
        self._choices.choice(self._places.machines).rename()

    async def crash_postgresql(self):
        crash(self._stage.cluster)
        await self._stage.database_is_back()

    async def crash_backend(self):
        """PostgreSQL answers this by dropping every connection and recovering from its log."""
        pid = await self._patiently(lambda: self._stage.db.fetchval("SELECT pg_backend_pid()"))
        children = psutil.Process(self._stage.cluster.postmaster().pid).children()
        [backend] = [child for child in children if child.pid == pid]
        backend.kill()
        await self._stage.database_is_back()

    async def cut_listener(self):
        self._stage.proxy.cut(only_listeners=True)

    async def stall_listener(self):
        self._stage.proxy.stall(only_listeners=True)

    async def cut_database(self):
        self._stage.proxy.cut()

    async def fill_disk(self):
        await self._stage.fill(self._stage.disk, self._choices.uniform(1, 2))
        await self._stage.database_is_back()

    async def fill_keepers_disk(self):
        await self._stage.fill(self._stage.homes, self._choices.uniform(1, 3))

    async def restore_backup(self):
        """Under the running instances, a second or so after the backup."""
        copied = time.monotonic()
        await self._stage.shell.ok("backup", "backup")
        await asyncio.sleep(self._choices.uniform(0, 1))
        struck = time.monotonic()
        await self._stage.shell.ok("restore", "--replace", "backup")
        await self._rolled_back(copied, struck)

    async def promote_standby(self):
        """A real standby falls behind and is promoted, and then takes the primary's address."""
        await self._rolled_back(*await asyncio.to_thread(self._fail_over))

    async def clean_up(self):
        await self._patiently(
            lambda: self._stage.db.execute(
                "UPDATE messages SET created_at = '2000-01-01' "
                "WHERE account_id = $1 AND created_at < now() - make_interval(secs => $2)",
                self._account.id,
                RETENTION_SECONDS,
            )
        )
        self._history.expiry_cutoff = time.monotonic() - RETENTION_SECONDS
        await self._stage.shell.ok("cleanup")

    async def flip_switch(self):
        db = self._stage.db
        await self._patiently(lambda: accounts.set_chat_enabled(db, self._account, False))
        off = time.monotonic()
        await asyncio.sleep(0.3)
        self._history.chat_off.append((off, time.monotonic()))
        await self._patiently(lambda: accounts.set_chat_enabled(db, self._account, True))

    async def stop_reading_streams(self):
        """Until the next lull."""
        self._log.streams_reading.clear()

    def _fail_over(self):
        primary = self._stage.cluster
        with Standby(primary, self._stage.disk / "standby") as standby:
            copied = time.monotonic()
            standby.catch_up()
            standby.fall_behind()
            standby.promote()
        # This lock keeps the first instance from starting the old primary again.
        with primary._control():
            struck = time.monotonic()
            crash(primary)
            folder = primary.data_dir / "postgres"
            folder.rename(standby.data_dir / "old")
            (standby.data_dir / "postgres").rename(folder)
        shutil.rmtree(standby.data_dir, ignore_errors=True)
        return copied, struck

    async def _rolled_back(self, copied, struck):
        self._history.rollbacks.append(Rollback(copied, time.monotonic(), struck))
        await self._stage.database_is_back()
        # The highest number so far may be one that is gone, and that no reader will ever get.
        await asyncio.sleep(0.2)
        before = self._log.highest_acknowledged
        await eventually(lambda: self._log.highest_acknowledged > before, 60)

    async def _patiently(self, attempt):
        """The pool may still hold a connection that an earlier fault has broken."""
        for _ in range(20):
            with suppress(*TEMPORARY):
                return await attempt()
        return await attempt()


KINDS = sorted(
    name
    for name in vars(Faults)
    if not name.startswith("_") and (staging.HAS_OWN_DISK or not name.startswith("fill_"))
)
