"""Describes a changed file so that the server can compare it with another tree's.

Two trees may have begun from different commits, and one may have built on the other's. So a file's
hunks are given against each of its last versions, and the server takes the newest that both have.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from chatd.agents.edits.history import ID_LENGTH, History, Span, Step
from chatd.agents.edits.status import Change, Status
from chatd.client.git import Git, GitFailed
from chatd.common.edits import GONE, MAX_HUNKS, MAX_VERSIONS, UNBORN, Hunk, Lines, Version

# Each costs a run of git at every edit. Older versions are only named.
COMPARED_VERSIONS = 10
# After this, the files that are left wait for the next scan.
DESCRIBE_SECONDS = 0.4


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
        self._described: dict[Subject, Lines | None] = {}
        # Whether the last call had time for every file.
        self.is_complete = True

    @property
    def commits(self) -> list[str]:
        return self._past.commits

    def describe(self, status: Status, contents: Mapping[str, str]) -> dict[str, Lines | None]:
        """By path, those of these files that have unmerged changes."""
        deadline = time.monotonic() + DESCRIBE_SECONDS
        self._past = self._past.of(*filter(None, [status.head]))
        beyond = (*status.trunks, f"^{status.head}") if status.head and status.trunks else ()
        self._beyond = self._beyond.of(*beyond)
        changes = {path: status.changes[path] for path in contents}
        self._past.load({*changes, *(change.origin for change in changes.values())})
        self._beyond.load({*changes})
        # git sees a move only once it is staged.
        moved_kinds = {_kind(path) for path, each in status.changes.items() if each.is_untracked}

        earlier, self._described, self.is_complete = self._described, {}, True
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
            elif subject in earlier or time.monotonic() < deadline:
                lines = earlier[subject] if subject in earlier else self._lines(subject)
                self._described[subject] = lines
                if not self._has_landed(subject, lines):
                    found[path] = lines
            else:
                found[path], self.is_complete = None, False
        return found

    def _has_landed(self, subject: Subject, lines: Lines | None) -> bool:
        """Whether a trunk has the same changes in other commits, as after a squash merge."""
        steps, base = self._beyond[subject.path], subject.change.base[:ID_LENGTH]
        if not (steps and lines) or subject.change.is_dirty:
            return False
        if subject.change.head in [step.new for step in steps]:
            return True
        had = self._digests(steps)
        own = next(version.hunks for version in lines.versions if version.id == base)
        return all(hunk.digest in had or hunk.step in had for hunk in own or ())

    def _lines(self, subject: Subject) -> Lines | None:
        _, change, content, steps = subject
        if (own := self._since(change.base, subject)) is None:
            return None
        ids = dict.fromkeys([content, change.head, *(each for s in steps for each in s[::-1])])
        # Only a file that is new to the tree can meet another's of that name.
        olds = [each for each in ids if each != UNBORN][:MAX_VERSIONS]
        compared = {
            old: own if old == change.base else self._since(old, subject)
            for old in (*olds[:COMPARED_VERSIONS], change.base)
        }
        # For each version, that of the step which left it.
        step_from = {s.old: self._history.digests(s)[:1] for s in steps[:COMPARED_VERSIONS][::-1]}

        def dated(span: Span) -> Hunk:
            last = next(old for old, spans in compared.items() if span.touches(spans or []))
            is_committed = last != change.head
            return span.hunk._replace(step="".join(step_from.get(last, ())) * is_committed)

        def own_hunks(old: str) -> list[Hunk] | None:
            """What has come from a trunk since an older version is not the tree's own work."""
            spans = compared.get(old)
            return None if spans is None else [dated(s) for s in spans if s.touches(own)]

        versions = [Version(o[:ID_LENGTH], own_hunks(o)) for o in dict.fromkeys([*olds, *compared])]
        return Lines(versions, self._digests(steps)[: 2 * MAX_HUNKS])

    def _digests(self, steps: Sequence[Step]) -> list[str]:
        found = (d for step in steps[:COMPARED_VERSIONS] for d in self._history.digests(step))
        return [*dict.fromkeys(found)]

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


def _kind(path: str) -> str:
    return PurePosixPath(path).suffix
