"""Makes the report of one working tree."""

import json
import stat
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chatd.agents.edits.authorship import Authorship, Found
from chatd.agents.edits.history import ID_LENGTH
from chatd.agents.edits.lines import Describer
from chatd.agents.edits.status import Change, Repository, Status
from chatd.agents.edits.writes import Made
from chatd.client.git import Git
from chatd.client.projects import project_of
from chatd.client.rendering import inert
from chatd.common.edits import GONE, MAX_FILES, MAX_PATH_LENGTH, UNBORN, File, Tree

# Half of what the server takes in a request.
MAX_REPORT_BYTES = 128_000
# The lines of a larger file are not compared.
MAX_FILE_BYTES = 2_000_000
# A file that has stayed the same for so long is not in the midst of being replaced.
STILL_SECONDS = 0.05
# How long each look may describe files, the newest first. The rest wait for the next scan, and one
# that is never still is taken as the last look found it.
DESCRIBE_SECONDS = (0.4, 0.1, 0.1)
REPORTED_COMMITS = 50
MAX_ENTRIES = 200


class Stamp(NamedTuple):
    """What the file system says of a path."""

    changed_at: float
    exists: bool = False
    # It is no link, no folder and not huge.
    is_comparable: bool = False

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        with suppress(OSError):
            found = path.lstat()
            is_small_file = stat.S_ISREG(found.st_mode) and found.st_size <= MAX_FILE_BYTES
            return cls(found.st_ctime, True, is_small_file)
        return cls(cls.of(path.parent).changed_at)


