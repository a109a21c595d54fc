"""`chatd hook CLIENT JOB`, which connected clients run. It does without click, to start faster."""

import json
import sys

from chatd.connect.client import NAMES, Client, client_named
from chatd.errors import CommandError
from chatd.hooks import messenger
from chatd.hooks.events import Kind

JOBS = (*Kind, "approve", "bridge", "headers")


def run(name: str, job: str, url: str | None = None) -> int:
    try:
        if name not in NAMES or job not in JOBS:
            raise CommandError(f"there is no hook {job} for {name}. Run chatd connect again.")
        _do(client_named(name), job, url)
    except CommandError as error:
        print(f"chatd: {error}", file=sys.stderr)
        return 1
    return 0


def _do(client: Client, job: str, url: str | None) -> None:
    if job in ("bridge", "headers"):
        from chatd.connect.bridge import Bridge
        from chatd.connect.record import Options

        server = Options.of(client.name).server()
        if job == "bridge":
            Bridge(server).run()
        elif url != server.url:
            # Other settings of this client, or a session that still runs, name an earlier server.
            raise CommandError(
                f"{client.title} is now connected to {server.url}, so {url} gets no token. "
                "Start it anew, or run chatd connect again."
            )
        else:
            print(json.dumps({"Authorization": f"Bearer {server.access_token()}"}))
        return
    raw = messenger.read_input()
    if job == "approve":
        output = client.approval(raw)
    elif event := client.event(job, raw):
        output = client.output(raw, event, messenger.deliver(client, event))
    else:
        return
    if output:
        print(json.dumps(output))
