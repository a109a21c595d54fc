"""Codex. `codex queue` wakes it, and what that queues counts as the user's own words."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from chatd.connect.client import Client, Setting, follow, settings_folder
from chatd.hooks.events import Event

if TYPE_CHECKING:
    from chatd.hooks.identity import Identity

# Codex allows its hooks on these two events no longer.
BRIEF_SECONDS = 3


class Codex(Client):
    name, title = "codex", "Codex"
    advice = "When Codex next starts, it asks you to review its hooks. Trust chatd's."

    def settings(self, launcher: Path, url: str) -> list[Setting]:
        folder = self._folder()
        helper = shlex.join([str(launcher), self.name, "headers", url])
        server = {"url": f"{url}/mcp", "http_headers_helper": helper}

        def hook(event: str, job: str, **more: object) -> Setting:
            command = self.command(launcher, job)
            return self.hook(folder / "hooks.json", event, command, None, **more)

        return [
            Setting(folder / "config.toml", ("mcp_servers", "chatd"), server),
            hook("SessionStart", "start"),
            hook("UserPromptSubmit", "prompt"),
            hook("PostToolUse", "called"),
            hook("Stop", "stop"),
            hook("Interrupt", "halted", timeout=BRIEF_SECONDS),
            hook("SessionEnd", "end", timeout=BRIEF_SECONDS),
        ]

    def trouble(self) -> str | None:
        from chatd.connect.documents import Document

        file = self._folder() / "hooks.json"
        trusted = follow(Document(self._folder() / "config.toml").content, ("hooks", "state"))
        for index, group in enumerate(Document(file).content["hooks"]["Stop"]):
            keys = {f"{path}:stop:{index}:0" for path in (file, file.parent.resolve() / file.name)}
            if f" {self.name} stop" in str(group) and keys.isdisjoint(trusted or ()):
                return "it has not been told to trust chatd's hooks. Start codex, and trust them."
        return None

    def keeper_key(self, event: Event) -> str:
        """One daemon runs the hooks of every terminal."""
        return event.session

    def identify(self, known: "Identity | None", folder: str, given: str | None) -> "Identity":
        """That daemon also gives every terminal the CHATD_SESSION of the one that started it."""
        identity = known or super().identify(known, folder, given)
        identity.chosen &= bool(known)
        return identity

    def wake_command(self, session: str, text: str) -> list[str]:
        return [self.name, "queue", "--thread", session, "--message", text]

    def _folder(self) -> Path:
        return settings_folder("CODEX_HOME", ".codex")


CLIENT = Codex()
