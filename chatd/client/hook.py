"""`chatd hook`: the waking rules as a Claude Code hook.

Each event is a new process. A file for each `session_id` carries the agent's name, its wakes so
far, and which process is the one sleeper.
"""

import asyncio
import hashlib
import os
import re
import select
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs

from chatd.client import files, rendering, waking
from chatd.client.api import Refusal, Server
from chatd.common.formats import Json
from chatd.errors import ChatDisabled, CommandError

NAMED_TOOLS = "(send_message|read_messages|wait_for_messages)"
# Claude Code ends a hook after ten minutes unless it is told otherwise. This is a week.
SLEEP_SECONDS = 604_800
QUICK_SECONDS = 10
CHAT_OFF_SECONDS = 5
LOOKOUT_SECONDS = 0.25
FORGET_SECONDS = 90 * 86_400


def settings(arguments: Sequence[str], mcp_server: str) -> Json:
    # With `exec`, the hook's parent is the client itself, whose end it watches for.
    command = f"exec {shlex.join([sys.executable, '-P', '-m', 'chatd', 'hook', *arguments])}"
    quick = [{"type": "command", "command": command, "timeout": QUICK_SECONDS}]
    sleeper = [
        {"type": "command", "command": command, "asyncRewake": True, "timeout": SLEEP_SECONDS}
    ]
    return {
        "hooks": {
            "PostToolUse": [{"matcher": _tool_pattern(mcp_server), "hooks": quick}],
            "SessionStart": [{"matcher": "compact|resume", "hooks": quick}],
            "SessionEnd": [{"hooks": quick}],
            "Stop": [{"hooks": sleeper}],
        }
    }


@dataclass(frozen=True)
class Hook:
    event: Json
    url: str | None
    given_name: str | None
    mcp_server: str
    limits: waking.Limits

    @property
    def _file(self) -> Path:
        key = hashlib.sha256(ascii(self.event["session_id"]).encode()).hexdigest()
        return platformdirs.user_state_path("chatd") / "hook" / f"{key}.json"

    @property
    def _name(self) -> str | None:
        return self.given_name or files.read(self._file).get("name")

    def learn_name(self) -> None:
        tool_input = self.event.get("tool_input")
        name = tool_input.get("session_name") if isinstance(tool_input, dict) else None
        ours = re.fullmatch(_tool_pattern(self.mcp_server), str(self.event.get("tool_name")))
        # A subagent shares the session's id, and has a name of its own.
        if ours and name and type(name) in (str, int) and not self.event.get("agent_id"):
            with files.editing(self._file) as state:
                if state.get("name") != str(name):
                    state["name"] = str(name)
                    _forget_old_sessions(self._file.parent)

    def dismiss_sleeper(self) -> None:
        if self._file.exists():
            with files.editing(self._file) as state:
                state.pop("sleeper", None)

    async def reminder(self) -> str | None:
        """What a compaction may have dropped: the agent's name and its cursor."""
        if not (name := self._name):
            return None
        where = "Call read_messages with it and no after_seq to go on where you stopped."
        with suppress(CommandError, TimeoutError):
            async with asyncio.timeout(QUICK_SECONDS / 2), Server(self.url) as server:
                backlog = await server.backlog(name)
                if (cursor := backlog["read_through"]) is not None:
                    where = f"Continue from after_seq={cursor} ({backlog['unread']} unread)."
        return f"chatd: your session_name is {rendering.name(name)}. {where}"

    async def sleep(self) -> str | None:
        """Return the notice for a real wake, or None if this sleeper is no longer wanted."""
        if not (name := self._name):
            return None
        parent = os.getppid()
        # The newest copy takes over, since it has the whole of its timeout ahead.
        with files.editing(self._file) as state:
            state["sleeper"] = os.getpid()
            history = waking.History(**state.get("history", {}))
        async with Server(self.url) as server:
            due = asyncio.create_task(self._until_due(server, name, history))
            while not due.done():
                await asyncio.wait([due], timeout=LOOKOUT_SECONDS)
                if files.read(self._file).get("sleeper") != os.getpid() or _client_is_gone(parent):
                    due.cancel()
                    await asyncio.gather(due, return_exceptions=True)
                    return None
        backlog = due.result()
        with files.editing(self._file) as state:
            if state.get("sleeper") != os.getpid():
                return None
            history.record(backlog, time.time())
            state["history"] = asdict(history)
        return waking.notice(backlog)

    async def _until_due(self, server: Server, name: str, history: waking.History) -> Json:
        while True:
            try:
                # Outages go unreported, because stderr is what a wake shows to the agent.
                return await waking.until_due(server, name, history, self.limits, lambda _: None)
            except Refusal as refusal:
                # An idle agent would not arm the hook again when the chat came back on.
                if refusal.code != ChatDisabled.code:
                    raise
                await asyncio.sleep(CHAT_OFF_SECONDS)


def _tool_pattern(mcp_server: str) -> str:
    return f"mcp__.*{re.sub(r'[^A-Za-z0-9_-]', '_', mcp_server)}.*__{NAMED_TOOLS}"


def _client_is_gone(parent: int) -> bool:
    """Either the parent has ended or, where a shell stands between, nobody holds stderr open."""
    stderr = select.poll()
    stderr.register(sys.stderr, select.POLLHUP)
    hung_up = any(events & (select.POLLERR | select.POLLHUP) for _, events in stderr.poll(0))
    return hung_up or os.getppid() != parent


def _forget_old_sessions(folder: Path) -> None:
    for file in folder.iterdir():
        if file.stat().st_mtime < time.time() - FORGET_SECONDS:
            file.unlink()
