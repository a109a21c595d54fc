"""When a session's working tree is scanned. That happens on a thread, never in a hook."""

import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum, auto
from functools import lru_cache
from pathlib import Path

from chatd.agents.edits.calls import Call
from chatd.agents.edits.scanner import Scanner
from chatd.agents.edits.writes import Made
from chatd.client.git import root_of
from chatd.common.edits import Tree

# Scans may take this much of a core, and save it up for a burst of so many seconds.
SHARE, BURST_SECONDS = 0.04, 1.5
# How often it looks for what was changed with no tool call, or waits for its share.
LOOK_SECONDS = 1.0
# No hook waits for a tree whose scan takes longer than this.
QUICK_SECONDS = 1.0
# Of the calls that await a scan.
MAX_CALLS = 200
# Of the trees that it has worked in, and of the names that it has claimed under.
MAX_TREES, MAX_CLAIMANTS = 4, 20


class Need(IntEnum):
    NONE = auto()
    # Something may have changed. This leaves half of the burst to the next kind.
    SOME_TIME = auto()
    # A call has most likely changed something.
    SOON = auto()
    # A hook is waiting.
    NOW = auto()


class Follower:
    """Call it with `lock` held. Its thread holds that to call `report`, and never for git."""

    def __init__(
        self, lock: threading.Condition, home: Path, machine: str, report: Callable[[Tree], None]
    ) -> None:
        self._lock, self._home, self._report = lock, home, report
        self._scanner_of = lru_cache(MAX_TREES)(lambda root: Scanner(root, home, machine))
        self._claimants: list[str] = []
        self._scanner: Scanner | None = None
        self._tree: Tree | None = None
        self._calls: list[Made] = []
        self._last_event_at = time.time()
        self._need, self._stirred, self._is_closed = Need.SOON, threading.Event(), False
        # When the scan that is running began, and how long the last one took.
        self._began_at: float | None = None
        self._took = 0.0
        # Seconds of a core, as of that time.
        self._credit, self._credit_at = BURST_SECONDS, time.monotonic()
        self._stirred.set()
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def is_settled(self) -> bool:
        """Whether the last report takes account of every call, or will not soon."""
        running = time.monotonic() - self._began_at if self._began_at else 0
        is_slow = max(self._took, running) > QUICK_SECONDS
        return is_slow or (self._need is not Need.NOW and not self._began_at)

    def note_prompt(self) -> None:
        """Its user may have changed anything meanwhile."""
        self._last_event_at = time.time()
        self._raise(Need.SOME_TIME)

    def note_call(self, call: Call, ended_at: float) -> None:
        if call.may_write:
            self._calls = [*self._calls[-MAX_CALLS:], Made(call, self._last_event_at, ended_at)]
        if call.claimant and call.claimant not in self._claimants:
            self._claimants = [*self._claimants, call.claimant][-MAX_CLAIMANTS:]
        if not call.is_aside:
            self._last_event_at = ended_at
        self._raise(Need.SOON if call.may_write else Need.SOME_TIME)

    def hurry(self) -> None:
        """If nothing is due, a call may yet have gone unheard, as on a full disk."""
        self._raise(Need.SOME_TIME if self._need is Need.NONE else Need.NOW)

    def close(self) -> None:
        self._is_closed = True
        self._stirred.set()

    def _raise(self, need: Need) -> None:
        self._need = max(self._need, need)
        if need > Need.SOME_TIME:
            self._stirred.set()

    def _run(self) -> None:
        while not self._is_closed:
            self._stirred.wait(LOOK_SECONDS)
            self._stirred.clear()
            scanner = self._scanner
            is_stale = scanner and (not scanner.is_complete or scanner.may_have_changed())
            with self._lock:
                self._raise(Need.SOME_TIME if is_stale else Need.NONE)
                if not self._is_due():
                    continue
                calls, self._calls, self._need = self._calls, [], Need.NONE
                self._began_at = began_at = time.monotonic()
            spent = _processor_seconds()
            tree = self._scan(calls)
            with self._lock:
                self._credit -= _processor_seconds() - spent
                self._began_at, self._took = None, time.monotonic() - began_at
                tree = tree and tree._replace(claimants=self._claimants)
                if tree and tree != self._tree and not self._is_closed:
                    self._tree = tree
                    self._report(tree)
                self._lock.notify_all()

    def _is_due(self) -> bool:
        now = time.monotonic()
        earned = (now - self._credit_at) * SHARE
        self._credit, self._credit_at = min(self._credit + earned, BURST_SECONDS), now
        least = {Need.SOME_TIME: BURST_SECONDS / 2, Need.SOON: 0}.get(self._need)
        return self._need is Need.NOW or (least is not None and self._credit > least)

    def _scan(self, calls: list[Made]) -> Tree | None:
        try:
            if tree := self._move(calls):
                return tree
            if not self._scanner and (root := root_of(self._home)):
                self._scanner = self._scanner_of(root)
            return self._scanner.scan(calls) if self._scanner else None
        except OSError:
            # git is missing or refuses, or the tree has gone. Nothing is known to overlap now.
            return self._tree and self._tree._replace(files=[])
        except Exception:
            # A fault here must stop no wake.
            traceback.print_exc()
            return None

    def _move(self, calls: list[Made]) -> Tree | None:
        """A session follows its work to another tree of its project, such as a new worktree."""
        own, current = [made for made in calls if not made.call.is_aside], self._scanner
        places = (path for made in reversed(own) for path in made.call.paths or [made.call.folder])
        for root in dict.fromkeys(root_of(Path(os.path.realpath(place))) for place in places):
            if root and root != (current.root if current else root_of(self._home)):
                with suppress(OSError):
                    other = self._scanner_of(root)
                    is_related = not current or other.project == current.project
                    if is_related and (tree := other.scan(own)) and other.was_written:
                        self._scanner = other
                        return tree
        return None


def _processor_seconds() -> float:
    """The keeper's, and those of the programs that it has run."""
    return sum(os.times()[:4])
