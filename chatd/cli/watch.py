"""The command that wakes any idle agent."""

import click

from chatd.cli.options import Command, Seconds, with_server
from chatd.cli.output import report
from chatd.client import watch as watching
from chatd.client.api import Server
from chatd.client.waking import Limits


def limit_options(command: Command) -> Command:
    command = click.option(
        "--remind-after",
        type=Seconds(min=0, min_open=True),
        default=Limits.remind_after_seconds,
        show_default=True,
        metavar="S",
        help="Repeat an ignored notice after S seconds, then twice as late each time.",
    )(command)
    return click.option(
        "--max-wakes-per-hour",
        type=click.IntRange(min=1),
        default=Limits.wakes_per_hour,
        show_default=True,
        metavar="N",
        help="Later wakes are delayed, and their messages stay unread.",
    )(command)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--session", required=True, metavar="NAME", help="The agent's session name.")
@limit_options
@click.argument("command", nargs=-1, required=True)
@with_server
def watch(
    server: Server,
    session: str,
    max_wakes_per_hour: int,
    remind_after: float,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND when an idle agent has unread messages.

    No shell runs it. The notice goes to its stdin, and replaces {notice} in its arguments.
    """
    watching.watch(server, session, command, Limits(max_wakes_per_hour, remind_after), report)
