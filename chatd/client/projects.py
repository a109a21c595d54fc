"""Which project a folder is in. Worktrees and clones of one repository share one."""

from contextlib import suppress
from pathlib import Path

from chatd.client.git import Git, GitFailed, root_of
from chatd.common.paths import project_at

# Git answers these at once, unless the folder is on a network that is away.
GIT_SECONDS = 3


def project_of(folder: Path) -> str | None:
    """In a plain form, since a repository may come from anyone and this reaches a model."""
    if not (root := root_of(folder)):
        return None
    git, location = Git(root, GIT_SECONDS), ""
    with suppress(GitFailed):
        location = (
            git.ask("config", "chatd.project")
            or git.ask("config", "remote.origin.url")
            or git.ask("worktree", "list", "--porcelain").partition("\n")[0].partition(" ")[2]
        )
    return project_at(location) or project_at(str(root))
