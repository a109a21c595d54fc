"""Describes a changed file so that the server can compare it with another tree's.

Two trees may have begun from different commits, and one may have built on the other's. So a file's
hunks are given against each of its last versions, and the server takes the newest that both have.
"""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from chatd.agents.edits.history import ID_LENGTH, History, Span, Step
from chatd.agents.edits.status import Change, Status
from chatd.client.git import Git, GitFailed
from chatd.common.edits import GONE, MAX_HUNKS, MAX_VERSIONS, UNBORN, Hunk, Lines, Version

# Each costs a run of git at every edit. Older versions are only named.
COMPARED_VERSIONS = 10


class Subject(NamedTuple):
    """All that a file's description depends on."""

    path: str
    change: Change
    # git's id for its content now.
    content: str
    steps: tuple[Step, ...]


class Describer:
    def __init__(self, git: Git) -> None:
        self._history = History(git)
        # The head's history, and the trunks' beyond it.
        self._past, self._beyond = _Past(self._history), _Past(self._history)
        self._described: dict[str, tuple[Subject | None, Lines | None]] = {}
        # The same before the last call.
        self._earlier = self._described
        # Whether the last call had time for every file.
        self.is_complete = True

    @property
    def commits(self) -> list[str]:
        return self._past.commits

    def describe(
        self, status: Status, contents: Mapping[str, str], seconds: float
    ) -> dict[str, Lines | None]:
        """By path, those of these files that have unmerged changes."""
        self._past = self._past.of(*filter(None, [status.head]))
        beyond = (*status.trunks, f"^{status.head}") if status.head and status.trunks else ()
        self._beyond = self._beyond.of(*beyond)
        changes = {path: status.changes[path] for path in contents}
        self._past.load({*changes, *(change.origin for change in changes.values())})
        self._beyond.load({*changes})
        # git sees a move only once it is staged.
        moved_kinds = {_kind(path) for path, each in status.changes.items() if each.is_untracked}

        deadline = time.monotonic() + seconds
        self._earlier, self._described, self.is_complete = self._described, {}, True
        found: dict[str, Lines | None] = {}
        for path, change in changes.items():
            content = contents[path]
            if content == change.base and path == change.origin:
                continue
            if (content, change.base) == (GONE, UNBORN):
                continue
            names = dict.fromkeys([path, change.origin])
            steps = [step for name in names for step in self._past[name]]
            subject = Subject(path, change, content, tuple(steps))
            if not content or (content == GONE and _kind(path) in moved_kinds):
                found[path] = None
                continue
            last, lines = self._earlier.get(path, (None, None))
            if subject != last and time.monotonic() < deadline:
                last, lines = subject, self._lines(subject)
            # Until its turn comes, its last description stands, so that no overlap seems over.
            self._described[path] = last, lines
            self.is_complete &= subject == last
            if not (subject == last and lines and self._has_landed(subject, lines)):
                found[path] = lines
        return found

    def forget(self, paths: Iterable[str]) -> None:
        """These have changed while they were described, so the description before stands."""
        for path in paths:
            self._described[path] = self._earlier.get(path, (None, None))

    def _has_landed(self, subject: Subject, lines: Lines) -> bool:
        """Whether a trunk has the same changes in other commits, as after a squash merge."""
        steps, change = self._beyond[subject.path], subject.change
        if not steps or change.is_dirty:
            return False
        had = {each for step in steps[:COMPARED_VERSIONS] for each in self._history.digests(step)}
        own = next(version.hunks for version in lines if version.id == change.base[:ID_LENGTH])
        has_hunks = all(hunk.digest in had or hunk.step in had for hunk in own or ())
        return has_hunks or change.head in [step.new for step in steps]

    def _lines(self, subject: Subject) -> Lines | None:
        base, recent = subject.change.base, subject.steps[:COMPARED_VERSIONS]
        if (own := self._since(base, subject)) is None:
            return None
        ids = _versions_of(subject)
        since = {
            old: own if old == base else self._since(old, subject)
            for old in (*ids[:COMPARED_VERSIONS], base)
        }
        steps_from = {
            old: [
                each for step in recent if step.old == old for each in self._history.digests(step)
            ]
            for old in ids
        }

        def with_step(span: Span) -> Hunk:
            """The last version that differs in these lines is the one that their last step left."""
            last = next(old for old, spans in since.items() if span.touches(spans or []))
            is_committed = last != subject.change.head and steps_from[last]
            return span.hunk._replace(step=steps_from[last][0]) if is_committed else span.hunk

        def own_hunks(spans: list[Span] | None) -> list[Hunk] | None:
            """What has come from a trunk since an older version is not the tree's own work."""
            return None if spans is None else [with_step(s) for s in spans if s.touches(own)]

        return [
            Version(old[:ID_LENGTH], own_hunks(since.get(old)), steps_from[old][: MAX_HUNKS + 1])
            for old in ids
        ]

    def _since(self, old: str, subject: Subject) -> list[Span] | None:
        path = subject.path if subject.change.is_dirty else None
        with suppress(GitFailed):
            return self._history.spans(Step(old, subject.content), path)[:MAX_HUNKS]
        return None


class _Past:
    """The steps that files took in some commits."""

    def __init__(self, history: History, *revisions: str) -> None:
        self._history, self._revisions = history, revisions
        self.commits = history.commits(*revisions) if revisions else []
        self._steps: dict[str, list[Step]] = {}

    def of(self, *revisions: str) -> "_Past":
        return self if revisions == self._revisions else _Past(self._history, *revisions)

    def load(self, paths: set[str]) -> None:
        known = {path: self._steps[path] for path in paths & self._steps.keys()}
        self._steps = known | self._history.steps(self.commits, paths - known.keys())

    def __getitem__(self, path: str) -> list[Step]:
        return self._steps[path]


def _versions_of(subject: Subject) -> list[str]:
    """The newest first, and always with the base."""
    past = (each for step in subject.steps for each in (step.new, step.old))
    # Only a file that is new to the tree can meet another's of that name.
    ids = [each for each in (subject.content, subject.change.head, *past) if each != UNBORN]
    return [*dict.fromkeys([*[*dict.fromkeys(ids)][:MAX_VERSIONS], subject.change.base])]


def _kind(path: str) -> str:
    return PurePosixPath(path).suffix
