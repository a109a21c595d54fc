"""OpenCode. One plug-in adds the server and runs the hooks, and another runs in its terminal."""

import json
import os
from pathlib import Path

from chatd.agents.clients import processes
from chatd.agents.clients.client import TOOLS, PluginClient
from chatd.agents.events import Event
from chatd.agents.install.settings import Json, Setting
from chatd.agents.paths import settings_folder

TERMINAL_PLUGIN = "./chatd-tui.js"


class OpenCode(PluginClient):
    name, title = "opencode", "OpenCode"
    tool_prefix = "chatd_"

    def settings(self, launcher: Path) -> list[Setting]:
        return [Setting(self._folder() / "tui.json", ("plugin",), TERMINAL_PLUGIN, in_list=True)]

    def own_files(self, launcher: Path) -> dict[Path, str]:
        plugin = self.plugin("opencode.js", launcher).replace('["TOOLS"]', json.dumps(TOOLS))
        return {
            self._folder() / "plugins/chatd.js": plugin,
            self._folder() / TERMINAL_PLUGIN: self.plugin("opencode_tui.js", launcher),
        }

    def trouble(self) -> str | None:
        from chatd.agents.install import switches

        return switches.variable("OPENCODE_PURE")

    def keeper_key(self, event: Event, pid: int) -> str:
        """One server process may hold the sessions of several folders."""
        import zlib

        return f"{pid}-{zlib.crc32(event.folder.encode(errors='replace'))}"

    def is_headless(self, raw: Json, pid: int) -> bool:
        return "run" in processes.words(pid, ("--agent", "--prompt", "-s", "--session"))

    def _folder(self) -> Path:
        config = settings_folder("XDG_CONFIG_HOME", ".config") / "opencode"
        return Path(os.environ.get("OPENCODE_CONFIG_DIR") or config).absolute()


CLIENT = OpenCode()
