"""Measures chatd's processes and files."""

import json
from collections import Counter
from contextlib import suppress

import psutil

from tests.clients.machine import CHATD
from tests.support.hooks import KEEPER, SLEEPER

SCOUT = "chatd.agents.codex_scout"


def measure(machine, server, data_folder):
    """Processes of one kind are added up, so that one which is left behind shows."""
    values = Counter()
    kinds = [
        (_kind(process.info["cmdline"] or [], machine), process) for process in machine.processes()
    ]
    for kind, process in [("server", psutil.Process(server.process.pid)), *kinds]:
        if kind:
            values["processes", "count"] += 1
        if kind and kind != "hook":
            with suppress(psutil.NoSuchProcess):
                values[kind, "KiB resident"] += process.memory_info().rss // 1024
                values[kind, "threads"] += process.num_threads()
                values[kind, "descriptors"] += process.num_fds()

    state = machine.home / ".local/state/chatd"
    conversations = set(state.glob("sessions/*/*.json"))
    others = {*state.rglob("*"), *(machine.home / ".config/chatd").rglob("*")} - conversations
    # A live keeper's note comes and goes.
    notes = tuple(f".{keeper.pid}.note" for keeper in machine.hooks(KEEPER))
    others = {file for file in others if not file.name.endswith(notes)}
    marks = set(state.glob("writes/*"))
    groups = {
        "conversations": conversations,
        "marks of writes": marks,
        "other state": others - marks - {state / "writes"},
    }
    for subject, files in (groups | {"database": data_folder.rglob("*")}).items():
        for file in files:
            with suppress(FileNotFoundError):
                values[subject, "bytes"] += file.stat().st_size if file.is_file() else 0
                values[subject, "files"] += 1
    return dict(values)


def _kind(command, machine):
    if KEEPER in command:
        return f"{json.loads(command[-2])[0]} keeper"
    if SCOUT in command:
        return "codex scout"
    if str(CHATD) in command and "bridge" in command:
        return f"{command[command.index('bridge') - 1]} bridge"
    hooks = {str(CHATD), SLEEPER, str(machine.home / ".config/chatd/hook")}
    return "hook" if hooks.intersection(command) else None
