"""A keeper's line to the server: it joins, listens and confirms, through any outage."""

import random
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from chatd.client.api import Outage, Refusal, Server
from chatd.client.listening import Stream
from chatd.client.patience import FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS
from chatd.common.formats import Json
from chatd.errors import ChatDisabled, CommandError

# Only the user can mend a sign-in, and the server counts failed attempts.
REFUSED_SECONDS = 30.0


class Wish(NamedTuple):
    """What the server should know of the session."""

    name: str
    exact: bool
    # The other arguments of /chat/listen.
    arguments: Json
    confirmed: int
    # Until it has first joined. A message is older than the session only if it is older than this.
    began_at: float | None


class Line:
    """Its threads hold `lock` while they call back, and never while they wait for the server."""

    def __init__(
        self,
        lock: threading.Condition,
        server: Callable[[], Server],
        wish: Callable[[], Wish | None],
        joined: Callable[[Json], None],
        heard: Callable[[Json | None], None],
    ) -> None:
        # What only the user can mend, while it lasts.
        self.problem: CommandError | None = None
        self._lock, self._new_server = lock, server
        self._wish, self._joined, self._heard = wish, joined, heard
        self._holder = secrets.token_hex(8)
        self._stream: Stream | None = None
        self._granted: Wish | None = None
        self._has_backlog = self._is_down = False
        threading.Thread(target=self._run, daemon=True).start()

    def is_settled(self) -> bool:
        """Whether waiting would bring no fresher backlog."""
        wish = self._wish()
        return not wish or self._is_down or (self._has_backlog and self._granted == wish)

    def start_over(self) -> None:
        """The client has resumed another session, which must join for itself."""
        self.close()
        self._stream = self._granted = None

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _run(self) -> None:
        pause, server = FIRST_PAUSE_SECONDS, None
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._wish() not in (None, self._granted))
                wish, granted = self._wish(), self._granted
            assert wish
            try:
                # After a failure it is made anew, in case the user has connected again.
                server = server or self._new_server()
                self._grant(server, wish, granted)
            except CommandError as error:
                passes = isinstance(error, Outage) or _is_chat_off(error)
                with self._lock:
                    self._is_down, self.problem = True, None if passes else error
                    self._lock.notify_all()
                time.sleep(pause * random.uniform(0.5, 1) if passes else REFUSED_SECONDS)
                pause, server = min(2 * pause, LONGEST_PAUSE_SECONDS), None
            else:
                pause = FIRST_PAUSE_SECONDS

    def _grant(self, server: Server, wish: Wish, granted: Wish | None) -> None:
        if not granted or granted.name != wish.name:
            # After an outage too, since another session may have taken the name meanwhile.
            request = {"session_name": wish.name, "holder": self._holder, "exact": wish.exact}
            age = wish.began_at and max(0, time.time() - wish.began_at)
            answer = server.post("/chat/join", {**request, "age_seconds": age})
            with self._lock:
                if not (newer := self._wish()) or newer.name != wish.name:
                    return
                self._joined(answer)
                wish, granted = self._wish() or wish, None
        if wish.confirmed > (granted.confirmed if granted else 0):
            server.post("/chat/seen", {"session_name": wish.name, "after_seq": wish.confirmed})
        arguments = {"session_name": wish.name, "holder": self._holder, **wish.arguments}
        stream = Stream(server, arguments)
        with self._lock:
            # The new stream is open before the old one closes, so the session never looks gone.
            self.close()
            self._stream, self._granted, self.problem = stream, wish, None
            self._has_backlog = self._is_down = False
        threading.Thread(target=self._relay, args=[stream], daemon=True).start()

    def _relay(self, stream: Stream) -> None:
        # Whatever ended the stream shows itself again when the next one is opened.
        with stream, suppress(CommandError):
            for backlog in stream:
                with self._lock:
                    if stream is self._stream:
                        self._has_backlog = True
                        self._heard(backlog)
        time.sleep(FIRST_PAUSE_SECONDS)
        with self._lock:
            if stream is self._stream:
                self._granted = None
                self._heard(None)


def _is_chat_off(error: CommandError) -> bool:
    return isinstance(error, Refusal) and error.code == ChatDisabled.code
