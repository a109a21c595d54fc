"""The steps of scripts/install that follow the build. The new release runs them, as a module."""

import shutil
import sys
from pathlib import Path

import click

from chatd import __version__
from chatd.agents.install import installing
from chatd.cli import commands
from chatd.cli.output import say
from chatd.cli.service import start
from chatd.cli.setting_flags import saving_options
from chatd.db.cluster import Cluster
from chatd.errors import CommandError
from chatd.installation import data, releases, saved, service


@click.command()
@click.option("--no-server", is_flag=True, help="Only the command, for a server elsewhere.")
@click.option("--needs", "only_needs", is_flag=True, hidden=True)
@saving_options
def install(no_server: bool, only_needs: bool, file: Path | None, **flags: str | None) -> None:
    """Install this checkout for one user, or upgrade to it."""
    releases.require_own_command()
    manager = service.manager()
    if no_server and manager.is_installed():
        raise CommandError(
            "your service would then run the new release without a backup. Leave --no-server "
            "out, or run chatd service remove first."
        )
    if no_server and any(value is not None for value in flags.values()):
        raise CommandError("settings are for a server. Leave them out, or leave --no-server out.")
    chosen = None if no_server else saved.with_this_shells(flags, file)
    if only_needs:
        if chosen and not chosen.settings.database_url:
            say(f"postgresql {Cluster(chosen.settings.data_dir).major_version() or ''}")
        return

    earlier, release = releases.current(), releases.folder() / Path(sys.prefix).name
    if not chosen:
        with releases.switched_to(release):
            say("To connect your coding clients to a server: chatd connect --url URL")
    elif manager.is_installed() or manager.is_available():
        start(releases.command(), chosen, releases.switched_to(release))
    else:
        data.back_up(chosen.settings, say)
        with releases.switched_to(release), saved.written(chosen):
            say(f"There is no service, because {manager.title} does not answer for this user.")
            say(f"  {manager.needs} There, run: chatd service install")
            say("  Otherwise run the server yourself, or restart it if it runs: chatd serve")
            say("  Until you have an account, that prints the link at which to create one.")
    installing.lead_hooks_to(releases.command())
    releases.delete_all_but(release, earlier)
    say(f"Installed chatd {__version__} as {releases.command()}.")
    if advice := _advice_on_path():
        say(advice)


def _advice_on_path() -> str | None:
    found = shutil.which("chatd")
    if found and releases.command().samefile(found):
        return None
    trouble = f"{found} comes before it on your PATH" if found else "It is not on your PATH"
    return (
        f"{trouble}. Run this line, and add it to your shell's profile: "
        'export PATH="$HOME/.local/bin:$PATH"'
    )


if __name__ == "__main__":
    commands.run(install, "scripts/install")
