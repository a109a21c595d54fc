"""Follows a tree's changed files from scan to scan, to say how each change came about."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from chatd.agents.edits.history import ID_LENGTH
from chatd.agents.edits.status import Change, Repository, Status
from chatd.agents.edits.writes import Made, Writes
from chatd.common.edits import File, Lines


class Found(NamedTuple):
    change: Change
    # git's id for it, which is empty for one that is not compared.
    content: str
    touched_at: float
    lines: Lines | None

    @property
    def state(self) -> object:
        return self.content or self.touched_at


class Authorship:
    def __init__(self, root: Path, repository: Repository) -> None:
        self._root, self._repository = root, repository
        # As of the last scan.
        self._status: Status | None = None
        self._files: dict[str, tuple[Found, File]] = {}
        self.was_written = False

    def judge(
        self, status: Status, found: Mapping[str, Found], calls: Sequence[Made]
    ) -> list[File]:
        """What was there at the first scan, or on a branch that it has switched to, is its own."""
        last, writes, now = self._status, Writes(calls), time.time_ns() // 1_000_000
        is_first = not last or last.branch != status.branch
        has_moved = last and not is_first and last.head != status.head
        has_merged = last and has_moved and not self._repository.has_only_committed_since(last.head)
        files = {}
        for path, each in found.items():
            before, file = self._files.get(path, (None, File(path, is_inherited=bool(has_merged))))
            is_dirty = each.change.is_dirty
            dirty_on = each.change.head[:ID_LENGTH] if is_dirty else ""
            is_own_edit = file.is_own_edit and dirty_on == file.dirty_on
            file = file._replace(lines=each.lines, dirty_on=dirty_on, is_own_edit=is_own_edit)
            is_changed = not is_first and not (before and before.state == each.state)
            if writes.include(self._root / path, each.touched_at):
                file = file._replace(written_at=now, is_own_edit=is_dirty)
            if file.written_at == now or (
                is_changed and (is_dirty or (has_moved and not has_merged))
            ):
                file = file._replace(changed_at=now, is_inherited=False)
            files[path] = each, file
        self._status, self._files = status, files
        self.was_written = any(file.written_at == now for _, file in files.values())
        return [file for _, file in files.values()]
