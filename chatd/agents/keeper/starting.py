"""How a hook starts a keeper."""

import errno
import fcntl
import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from chatd.agents import cards, processes
from chatd.agents.cards import Host
from chatd.agents.clients.client import Client
from chatd.agents.events import Event
from chatd.agents.keeper import sockets
from chatd.agents.keeper.identity import Identity
from chatd.agents.record import Options

# What a user sets for one session.
OWN_VARIABLES = ("CHATD_SESSION", "CHATD_HOOK", "CHATD_WATCHED")
LOG = Path("keepers.log")


def start_keeper(client: Client, host: Host, event: Event) -> socket.socket | None:
    """Return a connection to it, unless its user keeps the session out of the chat."""
    meant = client.variables(host, event)
    former = client.moved_from(event)
    if former and Identity.load(client.name, former):
        # It is in the chat already, whatever was set for the process that it has moved to.
        meant = {}
    if meant.get("CHATD_HOOK") == "off":
        return None
    # Its settings may have come from another machine. This raises if it is not connected on this.
    Options.of(client.name)
    # Clients run several hooks at once, and only one of them may start a keeper.
    lock = os.open(".", os.O_RDONLY)
    try:
        processes.wait_until(lambda: _takes(lock))
        if not LOG.exists() and _is_running(host):
            # The folder has been deleted under it, and it is about to put its socket back.
            processes.wait_until(Path(host.address).exists)
        if keeper := sockets.connect(host.address):
            return keeper
        _sweep()
        if former:
            _take_over(client.name, former, event.session)
        environment = {k: v for k, v in os.environ.items() if k not in OWN_VARIABLES}
        _spawn(host, environment | {k: meant[k] for k in OWN_VARIABLES if k in meant})
    except OSError as error:
        # Another hook may have given up on the lock at the same moment, and been first.
        if error.errno != errno.EADDRINUSE:
            raise
    finally:
        os.close(lock)
    return sockets.connect(host.address)


def _takes(lock: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _is_running(host: Host) -> bool:
    import psutil

    lines = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
    return any(json.dumps(host) in line for line in lines)


def _sweep() -> None:
    """Keepers whose clients have gone give up their names now. Killed ones left a socket."""
    for address in Path().glob("*.socket"):
        if keeper := sockets.connect(address):
            keeper.close()
        else:
            address.unlink(missing_ok=True)
    leaving = [Path(card.host.address) for card in cards.every_card() if not card.host.is_running]
    processes.wait_until(lambda: not any(map(Path.exists, leaving)))


def _take_over(client: str, former: str, conversation: str) -> None:
    """A conversation that has moved here from another process is the same session as there."""
    if not Identity.load(client, conversation):
        if card := cards.card_with(client, former):
            sockets.end_keeper(card.host.address)
        if identity := Identity.load(client, former):
            identity.save(client, conversation)


def _spawn(host: Host, environment: dict[str, str]) -> None:
    """The hook opens the socket, so that it can connect before the keeper is up."""
    with sockets.listen_at(host.address) as listening, LOG.open("a") as log:
        orders = [json.dumps(host), str(listening.fileno())]
        # It shares no stream with the client, which would wait for those to close.
        subprocess.Popen(
            [sys.executable, "-P", "-m", "chatd.agents.keeper.process", *orders],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            pass_fds=[listening.fileno()],
            start_new_session=True,
            env=environment,
        )
