"""`chatd hook CLIENT JOB`, which connected clients run. It does without click, to start faster."""

import json
import os
import sys

from chatd.connect.client import NAMES, Client, client_named
from chatd.errors import CommandError
from chatd.hooks import messenger
from chatd.hooks.events import Kind

JOBS = (*Kind, "approve", "bridge", "headers")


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
        from chatd.connect import bridge

        bridge.run(client)
    elif job == "headers":
        from chatd.connect import headers

        print(json.dumps(headers.for_server(client, detail)))
    else:
        _hook(client, job, detail)


def _hook(client: Client, job: str, detail: str) -> None:
    raw, pid = messenger.read_input(), int(detail) if detail.isdecimal() else os.getppid()
    if not client.has_sent(raw, pid):
        return
    if job == "approve":
        output = client.approval(raw)
    elif event := client.event(job, raw):
        output = client.output(raw, event, messenger.deliver(client, pid, event))
    else:
        return
    if output:
        print(json.dumps(output))
