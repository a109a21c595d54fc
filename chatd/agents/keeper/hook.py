"""One run of a hook. Clients wait for it, so it imports little and never calls the server."""

import json
import os
import socket
import sys
from contextlib import suppress
from typing import Any, NoReturn

from chatd.agents import paths
from chatd.agents.clients.client import Client
from chatd.agents.events import Event
from chatd.agents.keeper import sockets
from chatd.errors import CommandError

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


def print_output(output: dict[str, Any]) -> None:
    if output:
        print(json.dumps(output), flush=True)


def deliver(client: Client, raw: dict[str, Any], pid: int, event: Event) -> None:
    """Tell the keeper, which is started if there is none. A sleeper does not return."""
    os.chdir(paths.make_sessions_folder())
    if not (keeper := _reach(client, raw, pid, event)):
        return
    with keeper:
        if not (reply := sockets.exchange(keeper, event)):
            return
        print_output(client.output(raw, event, reply))
        if event.sleeps:
            # The launcher would see that it works only once it ends.
            paths.failure_file(client.name, event.kind).unlink(missing_ok=True)
            _sleep(keeper, WAKE_FOR_CLIENT if len(set(event.parents)) == 1 else WAKE_FOR_LAUNCHER)
        if any(reply):
            # Only now does the keeper count it as told.
            with suppress(OSError):
                keeper.sendall(b"\n")


def _reach(client: Client, raw: dict[str, Any], pid: int, event: Event) -> socket.socket | None:
    terminal = client.terminal(raw, pid, event)
    address = paths.socket_file(client.name, client.keeper_key(raw, terminal, event))
    if (keeper := sockets.connect(address)) or not client.needs_keeper(terminal, event):
        return keeper
    from chatd.agents.cards import Host
    from chatd.agents.keeper.starting import start_keeper

    host = Host(client.name, pid, terminal, client.is_headless(raw, terminal or pid), str(address))
    return start_keeper(client, host, event)


def _sleep(keeper: socket.socket, status: int) -> NoReturn:
    keeper.settimeout(None)
    os.dup2(keeper.fileno(), sys.stdin.fileno())
    os.execv("/bin/sh", ["sh", "-c", SLEEPER, "chatd-sleeper", str(status)])
