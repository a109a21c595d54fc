"""Finding chatd's own command, and running a client's."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from chatd.errors import CommandError

# A client takes some seconds to start on a slow machine.
PATIENCE_SECONDS = 60


def chatd_command() -> Path:
    """By the path that the user calls, which outlasts the release that it leads to."""
    script = Path(sysconfig.get_path("scripts")) / "chatd"
    called = Path(sys.argv[0]).absolute()
    own = called if called.name == "chatd" else script
    on_path = Path(shutil.which("chatd") or own).absolute()
    return on_path if on_path.resolve() == own.resolve() else own


def is_installed(command: str) -> bool:
    return shutil.which(command) is not None


def run(*command: str) -> str:
    """Return what it prints."""
    try:
        result = subprocess.run(
            command, input="", capture_output=True, errors="replace", timeout=PATIENCE_SECONDS
        )
        if not result.returncode:
            return result.stdout
        complaint = result.stderr + result.stdout or "no reason given"
    except (OSError, subprocess.TimeoutExpired) as error:
        complaint = str(error)
    raise CommandError(
        f"`{' '.join(command[:3])}` failed ({complaint.strip()}). "
        f"Check that {command[0]} starts, and try again."
    )
