"""`chatd claim` and `chatd release`."""

from typing import Any

import click

from chatd.cli.options import Seconds, json_option, session_option, with_server
from chatd.cli.output import report, show
from chatd.client import claiming, rendering
from chatd.client.api import Server

HELD = 1

project_option = click.option(
    "--project", metavar="NAME", help="Equal keys in different projects do not conflict."
)


@click.command()
@session_option("Who is claiming.")
@project_option
@click.option("--note", metavar="TEXT", help="What the keys are for. Others see it.")
@click.option(
    "--hold", "hold_seconds", type=int, metavar="S", help="Expire after S seconds. [default: 3600]"
)
@click.option(
    "--timeout",
    type=Seconds(min=0),
    default=0,
    metavar="S",
    help="Wait up to S seconds for held keys to become free.",
)
@json_option
@click.argument("keys", nargs=-1, required=True, metavar="KEY...")
@with_server
def claim(server: Server, timeout: float, as_json: bool, **wanted: Any) -> int:
    """Claim every KEY, or none. Exit 1 if another name holds one.

    A key is any short text, such as task-4 or src/api.py. One that ends in / covers all below it.
    Claiming your own key renews it.
    """
    answer = claiming.claim(server, wanted, timeout, report)
    show(answer, rendering.claimed, as_json)
    return 0 if answer["granted"] else HELD


@click.command()
@session_option("Whose claims to release.")
@project_option
@json_option
@click.argument("keys", nargs=-1, metavar="[KEY]...")
@with_server
def release(server: Server, as_json: bool, **unwanted: Any) -> None:
    """Release each KEY, or with no KEY all that the name holds."""
    show(claiming.release(server, unwanted, report), rendering.released, as_json)
