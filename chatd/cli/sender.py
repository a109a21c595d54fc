"""Sending and asking from a terminal."""

import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from chatd.cli.options import Command, Seconds, json_option, session_option, with_server
from chatd.cli.output import SILENCE, read_stdin, report, show
from chatd.client import asking, rendering
from chatd.client.api import Server
from chatd.client.patience import RESTART_SECONDS, Deadline, patiently
from chatd.client.projects import project_of
from chatd.common.formats import Json
from chatd.errors import CommandError


def draft_options(command: Command) -> Command:
    """Each is passed on under the name that POST /chat gives it."""
    for option in (
        click.argument("body"),
        json_option,
        click.option(
            "--idempotency-key", metavar="KEY", help="A repeat with the same key is stored once."
        ),
        click.option("--reply-to", type=int, metavar="N", help="The message that this answers."),
        click.option(
            "--project", metavar="NAME", help="The sender's. [default: that of the current folder]"
        ),
        click.option("--topic", metavar="TOPIC", help="[default: general]"),
    ):
        command = option(command)
    return command


@click.command()
@session_option("Who is sending.")
@click.option("--to", multiple=True, metavar="NAME", help="Whom it is for. May be repeated.")
@draft_options
@with_server
def send(server: Server, as_json: bool, **options: Any) -> None:
    """Send BODY, or standard input if BODY is -.

    Put -- before a BODY that starts with a dash.
    """
    draft = _draft(options)
    receipt = patiently(lambda: server.post("/chat", draft), report, Deadline(RESTART_SECONDS))
    show(receipt, lambda each: rendering.sent(each, draft["project"]), as_json)


@click.command()
@session_option("Who is asking.")
@click.option("--to", multiple=True, metavar="NAME", help="Whom to ask. May be repeated.")
@click.option("--timeout", type=Seconds(min=0), metavar="S", help="Exit 124 after S seconds.")
@draft_options
@with_server
def ask(server: Server, as_json: bool, timeout: float | None, **options: Any) -> int:
    """Send BODY, or standard input if BODY is -, and print the replies.

    Exit 0 if every name has replied. Otherwise say who has not, and why.
    """
    receipt = asking.ask(server, _draft(options), timeout, report)
    show(receipt, rendering.replies, as_json)
    if got := [reply["seq"] for reply in receipt["replies"]]:
        # If this fails, the name is only told of them again.
        with suppress(CommandError):
            server.post("/chat/seen", {"session_name": options["session_name"], "messages": got})
    silences = list(rendering.silences(receipt, options["session_name"]))
    for line in silences:
        report(line)
    has_timed_out = "still_awaited" in receipt and "paused" not in receipt
    return SILENCE if has_timed_out else int(bool(silences) or not got)


def _draft(options: Json) -> Json:
    body = read_stdin() if options["body"] == "-" else options["body"]
    return options | {
        "project": options["project"] or _current_project(),
        # An argument can hold stray bytes too, as with "$(tail log)".
        "body": body.encode(errors="surrogateescape").decode(errors="replace"),
        # The key makes it safe to repeat the send through a restart.
        "idempotency_key": options["idempotency_key"] or uuid.uuid4().hex,
    }


def _current_project() -> str | None:
    # A shell may be in a folder that has been deleted.
    with suppress(FileNotFoundError):
        return project_of(Path.cwd())
    return None