class Scanner:
    def __init__(self, root: Path, home: Path, machine: str) -> None:
        """`home` is the session's first folder, and `machine` tells this system from others."""
        self.root, self._git = root, Git(root)
        self._repository, self._describer = Repository(self._git), Describer(self._git)
        found = root.stat()
        self._place = f"{machine}-{found.st_dev:x}-{found.st_ino:x}"
        self.project = project_of(root)
        self._folder = str(home.relative_to(root)) if root in home.parents else ""
        # As of the last scan.
        self._stamps: dict[Path, Stamp] = {}
        self._contents: dict[tuple[str, Stamp], str] = {}
        self._authorship = Authorship(self.root, self._repository)

    @property
    def is_complete(self) -> bool:
        return self._describer.is_complete

    @property
    def was_written(self) -> bool:
        """Whether the last scan found a file that one of its calls had written."""
        return self._authorship.was_written

    def may_have_changed(self) -> bool:
        """Without running git. It sees commits, merges and edits of files that were reported."""
        return self._have_changed(self._stamps)

    def scan(self, calls: Sequence[Made]) -> Tree | None:
        """`calls` are those since the last scan. None says that the last report should stand."""
        if not (seen := self._look()):
            return None
        status, found = seen
        files = self._authorship.judge(status, found, calls)
        commits = [commit[:ID_LENGTH] for commit in self._describer.commits[:REPORTED_COMMITS]]
        root, folder = _spelled(str(self.root)), _spelled(self._folder)
        branch, entries = status.branch and _spelled(status.branch), self._entries(status)
        tree = Tree(self._place, root, self.project, branch, commits, folder, entries, [], [])
        listed = (each for file in files for each in _listed(file, status.changes[file.path]))
        return tree._replace(files=_fitting(listed, MAX_REPORT_BYTES - len(json.dumps(tree))))

    def _look(self) -> tuple[Status, dict[str, Found]] | None:
        """git and editors work in steps. A tree that is caught between two is looked at again."""
        status: Status | None = None
        watched, has_moved = self._repository.watched, False
        for seconds in DESCRIBE_SECONDS:
            if not status or has_moved:
                self._stamps = {path: Stamp.of(path) for path in watched}
                if not (status := self._repository.status()):
                    return None
            stamps = self._latest(status.changes)
            # The first are kept, since `status` is no newer than those.
            self._stamps = {self.root / path: each for path, each in stamps.items()} | self._stamps
            contents = self._contents_of(status, stamps)
            described = self._describer.describe(status, contents, seconds)
            restless, has_moved = self._restless(stamps), self._have_changed(watched)
            self._describer.forget(stamps if has_moved else restless)
            if not (restless or has_moved):
                break
        assert status
        return status, {
            path: Found(status.changes[path], contents[path], stamps[path].changed_at, lines)
            for path, lines in described.items()
        }

    def _have_changed(self, paths: Iterable[Path]) -> bool:
        return any(Stamp.of(path) != self._stamps[path] for path in paths)

    def _restless(self, stamps: dict[str, Stamp]) -> list[str]:
        newest = max((stamp.changed_at for stamp in stamps.values()), default=0)
        time.sleep(max(0, STILL_SECONDS - abs(time.time() - newest)))
        return [path for path, stamp in stamps.items() if Stamp.of(self.root / path) != stamp]

    def _latest(self, paths: Iterable[str]) -> dict[str, Stamp]:
        stamps = [(path, Stamp.of(self.root / path)) for path in paths]
        return dict(sorted(stamps, key=lambda each: -each[1].changed_at)[:MAX_FILES])

    def _contents_of(self, status: Status, stamps: dict[str, Stamp]) -> dict[str, str]:
        """git's id for each file as it is. That is empty where it is not to be compared."""
        dirty = [
            (path, stamp)
            for path, stamp in stamps.items()
            if stamp.is_comparable and status.changes[path].is_dirty
        ]
        known = {each: self._contents[each] for each in dirty if each in self._contents}
        if unknown := [each for each in dirty if each not in known]:
            known |= zip(unknown, self._hashed([path for path, _ in unknown]), strict=True)
        self._contents = known

        def content(path: str, stamp: Stamp) -> str:
            if not stamp.is_comparable:
                return "" if stamp.exists else GONE
            return known.get((path, stamp), status.changes[path].head)

        return {path: content(path, stamp) for path, stamp in stamps.items()}

    def _hashed(self, paths: list[str]) -> list[str]:
        """git stops at a file that it cannot read."""
        if ids := self._git.ask("hash-object", "--", *paths).split():
            return ids
        return [self._git.ask("hash-object", "--", path) for path in paths]

    def _entries(self, status: Status) -> list[str]:
        if not self._folder:
            return []
        prefix = f"{self._folder}/"
        listing = ("--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", prefix)
        paths = [*self._git.ask(*listing).split("\0"), *status.changes]
        names = {p.removeprefix(prefix).partition("/")[0] for p in paths if p.startswith(prefix)}
        names -= {entry.name for entry in self.root.iterdir()}
        return [*map(_spelled, sorted(names))][:MAX_ENTRIES]


def _listed(file: File, change: Change) -> Iterator[File]:
    """Other trees know a renamed file by its old name, so its lines go under that."""
    file = file._replace(path=_spelled(file.path))
    if (origin := _spelled(change.origin)) != file.path and change.base != UNBORN:
        yield file._replace(lines=None)
        file = file._replace(path=origin)
    yield file


def _fitting(files: Iterable[File], budget: int) -> list[File]:
    """Paths come before lines, and later files before earlier ones."""
    named: dict[str, File] = {}
    for file in files:
        size = len(json.dumps(file._replace(lines=None))) + len(", ")
        if len(named) < MAX_FILES and len(file.path) <= MAX_PATH_LENGTH and size <= budget:
            named[file.path], budget = file, budget - size
    kept = []
    for file in named.values():
        size = len(json.dumps(file.lines))
        kept.append(file if size <= budget else file._replace(lines=None))
        budget -= size if size <= budget else 0
    return kept


def _spelled(name: str) -> str:
    """As a claim's key is, and on one line."""
    return inert(unicodedata.normalize("NFC", name))
