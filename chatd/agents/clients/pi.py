"""Pi. One extension adds the server and runs the hooks, so no settings are edited."""

from pathlib import Path

from chatd.agents.clients.client import PluginClient
from chatd.agents.install.settings import Json
from chatd.agents.paths import settings_folder


class Pi(PluginClient):
    name, title, tested = "pi", "Pi", "1.11.0"
    profile_variable = "PI_CODING_AGENT_DIR"

    def own_files(self, launcher: Path) -> dict[Path, str]:
        folder = settings_folder(self.profile_variable, ".pi/agent")
        return {folder / "extensions/chatd.js": self.plugin(launcher, "pi.js")}

    def is_headless(self, raw: Json, pid: int) -> bool:
        return bool(raw.get("headless"))


CLIENT = Pi()
