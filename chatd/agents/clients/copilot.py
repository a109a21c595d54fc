"""Copilot CLI. Hooks tell it while it works, and an extension wakes it if its user allows those."""

import json
import os
from contextlib import suppress
from pathlib import Path

from chatd.agents.clients.client import (
    TOOLS,
    Client,
    as_plugin_takes,
    is_from_plugin,
    prompt_or_error,
)
from chatd.agents.events import Event, Kind, Reply, Takes, ToolUse
from chatd.agents.install.settings import (
    HOOK_SECONDS,
    Json,
    Setting,
    as_text,
    follow,
    managed_folder,
)
from chatd.agents.paths import settings_folder

JOBS = {
    "sessionStart": "start",
    "userPromptSubmitted": "prompt",
    "permissionRequest": "approve",
    "notification": "dialog",
    "postToolUse": "called",
    "errorOccurred": "failed",
    "agentStop": "stop",
}
DIALOGS = ("permission_prompt", "elicitation_dialog")
MANAGED = managed_folder("github-copilot", "GitHubCopilot")
# At the top of a repository, the strongest first. It takes Claude Code's for its own.
PROJECT_SETTINGS = (
    ".github/copilot/settings.local.json",
    ".github/copilot/settings.json",
    ".claude/settings.local.json",
    ".claude/settings.json",
)


class Copilot(Client):
    name, title, tested = "copilot", "Copilot CLI", "1.0.102"
    profile_variable = "COPILOT_HOME"
    tool_prefix = "chatd-"
    takes_after_tool = Takes.TEXT
    hides_clear = True
    advice = (
        'To let messages wake it, add "enabledFeatureFlags": {"EXTENSIONS": true} to '
        "~/.copilot/settings.json. Its extensions are experimental."
    )

    def settings(self, launcher: Path) -> list[Setting]:
        command = {"type": "local", **self.bridge_command(launcher)}
        file = self._folder() / "mcp-config.json"
        return [Setting(file, ("mcpServers", "chatd"), command | {"tools": ["*"]})]

    def own_files(self, launcher: Path) -> dict[Path, str]:
        hooks: dict[str, list[Json]] = {
            event: [
                {"type": "command", "bash": self.command(launcher, job), "timeoutSec": HOOK_SECONDS}
            ]
            for event, job in JOBS.items()
        }
        hooks["permissionRequest"][0]["matcher"] = "chatd/.*"
        return {
            self._hooks_file(): as_text({"version": 1, "hooks": hooks}),
            self._folder() / "extensions/chatd/extension.mjs": self.plugin(launcher, "copilot.js"),
        }

    def trouble(self) -> str | None:
        """In the user's own settings, disableAllHooks spares the folder of hooks."""
        from chatd.agents.install import switches

        top = switches.project_folders()[-1]
        project = [top / name for name in PROJECT_SETTINGS]
        managed = [MANAGED / "managed-settings.json"]
        if found := [
            *switches.deciding(managed, "allowManagedHooksOnly", off=True),
            *switches.deciding(project, "disableAllHooks", off=True),
        ]:
            return found[0].explained(MANAGED)
        for switch in switches.each([self._folder() / "settings.json"], "disabledHooks"):
            for event, [hook] in switches.read(self._hooks_file())["hooks"].items():
                if (key := switches.digest(hook, f"{event}\0")) in str(switch.value):
                    where = f"{switch.key} in {switch.file}"
                    return f"chatd's {event} hook is disabled. Remove {key} from {where}."
        return None

    def has_sent(self, raw: Json, pid: int) -> bool:
        """VS Code runs these hooks too, and spells that field another way."""
        return is_from_plugin(raw) or ("sessionId" in raw and os.environ.get("COPILOT_CLI") == "1")

    def approval(self, raw: Json) -> Json:
        """It has no setting that approves a tool in every folder, so a hook does."""
        is_own = raw.get("toolName") in [f"chatd/{tool}" for tool in TOOLS]
        return {"behavior": "allow"} if is_own else {}

    def event(self, job: str, raw: Json) -> Event | None:
        if job == Kind.DIALOG and raw.get("notification_type") not in DIALOGS:
            return None
        if job == Kind.FAILED and raw.get("errorContext") != "model_call":
            return None
        # A subagent's dialog is reported as its parent's.
        if raw.get("agentId"):
            return None
        event = Event(
            Kind(job),
            str(raw.get("sessionId", "")),
            folder=str(raw.get("cwd", "")),
            prompt=prompt_or_error(Kind(job), raw),
            resumed=raw.get("source") == "resume",
            # It has no event for a finished compaction.
            forgot_name=job == Kind.PROMPT,
            takes=Takes.NOTHING if job == Kind.START else self.takes(Kind(job)),
        )
        used = self.tool_use(raw)
        event = self.with_call(event, used.tool, used.arguments, raw.get("toolResult"))
        return as_plugin_takes(event, raw)

    def tool_use(self, raw: Json) -> ToolUse:
        arguments = raw.get("toolArgs")
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        about = str(raw.get("parentAgentId") or raw.get("sessionId", "")), str(raw.get("cwd", ""))
        return ToolUse(*about, raw.get("toolName"), arguments, bool(raw.get("agentId")))

    def output(self, raw: Json, event: Event, reply: Reply) -> Json:
        if reply.for_user:
            return {"type": "progress", "message": reply.for_user}
        if reply.for_model and event.kind is not Kind.STOP:
            return {"additionalContext": reply.for_model}
        return super().output(raw, event, reply)

    def why_unwakeable(self) -> str | None:
        from chatd.agents.install import switches

        settings = switches.read(self._folder() / "settings.json")
        return None if follow(settings, ("enabledFeatureFlags", "EXTENSIONS")) else self.advice

    def _hooks_file(self) -> Path:
        return self._folder() / "hooks/chatd.json"

    def _folder(self) -> Path:
        return settings_folder(self.profile_variable, ".copilot")


CLIENT = Copilot()
