"""Which files of a working tree differ from the work that it began from."""

import re
from pathlib import Path
from typing import NamedTuple

from chatd.client.git import Git
from chatd.common.edits import UNBORN

# Work that is on one of these has been merged. So has what is on a remote's default branch.
TRUNKS = ("main", "master", "trunk", "dev", "develop", "development")
# While one of these is in git's folder, the tree is neither the old work nor the new.
UNDER_WAY = (
    *("rebase-merge", "rebase-apply", "MERGE_HEAD"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG"),
)
# A commit, a merge or a fetch changes one of these, or else the tree's own git folder.
REFS = ("refs/heads", "refs/remotes/origin", "reftable")
RAW_RECORD = re.compile(r":\d+ \d+ (\w+) (\w+) (?:R\d*\0([^\0]*)|\w+)\0([^\0]*)\0")


class Change(NamedTuple):
    # The path that the file had at the base, and git's ids for its content there and at the head.
    origin: str
    base: str
    head: str
    is_dirty: bool = False
    is_untracked: bool = False


class Status(NamedTuple):
    branch: str | None
    # Both are empty before the first commit.
    head: str
    base: str
    trunks: tuple[str, ...]
    changes: dict[str, Change]


class Repository:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._own = git.root / git.run("rev-parse", "--git-dir").removesuffix("\n")
        self._common = git.root / git.run("rev-parse", "--git-common-dir").removesuffix("\n")
        # Where each branch stood when it was first seen.
        self._first_heads: dict[str | None, str] = {}
        # Where each branch's own work begins, if git's log of it says so.
        self._starts: dict[str, str] = {}
        # As of the last look, without what was uncommitted.
        self._committed = Status(None, "", "", (), {})

    @property
    def watched(self) -> list[Path]:
        return [self._own, *(self._common / refs for refs in REFS)]

    def status(self) -> Status | None:
        """None while a rebase or the like is under way."""
        headers, dirty = self._uncommitted()
        if dirty is None or any((self._own / sign).exists() for sign in UNDER_WAY):
            return None
        head = headers["branch.oid"].removeprefix("(initial)")
        branch = headers["branch.head"].removeprefix("(detached)") or None
        upstream = headers.get("branch.upstream")
        trunks = self._trunks(branch, upstream)
        last = self._committed
        if (head, branch, trunks) != (last.head, last.branch, last.trunks):
            base = head and self._base(head, branch, upstream, trunks)
            self._committed = Status(branch, head, base, trunks, self._between(base, head))
        changes = dict(self._committed.changes)
        for path, change in dirty.items():
            earlier = changes.pop(change.origin, change)
            changes[path] = change._replace(origin=earlier.origin, base=earlier.base)
        return self._committed._replace(changes=changes)

    def has_only_committed_since(self, head: str) -> bool:
        """Whether the head has moved from there by new commits alone, and by no merge or reset."""
        for entry in self._git.ask("reflog", "--max-count=20", "--format=%H %gs").split("\n"):
            commit, _, what = entry.partition(" ")
            if commit == head or not re.match(r"commit(?! \(merge)", what):
                return commit == head
        return not head

    def _uncommitted(self) -> tuple[dict[str, str], dict[str, Change] | None]:
        """git's headers, and the changes unless a conflict is unresolved."""
        output = self._git.run(
            *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--renames"),
            *("--untracked-files=all", "--ignore-submodules=all", "--", *self._unfiltered()),
        )
        headers: dict[str, str] = {}
        changes: dict[str, Change] = {}
        for record in (records := iter(output.split("\0"))):
            kind, _, rest = record.partition(" ")
            if kind == "#":
                name, _, headers[name] = rest.partition(" ")
            elif kind in ("1", "2"):
                fields = rest.split(" ", 6 + int(kind))
                path, content = fields[-1], content_id(fields[5])
                origin = next(records) if kind == "2" else path
                changes[path] = Change(origin, content, content, is_dirty=True)
            # With a slash at its end, it is a repository of its own.
            elif kind == "?" and not rest.endswith("/"):
                changes.setdefault(rest, Change(rest, UNBORN, UNBORN, True, is_untracked=True))
            elif kind == "u":
                return headers, None
        return headers, changes

    def _unfiltered(self) -> tuple[str, ...]:
        """To compare a file that has a filter, as those of Git LFS do, git would run that."""
        has_filters = self._git.ask("config", "--name-only", "--get-regexp", r"^filter\.")
        return (":(attr:!filter)", ":(attr:-filter)") if has_filters else ()

    def _trunks(self, branch: str | None, upstream: str | None) -> tuple[str, ...]:
        """The commits that hold merged work."""
        names = [f"refs/heads/{name}" for name in TRUNKS if name != branch]
        # Without a bracket in it, git would take a pattern for a folder.
        names += [f"--glob=refs/remotes/*/[{name[0]}]{name[1:]}" for name in (*TRUNKS, "HEAD")]
        if self._own != self._common:
            names.append("main-worktree/HEAD")
        if upstream and not upstream.endswith(f"/{branch}"):
            names.append("@{upstream}")
        return tuple(self._git.ask("rev-list", "--no-walk", "--ignore-missing", *names).split())

    def _base(
        self, head: str, branch: str | None, upstream: str | None, trunks: tuple[str, ...]
    ) -> str:
        """The last commit that is not the tree's own work."""
        first, stops = self._first_heads.setdefault(branch, head), [*trunks]
        if branch in TRUNKS and not upstream:
            stops.append(first)
        elif branch:
            log = self._git.ask("reflog", "show", "--format=%H %gs", f"refs/heads/{branch}", "--")
            start, _, source = log.rpartition("\n")[2].partition(" branch: Created from ")
            # What a remote's copy of the branch holds is unmerged too.
            if source and not source.endswith(f"/{branch}"):
                # A branch may be made for work that has begun without one.
                last = self._committed
                start = last.base if start == last.head else start
                stops.append(self._starts.setdefault(branch, start))
        base = self._git.ask("merge-base", head, *stops) if stops else ""
        return base or self._git.ask("merge-base", head, first) or head

    def _between(self, base: str, head: str) -> dict[str, Change]:
        if base == head:
            return {}
        options = ("-r", "-z", "--find-renames", "--ignore-submodules")
        records = RAW_RECORD.findall(self._git.run("diff-tree", *options, base, head))
        return {
            path: Change(origin or path, content_id(old), content_id(new))
            for old, new, origin, path in records
        }


def content_id(from_git: str) -> str:
    return from_git if from_git.strip("0") else UNBORN
