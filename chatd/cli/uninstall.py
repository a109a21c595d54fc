"""`chatd uninstall`."""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from chatd import config
from chatd.agents.install import installing
from chatd.cli.connect import disconnect_each
from chatd.cli.output import say, tell
from chatd.client.api import Server, signed_in_urls
from chatd.client.login import logout
from chatd.config import Settings
from chatd.db.cluster import Cluster
from chatd.errors import CommandError
from chatd.installation import removal, saved, service


@click.command()
@click.option("--purge", is_flag=True, help="Delete the messages, accounts and settings too.")
def uninstall(purge: bool) -> None:
    """Disconnect the clients, sign out, and remove chatd.

    Without --purge, the messages stay.
    """
    settings = _settings_of_own_server(purge)
    if service.manager().is_installed():
        # So that nothing is removed if the service cannot be.
        manager = service.reachable_manager()
        if purge:
            service.require_same_settings(manager)
    if purge and settings and (cluster := Cluster(settings.data_dir)).is_chatds():
        # Only with the service stopped does it show whether anything else is using the data.
        with service.paused(settings), cluster.unused():
            pass
    if disconnect_each(installing.connected()):
        raise CommandError("chatd is still installed. Mend that, and run this again.")
    for line in _remove(settings, purge):
        say(line)


def _settings_of_own_server(purge: bool) -> Settings | None:
    """Nothing is purged while this shell and the service disagree about which data is meant."""
    if purge:
        file = os.environ.get("CHATD_CONFIG")
        settings = config.validated(saved.merged({}, Path(file) if file else None))
    else:
        settings = config.validated(config.given({}, None) | saved.given())
    return None if saved.is_the_hosts(settings) else settings


def _remove(settings: Settings | None, purge: bool) -> Iterator[str]:
    # First, while the service can still revoke them.
    for url in signed_in_urls():
        yield from logout(Server(url), tell)
    yield from service.remove()
    if settings:
        yield from removal.of_the_server(settings, purge=purge)
    if os.access(config.SYSTEM_FILE, os.F_OK):
        yield f"Kept the server that {config.SYSTEM_FILE} sets up, which is the whole machine's."
    yield from removal.of_the_clients()
    yield from removal.of_the_program()
    yield from removal.of_the_folders(settings.data_dir if settings and not purge else None)
