"""The command that coding clients run as their hook."""

import asyncio
import json
import sys
from typing import Any

import click

from chatd.cli.output import emit, read_stdin, tell
from chatd.cli.reader import url_option
from chatd.cli.watch import limit_options
from chatd.client import hook as hooks
from chatd.client.waking import Limits
from chatd.common.formats import Json
from chatd.errors import CommandError

# The one status that makes Claude Code wake its agent.
WAKE = 2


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
