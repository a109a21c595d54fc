"""What chatd needs of the system's service manager."""

import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from chatd.agents.install.documents import read_bytes
from chatd.errors import CommandError


class Job(NamedTuple):
    command: list[str]
    environment: dict[str, str]


class Manager(ABC):
    title: ClassVar[str]
    # What every definition that chatd writes holds, and one that the user wrote does not.
    mark: ClassVar[str]
    # When it takes commands.
    needs: ClassVar[str]

    file: Path
    # Where to read what the server logs.
    log: str

    def is_installed(self) -> bool:
        return self.mark.encode() in (read_bytes(self.file) or b"")

    @abstractmethod
    def is_available(self) -> bool: ...

    @abstractmethod
    def definition(self, job: Job) -> bytes:
        """What `file` should hold."""

    @abstractmethod
    def installed_job(self) -> Job:
        """What `file` holds."""

    @abstractmethod
    def start(self) -> None:
        """Run what `file` holds: now, and whenever the manager starts."""

    @abstractmethod
    def stop(self) -> None:
        """Return once it has stopped."""

    @abstractmethod
    def remove(self) -> None:
        """Delete `file`, and have the manager forget the stopped service."""

    @abstractmethod
    def delete_log(self) -> None: ...

    @abstractmethod
    def pid(self) -> int | None: ...

    @abstractmethod
    def starts_at_boot(self) -> bool:
        """Otherwise it runs from the user's login to their logout."""

    def ask_to_start_at_boot(self) -> str | None:
        """Return what the user should know of it."""
        return None


def ask(*command: str) -> str | None:
    """Return what it prints, or None if it fails."""
    try:
        return do(*command)
    except CommandError:
        return None


def do(*command: str, advice: str = "") -> str:
    try:
        result = subprocess.run(command, input="", capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise CommandError(f"cannot run {command[0]}: {error.strerror}.") from None
    if result.returncode:
        reason = result.stderr.strip().partition("\n")[0].rstrip(".")
        raise CommandError(f"`{' '.join(command)}` failed: {reason}. {advice}")
    return result.stdout
