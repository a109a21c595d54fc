"""The chat from a terminal. These commands talk HTTP only."""

from typing import Any

import click

from chatd.cli.options import Command, Seconds, json_option, session_option, with_server
from chatd.cli.output import SILENCE, emit, report, show, tell
from chatd.client import login as sign_in
from chatd.client import rendering
from chatd.client.api import Server, given_token
from chatd.client.following import Follower, confirm
from chatd.common.formats import Json
from chatd.errors import CommandError

# The server's most. Its limit on bytes still keeps each page small.
FULL_PAGE = 200


def query_options(command: Command) -> Command:
    """Each is passed on under the name that GET /chat gives it."""
    for option in (
        json_option,
        session_option("Who is reading.", required=False),
        click.option("--exclude-session", multiple=True, metavar="NAME", help="May be repeated."),
        click.option("--exclude-topic", multiple=True, metavar="TOPIC", help="May be repeated."),
        click.option("--for-me", is_flag=True, default=None, help="Only what is for --session."),
        click.option("--after", "after_seq", type=int, metavar="N", help="Start after message N."),
    ):
        command = option(command)
    return command


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@with_server
def login(server: Server, no_browser: bool) -> None:
    """Sign in to a server. This works over SSH too."""
    sign_in.login(server, tell, browser=not no_browser, user="Terminal")
    emit([f"Signed in to {server.url}."])


@click.command()
@with_server
def logout(server: Server) -> None:
    """Revoke and forget the sign-in."""
    emit(sign_in.logout(server, tell) or [f"There was no sign-in to {server.url}."])
    if given_token():
        emit(["CHATD_TOKEN is set, so the commands of this shell go on working. Unset it."])


@click.command()
@query_options
@click.option("--limit", type=int, metavar="N", help="Print one page of at most N messages.")
@with_server
def read(server: Server, as_json: bool, limit: int | None, **query: Any) -> None:
    """Print the messages that are there now.

    Without --after, it starts 20 messages from the end, or where --session stopped if that is
    earlier.
    """
    query |= {"timeout_seconds": 0, "limit": FULL_PAGE if limit is None else limit}
    while True:
        page = server.get("/chat", query)
        show(page, rendering.page, as_json)
        _confirm(server, query, page)
        if limit or not page["has_more"]:
            break
        query["after_seq"] = page["next_after_seq"]
    _show_cursor(page, as_json)


@click.command()
@query_options
@click.option(
    "--timeout",
    type=Seconds(min=0),
    metavar="S",
    help="Exit 124 after S seconds of silence.",
)
@with_server
def wait(server: Server, as_json: bool, timeout: float | None, **query: Any) -> int:
    """Wait for the next messages, and print them.

    Without --after, it starts with what --session has not seen, else at the end.
    """
    follower = Follower(server, {**query, "limit": FULL_PAGE}, report, timeout)
    page = follower.next_page()
    show(page, rendering.page, as_json)
    _show_cursor(page, as_json)
    if not page["messages"]:
        return SILENCE
    _confirm(server, query, page)
    return 0


@click.command()
@query_options
@with_server
def tail(server: Server, as_json: bool, **query: Any) -> None:
    """Print messages as they arrive, until interrupted.

    Without --after, it starts with what --session has not seen, else at the end.
    """
    follower = Follower(server, {**query, "limit": FULL_PAGE}, report)
    try:
        while True:
            show(page := follower.next_page(), rendering.page, as_json)
            _confirm(server, query, page)
    finally:
        if follower.cursor is not None and not as_json:
            emit([rendering.continuation(follower.cursor)])


@click.command()
@json_option
@with_server
def overview(server: Server, as_json: bool) -> None:
    """Show the topics, who is here, what they have claimed, and the open questions."""
    show(server.get("/chat/overview", {}), rendering.overview, as_json)


@click.command()
@json_option
@with_server
def inbox(server: Server, as_json: bool) -> None:
    """Show what is for you, the blocked sessions, the open questions and the overlaps.

    It marks nothing as seen.
    """
    show(server.get("/chat/inbox", {}), rendering.inbox, as_json)


@click.command()
@click.argument("words", nargs=-1)
@click.option("--topic", metavar="TOPIC", help="Only in this topic.")
@click.option("--from-session", metavar="NAME", help="Only from this name.")
@click.option("--thread", type=int, metavar="N", help="Only the reply tree that holds message N.")
@click.option("--before", "before_seq", type=int, metavar="N", help="Only before message N.")
@click.option(
    "--limit", type=int, default=50, show_default=True, metavar="N", help="At most N messages."
)
@json_option
@with_server
def search(server: Server, words: tuple[str, ...], as_json: bool, **filters: Any) -> None:
    """Find messages that hold every word, newest first."""
    query, messages = {"query": " ".join(words), **filters}, []
    # The server scans for a few seconds at a time, and may stop with few matches or none.
    while True:
        found = server.get("/chat/search", query)
        messages += found["messages"]
        query["limit"] -= len(found["messages"])
        if not (found["has_more"] and query["limit"]):
            break
        query["before_seq"] = found["next_before_seq"]
    show({**found, "messages": messages}, rendering.found, as_json)


def _confirm(server: Server, query: Json, page: Json) -> None:
    try:
        confirm(server, query, page)
    except CommandError as error:
        report(f"these messages may come again, since they could not be confirmed: {error}")


def _show_cursor(page: Json, as_json: bool) -> None:
    if not as_json:
        emit([rendering.continuation(page["next_after_seq"], page["has_more"])])
