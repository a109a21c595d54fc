"""Which session a client's conversation is. It is saved, so that a resumed one is the same."""

import json
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from chatd.agents import paths
from chatd.client import files
from chatd.errors import CommandError

FORGET_SECONDS = 90 * 86_400


class Identity(NamedTuple):
    folder: str
    # Its id on the server, and the name that it last had there.
    holder: str
    name: str = ""
    # 0.2.0 saved this in place of a holder: the last message that the session had dealt with.
    floor: int | None = None

    @classmethod
    def new(cls, folder: str) -> Self:
        return cls(folder, secrets.token_hex(8))

    @classmethod
    def load(cls, client: str, conversation: str) -> Self | None:
        """It may have been saved in another container, or by 0.2.0 under a host's name."""
        found = Path("..").glob(f"*/{paths.identity_file(client, conversation)}")
        with suppress(CommandError, OSError, KeyError, ValueError):
            saved = files.read(max(found, key=os.path.getmtime))
            known = {name: saved[name] for name in cls._fields if name in saved}
            return cls.new(saved["folder"])._replace(**known)
        return None

    def save(self, client: str, conversation: str) -> None:
        """If this is lost, a resumed session only starts afresh."""
        with suppress(OSError):
            paths.identity_file(client, conversation).write_text(json.dumps(self._asdict()))


def forget_old_sessions() -> None:
    for file in Path("..").glob("*/*"):
        with suppress(FileNotFoundError):
            is_old = file.stat().st_mtime < time.time() - FORGET_SECONDS
            if is_old and file.suffix == ".json":
                file.unlink()
