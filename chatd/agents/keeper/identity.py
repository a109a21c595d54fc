"""Which session a client's conversation is. It is saved, so that a resumed one is the same."""

import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Self

from chatd.agents import paths
from chatd.client import files
from chatd.errors import CommandError

FORGET_SECONDS = 90 * 86_400


@dataclass(frozen=True)
class Identity:
    folder: str
    # Its id on the server, and the name that it last had there.
    holder: str = field(default_factory=lambda: secrets.token_hex(8))
    name: str = ""
    # 0.2.0 saved this in place of a holder: the last message that the session had dealt with.
    floor: int | None = None

    @classmethod
    def load(cls, client: str, conversation: str) -> Self | None:
        """It may have been saved in another container, or by 0.2.0 under a host's name."""
        found = Path("..").glob(f"*/{paths.identity_file(client, conversation)}")
        with suppress(CommandError, OSError, TypeError, ValueError):
            saved = files.read(max(found, key=os.path.getmtime))
            return cls(**{f.name: saved[f.name] for f in fields(cls) if f.name in saved})
        return None

    def save(self, client: str, conversation: str) -> None:
        """If this is lost, a resumed session only starts afresh."""
        with suppress(OSError):
            paths.identity_file(client, conversation).write_text(json.dumps(asdict(self)))


def forget_old_sessions() -> None:
    for file in Path("..").glob("*/*"):
        with suppress(FileNotFoundError):
            is_old = file.stat().st_mtime < time.time() - FORGET_SECONDS
            if is_old and file.suffix == ".json":
                file.unlink()
