"""Claude Code, with the settings that `chatd hook --print-settings` gives to paste.

These hooks see less than those of `chatd connect`. They name no session, but learn the name from
the agent's calls, and they sleep only once a turn has ended.
"""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from chatd.connect.claude import SLEEP_SECONDS, Claude
from chatd.connect.client import HOOK_SECONDS, Json
from chatd.hooks import places
from chatd.hooks.events import Event, Kind
from chatd.hooks.identity import Identity

KINDS = {
    "SessionStart": Kind.START,
    "PostToolUse": Kind.CALLED,
    "Stop": Kind.STOP,
    "SessionEnd": Kind.END,
}
# How such a hook's command looks, as any version printed it or a user shortened it.
COMMAND = re.compile(r"""(^|[\s/'"])chatd['"]? hook(\s|$)""")


class ByHand(Claude):
    name = "by_hand"
    # Without the prompts, it cannot tell whether a wake would land in the middle of a turn.
    text_with_wake = joins = False

    def __init__(self, mcp_server: str = "chatd") -> None:
        server = re.sub(r"[^A-Za-z0-9_-]", "_", mcp_server)
        self._tools = f"mcp__.*{server}.*__(send_message|read_messages|wait_for_messages)"

    def printed_settings(self, chatd: Path, flags: Sequence[str]) -> Json:
        hook = {"type": "command", "command": f"exec {shlex.join([str(chatd), 'hook', *flags])}"}
        quick = [hook | {"timeout": HOOK_SECONDS}]
        return {
            "hooks": {
                "PostToolUse": [{"matcher": self._tools, "hooks": quick}],
                "SessionStart": [{"matcher": "compact|resume", "hooks": quick}],
                "SessionEnd": [{"hooks": quick}],
                "Stop": [{"hooks": [hook | {"asyncRewake": True, "timeout": SLEEP_SECONDS}]}],
            }
        }

    def event(self, job: str, raw: Json) -> Event | None:
        # A project may still hold these settings after `chatd connect` has installed its own.
        connected = places.sessions_folder() / places.socket_file(Claude.name, str(self.pid()))
        if job not in KINDS or connected.exists() or not (event := super().event(KINDS[job], raw)):
            return None
        if event.kind is Kind.STOP:
            return event._replace(takes_reply=False, sleeps=self.is_attended())
        return event

    def has_name(self, event: Event) -> bool:
        """Until it has, the session has never used the chat, and needs no keeper."""
        saved = places.sessions_folder() / places.identity_file(self.name, event.session)
        return bool(event.name) or saved.exists()

    def own_tool(self, tool: str) -> str | None:
        return match[1] if (match := re.fullmatch(self._tools, tool)) else None

    def keeper_key(self, event: Event) -> str:
        return event.session

    def identify(self, known: Identity | None, folder: str, given: str | None) -> Identity:
        if known and given in (None, known.name):
            return known
        return Identity(given or "", folder, chosen=True, active=True, floor=0)

    def takes(self, wake: str, event: Event) -> bool:
        return event.kind in (Kind.CALLED, Kind.STOP)

    def shows_warning(self, event: Event) -> bool:
        return True

    def sign_in_command(self) -> str:
        return "chatd login"


CLIENT = ByHand()
