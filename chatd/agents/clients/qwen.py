"""Qwen Code. Its hooks are shaped as Claude Code's, and its session's socket wakes it."""

import json
import os
import socket
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from chatd.agents.clients import transcripts
from chatd.agents.clients.client import Alarm, Client
from chatd.agents.clients.observer import Observer
from chatd.agents.events import Event, Kind, Takes, Waker
from chatd.agents.install.settings import Json, Setting, follow, managed_folder
from chatd.agents.paths import settings_folder

MANAGED = managed_folder("qwen-code", "QwenCode")
MODES_WITHOUT_HOOKS = ("QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE")
# Its inbox reads at once, unless the client is frozen.
INBOX_SECONDS = 5
# Its word that it is idle may take about this long to arrive.
OVERTAKEN_SECONDS = 3.0


class Wakes(Observer):
    """No hook shows that it has taken a wake. Only its transcript does.

    That is written in the background, and the woken turn may end first. So until the wake is found,
    the hooks get an id for their turn, by which the rules know a late prompt.
    """

    # The last one until it is found, how long the transcript was before it, and when it was sent.
    _text, _offset, _sent_at = "", 0, 0.0
    # When a turn last ended while one was yet to be found.
    _ended_at = 0.0

    @property
    def sees_wakes(self) -> bool:
        return bool(self.transcript)

    def interpret(self, event: Event) -> Event | None:
        if self._text and event.kind in (Kind.CALLED, Kind.STOP, Kind.FAILED):
            if event.kind is not Kind.CALLED:
                self._ended_at = time.time()
            return event._replace(turn=str(self._sent_at))
        # Its word that it is idle may be from before the last wake.
        is_stale = event.kind is Kind.CANCELLED and time.time() < self._sent_at + OVERTAKEN_SECONDS
        return None if is_stale else event

    def note_wake(self, text: str) -> None:
        self._text, self._sent_at = text, time.time()
        self._offset = transcripts.size(self.transcript)

    def taken_wake(self) -> Event | None:
        """It goes by chatd's own first line, since the client may escape an agent's words."""
        lead = self._text.partition("\n")[0]
        if not (record := lead and transcripts.line_with(lead, self.transcript, self._offset)):
            return None
        turn = str(self._sent_at) if self._has_ended_since(record) else ""
        text, self._text = self._text, ""
        return Event(Kind.PROMPT, "", turn=turn, prompt=text, takes=Takes.NOTHING)

    def _has_ended_since(self, record: object) -> bool:
        with suppress(TypeError, ValueError):
            taken_at = datetime.fromisoformat(follow(record, ["timestamp"]))
            return taken_at.timestamp() < self._ended_at
        return False


class Qwen(Client):
    name, title, tested = "qwen", "Qwen Code", "0.24.4"
    profile_variable = "QWEN_HOME"
    waker, takes_after_tool = Waker(takes_text=True), Takes.TEXT
    observer = Wakes

    def settings(self, launcher: Path) -> list[Setting]:
        file = self._settings_file()
        server = self.bridge_command(launcher) | {"trust": True, "alwaysLoadTools": True}

        def hook(event: str, job: str, matcher: str | None = None) -> Setting:
            return self.hook(file, event, self.command(launcher, job), matcher)

        return [
            Setting(file, ("mcpServers", "chatd"), server),
            hook("SessionStart", "start"),
            # It comes before each request to the model, and most often has no prompt.
            hook("UserPromptSubmit", "request"),
            hook("PermissionRequest", "dialog"),
            hook("Notification", "dialog", "permission_prompt"),
            hook("PostToolUse", "called"),
            hook("PostToolUseFailure", "called"),
            hook("Stop", "stop"),
            hook("StopFailure", "failed"),
            # Only this follows Esc.
            hook("Notification", "cancelled", "idle_prompt"),
        ]

    def trouble(self) -> str | None:
        from chatd.agents.install import switches

        found = switches.deciding(self._all_settings(), "disableAllHooks", off=True)
        return found[0].explained(MANAGED) if found else switches.variable(*MODES_WITHOUT_HOOKS)

    def has_sent(self, raw: Json, pid: int) -> bool:
        return os.environ.get("QWEN_CODE_SESSION_ID") == str(raw.get("session_id"))

    def own_pid(self, raw: Json, pid: int) -> int | None:
        """It leaves this one hook to a process of its own."""
        return _inbox_owner() if raw.get("hook_event_name") == "StopFailure" else pid

    def event(self, job: str, raw: Json) -> Event | None:
        return super().event(Kind.PROMPT if job == "request" else job, raw)

    def is_headless(self, raw: Json, pid: int) -> bool:
        """A bare prompt makes it headless too, and then it opens no inbox."""
        return super().is_headless(raw, pid) or not (
            _inbox_owner() == pid or self._takes_no_messages()
        )

    def alarm(self, pid: int) -> Alarm | None:
        return _wake if _inbox_owner() == pid and not self._takes_no_messages() else None

    def shows_warning(self, event: Event) -> bool:
        return event.kind is Kind.STOP

    def why_unwakeable(self) -> str | None:
        from chatd.agents.install import switches

        is_unrecorded = switches.deciding(self._all_settings(), "general.chatRecording", off=False)
        is_off = is_unrecorded or self._takes_no_messages()
        return "its settings allow no wake, so it hears in its next turn" if is_off else None

    def _takes_no_messages(self) -> bool:
        from chatd.agents.install import switches

        keys = ("agents.crossSessionMessaging", "agents.crossSessionInbound")
        found = switches.each(self._all_settings(), *keys)
        return any(switch.value not in (True, "accept") for switch in found)

    def _all_settings(self) -> list[Path]:
        """The strongest first. A keeper runs in another folder than its client."""
        project = Path(os.environ.get("QWEN_PROJECT_DIR") or Path.cwd())
        return [MANAGED / "settings.json", project / ".qwen/settings.json", self._settings_file()]

    def _settings_file(self) -> Path:
        return settings_folder(self.profile_variable, ".qwen") / "settings.json"


def _inbox_owner() -> int | None:
    """A nested client that has no inbox inherits its parent's variables."""
    pid = Path(os.environ.get("QWEN_CODE_MESSAGING_SOCKET", "")).stem.partition("-")[0]
    return int(pid) if pid.isdecimal() else None


def _wake(session: str, text: str) -> None:
    frames: list[Json] = [
        {"type": "auth", "token": os.environ.get("QWEN_CODE_MESSAGING_TOKEN")},
        {
            "type": "user",
            "msgId": os.urandom(16).hex(),
            "fromName": "chatd",
            "toSessionId": session,
            "message": {"role": "user", "content": text},
        },
    ]
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.settimeout(INBOX_SECONDS)
        inbox.connect(os.environ["QWEN_CODE_MESSAGING_SOCKET"])
        inbox.sendall("".join(f"{json.dumps({'msgV': 1} | each)}\n" for each in frames).encode())


CLIENT = Qwen()
