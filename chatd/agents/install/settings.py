"""What connecting a client takes, and the shapes that clients' settings share.

Every hook imports this, so it stays light.
"""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from chatd.agents.install.documents import Document

# For a hook that does not sleep. It needs a second or two at worst.
HOOK_SECONDS = 10

Json = dict[str, Any]


class Setting(NamedTuple):
    """A value in a file that is the user's. With `in_list`, one item of the list at `keys`."""

    file: Path
    keys: tuple[str, ...]
    value: Any
    in_list: bool = False


class Connectable:
    """The defaults are the form that most clients share."""

    name: ClassVar[str]
    title: ClassVar[str]
    # The newest version that it has been tried in.
    tested: ClassVar[str]
    # The variable that gives it another folder of settings.
    profile_variable: ClassVar[str]
    # What the user must still do, or should know, after connecting.
    advice: ClassVar[str] = ""

    def settings(self, launcher: Path) -> list[Setting]:
        return []

    def own_files(self, launcher: Path) -> dict[Path, str]:
        """Files that are wholly chatd's, in folders where the client looks for such."""
        return {}

    def copies(self) -> list[Setting]:
        """Those of the settings that the client itself copies to another file."""
        return []

    def save(self, document: "Document") -> None:
        document.save()

    def follow_edits(self, documents: "dict[Path, Document]") -> None:
        """Make the further changes that chatd's edits call for, before they are saved."""

    def trouble(self) -> str | None:
        """Why hooks that are in place will not run in the current folder, and what to do."""
        return None

    def hook_shell(self) -> str:
        return "/bin/sh"

    def command(self, launcher: Path, job: str) -> str:
        """It does nothing where chatd is absent. With `exec`, the hook's parent is the client."""
        path = in_shell(launcher)
        return f"test -x {path} && exec {path} {self.name} {job}; cat >/dev/null"

    def bridge_command(self, launcher: Path) -> Json:
        """Only through a shell does every client find the home folder."""
        return {"command": "sh", "args": ["-c", f"exec {in_shell(launcher)} {self.name} bridge"]}

    def hook(
        self, file: Path, event: str, command: str, matcher: str | None = None, **more: Any
    ) -> Setting:
        group = {"hooks": [{"type": "command", "command": command, "timeout": HOOK_SECONDS} | more]}
        return Setting(
            file, ("hooks", event), ({"matcher": matcher} if matcher else {}) | group, True
        )

    def sign_in_command(self) -> str:
        """With the server, since the default may be another."""
        from chatd.agents.record import Options

        return f"chatd connect {self.name} --url {Options.of(self.name).url}"


def managed_folder(on_linux: str, on_macos: str) -> Path:
    """Where an administrator puts a client's settings for the whole machine."""
    if sys.platform == "darwin":
        return Path("/Library/Application Support", on_macos)
    return Path("/etc", on_linux)


def in_shell(path: Path) -> str:
    """A path as a shell's word. It starts from $HOME, since settings travel between machines."""
    if not path.is_relative_to(Path.home()):
        return shlex.quote(str(path))
    return '"$HOME/' + re.sub(r'["$`\\]', r"\\\g<0>", str(path.relative_to(Path.home()))) + '"'


def follow(value: Any, keys: Any) -> Any:
    """What stands at these keys in a user's settings, which may have any shape, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def read_object(file: Path) -> Json:
    """A client's own file of JSON, which may be missing or half written."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(file.read_bytes()), dict):
            return content
    return {}


def hooks_in(settings: Json) -> Iterator[tuple[str, int, Json, int, object]]:
    """Each hook in a user's settings: its event, its group's index, its group, its own, and it."""
    events = settings.get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for index, group in enumerate(groups if isinstance(groups, list) else ()):
            hooks = follow(group, ["hooks"])
            for number, hook in enumerate(hooks if isinstance(hooks, list) else ()):
                yield event, index, group, number, hook


def as_text(value: Json) -> str:
    return json.dumps(value, indent=2) + "\n"
