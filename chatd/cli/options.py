"""What the commands that talk to a server have in common."""

import functools
import math
import re
import sys
from collections.abc import Callable
from typing import Any

import click

from chatd.client.api import Refusal, Server

Command = Callable[..., Any]


class Seconds(click.FloatRange):
    name = "number of seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        if not math.isfinite(seconds):
            self.fail(f"{value!r} is not a number of seconds.", param, ctx)
        return seconds


url_option = click.option(
    "--url",
    envvar="CHATD_URL",
    metavar="URL",
    help="The server. [default: $CHATD_URL, else the last sign-in]",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print each answer as a line of JSON."
)


def session_option(meaning: str, *, required: bool = True) -> Callable[[Command], Command]:
    return click.option(
        "--session", "session_name", required=required, metavar="NAME", help=meaning
    )


def with_server(command: Callable[..., int | None]) -> Command:
    """Add `--url`, and run the command with that server. What it returns is the exit status."""

    @url_option
    @functools.wraps(command)
    def run(url: str | None, **options: Any) -> None:
        try:
            sys.exit(command(Server(url), **options))
        except Refusal as refusal:
            raise Refusal(refusal.code, _in_flags(refusal.message)) from None

    return run


def _in_flags(message: str) -> str:
    """The server names an argument as the API does. Name it as the user typed it.

    Each option is declared under its name in the API. A plain word such as "topic" is taken for
    one only at the start of the message, and nothing in quotes is touched: that is the user's text.
    """
    params = click.get_current_context().command.params
    typed = {
        param.name: param.opts[0]
        if isinstance(param, click.Option)
        else param.human_readable_name.strip("[.]")
        for param in params
    }
    # A flag that may be repeated fills a list, whose name is a plural.
    typed |= {f"{param.name}s": param.opts[0] for param in params if param.multiple}
    typed |= {"next_after_seq": "cursor", "latest_seq": "the latest message's number"}
    quoted = r"""(?<!\w)(["']).*?\1"""
    words = rf"{quoted}|^[a-z_]+\b|\b[a-z]+_[a-z_]+\b"
    return re.sub(words, lambda word: typed.get(word[0], word[0]), message)
