"""The private PostgreSQL cluster in `data_dir`.

Any number of chatd processes may use it at once. The first one in starts it and the last one out
stops it. Two flocks, which a crash releases, arrange that: an exclusive one on its log while
starting or stopping, and a shared one on the cluster's folder for as long as a process uses it.
"""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import quote

from chatd.db import postmaster, programs
from chatd.db.cluster_user import ClusterUser
from chatd.db.postmaster import PORT, SOCKET_NAME, Postmaster
from chatd.errors import CommandError

# The shortest limit on a Unix socket's path, which is macOS's.
MAX_SOCKET_PATH = 103
# Time for crash recovery.
START_SECONDS = 120
# After a crash, the old server's processes block a new one for a moment.
RETRY_SECONDS = 5
# By now, a server that someone else has just started would have opened its socket.
STALE_SECONDS = 1
# chatd as a whole exits within five seconds.
STOP_SECONDS = 1.5
# One file of PostgreSQL's log of writes, without which it cannot go on.
WAL_FILE_BYTES = 16 * 2**20

OPTIONS: dict[str, object] = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "synchronous_commit": "on",
    # The default lives in /dev/shm, where logind deletes a user's files at logout.
    "dynamic_shared_memory_type": "mmap",
    # Statements, their parameters and the text of errors can all hold a message body.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_parameter_max_length": 0,
    "log_checkpoints": "off",
}


def options(platform: str) -> dict[str, object]:
    # On macOS, a plain fsync leaves a commit in the drive's cache.
    return OPTIONS | ({"wal_sync_method": "fsync_writethrough"} if platform == "darwin" else {})


def disk_is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < WAL_FILE_BYTES
    return False


