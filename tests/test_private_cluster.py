"""The private cluster on bad days: stale locks, lost shared memory, Ctrl-C and a full disk."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from chatd.db import cluster as clusters
from chatd.db.cluster import Cluster
from chatd.db.postmaster import SOCKET_NAME
from tests.support.agents import Agent
from tests.support.owners import PASSWORD
from tests.support.processes import CHATD, eventually, finish


def answers(cluster):
    with psycopg.connect(cluster.url) as connection:
        return connection.execute("SELECT true").fetchone()[0]


def processes_in(folder):
    """Every process of a cluster has it as its working directory, or among its arguments."""
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if str(folder / "postgres") in f"{process.info['cwd']} {process.info['cmdline']}"
    ]


def test_commits_reach_the_disk_on_macos():
    assert clusters.options("darwin")["wal_sync_method"] == "fsync_writethrough"
    assert "wal_sync_method" not in clusters.options("linux")


async def test_a_start_despite_locks_that_name_a_reused_process_id_or_nothing(folder):
    locks = [folder / "postgres/postmaster.pid", folder / f"postgres/{SOCKET_NAME}.lock"]
    with Cluster(folder) as cluster:
        assert answers(cluster)
        texts = [lock.read_text() for lock in locks]
    owner = (folder / "postgres").stat().st_uid

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=owner) as stranger:
        reused = ["{}\n{}".format(stranger.pid, text.partition("\n")[2]) for text in texts]
        for left_behind in (reused, ["", ""]):
            for lock, text in zip(locks, left_behind, strict=True):
                lock.write_text(text)
                os.chown(lock, owner, -1)
            with Cluster(folder) as cluster:
                assert answers(cluster)
        assert stranger.poll() is None


def test_a_logout_that_empties_shared_memory_does_no_harm(folder):
    with Cluster(folder) as cluster:
        with psycopg.connect(cluster.url) as connection:
            connection.execute("SELECT count(*) FROM pg_class")
            # What logind would delete of this cluster's.
            for mapping in psutil.Process(connection.info.backend_pid).memory_maps():
                if mapping.path.startswith("/dev/shm/PostgreSQL"):
                    Path(mapping.path).unlink()
        assert answers(cluster)


@pytest.mark.parametrize("during", ["initdb", "recovery"])
async def test_ctrl_c_while_postgresql_starts_leaves_nothing(chatd, folder, during):
    data = folder / "data"
    if during == "recovery":
        with Cluster(data):
            pass
        # A recovery that waits for ever for more of its log.
        (data / "postgres/standby.signal").touch()
        with (data / "postgres/postgresql.conf").open("a") as file:
            file.write("hot_standby = off\nrestore_command = 'sleep 600'\n")
    serve = await chatd.start("serve", "--listen=127.0.0.1:0", "--data-dir", data)
    await eventually(lambda: len(processes_in(data)) > 1)
    serve.send_signal(signal.SIGINT)
    assert (await finish(serve)).status == 130
    assert processes_in(data) == []
    assert not (data / "postgres.new").exists()


@pytest.fixture
def small_disk(folder):
    """An 80 MB file system in a mount namespace: the way in, and its path from inside and out."""
    disk = folder / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=80m,mode=755 tmpfs "$0" && echo mounted && exec cat'
    with (
        suppress(FileNotFoundError),
        subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, disk],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder,
    ):
        if holder.stdout.readline():
            yield (
                ["nsenter", f"--target={holder.pid}", "--mount"],
                disk,
                Path(f"/proc/{holder.pid}/root{disk}"),
            )
            return
    pytest.skip("this user cannot mount a file system")


async def test_a_full_disk_is_named_and_sends_resume_when_there_is_room(
    small_disk, serve, chatd, http
):
    enter, disk, from_outside = small_disk
    inside = {"command": [*enter, *CHATD]}
    chatd.env["CHATD_DATA_DIR"] = str(disk / "data")
    server = await serve(data_dir=disk / "data", **inside)
    await chatd.ok("account", "add", "a", "--password-stdin", stdin=PASSWORD, **inside)
    token = await chatd.ok("token", "create", "--account=a", "--label=a", **inside)
    agent = Agent(http, server.url, token.strip())
    await agent.send()
    assert (await agent.get("/healthz")).status == 200

    with (from_outside / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        for _ in range(80):
            filler.write(bytes(2**20))
    for answer in (
        await agent.get("/healthz"),
        await agent.post(session_name="a", body=os.urandom(8000).hex()),
    ):
        assert answer.error == (503, "cannot_write")
        assert "disk is full" in answer.json["message"]
    assert "disk is full" in (await chatd("doctor", **inside)).out
    assert len(await agent.history()) == 1

    (from_outside / "filler").unlink()
    assert await agent.send(os.urandom(8000).hex()) == 2
    assert (await agent.get("/healthz")).status == 200
    await asyncio.to_thread(server.stop)
