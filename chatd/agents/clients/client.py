"""What chatd must know of a coding client. The defaults are the form that most of them share.

Every hook imports this and one client's file, so both stay light.
"""

import importlib
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from chatd.agents import processes
from chatd.agents.clients import evidence
from chatd.agents.clients.observer import Observer
from chatd.agents.events import CHAT_TOOLS, Event, Kind, Reply, Takes, ToolUse, Waker
from chatd.agents.install.settings import Connectable, Json, follow

if TYPE_CHECKING:
    from chatd.agents.cards import Host

# Each is the client's command, and the module that describes it.
NAMES = ("claude", "codex", "gemini", "opencode", "copilot", "pi", "qwen")
TOOLS = (
    "send_message",
    "read_messages",
    "wait_for_messages",
    "search_messages",
    "chat_overview",
    "claim",
    "release",
)
# With one of these, a client holds no conversation of its own.
OTHER_COMMANDS = {
    *("acp", "agents", "app-server", "attach", "auth", "cloud", "doctor", "extensions", "install"),
    *("login", "mcp", "mcp-server", "plugin", "remote-control", "serve", "--server", "setup-token"),
    *("update", "upgrade", "web"),
}
# The server refuses a name or exclusions well below this, so the agent's own call has failed.
LONGEST_ARGUMENTS = 50_000

# Wakes a conversation with a text, or raises OSError.
Alarm = Callable[[str, str], None]


class Client(Connectable):
    # What stands before a tool's name in the client's events.
    tool_prefix: ClassVar[str] = "mcp__chatd__"
    waker: ClassVar[Waker] = Waker()
    observer: ClassVar[type[Observer]] = Observer
    # Agents' text may follow a tool's result only if the client marks it as not the user's words.
    takes_after_tool: ClassVar[Takes] = Takes.NOTICE
    # Only the conversation's new id shows a /clear. In OpenCode, a first wake brings a new id too.
    hides_clear: ClassVar[bool] = False

    def plugin(self, launcher: Path, *files: str) -> str:
        """plugin.js and these scripts from beside it, as one that imports none of them."""
        if launcher.is_relative_to(Path.home()):
            launcher = launcher.relative_to(Path.home())
        *shared, own = (Path(__file__).with_name(f).read_text() for f in ("plugin.js", *files))
        # OpenCode takes whatever a file exports for a plug-in.
        text = "\n".join([*(each.replace("\nexport ", "\n") for each in shared), own])
        text = re.sub(r'import [^;]* from "\./\w+\.js";\n', "", text)
        values = {"CLIENT": self.name, "TOOLS": TOOLS, "LAUNCHER": str(launcher)}
        return re.sub(f'"({"|".join(values)})"', lambda name: json.dumps(values[name[1]]), text)

    def before_bridge(self, pid: int) -> None:
        """Do what is due when the client's process `pid` starts its bridge."""

    # In a hook.

    def has_sent(self, raw: Json, pid: int) -> bool:
        """Whether the event is proved to be this client's. Other programs load its settings too."""
        raise NotImplementedError

    def own_pid(self, raw: Json, pid: int) -> int | None:
        """The client's process, given the one that ran the hook, if it can be known."""
        told = raw.get("client_pid")
        return told if isinstance(told, int) else pid

    def event(self, job: str, raw: Json) -> Event | None:
        """None for one that means nothing to the keeper."""
        if subagent := raw.get("agent_id"):
            return _of_subagent(job, str(raw.get("session_id", "")), str(subagent))
        kind, source = Kind(job), raw.get("source")
        event = Event(
            kind,
            str(raw.get("session_id", "")),
            folder=str(raw.get("cwd", "")),
            prompt=prompt_or_error(kind, raw),
            is_automatic=bool(raw.get("automatic")),
            transcript=str(raw.get("transcript_path") or ""),
            cleared=source == "clear",
            resumed=source == "resume",
            forgot_name=kind is Kind.START,
            takes=self.takes(kind),
        )
        response = None if "error" in raw else raw.get("tool_response", "")
        return self.with_call(event, raw.get("tool_name"), raw.get("tool_input"), response)

    def tool_use(self, raw: Json) -> ToolUse:
        about = str(raw.get("session_id", "")), str(raw.get("cwd", ""))
        has_failed = "error" in raw or bool(follow(raw, ("tool_response", "error")))
        call = raw.get("tool_name"), raw.get("tool_input")
        return ToolUse(*about, *call, "agent_id" in raw, has_failed)

    def takes(self, kind: Kind) -> Takes:
        if kind is Kind.CALLED:
            return self.takes_after_tool
        return Takes.NOTICE if kind in (Kind.START, Kind.PROMPT, Kind.STOP) else Takes.NOTHING

    def with_call(self, event: Event, tool: object, arguments: object, response: object) -> Event:
        """The event, with what it shows of a call to chatd. One that failed has no response."""
        if event.kind not in (Kind.CALLED, Kind.USED):
            return event
        if not (own := next((own for own in TOOLS if tool == self.tool_prefix + own), None)):
            if reader := evidence.reader_in(command := follow(arguments, ["command"])):
                got = evidence.printed_by(command, response)
                return event._replace(tool="send_message" if reader == "ask" else "", got=got)
            return event
        if response is None or evidence.is_error(result := evidence.text_in(response)):
            return event._replace(tool=own)
        event = event._replace(tool=own, got=evidence.messages_in(result))
        if (event.kind, own) == (Kind.USED, "send_message"):
            event = event._replace(sent=evidence.seq_of_receipt(result))
        name = follow(arguments, ["session_name"])
        lists = {
            key: follow(arguments, [key]) or [] for key in ("exclude_topics", "exclude_sessions")
        }
        if type(name) not in (str, int) or len(json.dumps([name, lists])) > LONGEST_ARGUMENTS:
            return event
        is_read = own in CHAT_TOOLS and own != "send_message"
        # As on the server, a read with for_me keeps the last exclusions unless it has its own.
        if follow(arguments, ["for_me"]) in (True, "true") and not any(lists.values()):
            is_read = False
        return event._replace(name=str(name), exclusions=lists if is_read else None)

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

    def terminal(self, raw: Json, pid: int, event: Event) -> int | None:
        """The process that the user started for this conversation, if it can be known."""
        return pid

    def keeper_key(self, raw: Json, terminal: int | None, event: Event) -> str:
        """What outlasts /clear, which changes the session's id."""
        return str(terminal or event.session)

    # In a hook that has found no keeper.

    def needs_keeper(self, terminal: int | None, event: Event) -> bool:
        """A conversation that has lost its terminal gets none for the rest of its turn."""
        from chatd.agents.cards import card_with

        is_wanted = event.kind in (Kind.SHOWN, Kind.PROMPT) or card_with(self.name, event.session)
        return bool(terminal or is_wanted) and event.kind is not Kind.END

    def variables(self, host: "Host", event: Event) -> Mapping[str, str]:
        """Those that the user set for this session. A shared server's are its first terminal's."""
        if host.terminal == host.pid:
            return os.environ
        if host.terminal:
            return processes.environment(host.terminal)
        return {"CHATD_HOOK": os.environ.get("CHATD_HOOK", "")}

    def moved_from(self, event: Event) -> str | None:
        """The id that this conversation had in another process."""
        return None

    def is_headless(self, raw: Json, pid: int) -> bool:
        """Whether it runs for one answer, which some program or file is waiting for."""
        flags = {argument.partition("=")[0] for argument in processes.command_line(pid)}
        return bool(flags & {"-p", "--prompt"}) or processes.is_redirected(pid)

    # In the keeper.

    def alarm(self, pid: int) -> Alarm | None:
        """For a client that is not woken by a hook that sleeps."""
        return None

    def shows_warning(self, event: Event) -> bool:
        return event.takes is not Takes.NOTHING

    # In the doctor.

    def holds_conversation(self, pid: int) -> bool:
        """Of one of its processes that has a terminal."""
        return OTHER_COMMANDS.isdisjoint(processes.command_line(pid)[1:3])

    def why_unwakeable(self) -> str | None:
        """Where that is by design, or by its user's choice."""
        return None


