"""`chatd hook`, for Claude Code settings that were pasted by hand."""

import json
import os
from typing import Any

import click

from chatd.cli.options import url_option
from chatd.cli.output import emit
from chatd.cli.watch import limit_options
from chatd.connect.by_hand import ByHand
from chatd.connect.programs import chatd_command
from chatd.errors import CommandError
from chatd.hooks import messenger
from chatd.hooks.events import Kind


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
def hook(context: click.Context, /, print_settings: bool, mcp_server: str, **options: Any) -> None:
    """Wake Claude Code, as a hook that is set up by hand. `chatd connect` does more."""
    client = ByHand(mcp_server)
    if print_settings:
        flags = [
            f"{param.opts[0]}={context.params[param.name]}"
            for param in context.command.params
            if param.name in (*options, "mcp_server")
            and context.get_parameter_source(param.name) != click.core.ParameterSource.DEFAULT
        ]
        emit([json.dumps(client.printed_settings(chatd_command(), flags), indent=2)])
        return
    raw = messenger.read_input()
    if not raw.get("session_id"):
        raise CommandError("a hook needs a session_id on stdin. See chatd hook --print-settings.")
    event = client.event(str(raw.get("hook_event_name")), raw)
    if not event or os.environ.get("CHATD_HOOK") == "off":
        return
    if not (options["session"] or client.has_name(event)):
        return
    reply = messenger.deliver(client, event, options | {"by_hand": True})
    if reply.for_user and event.kind is Kind.STOP:
        raise CommandError(reply.for_user.removeprefix("chatd: "))
    if output := client.output(raw, event, reply):
        emit([json.dumps(output)])
