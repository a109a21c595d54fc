"""All that a keeper tells the server of a working tree. None of it is a file's text."""

from typing import NamedTuple

# The latest of a tree's changed files. A formatter may touch thousands.
MAX_FILES = 200
# Of one file since one version. Leaving the rest out can only hide an overlap.
MAX_HUNKS = 100
MAX_VERSIONS = 30
# Longer than a claim's key may be.
MAX_PATH_LENGTH = 300
# The ids of a file before it was made, and after it was deleted.
UNBORN, GONE = "unborn", "gone"


class Hunk(NamedTuple):
    """The old lines from `start` to just before `end`, counted from 0, have been replaced."""

    start: int
    end: int
    # Of the lines that went and came, wherever in the file that was.
    digest: str
    # That of all that the last commit to touch these lines did to the file, if they are committed.
    step: str = ""


class Version(NamedTuple):
    # The start of git's id for the file's content.
    id: str
    # What the tree's own work has changed since, if that is known.
    hunks: list[Hunk] | None
    # The digests of the steps that led on from it, and of their hunks.
    steps: list[str]


# A file as it is, and then each version that it descends from, the newest first.
Lines = list[Version]


class File(NamedTuple):
    path: str
    lines: Lines | None = None
    # While it has uncommitted changes, the version that those are on.
    dirty_on: str = ""
    # Some of those are the session's.
    is_own_edit: bool = False
    # The last scans that found it changed at all, and changed by a call of the session's.
    changed_at: int = 0
    written_at: int = 0
    # All of its changes came by a merge, so they are another's work.
    is_inherited: bool = False


class Tree(NamedTuple):
    # The same for all sessions that share it.
    place: str
    root: str
    project: str | None
    branch: str | None
    # The start of the ids of the last few, the newest first.
    commits: list[str]
    # Where the session started below the root, and the names there that the root does not have.
    folder: str
    entries: list[str]
    # The names under which it has claimed. A subagent may have used one of its own.
    claimants: list[str]
    # Those with unmerged changes, the latest first.
    files: list[File]