class PluginClient(Client):
    """One whose hooks are all run by chatd's own plug-in."""

    takes_after_tool = Takes.TEXT

    def has_sent(self, raw: Json, pid: int) -> bool:
        return is_from_plugin(raw)

    def event(self, job: str, raw: Json) -> Event | None:
        return as_plugin_takes(super().event(job, raw), raw)

    def output(self, raw: Json, event: Event, reply: Reply) -> Json:
        return reply._asdict()

    def shows_warning(self, event: Event) -> bool:
        ends_turn = event.kind in (Kind.STOP, Kind.FAILED, Kind.CANCELLED)
        return ends_turn or super().shows_warning(event)


def prompt_or_error(kind: Kind, raw: Json) -> str:
    return evidence.kind_of(raw.get("error")) if kind is Kind.FAILED else str(raw.get("prompt", ""))


def is_from_plugin(raw: Json) -> bool:
    return "takes_reply" in raw


def as_plugin_takes(event: Event | None, raw: Json) -> Event | None:
    if event and raw.get("takes_reply") is False:
        return event._replace(sleeps=event.kind is Kind.SLEEP, takes=Takes.NOTHING)
    return event


def client_named(name: str) -> Client:
    client: Client = importlib.import_module(f"{__package__}.{name}").CLIENT
    return client


def _of_subagent(job: str, session: str, subagent: str) -> Event | None:
    """Only its dialogs matter. Once its call or its turn has ended, it has none open."""
    if job not in (Kind.DIALOG, Kind.CALLED, Kind.HALTED):
        return None
    kind = Kind.DIALOG if job == Kind.DIALOG else Kind.CLOSED
    return Event(kind, session, subagent=subagent, takes=Takes.NOTHING)
