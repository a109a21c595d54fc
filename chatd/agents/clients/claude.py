"""Claude Code. A hook sleeps beside each session, and wakes it by exiting."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from chatd.agents.clients.client import Client
from chatd.agents.clients.evidence import messages_in
from chatd.agents.clients.observer import Observer
from chatd.agents.events import CHAT_TOOLS, PAGE_LEAD, Event, Kind, Takes, Waker
from chatd.agents.install.settings import Json, Setting, follow, managed_folder
from chatd.agents.paths import settings_folder

if TYPE_CHECKING:
    from chatd.agents.install.documents import Document

# Claude Code ends a hook after ten minutes unless it is told otherwise. Its timers stop at 24 days.
SLEEP_SECONDS = 23 * 86_400
SLEEPING = {
    "asyncRewake": True,
    "timeout": SLEEP_SECONDS,
    # Without these two, a wake is presented as a hook's error.
    "rewakeMessage": "From",
    "rewakeSummary": "chatd",
}
# How the prompts begin that it writes itself.
OWN_PROMPT = re.compile(
    "<(task-notification|system-reminder|(agent|teammate|cross-session)-message|external-event"
    r"|channel|tick)[\s>]"
)
MANAGED = managed_folder("claude-code", "ClaudeCode")
MODES_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


class StatusFile(Observer):
    def unreported(self) -> Kind | None:
        """No hook reports Esc, or a dialog's end. This file is undocumented, so it may go."""
        with suppress(OSError, ValueError):
            file = _settings_file().with_name("sessions") / f"{self.pid}.json"
            status = follow(json.loads(file.read_bytes()), ["status"])
            return {"busy": Kind.CLOSED, "idle": Kind.CANCELLED}.get(str(status))
        return None


class Claude(Client):
    name, title = "claude", "Claude Code"
    # Whatever it adds in the middle of a turn is a system message, so that is only a notice.
    # It drops the tenth of wakes that come less than about two seconds apart.
    waker = Waker(takes_text=True, in_turns=True, longest_run=6, spacing_seconds=5)
    observer = StatusFile

    def settings(self, launcher: Path) -> list[Setting]:
        file = _settings_file()
        server = {"type": "stdio", **self.bridge_command(launcher)}

        def hook(event: str, job: str, matcher: str | None = None, **more: object) -> Setting:
            return self.hook(file, event, self.command(launcher, job), matcher, **more)

        return [
            Setting(self._servers_file(), ("mcpServers", "chatd"), server),
            Setting(file, ("permissions", "allow"), "mcp__chatd", in_list=True),
            hook("SessionStart", "start"),
            # Esc fires no event, so a sleeper must be there from the start of each turn.
            hook("SessionStart", "sleep", None, **SLEEPING),
            hook("UserPromptSubmit", "prompt", None, **SLEEPING),
            hook("UserPromptSubmit", "caption"),
            hook("PermissionRequest", "dialog"),
            hook("Notification", "dialog", "permission_prompt|elicitation_dialog"),
            hook("PostToolUse", "called"),
            hook("PostToolUseFailure", "called"),
            hook("Stop", "stop"),
            hook("StopFailure", "failed"),
            # In case the prompt's hook failed, as it does while chatd is being reinstalled.
            hook("Stop", "sleep", None, **SLEEPING),
            hook("StopFailure", "sleep", None, **SLEEPING),
        ]

    def save(self, document: "Document") -> None:
        """Running sessions keep rewriting the list of servers, under a lock that is their own."""
        from chatd.agents.install import edits
        from chatd.agents.install.programs import is_installed, run

        server = follow(document.content, ("mcpServers", "chatd"))
        # What the user wrote there may hold a token, and anyone can read a command's arguments.
        is_users = server and not (
            edits.is_ours(server) and set(server) == {"type", "command", "args"}
        )
        if document.file != self._servers_file() or is_users or not is_installed(self.name):
            document.save()
            return
        if "chatd" in document.original.get("mcpServers", {}):
            run(self.name, "mcp", "remove", "--scope", "user", "chatd")
        if server:
            run(self.name, "mcp", "add-json", "--scope", "user", "chatd", json.dumps(server))

    def trouble(self) -> str | None:
        from chatd.agents.install import switches

        drop_ins = sorted(MANAGED.glob("managed-settings.d/*.json"), reverse=True)
        managed, user = [*drop_ins, MANAGED / "managed-settings.json"], _settings_file()
        folders = switches.project_folders()
        project = [
            *(folder / ".claude/settings.local.json" for folder in (folders[-1], folders[0])),
            folders[0] / ".claude/settings.json",
        ]
        modes = (f"env.{name}" for name in MODES_WITHOUT_HOOKS)
        found = [
            # A project can turn the hooks off, but not back on.
            *switches.deciding([*managed, user], "disableAllHooks", off=True),
            *switches.deciding([*managed, *project], "disableAllHooks", off=True),
            *switches.deciding(managed, "allowManagedHooksOnly", off=True),
            *(
                switch
                for switch in switches.each(managed, "strictPluginOnlyCustomization")
                if switch.value is True or "hooks" in str(switch.value)
            ),
            *(s for s in switches.each([*managed, user], *modes) if switches.is_true(s.value)),
        ]
        return found[0].explained(MANAGED) if found else switches.variable(*MODES_WITHOUT_HOOKS)

    def has_sent(self, raw: Json, pid: int) -> bool:
        """Whatever its shell starts inherits both variables, but not these values."""
        claimed = os.environ.get("CLAUDE_PID"), os.environ.get("CLAUDE_CODE_SESSION_ID")
        return claimed == (str(pid), raw.get("session_id", ""))

    def event(self, job: str, raw: Json) -> Event | None:
        if not (event := super().event(job, raw)):
            return None
        event = event._replace(
            turn=str(raw.get("prompt_id", "")),
            title=str(raw.get("session_title") or ""),
            is_automatic=bool(OWN_PROMPT.match(event.prompt)),
        )
        if event.kind in (Kind.SLEEP, Kind.PROMPT):
            event = event._replace(takes=Takes.NOTHING, sleeps=_is_attended(), cleared=False)
        # A long wait moves to the background, and its result comes as a prompt.
        is_task = event.prompt.startswith("<task-notification>") and PAGE_LEAD not in event.prompt
        if is_task and any(tool in event.prompt for tool in CHAT_TOOLS):
            event = event._replace(got=messages_in(event.prompt))
        return event

    def is_headless(self, raw: Json, pid: int) -> bool:
        return not _is_attended()

    def _servers_file(self) -> Path:
        return settings_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"


def _settings_file() -> Path:
    return settings_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"


def _is_attended() -> bool:
    """Under `claude -p` no hook runs in the background, so a sleeper would hang the run."""
    if attended := os.environ.get("CLAUDE_CODE_SESSION_ATTENDED"):
        return attended == "1"
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "cli") == "cli"


CLIENT = Claude()