class Cluster:
    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self._folder = data_dir / "postgres"
        self._log = data_dir / "postgres.log"
        self._child: subprocess.Popen[bytes] | None = None
        self.is_new = False
        self._leaving = False

    def exists(self) -> bool:
        return os.access(self._folder, os.F_OK)

    def is_chatds(self) -> bool:
        """Whether chatd was the last to start it. PostgreSQL records the options of each start."""
        with suppress(OSError):
            recorded = (self._folder / "postmaster.opts").read_text(errors="replace")
            return '"--unix_socket_permissions=0700"' in recorded
        return False

    def major_version(self) -> int | None:
        """Of the PostgreSQL that the data belongs to, if there is any."""
        with suppress(FileNotFoundError):
            return int((self._folder / "PG_VERSION").read_text())
        return None

    @property
    def url(self) -> str:
        return f"postgresql://chatd@/postgres?host={quote(str(self._socket_dir))}&port={PORT}"

    def __enter__(self) -> Self:
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            program = self._choose_program()
            with self._control():
                if not self.exists():
                    self._create(program.with_name("initdb"))
                running = self.postmaster()
                self._socket_dir = running.socket_dir if running else self._choose_socket_dir()
                try:
                    self._start(program)
                    self._use = os.open(self._folder, os.O_RDONLY)
                    fcntl.flock(self._use, fcntl.LOCK_SH)
                except BaseException:
                    # Ctrl-C, most likely. Nobody else would stop what this process started.
                    if self._child:
                        self._stop()
                    raise
        except OSError as error:
            raise CommandError(
                f"cannot use {error.filename or self.data_dir}: {error.strerror}. Set data_dir to "
                "a folder that this user may write to."
            ) from None
        return self

    def __exit__(self, *_: object) -> None:
        with self._control(), suppress(BlockingIOError):
            try:
                fcntl.flock(self._use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._stop()
            finally:
                os.close(self._use)

    @contextmanager
    def unused(self) -> Iterator[None]:
        """Keep every chatd from it, or raise if one is using it."""
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        except BlockingIOError:
            raise CommandError(
                f"a chatd is using the data in {self.data_dir}. Stop it, and try again."
            ) from None
        finally:
            os.close(folder)

    def delete(self) -> None:
        """Unless a chatd is using it. A server that a killed one left behind is stopped first."""
        try:
            with self._control(), self.unused():
                if running := self.postmaster():
                    self._socket_dir = running.socket_dir
                    self._stop()
                shutil.rmtree(self._folder)
                self._log.unlink(missing_ok=True)
        except OSError as error:
            raise CommandError(
                f"cannot delete {self._folder}: {error.strerror or error}. Delete it yourself."
            ) from None

    async def revive(self) -> None:
        """Start the server again. Cancelling gives up the wait, so that chatd can still exit."""
        try:
            await asyncio.to_thread(self._revive)
        except asyncio.CancelledError:
            self._leaving = True
            raise

    def _revive(self) -> None:
        with self._control():
            # A package manager may have moved it since the last start.
            self._start(self._choose_program())

    def postmaster(self) -> Postmaster | None:
        return postmaster.ready(self._folder)

    @contextmanager
    def _control(self) -> Iterator[None]:
        """Not on `data_dir` itself: on macOS that holds the sign-ins, and is locked for them."""
        with self._opened_log() as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _opened_log(self) -> Iterator[int]:
        log = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        try:
            self._user.hand_over(self._log)
            yield log
        finally:
            os.close(log)

    @cached_property
    def _user(self) -> ClusterUser:
        return ClusterUser(self._folder)

    def _choose_program(self) -> Path:
        versions = programs.installed("postgres")
        if major := self.major_version():
            if major not in versions:
                raise CommandError(
                    f"the data in {self.data_dir} belongs to PostgreSQL {major}, which is not "
                    "installed. Install that version. To leave it, run chatd backup with it, then "
                    "chatd restore with a new data_dir."
                )
            return versions[major]
        if not versions:
            raise CommandError(
                f"PostgreSQL's server programs (version 14 or later) are missing. "
                f"{programs.HOW_TO_INSTALL}, or set database_url."
            )
        return versions[max(versions)]

    def _create(self, program: Path) -> None:
        """Build the cluster under another name, so that an interrupted start leaves no half."""
        draft = self.data_dir / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        self._user.hand_over(draft)
        flags = ["--username=chatd", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        with subprocess.Popen(
            [program, *flags, "--data-checksums", draft],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            **self._user.process_options(),
        ) as initdb:
            try:
                reason = " ".join(initdb.communicate()[1].split())
                if initdb.returncode:
                    raise CommandError(f"initdb failed in {self.data_dir}: {reason}")
                draft.rename(self._folder)
            finally:
                # Asked to stop, initdb ends its own processes first.
                initdb.terminate()
                initdb.wait()
                shutil.rmtree(draft, ignore_errors=True)
        self.is_new = True

    def _choose_socket_dir(self) -> Path:
        path = bytes(self._folder / SOCKET_NAME)
        # In a URL, a comma would part two hosts.
        if len(path) <= MAX_SOCKET_PATH and b"," not in path:
            return self._folder
        folder = Path(tempfile.mkdtemp(prefix="chatd-", dir="/tmp"))
        self._user.hand_over(folder)
        return folder

    def _start(self, program: Path) -> None:
        began = time.monotonic()
        while not (self.postmaster() or self._leaving):
            elapsed = time.monotonic() - began
            gone = self._child is None or self._child.poll() is not None
            if elapsed > (RETRY_SECONDS if gone else START_SECONDS):
                advice = (
                    f"The disk is full: make room in {self.data_dir}."
                    if disk_is_full(self.data_dir)
                    else f"See {self._log}."
                )
                raise CommandError(f"the private PostgreSQL did not start. {advice}")
            if gone:
                if elapsed > STALE_SECONDS:
                    postmaster.remove_stale_locks(self._folder, self._socket_dir)
                self._child = self._spawn(program)
            time.sleep(0.05)

    def _spawn(self, program: Path) -> subprocess.Popen[bytes]:
        quoted = '"{}"'.format(str(self._socket_dir).replace('"', '""'))
        chosen = options(sys.platform) | {"unix_socket_directories": quoted}
        with self._opened_log() as log:
            # In a session of its own, so that Ctrl-C reaches chatd first.
            return subprocess.Popen(
                [program, "-D", self._folder, *(f"--{k}={v}" for k, v in chosen.items())],
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._user.process_options(),
            )

    def _stop(self) -> None:
        """Ask for a fast shutdown, then for an immediate one. Neither loses a commit."""
        if running := self.postmaster():
            for how in (signal.SIGINT, signal.SIGQUIT):
                with suppress(ProcessLookupError):
                    os.kill(running.pid, how)
                if self._stopped_within(STOP_SECONDS):
                    break
        elif self._child:
            self._child.send_signal(signal.SIGQUIT)
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(STOP_SECONDS)
        if self._socket_dir != self._folder:
            shutil.rmtree(self._socket_dir, ignore_errors=True)

    def _stopped_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (self._folder / "postmaster.pid").exists():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True
