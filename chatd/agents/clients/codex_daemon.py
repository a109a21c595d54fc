"""Codex's daemon, which runs the threads of all its terminals."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import urlsplit

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, unix_connect

from chatd import __version__
from chatd.agents import paths
from chatd.agents.install.settings import follow
from chatd.common.formats import Json

ANSWER_SECONDS = 10
# The daemon announces a new thread at once. This is for hooks that have since been trusted.
LOOK_SECONDS = 2


class Daemon:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._unloaded: set[str] = set()
        self.call("initialize", clientInfo={"name": "chatd", "version": __version__})
        connection.send(json.dumps({"method": "initialized"}))

    def call(self, method: str, **params: object) -> Json:
        self._connection.send(json.dumps({"id": 0, "method": method, "params": params}))
        while "method" in (answer := self._receive(ANSWER_SECONDS)):
            pass
        if "error" in answer:
            raise Refused(answer["error"])
        return dict(answer["result"])

    def loaded(self) -> set[str]:
        """The threads' ids, which begin with the time."""
        return set(self.call("thread/loaded/list")["data"])

    def users_thread(self, its_id: str) -> Json | None:
        """None for a subagent's, and for one that runs beside a conversation."""
        thread: Json = self.call("thread/read", threadId=its_id)["thread"]
        is_users = thread.get("threadSource") == "user" and not thread.get("parentThreadId")
        return thread if is_users and not thread["ephemeral"] else None

    def wait_for_news(self) -> None:
        with suppress(TimeoutError):
            self._receive(LOOK_SECONDS)

    def take_unloaded(self) -> set[str]:
        """The threads that it has unloaded since this was last asked."""
        unloaded, self._unloaded = self._unloaded, set()
        return unloaded

    def terminal_of(self, thread: str) -> int | None:
        """Each terminal gives its threads an MCP server, on a port of its own."""
        from chatd.agents.clients import running

        with suppress(Refused):
            asked = {"threadId": thread, "serverName": "codex_tui", "detail": "toolsAndAuthOnly"}
            for server in self.call("mcpServerStatus/list", **asked)["data"]:
                return running.listener("codex", urlsplit(server.get("httpOrigin") or "").port)
        return None

    def _receive(self, seconds: float) -> Json:
        message: Json = json.loads(self._connection.recv(seconds))
        if follow(message, ("params", "status", "type")) == "notLoaded":
            self._unloaded.add(message["params"]["threadId"])
        return message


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
        # After /new, a moment passes before the scout has told a keeper of the new thread.
        newer = (other for other in daemon.loaded() if other > thread)
        unknown = [other for other in newer if not paths.identity_file("codex", other).exists()]
        if any(_has_replaced(other, thread) for other in unknown):
            raise Refused("its terminal shows another thread")
        daemon.call("turn/start", threadId=thread, input=[{"type": "text", "text": text}])


def _has_replaced(other: str, thread: str) -> bool:
    """On a connection of its own, so that a terminal that does not answer fails no wake."""
    with suppress(OSError), connected() as daemon:
        if daemon.users_thread(other) and (terminal := daemon.terminal_of(other)):
            return terminal == daemon.terminal_of(thread)
    return False
