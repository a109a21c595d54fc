"""The steps by which files came to be as they are, and the lines that each step changed."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from chatd.agents.edits.status import RAW_RECORD, content_id
from chatd.client.git import Git, GitFailed
from chatd.common.edits import GONE, MAX_HUNKS, MAX_VERSIONS, UNBORN, Hunk

# Two trees whose bases lie further apart than this have no version of a busy file in common.
MAX_COMMITS = 300
ID_LENGTH, DIGEST_LENGTH = 10, 6
# Past the last line of any file.
END = 2**31 - 1
# As git's own merge compares lines, whatever the repository's settings say.
DIFF = (
    *("--literal-pathspecs", "diff", "--unified=0", "--inter-hunk-context=0", "--histogram"),
    *("--no-indent-heuristic", "--no-ext-diff", "--no-textconv", "--no-color", "--text"),
    "--ignore-cr-at-eol",
)
HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", re.MULTILINE)


class Step(NamedTuple):
    old: str
    new: str


class Span(NamedTuple):
    """A hunk, and the lines that it has in the new version."""

    hunk: Hunk
    start: int
    end: int

    def touches(self, others: "list[Span]") -> bool:
        return any(self.start <= other.end and other.start <= self.end for other in others)


class History:
    def __init__(self, git: Git) -> None:
        self._git = git
        self.digests = lru_cache(maxsize=2000)(self._digests)

    def commits(self, *revisions: str) -> list[str]:
        return self._git.run("rev-list", f"--max-count={MAX_COMMITS}", *revisions, "--").split()

    def steps(self, commits: list[str], paths: Collection[str]) -> dict[str, list[Step]]:
        """For each path the last few, the newest first. A merge has one from each parent."""
        found: dict[str, list[Step]] = {path: [] for path in paths}
        if commits and paths:
            options = ("--stdin", "-r", "-z", "-m", "--root", "--no-commit-id", "--no-renames")
            output = self._git.run(
                *("--literal-pathspecs", "diff-tree", *options, "--", *paths),
                feed="\n".join([*commits, ""]),
            )
            for old, new, _, path in RAW_RECORD.findall(output):
                if path in found and old != new and len(found[path]) < MAX_VERSIONS:
                    found[path].append(Step(content_id(old), content_id(new)))
        return found

    def spans(self, step: Step, path: str | None = None) -> list[Span]:
        """With a path, the new version is that file, which git may not have stored."""
        whole = [Span(Hunk(0, END, step.new[:DIGEST_LENGTH]), 0, END)]
        if step.old == step.new:
            return []
        if {step.old, step.new} & {UNBORN, GONE}:
            return whole
        patch = self._git.run(*DIFF, step.old, *(("--", path) if path else (step.new,)))
        return whole if "\0" in patch else [*_spans_in(patch)]

    def _digests(self, step: Step) -> tuple[str, ...]:
        """That of the whole step, and then those of its first hunks."""
        # A partial clone lacks old versions.
        with suppress(GitFailed):
            hunks = [span.hunk.digest for span in self.spans(step)]
            return _digest(" ".join(hunks)), *hunks[:MAX_HUNKS]
        return ()


def _spans_in(patch: str) -> Iterator[Span]:
    parts = HEADER.split(patch)[1:]
    for old, gone, new, come, body in zip(*[iter(parts)] * 5, strict=True):
        yield Span(Hunk(*_lines(old, gone), _digest(body)), *_lines(new, come))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text.replace("\r\n", "\n"))).hexdigest()[:DIGEST_LENGTH]


def _lines(first: str, count: str | None) -> tuple[int, int]:
    """Where there are none, git names the line before the place."""
    start = int(first) - (count != "0")
    return start, start + int(count or 1)
