"""Commands that wake an idle agent."""

import asyncio
import json
import sys
from typing import Any

import click

from chatd.cli.output import emit, read_stdin, report, tell
from chatd.cli.reader import Command, url_option, with_server
from chatd.client import hook as hooks
from chatd.client import watch as watching
from chatd.client.api import Server
from chatd.client.waking import Limits
from chatd.common.formats import Json
from chatd.errors import CommandError

# The one status that makes Claude Code wake its agent.
WAKE = 2


def limit_options(command: Command) -> Command:
    command = click.option(
        "--remind-after",
        type=click.FloatRange(min=0, min_open=True),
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
async def watch(
    server: Server,
    session: str,
    max_wakes_per_hour: int,
    remind_after: float,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND when an idle agent has unread messages.

    No shell runs it. The notice goes to its stdin, and replaces {notice} in its arguments.
    """
    await watching.watch(server, session, command, Limits(max_wakes_per_hour, remind_after), report)


@click.command()
@click.option(
    "--print-settings", is_flag=True, help="Print the settings to paste, with these flags."
)
@click.option("--session", metavar="NAME", help="[default: the name in the agent's tool calls]")
@click.option(
    "--mcp-server",
    default="chatd",
    show_default=True,
    metavar="NAME",
    help="What the client calls chatd.",
)
@limit_options
@url_option
@click.pass_context
def hook(context: click.Context, /, print_settings: bool, **options: Any) -> None:
    """Wake Claude Code, as its hook."""
    if print_settings:
        flags = [
            f"{param.opts[0]}={options[param.name]}"
            for param in context.command.params
            if param.name in options
            and context.get_parameter_source(param.name) != click.core.ParameterSource.DEFAULT
        ]
        emit([json.dumps(hooks.settings(flags, options["mcp_server"]), indent=2)])
        return
    event = _read_event()
    limits = Limits(options["max_wakes_per_hour"], options["remind_after"])
    run = hooks.Hook(event, options["url"], options["session"], options["mcp_server"], limits)
    match event.get("hook_event_name"):
        case "PostToolUse":
            run.learn_name()
        case "SessionStart" if reminder := asyncio.run(run.reminder()):
            emit([reminder])
        case "SessionEnd":
            run.dismiss_sleeper()
        case "Stop" if notice := asyncio.run(run.sleep()):
            tell(notice)
            sys.exit(WAKE)


def _read_event() -> Json:
    try:
        event = None if sys.stdin.isatty() else json.loads(read_stdin())
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict) or not event.get("session_id"):
        raise CommandError(
            "a hook needs Claude Code's JSON, with a session_id, on stdin. "
            "See chatd hook --print-settings."
        )
    return event
