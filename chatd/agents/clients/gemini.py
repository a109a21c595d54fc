"""Gemini CLI. It hears of messages while it works, and has no stable way to be woken."""

import os
from pathlib import Path

from chatd.agents.clients.client import Client
from chatd.agents.clients.evidence import text_in
from chatd.agents.clients.observer import Observer
from chatd.agents.events import Event, Kind, Takes
from chatd.agents.install.settings import HOOK_SECONDS, Json, Setting, follow, managed_folder
from chatd.agents.paths import settings_folder

SUBAGENT_TOOL = "invoke_agent"
# Gemini CLI adds a hook's words to a tool's result, and then cuts that at 64 KiB.
LONGEST_RESULT_BYTES = 50_000
# What it reports as the answer of a turn that failed.
NO_ANSWER = "[no response text]"
MANAGED = managed_folder("gemini-cli", "GeminiCli")
# What its list of hooks shows for each of chatd's, and what disables them.
HOOK_NAME = "chatd"


class Subagents(Observer):
    """A subagent's calls look like its parent's. So while one runs, no call shows anything."""

    def __init__(self, pid: int) -> None:
        super().__init__(pid)
        self._running: set[str] = set()

    @property
    def wants_every_call(self) -> bool:
        return bool(self._running)

    def interpret(self, event: Event) -> Event | None:
        self._running.discard(event.delegate)
        if event.kind is Kind.DELEGATING:
            self._running.add(event.delegate)
        elif event.kind in (Kind.PROMPT, Kind.STOP, Kind.FAILED):
            self._running.clear()
        if not self._running or event.kind in (Kind.START, Kind.DIALOG):
            return event
        if event.kind is Kind.CALLED:
            return Event(Kind.ASIDE, event.session, takes=Takes.NOTHING)
        return None


class Gemini(Client):
    name, title, tested = "gemini", "Gemini CLI", "0.72.0"
    profile_variable = "GEMINI_CLI_HOME"
    tool_prefix = "mcp_chatd_"
    advice = "Gemini CLI hears of messages while it works. Nothing can wake it when it is idle."
    takes_after_tool = Takes.TEXT
    observer = Subagents

    def settings(self, launcher: Path) -> list[Setting]:
        file = self._settings_file()
        server = self.bridge_command(launcher) | {"trust": True}

        def hook(event: str, job: str, matcher: str | None = None) -> Setting:
            command = self.command(launcher, job)
            return self.hook(
                file, event, command, matcher, name=HOOK_NAME, timeout=HOOK_SECONDS * 1000
            )

        return [
            Setting(file, ("mcpServers", "chatd"), server),
            hook("SessionStart", "start"),
            hook("BeforeAgent", "prompt"),
            hook("BeforeTool", "calling", f"^{self.tool_prefix}"),
            hook("BeforeTool", "delegating", f"^{SUBAGENT_TOOL}$"),
            hook("Notification", "dialog"),
            hook("AfterTool", "called"),
            hook("AfterAgent", "stop"),
        ]

    def trouble(self) -> str | None:
        from chatd.agents.install import switches

        system = Path(
            os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or MANAGED / "settings.json"
        )
        beside = system.with_name("system-defaults.json")
        defaults = Path(os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or beside)
        user = self._settings_file()
        files = [system, Path.cwd() / ".gemini/settings.json", user, defaults]
        if found := switches.deciding(files, "hooksConfig.enabled", off=False):
            return found[0].explained(system.parent)
        # These lists add up.
        for switch in switches.each(files, "hooksConfig.disabled"):
            if isinstance(switch.value, list) and HOOK_NAME in switch.value:
                return switch._replace(key=f'"{HOOK_NAME}" in {switch.key}').explained(
                    system.parent
                )
        restricted = switches.variable("GEMINI_RESTRICTED_MODE")
        return restricted or self._distrust([system, user, defaults])

    def why_unwakeable(self) -> str:
        return "it cannot be woken, and hears in its next turn"

    def has_sent(self, raw: Json, pid: int) -> bool:
        return os.environ.get("GEMINI_SESSION_ID") == str(raw.get("session_id"))

    def event(self, job: str, raw: Json) -> Event | None:
        if job == Kind.STOP and raw.get("prompt_response") == NO_ANSWER:
            job = Kind.FAILED
        is_other_news = job == Kind.DIALOG and raw.get("notification_type") != "ToolPermission"
        if is_other_news or not (event := super().event(job, raw)):
            return None
        result = text_in(follow(raw, ("tool_response", "llmContent")))
        if event.kind is Kind.START or len(result.encode(errors="replace")) > LONGEST_RESULT_BYTES:
            event = event._replace(takes=Takes.NOTHING)
        # It drops what a hook says after /clear, and has no event for a finished compaction.
        event = event._replace(forgot_name=event.kind is Kind.PROMPT)
        if raw.get("tool_name") == SUBAGENT_TOOL:
            return event._replace(delegate=str(raw.get("tool_input")))
        return event

    def _distrust(self, own_files: list[Path]) -> str | None:
        """In a folder that it does not trust it runs no hooks. About an unknown one it asks."""
        from chatd.agents.install import switches

        advice = f"it does not trust {Path.cwd()}, and so runs no hooks there."
        if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) == "false":
            return f"{advice} Unset GEMINI_CLI_TRUST_WORKSPACE."
        is_unguarded = switches.deciding(own_files, "security.folderTrust.enabled", off=False)
        if forced == "true" or is_unguarded:
            return None
        default = self._settings_file().with_name("trustedFolders.json")
        rules = switches.read(Path(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or default))
        # The longest rule that covers the folder decides.
        for path in sorted(rules, key=len, reverse=True):
            folder = Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)
            if Path.cwd().is_relative_to(os.path.realpath(folder)):
                is_refused = rules[path] == "DO_NOT_TRUST"
                return (
                    f"{advice} Start gemini, and type /permissions trust." if is_refused else None
                )
        return None

    def _settings_file(self) -> Path:
        return settings_folder(self.profile_variable, "") / ".gemini/settings.json"


CLIENT = Gemini()
