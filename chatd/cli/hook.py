"""`chatd hook CLIENT JOB`, which connected clients run. It does without click, to start faster."""

import json
import os
import sys
from typing import Any

from chatd.agents.clients.client import NAMES, Client, client_named
from chatd.agents.events import Kind
from chatd.agents.keeper import hook
from chatd.errors import CommandError

JOBS = (*Kind, "approve", "caption", "request", "bridge", "headers")


def run(name: str = "", job: str = "", detail: str = "", *_: str) -> int:
    """`detail` is the server's URL for `headers`, and otherwise the client's process id."""
    try:
        if name not in NAMES or job not in JOBS:
            raise CommandError("these hook settings are out of date. Run chatd connect.")
        _do(client_named(name), job, detail)
    except CommandError as error:
        print(f"chatd: {error}", file=sys.stderr)
        return 1
    return 0


def _do(client: Client, job: str, detail: str) -> None:
    # Hooks run far more often than these two, and start faster without their imports.
    if job == "bridge":
        from chatd.agents import bridge

        bridge.run(client)
    elif job == "headers":
        from chatd.agents import headers

        print(json.dumps(headers.for_server(client, detail)))
    # The launcher shows a caption itself, unless it is 0.2.0's.
    elif job != "caption":
        _hook(client, job, detail)


def _hook(client: Client, job: str, detail: str) -> None:
    raw, pid = hook.read_input(), int(detail) if detail.isdecimal() else os.getppid()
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
