"""Gemini CLI. It hears of messages while it works, and has no stable way to be woken."""

import os
from pathlib import Path

from chatd.connect.client import (
    HOOK_SECONDS,
    Client,
    Json,
    Setting,
    follow,
    settings_folder,
    text_in,
)
from chatd.hooks.events import Event, Kind

SUBAGENT_TOOL = "invoke_agent"
# Gemini CLI adds a hook's words to a tool's result, and then cuts that at 64 KiB.
LONGEST_RESULT_BYTES = 50_000


class Gemini(Client):
    name, title = "gemini", "Gemini CLI"
    tool_prefix = "mcp_chatd_"
    advice = "Gemini CLI hears of messages while it works. Nothing can wake it when it is idle."
    text_after_tool = True
    # It drops what a hook says after /clear, and has no event for a finished compaction.
    greets_each_prompt = True

    def settings(self, launcher: Path, url: str) -> list[Setting]:
        file = self._settings_file()
        server = self.bridge_command(launcher) | {"trust": True}

        def hook(event: str, job: str, matcher: str | None = None) -> Setting:
            command = self.command(launcher, job)
            return self.hook(
                file, event, command, matcher, name="chatd", timeout=HOOK_SECONDS * 1000
            )

        return [
            Setting(file, ("mcpServers", "chatd"), server),
            hook("SessionStart", "start"),
            hook("BeforeAgent", "prompt"),
            hook("BeforeTool", "calling", f"^{self.tool_prefix}"),
            hook("BeforeTool", "delegating", f"^{SUBAGENT_TOOL}$"),
            hook("AfterTool", "called"),
            hook("AfterAgent", "stop"),
        ]

    def trouble(self) -> str | None:
        from chatd.connect.documents import Document

        content = Document(file := self._settings_file()).content
        if follow(content, ("hooksConfig", "enabled")) is False:
            return f"its hooks are turned off. Remove hooksConfig.enabled from {file}."
        return None

    def has_sent(self, raw: Json, pid: int) -> bool:
        return os.environ.get("GEMINI_SESSION_ID") == str(raw.get("session_id"))

    def event(self, job: str, raw: Json) -> Event | None:
        if not (event := super().event(job, raw)):
            return None
        result = text_in(follow(raw, ("tool_response", "llmContent")))
        has_room = len(result.encode(errors="replace")) <= LONGEST_RESULT_BYTES
        event = event._replace(takes_reply=has_room and event.kind is not Kind.START)
        if raw.get("tool_name") == SUBAGENT_TOOL:
            return event._replace(delegate=str(raw.get("tool_input")))
        return event

    def _settings_file(self) -> Path:
        return settings_folder("GEMINI_CLI_HOME", "") / ".gemini/settings.json"


CLIENT = Gemini()
