"""`chatd service`: the server, kept running by the user's systemd or launchd."""

import asyncio
import shlex
import sys
from contextlib import AbstractContextManager
from pathlib import Path

import click

from chatd import __version__, config
from chatd.agents.install.programs import chatd_command
from chatd.cli.findings import Findings
from chatd.cli.output import say
from chatd.cli.setting_flags import saving_options
from chatd.client.api import choose_url
from chatd.common.formats import setup_invitation
from chatd.db.locate import name_of_database
from chatd.errors import CommandError
from chatd.installation import data, saved, undoing
from chatd.installation import service as services


@click.group()
def service() -> None:
    """Run the server in the background, and after each reboot."""


@service.command()
@saving_options
def install(file: Path | None, **flags: str | None) -> None:
    """Install the service and start it, or start it anew.

    The settings that flags and variables give are saved for it. An empty flag unsets one.
    """
    start(chatd_command(), saved.with_this_shells(flags, file))


@service.command()
def status() -> None:
    """Say whether it is running, and where its settings, data and log are."""
    manager, settings = services.reachable_manager(), saved.load()
    if not manager.is_installed():
        raise CommandError("there is no service. Run chatd service install.")
    findings = Findings()
    asyncio.run(findings.check("service", asyncio.to_thread(services.check)))
    say(f"      starts: {'at boot' if manager.starts_at_boot() else 'when you log in'}")
    say(f"      file: {manager.file}")
    say(f"      settings: {config.user_file()}")
    say(f"      data: {name_of_database(settings)}")
    say(f"      log: {manager.log}")
    sys.exit(int(findings.failed))


@service.command()
def remove() -> None:
    """Stop the service, and remove it. The messages and the settings stay."""
    for line in services.remove() or ["There is no service."]:
        say(line)


def start(
    program: Path, chosen: saved.Saved, upgrade: AbstractContextManager[None] | None = None
) -> None:
    undoing.unwind_on_signals()
    services.install(program, chosen, say, upgrade)
    settings = chosen.settings
    if chosen.changed:
        say(f"Saved {', '.join(chosen.changed)} in {config.user_file()}.")
    if chosen.removed:
        say(f"Removed {', '.join(chosen.removed)} from {config.user_file()}.")
    say(f"chatd {__version__} is running at {settings.url}, with {name_of_database(settings)}.")
    if note := services.manager().ask_to_start_at_boot():
        say(note)
    if token := data.setup_token(settings):
        say(setup_invitation(settings.url, token))
        url = [] if choose_url(None) == settings.url else ["--url", settings.url]
        say(f"Then connect your coding clients with: {shlex.join(['chatd', 'connect', *url])}")
