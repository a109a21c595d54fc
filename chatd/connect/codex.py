"""Codex. `codex queue` wakes it, and what that queues counts as the user's own words."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from chatd.connect.client import Client, Json, Setting, follow, hooks_in, settings_folder
from chatd.hooks import processes
from chatd.hooks.events import Event

if TYPE_CHECKING:
    from chatd.connect.documents import Document

# Codex allows its hooks on these two events no longer.
BRIEF_SECONDS = 3
HEADLESS_COMMANDS = {"exec", "e", "review", "mcp-server"}


class Codex(Client):
    name, title = "codex", "Codex"
    advice = "When Codex next starts, it asks you to review its hooks. Trust chatd's."

    def settings(self, launcher: Path, url: str) -> list[Setting]:
        folder = self._folder()
        helper = self.headers_command(launcher, url)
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

    def follow_edits(self, documents: "dict[Path, Document]") -> None:
        """Codex trusts a hook by its position, so the trust must move with each hook that moves."""
        [config], [hooks] = (
            [document for file, document in documents.items() if file.suffix == suffix]
            for suffix in (".toml", ".json")
        )
        if not isinstance(trust := follow(config.content, ("hooks", "state")), dict) or not trust:
            return
        for file in {hooks.file, hooks.file.parent.resolve() / hooks.file.name}:
            before = dict(_by_position(file, hooks.original))
            held = [(hook, trust.pop(key)) for key, hook in before.items() if key in trust]
            for key, hook in _by_position(file, hooks.content):
                if found := next((entry for entry in held if entry[0] == hook), None):
                    held.remove(found)
                    trust[key] = found[1]
        if config.content["hooks"] == {"state": {}}:
            del config.content["hooks"]

    def trouble(self) -> str | None:
        from chatd.connect.documents import Document

        file = self._folder() / "hooks.json"
        trusted = follow(Document(self._folder() / "config.toml").content, ("hooks", "state"))
        for index, group in enumerate(Document(file).content["hooks"]["Stop"]):
            keys = {f"{path}:stop:{index}:0" for path in (file, file.parent.resolve() / file.name)}
            if f" {self.name} stop" in str(group) and keys.isdisjoint(trusted or ()):
                return "it has not been told to trust chatd's hooks. Start codex, and trust them."
        return None

    def has_sent(self, raw: Json, pid: int) -> bool:
        """It sets no variable. A session that it keeps no record of has no transcript."""
        if transcript := raw.get("transcript_path"):
            return bool(re.search(r"/rollout-[^/]*\Z", str(transcript)))
        return any(Path(word).name.startswith("codex") for word in processes.command_line(pid)[:1])

    def keeper_key(self, event: Event, pid: int) -> str:
        """One daemon runs the hooks of every terminal."""
        return event.session

    def is_headless(self, pid: int) -> bool:
        return not HEADLESS_COMMANDS.isdisjoint(processes.command_line(pid))

    def wake_command(self, session: str, text: str) -> list[str]:
        return [self.name, "queue", "--thread", session, "--message", text]

    def _folder(self) -> Path:
        return settings_folder("CODEX_HOME", ".codex")


def _by_position(file: Path, content: Json) -> Iterator[tuple[str, object]]:
    """Each hook under the key of its trust, with all that tells it from another."""
    for event, index, group, number, hook in hooks_in(content):
        label = re.sub(r"\B(?=[A-Z])", "_", event).lower()
        yield f"{file}:{label}:{index}:{number}", (event, group.get("matcher"), hook)


CLIENT = Codex()
