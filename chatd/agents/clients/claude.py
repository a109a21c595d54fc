"""Claude Code. A hook sleeps beside each session, and wakes it by exiting."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from chatd.agents import processes
from chatd.agents.clients import claude_jobs
from chatd.agents.clients.client import Client
from chatd.agents.clients.evidence import messages_in
from chatd.agents.clients.observer import Observer
from chatd.agents.events import CHAT_TOOLS, PAGE_LEAD, Event, Kind, Takes, Waker
from chatd.agents.install.settings import Json, Setting, follow, managed_folder, read_object
from chatd.agents.paths import settings_folder

if TYPE_CHECKING:
    from chatd.agents.cards import Host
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
# The title that /branch makes from the first prompt.
BRANCH_TITLE = re.compile(r".* \(Branch( \d+)?\)", re.DOTALL)
SEND = "mcp__chatd__send_message"
PROFILE = "CLAUDE_CONFIG_DIR"
MANAGED = managed_folder("claude-code", "ClaudeCode")
MODES_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


class StatusFile(Observer):
    def unreported(self) -> Kind | None:
        """No hook reports Esc, or a dialog's end."""
        status = _status(_settings_file().parent, self.pid).get("status")
        return {"busy": Kind.CLOSED, "idle": Kind.CANCELLED}.get(str(status))


class Claude(Client):
    name, title, tested = "claude", "Claude Code", "2.1.358"
    profile_variable = PROFILE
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
            hook("PermissionRequest", "approve", SEND),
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

        managed, user, project = _managed_settings(), _settings_file(), _project_settings()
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
        is_spare = raw.get("source") == "startup" and claude_jobs.is_spare()
        is_approved = job == Kind.DIALOG and self.approval(raw)
        kind = Kind.SLEEP if job == "caption" else job
        if is_spare or is_approved or not (event := super().event(kind, raw)):
            return None
        title = str(raw.get("session_title") or "")
        event = event._replace(
            turn=str(raw.get("prompt_id", "")),
            title="" if BRANCH_TITLE.fullmatch(title) else title,
            is_automatic=bool(OWN_PROMPT.match(event.prompt)),
        )
        if job == "caption":
            # That hook gets here only to greet a session that has no keeper yet.
            return event._replace(takes=Takes.NOTICE)
        if event.kind in (Kind.SLEEP, Kind.PROMPT):
            event = event._replace(takes=Takes.NOTHING, sleeps=_is_attended(), cleared=False)
        # A long wait moves to the background, and its result comes as a prompt.
        is_task = event.prompt.startswith("<task-notification>") and PAGE_LEAD not in event.prompt
        if is_task and any(tool in event.prompt for tool in CHAT_TOOLS):
            event = event._replace(got=messages_in(event.prompt))
        return event

    def is_headless(self, raw: Json, pid: int) -> bool:
        return not _is_attended()

    def approval(self, raw: Json) -> Json:
        """Plan mode asks about each tool that writes, even one that the user has allowed."""
        if (raw.get("permission_mode"), raw.get("tool_name")) != ("plan", SEND):
            return {}
        from chatd.agents.clients.claude_permissions import may_run_unasked

        # The model's shell may have left the folder whose settings count.
        with chdir(os.environ.get("CLAUDE_PROJECT_DIR", ".")):
            others = [_settings_file(), *_project_settings()]
        if not may_run_unasked(SEND, int(os.environ["CLAUDE_PID"]), _managed_settings(), others):
            return {}
        decision = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
        return {"hookSpecificOutput": decision}

    def variables(self, host: "Host", event: Event) -> Mapping[str, str]:
        own = dict(os.environ)
        if teammate := dict(pairwise(processes.command_line(host.pid))).get("--agent-name"):
            return own | {"CHATD_SESSION": teammate}
        if not (host.is_headless or claude_jobs.owns_its_name(host.pid, event.session)):
            del own["CHATD_SESSION"]
        return own

    def moved_from(self, event: Event) -> str | None:
        return claude_jobs.moved_from(event.session, _settings_file().with_name("sessions"))

    def holds_conversation(self, pid: int) -> bool:
        """Some of its processes only show another's, or wait for one."""
        folder = processes.environment(pid).get(PROFILE) or Path.home() / ".claude"
        if status := _status(Path(folder), pid):
            return not (status.get("spare") or status.get("parkedJobId"))
        arguments = processes.command_line(pid)
        return "--bg-spare" not in " ".join(arguments) and super().holds_conversation(pid)

    def _servers_file(self) -> Path:
        return settings_folder(PROFILE, "") / ".claude.json"


def _settings_file() -> Path:
    return settings_folder(PROFILE, ".claude") / "settings.json"


def _managed_settings() -> list[Path]:
    drop_ins = sorted(MANAGED.glob("managed-settings.d/*.json"), reverse=True)
    return [*drop_ins, MANAGED / "managed-settings.json"]


def _project_settings() -> list[Path]:
    from chatd.agents.install import switches

    folders = switches.project_folders()
    local = (folder / ".claude/settings.local.json" for folder in (folders[-1], folders[0]))
    return [*local, folders[0] / ".claude/settings.json"]


def _status(folder: Path, pid: int) -> Json:
    """This file is undocumented, so it may go."""
    return read_object(folder / f"sessions/{pid}.json")


def _is_attended() -> bool:
    """Under `claude -p` no hook runs in the background, so a sleeper would hang the run.

    A job in the background and a teammate are marked as unattended, but run as in a terminal.
    """
    is_marked = os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "1"
    return is_marked or os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli"


CLIENT = Claude()
