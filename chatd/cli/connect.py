"""`chatd connect` and `chatd disconnect`."""

from collections.abc import Callable, Sequence

import click

from chatd.agents.clients.client import NAMES, Client, client_named
from chatd.agents.install import installing
from chatd.agents.install.checking import version_warning
from chatd.agents.install.programs import is_installed
from chatd.agents.keeper import sockets
from chatd.agents.record import Options, is_signed_out
from chatd.cli.options import with_server
from chatd.cli.output import emit, report, tell
from chatd.cli.watch import limit_options
from chatd.client.api import Server, given_token
from chatd.client.login import keep_token, login
from chatd.client.rendering import inert
from chatd.errors import CommandError

clients_argument = click.argument(
    "names", metavar="[CLIENT]...", nargs=-1, type=click.Choice(NAMES, case_sensitive=False)
)


@click.command(epilog=f"CLIENT is one of {', '.join(NAMES)}. The default is each one on PATH.")
@clients_argument
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--print", "only_print", is_flag=True, help="Print the clients' settings, to merge by hand."
)
@limit_options
@with_server
def connect(
    server: Server,
    names: Sequence[str],
    no_browser: bool,
    only_print: bool,
    max_wakes_per_hour: int,
    remind_after: float,
) -> int:
    """Give coding clients the chat's tools and hooks."""
    if not (names := names or [name for name in NAMES if is_installed(name)]):
        raise CommandError(
            f"none of {', '.join(NAMES)} is on PATH. Install one, or name it: chatd connect claude."
        )
    token = given_token()
    try:
        server.check_access()
    except CommandError as error:
        if token or not is_signed_out(error):
            raise
        login(server, tell, browser=not no_browser, user="Agents")
    if token:
        keep_token(server, token)
    options = Options(server.url, token, max_wakes_per_hour, remind_after)
    source = click.get_current_context().get_parameter_source
    limits = ("max_wakes_per_hour", "remind_after")
    unset = [name for name in limits if source(name) is click.core.ParameterSource.DEFAULT]

    def printed(client: Client) -> list[str]:
        texts = installing.settings_to_merge(client, options.keeping(unset, client.name)).items()
        return [line for file, text in texts for line in (f"==> {file} <==", *text.split("\n"))]

    if only_print:
        status = _for_each(names, printed)
        tell("Merge each part into its file. The sign-in and the script that they name are ready.")
        return status

    def one(client: Client) -> list[str]:
        changes = installing.connect(client, options.keeping(unset, client.name))
        if changes:
            first, notes = f"Connected {client.title} to {server.url}.", [*changes, client.advice]
        else:
            first, notes = f"{client.title} is already connected to {server.url}.", []
        return [first, *(f"  {note}" for note in [*notes, version_warning(client)] if note)]

    status = _for_each(names, one)
    if not status:
        emit(["Sessions that you start from now on are in the chat, each under its folder's name."])
    return status


@click.command()
@clients_argument
@click.pass_context
def disconnect(context: click.Context, names: Sequence[str]) -> None:
    """Remove what `chatd connect` added. The sign-in stays until `chatd logout`."""
    if not (names := names or installing.connected()):
        emit(["No client is connected."])
    context.exit(disconnect_each(names))


def disconnect_each(names: Sequence[str]) -> int:
    def one(client: Client) -> list[str]:
        if client.name not in installing.connected():
            return [f"{client.title} is not connected."]
        changes = installing.disconnect(client)
        sockets.end_keepers(client.name)
        return [f"Disconnected {client.title}.", *(f"  {change}" for change in changes)]

    return _for_each(names, one)


def _for_each(names: Sequence[str], action: Callable[[Client], list[str]]) -> int:
    """One client's trouble does not stop the others. Return the exit status."""
    status = 0
    for client in map(client_named, dict.fromkeys(names)):
        try:
            emit(map(inert, action(client)))
        except CommandError as error:
            report(f"{client.title}: {error}")
            status = 1
    return status
