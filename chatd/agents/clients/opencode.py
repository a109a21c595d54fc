"""OpenCode. One plug-in adds the server and runs the hooks, and another runs in its terminal.

Both versions have the same command and folder, so each gets its plug-ins and ignores the other's.
"""

import os
from pathlib import Path

from chatd.agents.cards import card_with, cards_of
from chatd.agents.clients import processes
from chatd.agents.clients.client import PluginClient
from chatd.agents.events import Event, Kind
from chatd.agents.install.settings import Json, Setting
from chatd.agents.paths import settings_folder, socket_file

TERMINAL_PLUGIN = "./chatd-tui.js"


class OpenCode(PluginClient):
    name, title, tested = "opencode", "OpenCode", "2.2.5"
    profile_variable = "OPENCODE_CONFIG_DIR"
    tool_prefix = "chatd_"

    def settings(self, launcher: Path) -> list[Setting]:
        return [Setting(self._folder() / "tui.json", ("plugin",), TERMINAL_PLUGIN, in_list=True)]

    def copies(self) -> list[Setting]:
        return [Setting(self._folder() / "cli.json", ("plugins",), TERMINAL_PLUGIN, in_list=True)]

    def own_files(self, launcher: Path) -> dict[Path, str]:
        scripts = {
            "plugins/chatd.js": ["opencode.js"],
            TERMINAL_PLUGIN: ["opencode_screen.js", "opencode_tui.js"],
            "plugins/chatd/index.js": ["opencode2.js"],
            "plugins/chatd/tui.js": ["opencode_screen.js", "opencode2_tui.js"],
        }
        return {self._folder() / to: self.plugin(launcher, *parts) for to, parts in scripts.items()}

    def trouble(self) -> str | None:
        from chatd.agents.install import switches

        return switches.variable("OPENCODE_PURE")

    def event(self, job: str, raw: Json) -> Event | None:
        """In version 2, only a terminal can show its user anything."""
        event = super().event(job, raw)
        return event and event._replace(warns=raw.get("warns"))

    def terminal(self, raw: Json, pid: int, event: Event) -> int | None:
        """Version 2's server does not know who has sent a prompt."""
        if not raw.get("is_shared"):
            return int(raw.get("terminal_pid", pid))
        if event.kind is Kind.END or socket_file(self.name, event.session).exists():
            return None
        if event.kind is Kind.PROMPT and not card_with(self.name, event.session):
            if new := self._new_process_in(event.folder):
                return new
            if any(card.host.terminal for card in cards_of(self.name)):
                # A terminal shows its new session as it sends the first prompt.
                processes.wait_until(lambda: card_with(self.name, event.session))
        card = card_with(self.name, event.session)
        return card.host.terminal if card else None

    def keeper_key(self, raw: Json, terminal: int | None, event: Event) -> str:
        """Version 1's server may hold the sessions of several folders."""
        import zlib

        if raw.get("is_shared") or "terminal_pid" in raw:
            return super().keeper_key(raw, terminal, event)
        return f"{terminal}-{zlib.crc32(event.folder.encode(errors='replace'))}"

    def needs_keeper(self, terminal: int | None, event: Event) -> bool:
        """A conversation that has left the screen gets none for the rest of its turn."""
        return super().needs_keeper(terminal, event) if terminal else event.kind is Kind.PROMPT

    def is_headless(self, raw: Json, pid: int) -> bool:
        return "run" in processes.words(pid, ("--agent", "--prompt", "-s", "--session"))

    def _new_process_in(self, folder: str) -> int | None:
        """`opencode run` has no plug-in of its own to announce it."""
        from chatd.agents.clients import running

        known = {card.host.terminal for card in cards_of(self.name)}
        new = [pid for pid in running.pids_in(self.name, folder) if pid not in known]
        return next((pid for pid in new if self.holds_conversation(pid)), None)

    def _folder(self) -> Path:
        config = settings_folder("XDG_CONFIG_HOME", ".config") / "opencode"
        return Path(os.environ.get(self.profile_variable) or config).absolute()


CLIENT = OpenCode()
