"""`chatd hook CLIENT JOB`, which connected clients run. It does without click, to start faster."""

import json
import os
import sys
from typing import Any

from chatd.agents.clients.client import NAMES, Client, client_named
from chatd.agents.events import Kind
from chatd.agents.keeper import hook
from chatd.errors import CommandError

JOBS = (*Kind, "approve", "request")


def run(name: str = "", job: str = "", pid: str = "", *_: str) -> int:
    """`pid` is that of the process that ran the hook."""
    try:
        if name in NAMES and job == "bridge":
            # Hooks run far more often than this, and start faster without its imports.
            from chatd.agents import bridge

            bridge.run(client_named(name))
        elif name in NAMES and job in JOBS and pid.isdecimal():
            _hook(client_named(name), job, int(pid))
        else:
            raise CommandError("these hook settings are out of date. Run chatd connect.")
    except CommandError as error:
        print(f"chatd: {error}", file=sys.stderr)
        return 1
    return 0


def _hook(client: Client, job: str, pid: int) -> None:
    raw = hook.read_input()
    if not client.has_sent(raw, pid):
        return
    if job == "approve":
        _print(client.approval(raw))
    elif (own := client.own_pid(raw, pid)) and (event := client.event(job, raw)):
        hook.deliver(
            client,
            own,
            event._replace(parents=(os.getppid(), pid)) if event.sleeps else event,
            lambda: client.is_headless(raw, own),
            lambda reply: _print(client.output(raw, event, reply)),
        )


def _print(output: dict[str, Any]) -> None:
    if output:
        print(json.dumps(output), flush=True)
