"""Real PostgreSQL clusters and real chatd processes."""

import asyncio
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg
import pytest

from chatd.db.cluster import Cluster

ROOT = Path(__file__).parents[2]
CHATD = (sys.executable, "-m", "chatd")
WITH_TIMERS = ROOT / "tests/support/timers.py"
# Variables of the user's own chatd, desktop and coding clients.
FOREIGN = (
    "CHATD_|XDG_|BROWSER|.*DISPLAY|CLAUDE|ANTHROPIC|CODEX|OPENAI|GEMINI|OPENCODE|COPILOT|PI_|QWEN"
)


def with_timers(timers):
    """chatd, with constants changed: {"chatd.chat.waiting.rooms.POLL_SECONDS": 3600}."""
    return sys.executable, "-P", WITH_TIMERS, json.dumps(timers)


@contextmanager
def open_folder():
    """A folder that PostgreSQL's user can reach, which pytest's own are not under root."""
    older = set(psutil.pids())
    with tempfile.TemporaryDirectory(prefix="chatd-test-", dir="/tmp") as name:
        Path(name).chmod(0o755)
        try:
            yield Path(name)
        finally:
            _end_processes_in(Path(name), older)


def _end_processes_in(folder, older):
    """A hook outlives its client, and would write into the folder while that is being deleted."""
    deadline, empty_looks = time.monotonic() + 60, 0
    # One look misses a process whose parent starts it and ends meanwhile.
    while empty_looks < 2:
        left = [each for pid in set(psutil.pids()) - older if (each := _living_in(folder, pid))]
        assert time.monotonic() < deadline, f"these do not end: {left}"
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        empty_looks = 0 if left else empty_looks + 1
        time.sleep(0.02 if left else 0)


def _living_in(folder, pid):
    """The process, if the folder holds its home or its working directory."""
    # On macOS, /tmp is a link.
    roots = (folder, folder.resolve())
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        places = (process.cwd(), process.environ().get("HOME"))
        if any(Path(place or "/").is_relative_to(root) for place in places for root in roots):
            return process
    return None


def free_port():
    """It is left in TIME_WAIT, so for a minute it goes only to a server that asks for it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


def program(name):
    """The path of a program that scripts/test installs. CI must not pass without it."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def environment(home, **variables):
    """Neither the user's own settings and sign-ins nor the machine's reach a command."""
    kept = {k: v for k, v in os.environ.items() if not re.match(FOREIGN, k)}
    return {**kept, "HOME": str(home), "CHATD_CONFIG": os.devnull, **variables}


class Postgres(Cluster):
    def new_database(self, options=""):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url.replace("@/postgres?", f"@/{name}?")


def crash(cluster):
    """kill -9 for a cluster that the caller set up, and for all of its processes."""
    postmaster = psutil.Process(cluster.postmaster().pid)
    for process in [postmaster, *postmaster.children()]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Daemon:
    """`chatd serve` on loopback. A restart keeps the port."""

    def __init__(self, folder, command=CHATD, env=None, timers=None, forks=None, **settings):
        self.settings = {"listen": "127.0.0.1:0", **settings}
        self.process = None
        # A test that provokes a bug sets this. Otherwise a logged error fails the test.
        self.errors_expected = False
        self._command = with_timers(timers) if timers else command
        self._forks, self._timers = forks, timers or {}
        self._folder = folder
        self._env = environment(folder, **env or {})
        self._log = folder / f"chatd-{secrets.token_hex(4)}.log"
        self._log.touch()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items()]
        earlier = len(self.log)
        self.process = self._spawn("serve", *flags)
        deadline = time.monotonic() + 60
        while not (ready := re.search(r"listening on (\S+:(\d+)),", self.log[earlier:])):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise RuntimeError(f"chatd did not start:\n{self.log[earlier:]}")
            time.sleep(0.02)
        self.settings["listen"], self.port = ready[1], int(ready[2])
        self.url = f"http://{ready[1]}"
        return self

    def _spawn(self, *arguments):
        place = {"env": self._env, "cwd": self._folder}
        if self._forks:
            script = [WITH_TIMERS, json.dumps(self._timers)]
            return self._forks.start([*script, *arguments], self._log, **place)
        with self._log.open("a") as log:
            return subprocess.Popen([*self._command, *arguments], stdout=log, stderr=log, **place)

    def stop(self, how=signal.SIGTERM):
        """Return the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            raise

    async def restart(self, how=signal.SIGTERM):
        await asyncio.to_thread(self.stop, how)
        await asyncio.to_thread(self.start)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        complaints = re.findall(r"(?m)^(?:\S+ (?:error|critical) |Traceback).*", self.log)
        assert self.errors_expected or not complaints, self.log[-4000:]


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Shell:
    """Runs `chatd` as a user with a home of their own would."""

    def __init__(self, home, **variables):
        self.home = home
        self.env = environment(home, **variables)
        self._started = []

    def without_clients(self):
        """Leave no coding client on the PATH, so that `chatd connect` runs none."""
        self.env["PATH"] = str(folder := self.home / "bin")
        folder.mkdir()
        for name in ("sh", "cat"):
            (folder / name).symlink_to(f"/bin/{name}")
        return self

    async def start(self, *arguments, command=CHATD, **variables):
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command,
            *map(str, arguments),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**self.env, **variables},
            cwd=self.home,
        )
        self._started.append(process)
        return process

    async def __call__(self, *arguments, stdin="", **options):
        return await finish(await self.start(*arguments, **options), stdin)

    async def ok(self, *arguments, **options):
        result = await self(*arguments, **options)
        assert result.status == 0, result.err
        return result.out

    async def fails(self, *arguments, **options):
        """Return the one line that the command failed with."""
        result = await self(*arguments, **options)
        assert result.status == 1, result
        [line] = result.err.splitlines()
        return line

    async def close(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()
            process.stdin.close()
            # Another task may be reading its output still.
            with suppress(RuntimeError):
                await process.communicate()


async def finish(process, stdin=""):
    data = stdin if isinstance(stdin, bytes) else stdin.encode()
    out, err = await asyncio.wait_for(process.communicate(data), 120)
    return Result(process.returncode, out.decode(), err.decode())


async def eventually(test, seconds=30):
    """Return the first true result of `test`, which may be async. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while True:
        result = test()
        if asyncio.iscoroutine(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.05)
