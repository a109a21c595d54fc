"""A real streaming standby of a private cluster, for failovers.

    with Postgres(folder / "a") as primary, Standby(primary, folder / "b") as standby:
        url = standby.either(primary.new_database())  # names both hosts
        standby.catch_up()
        standby.fall_behind()  # what commits from here on is lost
        crash(primary)
        standby.promote()

Every method blocks. For a second failover, make a `Standby` of the promoted one.
"""

import os
import subprocess
import time
from urllib.parse import quote

import psycopg

from chatd.db import postmaster
from tests.support.processes import Postgres


def ask(cluster, sql, *args):
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        cursor = connection.execute(sql, args)
        return cursor.fetchone()[0] if cursor.description else None


def until(test):
    deadline = time.monotonic() + 60
    while not test():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Standby(Postgres):
    def __init__(self, primary, data_dir):
        super().__init__(data_dir)
        self.primary = primary

    def _create(self, program):
        self._folder.mkdir(mode=0o700)
        self._user.hand_over(self._folder)
        flags = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        subprocess.run(
            [
                program.with_name("pg_basebackup"),
                *flags,
                f"--dbname={self.primary.url}",
                f"--pgdata={self._folder}",
            ],
            check=True,
            **self._user.process_options(),
        )
        # The primary's, which would pass for this server's own.
        (self._folder / f"{postmaster.SOCKET_NAME}.lock").unlink(missing_ok=True)

    def only(self, url):
        """`url`, which is of a database on the primary, with this server as its host."""
        return url.replace(host_of(self.primary), host_of(self))

    def either(self, url):
        return url.replace(host_of(self.primary), f"{host_of(self.primary)},{host_of(self)}")

    def catch_up(self):
        position = ask(self.primary, "SELECT pg_current_wal_flush_lsn()::text")
        until(lambda: ask(self, "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", position))

    def fall_behind(self):
        ask(self, "ALTER SYSTEM SET primary_conninfo = ''")
        ask(self, "SELECT pg_reload_conf()")
        until(lambda: not ask(self, "SELECT count(*) FROM pg_stat_wal_receiver"))

    def promote(self):
        assert ask(self, "SELECT pg_promote()")


def host_of(cluster):
    return quote(os.fspath(cluster._socket_dir))
