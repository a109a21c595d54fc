"""OpenCode. One plug-in adds the server and runs the hooks, so no settings are edited."""

import json
import os
from pathlib import Path

from chatd.agents.clients import processes
from chatd.agents.clients.client import TOOLS, Client
from chatd.agents.events import Event, Kind, Reply, Takes, Waker
from chatd.agents.install.settings import Json
from chatd.agents.places import settings_folder


class OpenCode(Client):
    name, title = "opencode", "OpenCode"
    tool_prefix = "chatd_"
    waker, takes_after_tool = Waker.BETWEEN_TURNS, Takes.TEXT

    def own_files(self, launcher: Path) -> dict[Path, str]:
        config = settings_folder("XDG_CONFIG_HOME", ".config") / "opencode"
        folder = Path(os.environ.get("OPENCODE_CONFIG_DIR") or config).absolute()
        plugin = Path(__file__).with_suffix(".js").read_text()
        plugin = plugin.replace('["TOOLS"]', json.dumps(TOOLS))
        if launcher.is_relative_to(Path.home()):
            launcher = launcher.relative_to(Path.home())
        plugin = plugin.replace('"LAUNCHER"', json.dumps(str(launcher)))
        return {folder / "plugins/chatd.js": plugin}

    def trouble(self) -> str | None:
        from chatd.agents.install import switches

        return switches.variable("OPENCODE_PURE")

    def has_sent(self, raw: Json, pid: int) -> bool:
        """Only chatd's own plug-in sends this field."""
        return "takes_reply" in raw

    def event(self, job: str, raw: Json) -> Event | None:
        if (event := super().event(job, raw)) and not raw.get("takes_reply"):
            return event._replace(sleeps=job == Kind.SLEEP, takes=Takes.NOTHING)
        return event

    def output(self, raw: Json, event: Event, reply: Reply) -> Json:
        return reply._asdict()

    def keeper_key(self, event: Event, pid: int) -> str:
        """One server process may hold the sessions of several folders."""
        import zlib

        return f"{pid}-{zlib.crc32(event.folder.encode(errors='replace'))}"

    def is_headless(self, pid: int) -> bool:
        return "run" in processes.words(pid, ("--agent", "--prompt", "-s", "--session"))


CLIENT = OpenCode()
