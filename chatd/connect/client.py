"""What chatd must know of a coding client. The defaults are the form that most of them share.

Every hook imports this and one client's file, so both stay light.
"""

import importlib
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from chatd.hooks import processes
from chatd.hooks.events import Event, Kind, Reply

if TYPE_CHECKING:
    from chatd.connect.documents import Document

# Each is the client's command, and the module that describes it.
NAMES = ("claude", "codex", "gemini", "opencode", "copilot")
TOOLS = (
    "send_message",
    "read_messages",
    "wait_for_messages",
    "search_messages",
    "chat_overview",
    "claim",
    "release",
)
# For a hook that does not sleep. It needs a second or two at worst.
HOOK_SECONDS = 10

Json = dict[str, Any]


class Setting(NamedTuple):
    """A value in a file that is the user's. With `in_list`, one item of the list at `keys`."""

    file: Path
    keys: tuple[str, ...]
    value: Any
    in_list: bool = False


class Client:
    name: ClassVar[str]
    title: ClassVar[str]
    # What stands before a tool's name in the client's events.
    tool_prefix: ClassVar[str] = "mcp__chatd__"
    # What the user must still do, or should know, after connecting.
    advice: ClassVar[str] = ""
    # Whether agents' text may come with a wake, and after a tool: only if the client then marks it
    # as not the user's words.
    text_with_wake: ClassVar[bool] = False
    text_after_tool: ClassVar[bool] = False
    # A wake in the middle of a turn arrives at the next tool call.
    interjects: ClassVar[bool] = False
    greets_each_prompt: ClassVar[bool] = False
    # Wakes that follow each other are spaced, because the client takes only so many.
    limits_wakes: ClassVar[bool] = False

    # Connecting.

    def settings(self, launcher: Path, url: str) -> list[Setting]:
        return []

    def own_files(self, launcher: Path) -> dict[Path, str]:
        """Files that are wholly chatd's, in folders where the client looks for such."""
        return {}

    def save(self, document: "Document") -> None:
        document.save()

    def follow_edits(self, documents: "dict[Path, Document]") -> None:
        """Make the further changes that chatd's edits call for, before they are saved."""

    def trouble(self) -> str | None:
        """Why hooks that are in place will not run in the current folder, and what to do."""
        return None

    def command(self, launcher: Path, job: str) -> str:
        """It does nothing where chatd is absent. With `exec`, the hook's parent is the client."""
        path = in_shell(launcher)
        return f"test -x {path} && exec {path} {self.name} {job}; cat >/dev/null"

    def headers_command(self, launcher: Path, url: str) -> str:
        return f"{in_shell(launcher)} {self.name} headers {shlex.quote(url)}"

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

    # In a hook.

    def has_sent(self, raw: Json, pid: int) -> bool:
        """Whether the event is proved to be this client's. Other programs load its settings too."""
        raise NotImplementedError

    def event(self, job: str, raw: Json) -> Event | None:
        """None for one that is not the main agent's own."""
        if raw.get("agent_id"):
            return None
        event = Event(
            Kind(job),
            str(raw.get("session_id", "")),
            folder=str(raw.get("cwd", "")),
            prompt=str(raw.get("prompt", "")),
            cleared=raw.get("source") == "clear",
        )
        if "error" in raw:
            return event
        response = raw.get("tool_response")
        return self.with_call(event, raw.get("tool_name"), raw.get("tool_input"), response)

    def with_call(self, event: Event, tool: object, arguments: object, response: object) -> Event:
        """The event, with what it shows of a call to chatd that has succeeded."""
        own = self.own_tool(str(tool))
        if not own or event.kind not in (Kind.CALLED, Kind.USED):
            return event
        result = text_in(response)
        if '{"error":' in result:
            return event
        name = arguments.get("session_name") if isinstance(arguments, dict) else None
        return event._replace(
            tool=own, name=str(name) if type(name) in (str, int) else "", result=result
        )

    def own_tool(self, tool: str) -> str | None:
        return next((own for own in TOOLS if tool == self.tool_prefix + own), None)

    def output(self, raw: Json, event: Event, reply: Reply) -> Json:
        output: Json = {"systemMessage": reply.for_user} if reply.for_user else {}
        if reply.for_model and event.kind is Kind.STOP:
            output |= {"decision": "block", "reason": reply.for_model}
        elif reply.for_model:
            context = {
                "hookEventName": raw.get("hook_event_name"),
                "additionalContext": reply.for_model,
            }
            output["hookSpecificOutput"] = context
        return output

    def approval(self, raw: Json) -> Json:
        """The answer to a request for permission, where a hook must give it."""
        return {}

    def keeper_key(self, event: Event, pid: int) -> str:
        """What outlasts /clear, which changes the session's id."""
        return str(pid)

    def is_headless(self, pid: int) -> bool:
        """Whether it runs for one answer, which some program or file is waiting for."""
        flags = {argument.partition("=")[0] for argument in processes.command_line(pid)}
        return bool(flags & {"-p", "--prompt"}) or processes.is_redirected(pid)

    # In the keeper.

    def wake_command(self, session: str, text: str) -> list[str] | None:
        """For a client that is woken by a command, and not by a hook that sleeps."""
        return None

    def takes(self, wake: str, event: Event) -> bool:
        """Whether the event proves that the client took this wake."""
        return wake in event.prompt

    def shows_warning(self, event: Event) -> bool:
        return event.takes_reply and event.kind is not Kind.CALLING

    def sign_in_command(self) -> str:
        """With the server, since the default may be another."""
        from chatd.connect.record import Options

        return f"chatd connect {self.name} --url {Options.of(self.name).url}"


def client_named(name: str) -> Client:
    client: Client = importlib.import_module(f"chatd.connect.{name}").CLIENT
    return client


def settings_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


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


def text_in(response: object) -> str:
    """Each client wraps a tool's result in lists and objects of its own."""
    texts, unopened = [], [response]
    while unopened:
        if isinstance(part := unopened.pop(), str):
            texts.append(part)
        elif isinstance(part, dict | list):
            unopened += reversed(part.values() if isinstance(part, dict) else part)
    return "\n".join(texts)
