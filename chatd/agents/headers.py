"""The headers helper, by which the settings of 0.2.0 give Claude Code and Codex their token.

Codex ends a helper after ten seconds, and then has no tools. So all that can stall is left to a
process of its own, which the helper waits for only briefly. It outlives the helper, because a
renewal that is cut short loses the new refresh token.
"""

import signal
import subprocess
import sys
from contextlib import suppress

from chatd.agents.clients.client import Client
from chatd.agents.record import Options, is_signed_out
from chatd.client.api import is_due, sign_in_to
from chatd.errors import CommandError

# A renewal takes well under a second. This leaves a busy machine time to start Python.
PATIENCE_SECONDS = 4
# For a token that is not due, and so all but surely good. After a second, Codex begins its turn
# without the tools, and adds them when they come.
BRIEF_PATIENCE_SECONDS = 0.5
# Beyond every limit on a renewal's steps. It ends one whose server trickles bytes for ever.
RENEWER_SECONDS = 300


def for_server(client: Client, url: str) -> dict[str, str]:
    options = Options.of(client.name)
    if url != options.url:
        # Other settings of this client, or a session that still runs, name an earlier server.
        raise CommandError(
            f"{client.title} is now connected to {options.url}, so {url} gets no token. "
            "Start it anew, or run chatd connect again."
        )
    return {"Authorization": f"Bearer {options.token or _signed_in_token(client, url)}"}


def _signed_in_token(client: Client, url: str) -> str:
    seconds = PATIENCE_SECONDS if is_due(sign_in_to(url)) else BRIEF_PATIENCE_SECONDS
    # It shares no pipe and no process group with the client, which would wait for it or end it.
    renewer = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, client.name],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        text=True,
    )
    with suppress(subprocess.TimeoutExpired):
        if why_signed_out := renewer.communicate(timeout=seconds)[0]:
            raise CommandError(why_signed_out.strip())
    return str(sign_in_to(url)["access_token"])


def _renew(client_name: str) -> None:
    """After any failure but the end of the sign-in, the client may still get through."""
    signal.alarm(RENEWER_SECONDS)
    try:
        Options.of(client_name).server().access_token()
    except CommandError as error:
        if is_signed_out(error):
            print(error)


if __name__ == "__main__":
    _renew(sys.argv[1])
