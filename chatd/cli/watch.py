"""The command that wakes any idle agent."""

import click

from chatd.cli.options import Command, Seconds, session_option, with_server
from chatd.cli.output import report
from chatd.client.api import Server
from chatd.client.waking import Limits
from chatd.client.watch import Watcher
from chatd.client.watch_owner import OwnerWatcher
from chatd.common.names import OWNER_NAME, name_key


def limit_options(command: Command) -> Command:
    command = click.option(
        "--remind-after",
        type=Seconds(min=0, min_open=True),
        default=Limits().remind_after_seconds,
        show_default=True,
        metavar="S",
        help="Repeat an ignored notice after S seconds, then twice as late each time.",
    )(command)
    return click.option(
        "--max-wakes-per-hour",
        type=click.IntRange(min=1),
        default=Limits().wakes_per_hour,
        show_default=True,
        metavar="N",
        help="Later wakes are delayed, and their messages stay unread.",
    )(command)


@click.command(context_settings={"allow_interspersed_args": False})
@session_option("The agent's session name, or owner for yourself.")
@limit_options
@click.argument("command", nargs=-1, required=True)
@with_server
def watch(
    server: Server,
    session_name: str,
    max_wakes_per_hour: int,
    remind_after: float,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND when there are messages for an idle agent, or alerts for the owner.

    No shell runs it. The notice goes to its stdin, and replaces {notice} in its arguments.
    """
    limits = Limits(max_wakes_per_hour, remind_after)
    if name_key(session_name) == OWNER_NAME:
        OwnerWatcher(server, command, limits, report).watch()
    Watcher(server, command, limits, report).watch_for_agent(session_name)
