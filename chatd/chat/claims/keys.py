"""What may be claimed and released. Nothing here does I/O."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from chatd.chat.arguments import Arguments, check_length, check_line
from chatd.chat.model import MAX_WAIT_SECONDS, read_timeout
from chatd.chat.names import read_project, required_session_name
from chatd.errors import InvalidArgument

# A claim holds the account's lock. A larger set of files is better claimed as its folder.
MAX_KEYS = 50
# Room for a deep path, and for a sentence. Every overview shows both.
MAX_KEY_LENGTH = 200
MAX_NOTE_LENGTH = 200
DEFAULT_HOLD_SECONDS = 3600
# So that the claims of an agent that has gone do go away.
MAX_HOLD_SECONDS = 7 * 86_400

CLAIM_ARGUMENTS = ("session_name", "keys", "project", "note", "hold_seconds", "timeout_seconds")
RELEASE_ARGUMENTS = ("session_name", "keys", "project")


@dataclass(frozen=True)
class ClaimRequest:
    session_name: str
    keys: tuple[str, ...]
    project: str | None
    note: str | None
    hold_seconds: float
    timeout_seconds: float
    # Other spellings under which these very keys may be held.
    aliases: tuple[str, ...] = ()

    @classmethod
    def parse(cls, values: Mapping[str, object], longest_wait: float = MAX_WAIT_SECONDS) -> Self:
        arguments = Arguments(values, CLAIM_ARGUMENTS)
        name, keys = required_session_name(arguments), _keys(arguments)
        if not keys:
            raise InvalidArgument('keys is required. List what you take, such as ["src/api.py"].')
        hold_seconds, note = arguments.number("hold_seconds"), arguments.text("note")
        if hold_seconds == 0:
            raise InvalidArgument("hold_seconds must be above zero. To give a key up, release it.")
        return cls(
            name,
            keys,
            read_project(arguments, may_be_folder=True),
            note and check_length("note", note, MAX_NOTE_LENGTH),
            min(hold_seconds or DEFAULT_HOLD_SECONDS, MAX_HOLD_SECONDS),
            read_timeout(arguments, longest_wait, default=0),
        )

    @property
    def covering(self) -> list[str]:
        """The keys, and every folder above them: a claim on any of these is in the way."""
        folders = {key[:i] for key in self.keys for i, c in enumerate(f"{key}/") if c == "/"}
        top = {"." for key in self.keys if not key.startswith("/")}
        return in_both_spellings(folders | top | {*self.aliases})


@dataclass(frozen=True)
class ReleaseRequest:
    session_name: str
    # No keys means all of the name's own, and no project means any.
    keys: tuple[str, ...] = ()
    project: str | None = None

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        arguments = Arguments(values, RELEASE_ARGUMENTS)
        name = required_session_name(arguments)
        return cls(name, _keys(arguments), read_project(arguments, may_be_folder=True))


def tidy(key: str) -> str:
    """One spelling for a path. A pattern stands for the folder before its first `*`."""
    key = re.sub("/+", "/", unicodedata.normalize("NFC", key).strip())
    path = posixpath.normpath(key)
    if folder := re.match(r"([^*]*/)[^/*]*\*", path):
        return folder[1]
    return path + "/" * (key.endswith("/") and path != "/")


def in_both_spellings(keys: Iterable[str]) -> list[str]:
    """A key keeps its last slash, but `src` and `src/` mean the same."""
    return [*{key.rstrip("/") + end for key in keys for end in ("", "/")}]


def _keys(arguments: Arguments) -> tuple[str, ...]:
    keys = arguments.texts("keys", most=MAX_KEYS, skip_empty=False)
    for key in keys:
        if not check_line("An entry of keys", key, MAX_KEY_LENGTH).strip():
            raise InvalidArgument("An entry of keys is blank. Name a task, a path or the like.")
    return tuple(dict.fromkeys(map(tidy, keys)))
