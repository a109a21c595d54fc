"""Qwen Code. Its hooks are shaped as Claude Code's, and its session's socket wakes it."""

import json
import os
import socket
import time
from collections import deque
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from chatd.agents.clients import transcripts
from chatd.agents.clients.client import Alarm, Client
from chatd.agents.clients.observer import Observer
from chatd.agents.events import REMEMBERED_TURNS, Event, Kind, Takes, Waker
from chatd.agents.install.settings import Json, Setting, follow, managed_folder
from chatd.agents.paths import settings_folder

MANAGED = managed_folder("qwen-code", "QwenCode")
MODES_WITHOUT_HOOKS = ("QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE")
# Its inbox reads at once, unless the client is frozen.
INBOX_SECONDS = 5
# The idle_prompt hook that follows an answer may arrive about this long into the next turn.
OVERTAKEN_SECONDS = 5.0


class Wakes(Observer):
    """No hook shows that it has taken a wake. Only its transcript does.

    That is written in the background, and the woken turn may end first. So each turn gets an id, by
    which the rules know a late prompt. A wake belongs to the turn that ran at its record's time.
    """

    def __init__(self, pid: int) -> None:
        super().__init__(pid)
        # The last wake until it is found, and how long the transcript was before it.
        self._text, self._offset = "", 0
        # When the latest turns began, which serves as their ids.
        self._turns = deque([0.0], REMEMBERED_TURNS)
        # Until when an idle_prompt is that of the last answer, which the next turn has overtaken.
        self._idle_due_until = 0.0

    @property
    def sees_wakes(self) -> bool:
        return bool(self.transcript)

    def interpret(self, event: Event) -> Event | None:
        now = time.time()
        is_stale = event.kind is Kind.CANCELLED and now < self._idle_due_until
        if event.kind is Kind.PROMPT:
            self._turns.append(now)
            self._note_start()
        else:
            self._idle_due_until = now + OVERTAKEN_SECONDS if event.kind is Kind.STOP else 0.0
        if event.kind in (Kind.PROMPT, Kind.CALLED, Kind.STOP, Kind.FAILED):
            event = event._replace(turn=str(self._turns[-1]))
        if event.kind in (Kind.STOP, Kind.FAILED):
            self._turns.append(now)
        return None if is_stale else event

    def note_wake(self, text: str) -> None:
        self._text, self._offset = text, transcripts.size(self.transcript)
        # Whatever the clock says, no earlier turn can take it.
        self._turns = deque([self._turns[-1]], REMEMBERED_TURNS)

    def taken_wake(self) -> Event | None:
        """Only the whole text tells it from an earlier one, which is taken again after Esc.

        The record would have "&lt;" for "<", but no wake holds one.
        """
        text = self._text
        if not (record := text and transcripts.line_with(text, self.transcript, self._offset)):
            return None
        self._text = ""
        self._note_start()
        return Event(Kind.PROMPT, "", turn=self._turn_of(record), prompt=text, takes=Takes.NOTHING)

    def _note_start(self) -> None:
        """The user's own Stop hooks hold back the next turn and the idle_prompt alike."""
        if self._idle_due_until:
            self._idle_due_until = time.time() + OVERTAKEN_SECONDS

    def _turn_of(self, record: object) -> str:
        with suppress(TypeError, ValueError):
            taken_at = datetime.fromisoformat(follow(record, ["timestamp"])).timestamp()
            return str(max(began for began in self._turns if began <= taken_at))
        return str(self._turns[-1])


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
