"""Claude Code's jobs: conversations that run in the background, each in a child of its daemon.

Their state is in an undocumented file. Without it, a job is a new session from its first prompt.
"""

import os
from contextlib import suppress
from pathlib import Path

from chatd.agents import paths
from chatd.agents.install.settings import read_object


def is_spare() -> bool:
    """The list of agents keeps one started, for the next task."""
    return bool((file := _state_file()) and not file.exists())


def moved_from(conversation: str) -> str | None:
    state = read_object(file) if (file := _state_file()) else {}
    # Whatever a job starts inherits its folder.
    return state.get("movedFromSessionId") if state.get("sessionId") == conversation else None


def owns_its_variables(pid: int, conversation: str) -> bool:
    """All jobs have those of the command that started the daemon. They were meant for the first."""
    if not (_state_file() and os.environ.get("CHATD_SESSION")):
        return True
    import psutil

    with suppress(psutil.Error, OSError):
        for parent in psutil.Process(pid).parents():
            if parent.cmdline()[1:2] == ["daemon"]:
                first = paths.identity_file("claude", f"daemon-{parent.pid}-{parent.create_time()}")
                if not first.exists():
                    first.write_text(conversation)
                return first.read_text() == conversation
    return False


def _state_file() -> Path | None:
    return Path(folder, "state.json") if (folder := os.environ.get("CLAUDE_JOB_DIR")) else None
