"""One run of a hook. Clients wait for it, so it imports little and never calls the server."""

import errno
import fcntl
import json
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any, NoReturn

from chatd.agents import paths
from chatd.agents.clients.client import Client
from chatd.agents.events import Event, Kind, Reply
from chatd.errors import CommandError

# A keeper answers within two seconds of its start. Clients give up on a hook after ten.
ANSWER_SECONDS = 8
# For another hook to start a keeper, or for a keeper to end. Each takes at most one, unless it has
# been suspended.
PATIENCE_SECONDS = 2
# What a sleeping hook turns into, at a tenth of Python's memory. It passes the keeper's lines on
# and exits with the status in $1. If the keeper hangs up without a word, it exits 0.
SLEEPER = """
status=0
while IFS= read -r line; do printf '%s\\n' "$line" >&2; status=$1; done
exit $status
"""
# The client takes 2 for a wake. So does the launcher 75, since a broken chatd may exit with 2.
WAKE_FOR_CLIENT, WAKE_FOR_LAUNCHER = 2, 75


def read_input() -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if not sys.stdin.isatty() and isinstance(raw := json.loads(sys.stdin.buffer.read()), dict):
            return raw
    raise CommandError("a hook needs its client's JSON on stdin. chatd connect sets hooks up.")


def deliver(
    client: Client,
    pid: int,
    event: Event,
    is_headless: Callable[[], bool],
    show: Callable[[Reply], None],
) -> None:
    """Tell the keeper, which is started if there is none. A sleeper does not return."""
    os.chdir(paths.make_sessions_folder())
    if not (keeper := _reach(client, pid, event, is_headless)):
        return
    with keeper:
        if not (reply := _exchange(keeper, event)):
            return
        show(reply)
        if event.sleeps:
            _sleep(keeper, WAKE_FOR_CLIENT if len(set(event.parents)) == 1 else WAKE_FOR_LAUNCHER)
        if reply.for_model:
            # Only now does the keeper count it as told.
            with suppress(OSError):
                keeper.sendall(b"\n")


def end_keepers(client: Client) -> None:
    with suppress(FileNotFoundError), chdir(paths.sessions_folder()):
        for address in paths.socket_files(client.name):
            _end(address)


def _reach(
    client: Client, pid: int, event: Event, is_headless: Callable[[], bool]
) -> socket.socket | None:
    address = paths.socket_file(client.name, client.keeper_key(event, pid))
    if paths.successor_file(client.name, event.session).exists():
        event = event._replace(cleared=False)
    if event.cleared and client.keeper_key(event, pid) == event.session:
        # One that was started before this hook could not know whom it succeeds.
        _end(address)
    if (keeper := _connect(address)) or event.kind in (Kind.END, Kind.MUTED):
        return keeper
    # Clients run several hooks at once, and only one of them may start a keeper.
    lock = os.open(".", os.O_RDONLY)
    try:
        _wait_until(lambda: _takes(lock))
        if not (keeper := _connect(address)):
            _start_keeper(client, pid, event, address, is_headless())
        return keeper or _connect(address)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        # Another hook gave up on the lock at the same moment, and was first.
        return _connect(address)
    finally:
        os.close(lock)


def _takes(lock: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _wait_until(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.005)


def listen_at(address: Path | str) -> socket.socket:
    listening = socket.socket(socket.AF_UNIX)
    listening.bind(str(address))
    listening.listen()
    return listening


def _connect(address: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(ANSWER_SECONDS)
    try:
        # A keeper that has been stopped for long accepts no more.
        with suppress(BlockingIOError):
            connection.connect(str(address))
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return connection


def _start_keeper(client: Client, pid: int, event: Event, address: Path, is_headless: bool) -> None:
    import subprocess

    from chatd.agents.record import Options

    # Its settings may have come from another machine. This raises if it is not connected on this.
    Options.of(client.name)
    _sweep()
    inherits = _end_cleared_session(client, event) if event.cleared else None
    # The hook opens the socket, so that it can connect before the keeper is up.
    with listen_at(address) as listening, Path("keepers.log").open("a") as log:
        orders = {
            "client": client.name,
            "pid": pid,
            "socket": listening.fileno(),
            "headless": is_headless,
            "inherits": inherits,
        }
        # It shares no stream with the client, which would wait for those to close.
        subprocess.Popen(
            [sys.executable, "-P", "-m", "chatd.agents.keeper.process", json.dumps(orders)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            pass_fds=[listening.fileno()],
            start_new_session=True,
        )


def _sweep() -> None:
    """Keepers whose clients have gone give up their names now. Killed ones left a socket."""
    from chatd.agents.keeper import shortcuts

    for address in Path().glob("*.socket"):
        if keeper := _connect(address):
            keeper.close()
        else:
            address.unlink(missing_ok=True)
    _wait_until(lambda: not shortcuts.any_outlives_its_client())


def _end_cleared_session(client: Client, event: Event) -> str | None:
    """Where a client does not say which session was cleared, it is the folder's only one."""
    from chatd.agents.keeper.identity import Identity

    sessions = [address.suffixes[0][1:] for address in paths.socket_files(client.name)]
    here = [
        session
        for session in sessions
        if (known := Identity.load(client.name, session)) and known.folder == event.folder
    ]
    if len(here) != 1:
        return None
    _end(paths.socket_file(client.name, here[0]))
    return here[0]


def _end(address: Path) -> None:
    if keeper := _connect(address):
        with keeper:
            _exchange(keeper, Event(Kind.END, ""))


def _exchange(keeper: socket.socket, event: Event) -> Reply | None:
    """A keeper that is just ending gives no answer. The next hook starts another."""
    try:
        keeper.sendall(event.as_line())
        # Unbuffered, because a wake may follow at once, and belongs to the sleeper.
        with keeper.makefile("rb", buffering=0) as answer:
            return Reply(**json.loads(answer.readline()))
    except (OSError, ValueError):
        return None


def _sleep(keeper: socket.socket, status: int) -> NoReturn:
    keeper.settimeout(None)
    os.dup2(keeper.fileno(), sys.stdin.fileno())
    os.execv("/bin/sh", ["sh", "-c", SLEEPER, "chatd-sleeper", str(status)])
