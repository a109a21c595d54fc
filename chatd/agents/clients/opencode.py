"""OpenCode. One plug-in adds the server and runs the hooks, and another runs in its terminal.

Both versions have the same command and folder, so each gets its plug-ins and ignores the other's.
"""

import os
from itertools import pairwise
from pathlib import Path

from chatd.agents import processes
from chatd.agents.cards import card_with, cards_of
from chatd.agents.clients.client import PluginClient
from chatd.agents.events import Event, Kind
from chatd.agents.install.settings import Json, Setting
from chatd.agents.paths import settings_folder, socket_file

TERMINAL_PLUGIN = "./chatd-tui.js"
OPTIONS_WITH_VALUES = (
    *("--agent", "--prompt", "-s", "--session", "-m", "--model", "--format", "-f", "--file"),
    *("--title", "--log-level"),
)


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

    def shows_warning(self, event: Event) -> bool:
        return super().shows_warning(event) if event.warns is None else event.warns

    def terminal(self, raw: Json, pid: int, event: Event) -> int | None:
        """Version 2's server does not know who has sent a prompt."""
        if not raw.get("is_shared"):
            return int(raw.get("terminal_pid", pid))
        if event.kind is Kind.END or socket_file(self.name, event.session).exists():
            return None
        if card := card_with(self.name, event.session):
            return card.host.terminal
        return self._sender_of(event) if event.kind is Kind.PROMPT else None

    def keeper_key(self, raw: Json, terminal: int | None, event: Event) -> str:
        """Version 1's server may hold the sessions of several folders."""
        import zlib

        if raw.get("is_shared") or "terminal_pid" in raw:
            return super().keeper_key(raw, terminal, event)
        return f"{terminal}-{zlib.crc32(event.folder.encode(errors='replace'))}"

    def is_headless(self, raw: Json, pid: int) -> bool:
        return "run" in processes.words(pid, OPTIONS_WITH_VALUES)

    def _sender_of(self, prompt: Event) -> int | None:
        """Of a conversation's first prompt. Where several processes may be, it is none."""
        from chatd.agents.clients import running

        cards = [card for card in cards_of(self.name) if card.folder == prompt.folder]
        known = {card.host.terminal for card in cards}
        pids = running.pids_in(self.name, prompt.folder)
        new = [pid for pid in pids if pid not in known and self.holds_conversation(pid)]
        screens = [pid for pid in new if not self.is_headless({}, pid)]
        if runs := [pid for pid in new if pid not in screens and _may_have_sent(pid, prompt)]:
            return runs[0] if len(runs) == 1 else None
        silent = [pid for pid in screens if processes.environment(pid).get("CHATD_HOOK") == "off"]
        if screens != silent or any(c.host.terminal and not c.host.is_headless for c in cards):
            # A terminal shows its new session as it sends the first prompt.
            processes.wait_until(lambda: card_with(self.name, prompt.session))
        card = card_with(self.name, prompt.session)
        return card.host.terminal if card else next(iter(silent), None)

    def _folder(self) -> Path:
        config = settings_folder("XDG_CONFIG_HOME", ".config") / "opencode"
        return Path(os.environ.get(self.profile_variable) or config).absolute()


def _may_have_sent(run: int, prompt: Event) -> bool:
    """`opencode run` has no plug-in to announce it, so it is known by its arguments."""
    arguments = processes.command_line(run)
    named = [value for flag, value in pairwise(arguments) if flag in ("-s", "--session")]
    if named and "--fork" not in arguments:
        return named == [prompt.session]
    words = [word for word in processes.words(run, OPTIONS_WITH_VALUES) if not word.startswith("-")]
    # It puts a word that has spaces in quotes.
    text = prompt.prompt.replace('\\"', '"')
    return all(word in text for word in words[1:])


CLIENT = OpenCode()
