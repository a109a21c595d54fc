"""Who a session is in the chat. It is saved, so that a resumed session is the same one."""

import fcntl
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from chatd.client import files
from chatd.errors import CommandError
from chatd.hooks import places

FORGET_SECONDS = 90 * 86_400
# Short enough to type, and too short to carry a sentence to the model.
LONGEST_FOLDER_NAME = 32
# In `to`, these mean the owner and everyone.
RESERVED_NAMES = ("owner", "all")


@dataclass
class Identity:
    name: str
    folder: str
    # The user or the agent chose the name, so it is kept even if another session has it.
    chosen: bool = False
    named_by_agent: bool = False
    # It has itself sent, read or waited. Until then only messages addressed to it count.
    active: bool = False
    # It is told of nothing at or before this message. None until it has joined.
    floor: int | None = None
    # The newest message for the name that is older than the session, until that has been read.
    older_through: int | None = None

    @classmethod
    def of_folder(cls, folder: str) -> Self:
        name = re.sub(r"[^\w.]+", "-", Path(folder).name)[:LONGEST_FOLDER_NAME].strip("-.")
        if name.casefold() in RESERVED_NAMES:
            name += "-agent"
        return cls(name or "agent", folder)

    @classmethod
    def load(cls, client: str, session: str) -> Self | None:
        """It may have been saved in another container, or by 0.2.0 under a host's name."""
        saved = Path("..").glob(f"*/{places.identity_file(client, session)}")
        with suppress(CommandError, OSError, TypeError, ValueError):
            return cls(**files.read(max(saved, key=os.path.getmtime)))
        return None

    def save(self, client: str, session: str) -> None:
        """If this is lost, a resumed session only starts afresh."""
        if session and self.name:
            with suppress(OSError):
                places.identity_file(client, session).write_text(json.dumps(asdict(self)))


def take_chosen_name() -> tuple[str, bool]:
    """CHATD_SESSION, and whether the user meant it for this session, which then holds it for life.

    Whatever a session starts inherits the variable, and so do the terminals of Codex's daemon.
    """
    if name := os.environ.get("CHATD_SESSION", "").strip():
        with suppress(OSError):
            lock = os.open(places.claim_file(name), os.O_CREAT | os.O_RDONLY, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return name, True
    return name and f"{name}-2", False


def forget_old_sessions() -> None:
    for file in [*Path().glob("*.json"), *Path().glob("*.note")]:
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < time.time() - FORGET_SECONDS:
                file.unlink()
