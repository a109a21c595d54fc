"""A session's link to the server: it joins, listens and reports, through any outage.

Each report has a revision, and each event says which one it takes account of. So an event that a
report has overtaken is dropped, and a report that was lost is sent again.
"""

import random
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from chatd.agents.keeper import machine
from chatd.agents.keeper.signals import Heard, Joined, Mail, Rejoin, Report, Signal
from chatd.client.api import Outage, Refusal, Server
from chatd.client.listening import Listener, Stream
from chatd.client.patience import LONGEST_PAUSE_SECONDS
from chatd.client.projects import project_of
from chatd.client.rendering import UNSAFE
from chatd.common.edits import Tree
from chatd.common.formats import Json
from chatd.errors import ChatDisabled, CommandError, InvalidArgument

# Only the user can mend a sign-in, and the server counts failed attempts.
REFUSED_SECONDS = 30.0
# A report is sent again if no event has taken account of it after this long.
ECHO_SECONDS = 3.0
# So many reports that this keeper did not make show that it has a twin. The number is drawn, so
# that one of the two finds that out first.
FOREIGN_REPORTS = range(4, 24)


class Link:
    """Call it with `lock` held. Its threads hold that to call back, and never for a request."""

    def __init__(
        self,
        lock: threading.Condition,
        new_server: Callable[[], Server],
        session: Json,
        wanted: Rejoin,
        handle: Callable[[Signal], object],
    ) -> None:
        """`session` holds the arguments of /chat/join that it does not choose itself."""
        # What only the user can mend, while it lasts.
        self._problem: CommandError | None = None
        self._lock, self._new_server, self._handle = lock, new_server, handle
        self._session, self._wanted, self._began_at = session, wanted, time.time()
        # Set while a stream is open.
        self._server: Server | None = None
        self._is_down = False
        # What the last attempt to open one met.
        self.failure = ""
        self._report: Json = {}
        # Its working tree. That is large, so it is sent only until the server has it.
        self._tree: Tree | None = None
        self._tree_id: str | None = None
        self.owes_tree = False
        self._revision = self._echoed = 0
        self._foreign_left = random.choice(FOREIGN_REPORTS)
        self.has_warned = False
        self._listener = Listener(self._open, self._heard, self._failed).start()
        threading.Thread(target=self._keep_reporting, daemon=True).start()

    def is_settled(self) -> bool:
        """Whether waiting would bring no fresher mail."""
        return self._is_down or self._echoed == self._revision > 0

    @property
    def untold_problem(self) -> CommandError | None:
        """The user hears of it once."""
        return None if self.has_warned else self._problem

    def report(self, report: Report) -> None:
        self._report |= {
            "state": report.state,
            "reason": report.reason,
            "in_turn": report.in_turn,
            "shown": report.shown,
            "greets": report.greets,
            "reminded": report.reminded,
            "overlaps": report.overlaps,
            "error": report.error,
            "silent_seconds": report.silent_seconds,
            "tellings": report.tellings,
            "folder": label(report.folder),
            "messages": [*self._report.get("messages", ()), *report.messages],
            **(report.exclusions or {}),
        }
        self._revise()

    def report_tree(self, tree: Tree | None) -> None:
        if tree:
            self._tree, self._tree_id, self.owes_tree = tree, secrets.token_hex(8), True
        self._revise()

    def retry_tree(self) -> None:
        if self.owes_tree and self._echoed == self._revision:
            self._revise()

    def rejoin(self, wanted: Rejoin) -> None:
        self._wanted, self._server = wanted, None
        self._revise()
        self._listener.reopen()

    def close(self, seconds: float) -> None:
        """Send the last evidence and say goodbye, for at most so long."""
        self._listener.close()
        self._revise()
        if server := self._server:
            values = self._values() | {"state": "offline", "ended": True, "tree": None}
            goodbye = threading.Thread(target=_post, args=[server, values], daemon=True)
            goodbye.start()
            goodbye.join(seconds)

    def _revise(self) -> None:
        self._revision += 1
        self._lock.notify_all()

    def _values(self) -> Json:
        own = {"holder": self._session["holder"], "revision": self._revision}
        tree = {"tree": self._tree if self.owes_tree else None, "tree_id": self._tree_id}
        return own | self._report | tree

    def _open(self) -> Stream:
        try:
            # It is made anew each time, in case the user has connected again.
            server = self._new_server()
            name = self._join(server)
            own = {"session_name": name, "holder": self._session["holder"]}
            stream = Stream(server, "/chat/session", own)
        except Outage as outage:
            self.failure = str(outage)
            self._set_down(None)
            raise
        with self._lock:
            if self._wanted == Rejoin(name, "remembered"):
                self._server, self._problem, self.has_warned = server, None, False
                self.failure = ""
                # Others may have edited while it counted as gone.
                self.report_tree(self._tree)
        return stream

    def _join(self, server: Server) -> str:
        if "project" not in self._session:
            # Here, since git may be slow and no hook waits long for this thread.
            self._session["project"] = project_of(Path(self._session["folder"]))
        with self._lock:
            wanted, report = self._wanted, self._values()
        if wanted.source == "passed":
            # Or what its model has just sent under that name would move there with its inbox.
            _post(server, report | {"tree": None})
        listed_at = time.time()
        values = {
            **self._session,
            "session_name": wanted.name,
            "source": wanted.source,
            "host": label(socket.gethostname()),
            "listed_at": listed_at,
            "running": machine.running(but=self._session["holder"]),
            "age_seconds": max(0, listed_at - self._began_at),
        }
        try:
            answer = server.post("/chat/join", values)
        except Refusal as refusal:
            if (refusal.code, wanted.source) != (InvalidArgument.code, "passed"):
                raise
            # The agent's own call under that name has failed too.
            answer = server.post("/chat/join", values | {"session_name": None})
        with self._lock:
            # Otherwise the listener is about to join again.
            if self._wanted is wanted:
                self._wanted = Rejoin(answer["session_name"], "remembered")
                holder = self._session["holder"] = answer["holder"]
                self._signal(Joined(answer["session_name"], answer["project"], holder=holder))
        return str(answer["session_name"])

    def _heard(self, event: Json | None) -> None:
        with self._lock:
            if not event:
                self._server = None
                self._signal(Heard(None))
            elif event["revision"] == self._revision:
                self._echoed, self._is_down = self._revision, False
                self._report["messages"] = []
                if self._tree_id == event["tree_id"]:
                    self.owes_tree = False
                elif self._tree and not self.owes_tree:
                    self.report_tree(self._tree)
                self._signal(Heard(Mail.parse(event)))
            elif self._echoed == self._revision or event["revision"] > self._revision:
                # A restore has undone the report, or a late one of an earlier keeper's has.
                self._foreign_left -= event["revision"] > self._revision
                self._revision = max(self._revision, event["revision"])
                self._revise()
                if not self._foreign_left:
                    self._leave_twin()

    def _leave_twin(self) -> None:
        """It runs on a clone that has the very same locks. With others, it is another session."""
        self._session["locks"] = secrets.token_hex(8)
        self._foreign_left = random.choice(FOREIGN_REPORTS)
        self.rejoin(self._wanted)

    def _failed(self, failure: Exception) -> None:
        if not isinstance(failure, CommandError):
            raise failure
        self.failure = str(failure)
        is_off = isinstance(failure, Refusal) and failure.code == ChatDisabled.code
        self._set_down(None if is_off else failure)
        time.sleep(LONGEST_PAUSE_SECONDS * random.uniform(0.5, 1) if is_off else REFUSED_SECONDS)

    def _set_down(self, problem: CommandError | None) -> None:
        with self._lock:
            self._server, self._is_down, self._problem = None, True, problem
            self._signal(Heard(None))

    def _signal(self, signal: Signal) -> None:
        if not self._listener.closed:
            self._handle(signal)
        self._lock.notify_all()

    def _keep_reporting(self) -> None:
        def is_due() -> object:
            return self._listener.closed or (self._server and not self._has_everything())

        while True:
            with self._lock:
                self._lock.wait_for(is_due)
                server, values = self._server, self._values()
                if not server or self._listener.closed:
                    return
            is_stored = _post(server, values)
            if values["tree"] and not is_stored:
                # No mail comes until a report is stored, so the tree waits for the next try.
                is_stored = _post(server, values | {"tree": None})
            with self._lock:
                self._is_down |= not is_stored
                self._lock.notify_all()
                self._lock.wait_for(partial(self._is_past, values["revision"]), ECHO_SECONDS)

    def _is_past(self, revision: int) -> bool:
        return self._revision > revision or self._has_everything()

    def _has_everything(self) -> bool:
        return self._echoed == self._revision and not self.owes_tree


def label(text: str) -> str:
    """On one line, as the server takes it."""
    return UNSAFE.sub(" ", text).replace("\t", " ")


def _post(server: Server, report: Json) -> bool:
    """But for its tree, what makes a report fail for long ends the stream too, and shows there."""
    with suppress(CommandError):
        server.post("/chat/session", report)
        return True
    return False
