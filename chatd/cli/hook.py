"""`chatd hook CLIENT JOB`, which connected clients run. It does without click, to start faster."""

import os
import sys

from chatd.agents.clients.client import NAMES, Client, client_named
from chatd.agents.events import PROBED, Kind
from chatd.agents.keeper import hook
from chatd.errors import CommandError

JOBS = (*Kind, "approve", "caption", "request")


def run(name: str = "", job: str = "", pid: str = "", launcher: str = "", *_: str) -> int:
    """`pid` ran the hook. `launcher` is the parent's id, since it may be killed at any time."""
    try:
        if name in NAMES and job == "bridge":
            # Hooks run far more often than this, and start faster without its imports.
            from chatd.agents import bridge

            bridge.run(client_named(name))
        elif name in NAMES and job == "probe":
            # For the doctor. A keeper needs far more of chatd than a hook does.
            from chatd.agents.keeper import process, starting  # noqa: F401

            hook.print_output(PROBED)
        elif name in NAMES and job in JOBS and pid.isdecimal():
            _hook(client_named(name), job, int(pid), int(launcher or os.getppid()))
        else:
            raise CommandError("these hook settings are out of date. Run chatd connect.")
    except CommandError as error:
        print(f"chatd: {error}", file=sys.stderr)
        return 1
    return 0


def _hook(client: Client, job: str, pid: int, launcher: int) -> None:
    raw = hook.read_input()
    if not client.has_sent(raw, pid):
        return
    if job == "approve":
        hook.print_output(client.approval(raw))
    elif (own := client.own_pid(raw, pid)) and (event := client.event(job, raw)):
        parents = (launcher, pid) if event.sleeps else ()
        hook.deliver(client, raw, own, event._replace(parents=parents))
