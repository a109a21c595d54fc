"""Runs git so that it takes no lock, writes nothing, fetches nothing and starts no helper."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Even a huge repository answers within this, unless it is on a network that is away.
GIT_SECONDS = 10
SETTINGS = (
    *("-c", "core.fsmonitor=", "-c", "diff.autoRefreshIndex=false"),
    *("-c", "log.showSignature=false", "-c", "i18n.logOutputEncoding=UTF-8"),
)
VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


class GitFailed(OSError):
    pass


class Git(NamedTuple):
    root: Path
    seconds: float = GIT_SECONDS

    def run(self, *arguments: str, feed: str = "") -> str:
        # A client that was started by one of git's own hooks has variables that name a repository.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith("GIT_CONFIG_")
        }
        try:
            done = subprocess.run(
                ["git", "-C", self.root, *SETTINGS, *arguments],
                env=inherited | VARIABLES,
                input=feed.encode(),
                capture_output=True,
                timeout=self.seconds,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as failure:
            raise GitFailed from failure
        return os.fsdecode(done.stdout)

    def ask(self, *arguments: str) -> str:
        """For a question that may have no answer."""
        try:
            return self.run(*arguments).removesuffix("\n")
        except GitFailed as failure:
            if isinstance(failure.__cause__, subprocess.CalledProcessError):
                return ""
            raise


def root_of(path: Path) -> Path | None:
    """Outside a repository git must not be run at all: on macOS that may open a dialog."""
    root = next((each for each in (path, *path.parents) if _is_gits(each / ".git")), None)
    return None if root == Path.home().resolve() else root


def _is_gits(path: Path) -> bool:
    """Codex's sandbox leaves an empty one in each folder that it may write to, even in /tmp."""
    with suppress(OSError):
        return (path / "HEAD" if path.is_dir() else path).lstat().st_size > 0
    return False
