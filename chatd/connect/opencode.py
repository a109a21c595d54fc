"""OpenCode. One plug-in adds the server and runs the hooks, so no settings are edited."""

import json
import os
from pathlib import Path

from chatd.connect.client import TOOLS, Client, Json, settings_folder
from chatd.hooks import processes
from chatd.hooks.events import Event, Kind, Reply


class OpenCode(Client):
    name, title = "opencode", "OpenCode"
    tool_prefix = "chatd_"
    text_after_tool = True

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
        from chatd.connect import switches

        return switches.variable("OPENCODE_PURE")

    def has_sent(self, raw: Json, pid: int) -> bool:
        """Only chatd's own plug-in sends this field."""
        return "takes_reply" in raw

    def event(self, job: str, raw: Json) -> Event | None:
        event, takes_reply = super().event(job, raw), bool(raw.get("takes_reply"))
        return event and event._replace(sleeps=job == Kind.SLEEP, takes_reply=takes_reply)

    def output(self, raw: Json, event: Event, reply: Reply) -> Json:
        return reply._asdict()

    def keeper_key(self, event: Event, pid: int) -> str:
        """One server process may hold the sessions of several folders."""
        import zlib

        return f"{pid}-{zlib.crc32(event.folder.encode(errors='replace'))}"

    def is_headless(self, pid: int) -> bool:
        return "run" in processes.command_line(pid)


CLIENT = OpenCode()
