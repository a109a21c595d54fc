"""Two instances and their PostgreSQL, all on loopback.

The first instance keeps a private cluster. The second reaches that cluster through a proxy, as it
would an outside database.
"""

import asyncio
import os
import shutil
import subprocess
import time
from contextlib import AsyncExitStack, suppress

from chatd.db.cluster import Cluster
from chatd.db.pool import Database
from chatd.errors import TEMPORARY
from tests.support.processes import Daemon, Shell, eventually, open_folder
from tests.support.proxy import Proxy

SETTINGS = {"send_rate_per_minute": 0, "cleanup_interval_seconds": 0}
# Only root can mount a disk that can be filled without harm.
HAS_OWN_DISK = os.geteuid() == 0
DISK_BYTES = 4 * 2**30


class Stage(AsyncExitStack):
    async def __aenter__(self):
        try:
            await self._set_up()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def _set_up(self):
        self.folder = self.enter_context(open_folder())
        # PostgreSQL's, and that of the crew's hooks.
        self.disk, self.homes = self._new_disk("disk"), self._new_disk("homes")
        self.instances = []
        await self._serve(data_dir=self.disk / "data")
        with Cluster(self.disk / "data") as self.cluster:
            url = self.cluster.url
        self.proxy = await self.enter_async_context(Proxy(url))
        await self._serve(database_url=self.proxy.url)
        self.db = await self.enter_async_context(Database(url))
        self.shell = Shell(self.folder, CHATD_DATABASE_URL=url)
        self.push_async_callback(self.shell.close)

    def _new_disk(self, name):
        (disk := self.folder / name).mkdir()
        if HAS_OWN_DISK:
            options = f"size={DISK_BYTES},mode=755"
            subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", disk], check=True)
            self.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        return disk

    async def _serve(self, **database):
        instance = Daemon(self.folder, **database, **SETTINGS)
        # The first logs an error when a full disk keeps PostgreSQL from starting.
        instance.errors_expected = True
        self.instances.append(await asyncio.to_thread(self.enter_context, instance))

    async def fill(self, disk, seconds):
        def resize(size):
            subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)

        resize(shutil.disk_usage(disk).used + 2**26)
        # It also takes whatever is freed meanwhile.
        deadline = time.monotonic() + seconds
        with (disk / "filler").open("wb", buffering=0) as filler:
            while time.monotonic() < deadline:
                try:
                    filler.write(bytes(2**20))
                except OSError:
                    await asyncio.sleep(0.01)
        resize(DISK_BYTES)
        (disk / "filler").unlink()

    async def database_is_back(self):
        async def answers():
            with suppress(*TEMPORARY):
                return await self.db.fetchval("SELECT true") and self.cluster.postmaster()

        await asyncio.sleep(0.2)
        await eventually(answers, 120)
