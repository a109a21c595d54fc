"""Calling a keeper. Addresses are relative to the sessions' folder."""

import json
import socket
from contextlib import chdir, suppress
from pathlib import Path

from chatd.agents import paths
from chatd.agents.events import Event, Kind, Reply

# A keeper answers within two seconds of its start. Clients give up on a hook after ten.
ANSWER_SECONDS = 8
# A keeper echoes this, and does nothing else.
PING = b"\n"


def listen_at(address: Path | str) -> socket.socket:
    listening = socket.socket(socket.AF_UNIX)
    listening.bind(str(address))
    listening.listen()
    return listening


def connect(address: Path | str) -> socket.socket | None:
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


def exchange(keeper: socket.socket, event: Event) -> Reply | None:
    """A keeper that is just ending gives no answer. The next hook starts another."""
    try:
        keeper.sendall(event.as_line())
        # Unbuffered, because a wake may follow at once, and belongs to the sleeper.
        with keeper.makefile("rb", buffering=0) as answer:
            return Reply(**json.loads(answer.readline()))
    except (OSError, ValueError):
        return None


def answers(address: Path | str) -> bool:
    with suppress(OSError), chdir(paths.sessions_folder()):
        if keeper := connect(address):
            with keeper:
                keeper.sendall(PING)
                return keeper.recv(1) == PING
    return False


def end_keeper(address: Path | str) -> None:
    with suppress(FileNotFoundError), chdir(paths.sessions_folder()):
        if keeper := connect(address):
            with keeper:
                exchange(keeper, Event(Kind.END, ""))


def end_keepers(client: str) -> None:
    for file in paths.socket_files(client):
        end_keeper(file.name)
