"""What `chatd connect` keeps about each client, in a file that only the user can read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from chatd.agents.paths import settings_folder
from chatd.client import files
from chatd.client.api import NotSignedIn, Refusal, Server, sign_ins_file
from chatd.client.waking import Limits
from chatd.errors import CommandError, InvalidToken


def record_file() -> Path:
    """Each client's `options`, added `settings`, the `spellings` they replaced, and own `files`."""
    return sign_ins_file().with_name("connected.json")


def launcher_file() -> Path:
    """At one path on Linux and macOS, so that the same settings serve both."""
    return settings_folder("XDG_CONFIG_HOME", ".config") / "chatd/hook"


def is_signed_out(error: CommandError) -> bool:
    ended = isinstance(error, Refusal) and error.code == InvalidToken.code
    return ended or isinstance(error, NotSignedIn)


class Options(NamedTuple):
    url: str | None = None
    # The CHATD_TOKEN that it was connected with, since the client will be started without it.
    token: str | None = None
    max_wakes_per_hour: int = Limits().wakes_per_hour
    remind_after: float = Limits().remind_after_seconds

    @classmethod
    def of(cls, client: str) -> Self:
        if not (entry := files.read(record_file()).get(client)):
            raise CommandError(f"{client} is not connected. Run chatd connect {client}.")
        return cls(**{name: entry["options"][name] for name in cls._fields})

    def keeping(self, names: Iterable[str], client: str) -> Self:
        """With these as they were when the client was last connected, if it was."""
        entry = files.read(record_file()).get(client)
        return self._replace(**{name: entry["options"][name] for name in names if entry})

    def server(self) -> Server:
        """A token in the client's own environment may be another server's, so it is not used."""
        os.environ["CHATD_TOKEN"] = self.token or ""
        return Server(self.url)

    def limits(self) -> Limits:
        return Limits(self.max_wakes_per_hour, self.remind_after)
