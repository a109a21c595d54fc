"""Which project a folder is in. Worktrees and clones of one repository share one."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from chatd.common.names import plain

# Git answers these at once, unless the folder is on a network that is away.
GIT_SECONDS = 3


def project_of(folder: Path) -> str | None:
    """In a plain form, since a repository may come from anyone and this reaches a model."""
    # Outside a repository git is not run at all: on macOS that may open a dialog.
    folders = (folder, *folder.parents)
    root = next((each for each in folders if os.path.lexists(each / ".git")), None)
    if not root or root == Path.home().resolve():
        return None
    path = (
        _git(root, "config", "chatd.project")
        or _path_in(_git(root, "config", "remote.origin.url"))
        or _git(root, "worktree", "list", "--porcelain").partition("\n")[0].partition(" ")[2]
        or str(root)
    )
    parts = re.sub(r"/?\.git/*$", "", path).split("/")
    return "/".join([name for part in parts if (name := plain(part))][-2:]) or None


def _path_in(url: str) -> str:
    """Without the host, and without any part that may hold a credential."""
    if "://" in url:
        return re.split("[?#]", url.partition("://")[2].rpartition("@")[2])[0].partition("/")[2]
    return re.sub(r"^[^/]*:", "", url)


def _git(root: Path, *arguments: str) -> str:
    # A client that was started by one of git's own hooks has variables that name a repository.
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            ["git", "-C", root, *arguments], env=variables, capture_output=True, timeout=GIT_SECONDS
        )
        return os.fsdecode(done.stdout).strip()
    return ""
