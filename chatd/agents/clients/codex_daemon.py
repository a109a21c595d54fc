"""Codex's daemon, which runs the threads of all its terminals."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, unix_connect

from chatd import __version__
from chatd.common.formats import Json

ANSWER_SECONDS = 10
# The daemon announces a new thread at once. This is for hooks that have since been trusted.
LOOK_SECONDS = 2


class Daemon:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self.call("initialize", clientInfo={"name": "chatd", "version": __version__})
        connection.send(json.dumps({"method": "initialized"}))

    def call(self, method: str, **params: object) -> Json:
        self._connection.send(json.dumps({"id": 0, "method": method, "params": params}))
        while "method" in (answer := json.loads(self._connection.recv(ANSWER_SECONDS))):
            pass
        if "error" in answer:
            raise Refused(answer["error"])
        return dict(answer["result"])

    def wait_for_news(self) -> None:
        with suppress(TimeoutError):
            self._connection.recv(LOOK_SECONDS)


class Refused(OSError):
    pass


@cache
def address() -> str:
    command = ["codex", "app-server", "daemon", "version"]
    done = subprocess.run(command, capture_output=True, check=True, timeout=ANSWER_SECONDS)
    return str(json.loads(done.stdout)["socketPath"])


def find_in_advance() -> None:
    """That takes longer than all the rest of a wake."""

    def find() -> None:
        with suppress(OSError), connected():
            pass

    threading.Thread(target=find, daemon=True).start()


@contextmanager
def connected() -> Iterator[Daemon]:
    """Whatever goes wrong is an OSError."""
    try:
        with unix_connect(address(), compression=None, max_size=None) as connection:
            yield Daemon(connection)
    except (WebSocketException, subprocess.SubprocessError, ValueError, KeyError) as error:
        raise OSError(error) from error


def wake(thread: str, text: str) -> None:
    """As a prompt. Some providers refuse a tool's output that no call asked for, for ever after."""
    with connected() as daemon:
        daemon.call("turn/start", threadId=thread, input=[{"type": "text", "text": text}])
