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


def moved_from(conversation: str, statuses: Path) -> str | None:
    state = read_object(file) if (file := _state_file()) else {}
    # Whatever a job starts inherits its folder.
    if not file or state.get("sessionId") != conversation:
        return None
    # Of a conversation that had no prompt, only the terminal that it has left knows.
    terminals = map(read_object, statuses.glob("*.json"))
    left = (
        each.get("sessionId") for each in terminals if each.get("parkedJobId") == file.parent.name
    )
    return state.get("movedFromSessionId") or next(left, None)


def owns_its_name(pid: int, conversation: str) -> bool:
    """All jobs have the CHATD_SESSION that the daemon started with. It was meant for the first."""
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
