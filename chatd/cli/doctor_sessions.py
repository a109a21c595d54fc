"""What `chatd doctor` finds of the clients that are running: whether each can hear and speak."""

import os
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import psutil

from chatd.agents import paths, processes
from chatd.agents.cards import Card, cards_of
from chatd.agents.clients import running
from chatd.agents.clients.client import Client
from chatd.agents.install import checking
from chatd.agents.keeper import sockets
from chatd.cli.findings import Findings
from chatd.client import rendering
from chatd.common.formats import Json
from chatd.common.names import name_key
from chatd.errors import CommandError

# A client has joined within this time of its start.
STARTING_SECONDS = 10


def check_sessions(findings: Findings, client: Client, sessions: list[Json]) -> None:
    """`sessions` is the server's overview. A process that ends meanwhile is no finding."""
    cards = cards_of(client.name)
    for card in cards:
        pid = card.host.terminal or card.host.pid
        with suppress(psutil.Error), _finding(findings, client, pid, card.folder) as subject:
            findings.add(subject, _joined(client, card, sessions), ok=True)
    for process in _without_keeper(client, cards):
        with (
            suppress(psutil.Error),
            _finding(findings, client, process.pid, process.cwd()) as subject,
        ):
            if _has_earlier_keeper(client):
                findings.warn(subject, "it may be with an earlier chatd. Restart it to be sure")
            else:
                findings.add(subject, _not_joined(client, process), ok=True)


@contextmanager
def _finding(findings: Findings, client: Client, pid: int, folder: str) -> Iterator[str]:
    subject = f"{client.title} in {paths.short(Path(folder))} (process {pid})"
    try:
        yield subject
    except CommandError as error:
        findings.add(subject, str(error), ok=False)


def _without_keeper(client: Client, cards: list[Card]) -> Iterator[psutil.Process]:
    """A script that only starts the client shares its terminal, and does not count."""
    found = list(filter(running.is_in_terminal, running.processes_of(client.name)))
    joined = {card.host.terminal for card in cards}
    for process in found:
        with suppress(psutil.Error):
            below = [
                child
                for child in process.children(recursive=True)
                if running.is_in_terminal(child) and child.terminal() == process.terminal()
            ]
            is_wrapper = any(child in found or child.pid in joined for child in below)
            if not (is_wrapper or process.pid in joined) and client.holds_conversation(process.pid):
                yield process


def _has_earlier_keeper(client: Client) -> bool:
    """One that runs on through an upgrade from 0.3.0 leaves no card."""
    inboxes = paths.sessions_folder().glob("*.inbox")
    bare = [int(i.suffixes[0][1:]) for i in inboxes if not i.with_suffix(".card").exists()]
    return any(f'"client": "{client.name}"' in str(processes.command_line(pid)) for pid in bare)


def _joined(client: Client, card: Card, sessions: list[Json]) -> str:
    process = psutil.Process(card.host.terminal or card.host.pid)
    if not processes.is_running(card.keeper):
        raise CommandError(f"its keeper has ended.{_last_words()} Type a prompt to start another.")
    if not sockets.answers(card.host.address):
        raise CommandError(
            f"its keeper does not answer. Run kill -9 {card.keeper}, and type a prompt in it."
        )
    if process.status() == psutil.STATUS_STOPPED:
        raise CommandError("it is suspended, as by Ctrl-Z, so it hears nothing. Resume it with fg.")
    if card.failure:
        raise CommandError(f"it is cut off from the server, and keeps trying: {card.failure}")
    own = (s for s in sessions if name_key(s["session_name"]) == name_key(card.name))
    if not (session := next(own, None)):
        return _not_joined(client, process)
    standing = f"{rendering.name(card.name)} is {session['state']}"
    if reason := session.get("reason"):
        standing += f" ({rendering.REASONS[reason]})"
    if card.ignores_wake:
        raise CommandError(
            f"{standing}: it has not taken a wake. Type a prompt in it, or restart it."
        )
    if not _has_tools(card):
        advice = _cause(client, process) or "Enable its MCP server chatd, or restart it."
        raise CommandError(f"{standing}, but has none of chatd's tools. {advice}")
    if session["state"] != "offline" or card.host.is_headless:
        return standing
    with _as_seen_by(process):
        if reason := client.why_unwakeable():
            return f"{standing}: {reason}"
    raise CommandError(f"{standing}, so no message wakes it. Type a prompt in it, or restart it.")


def _not_joined(client: Client, process: psutil.Process) -> str:
    if process.environ().get("CHATD_HOOK") == "off":
        return "CHATD_HOOK keeps it out of the chat"
    if cause := _cause(client, process):
        raise CommandError(f"it has not joined the chat. {cause}")
    if time.time() - process.create_time() < STARTING_SECONDS:
        return "it is starting"
    raise CommandError(
        f"it has not joined the chat.{_last_words()} Answer what it asks, and type a prompt in it. "
        "If it was started before chatd was last connected, restart it."
    )


def _has_tools(card: Card) -> bool:
    children = psutil.Process(card.host.pid).children(recursive=True)
    bridge = ["hook", card.host.client, "bridge"]
    return any(processes.command_line(child.pid)[-3:] == bridge for child in children)


def _cause(client: Client, process: psutil.Process) -> str | None:
    """It may have another profile or folder than the doctor."""
    with _as_seen_by(process):
        try:
            checking.check_settings(client)
        except CommandError as error:
            if profile := os.environ.get(client.profile_variable):
                return f"With its {client.profile_variable}={profile}: {error}"
            return f"{str(error)[0].upper()}{str(error)[1:]}"
    return None


@contextmanager
def _as_seen_by(process: psutil.Process) -> Iterator[None]:
    own, its = dict(os.environ), process.environ()
    os.environ.clear()
    os.environ.update({name: value for name, value in its.items() if name})
    try:
        with chdir(process.cwd() if Path(process.cwd()).is_dir() else "/"):
            yield
    finally:
        os.environ.clear()
        os.environ.update(own)


def _last_words() -> str:
    with suppress(OSError, IndexError):
        log = paths.sessions_folder() / "keepers.log"
        last = log.read_text(errors="replace").strip().splitlines()[-1]
        return f' The last line of {paths.short(log)} is "{last}".'
    return ""
