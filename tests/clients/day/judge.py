"""What counts as a violation. Nothing here does I/O or reads a clock."""

from collections import Counter
from statistics import median_low
from typing import NamedTuple

# How far a figure may rise, since pools and allocators take a while to settle.
SLACK = {
    "KiB resident": 2048,
    "threads": 1,
    "descriptors": 2,
    "count": 0,
    "files": 1,
    "bytes": 1024,
}
SPECIAL_SLACK = {
    # Each of the seven sessions writes one file, sooner or later.
    ("marks of writes", "files"): 7,
    ("server", "KiB resident"): 8192,
    # Its pool of connections grows with the most calls that ever came at once.
    ("server", "descriptors"): 6,
    ("server", "threads"): 2,
    # It keeps the messages, and its log comes in files of 16 MiB.
    ("database", "bytes"): 40 * 2**20,
    ("database", "files"): 20,
}
# A conversation leaves a file for 90 days, so that it can be resumed under its name. OpenCode's
# empty screens leave up to two more.
SLACK_FOR_A_CLEAR = {("conversations", "files"): 3, ("conversations", "bytes"): 400}
# A server takes this many rounds to fill its pools and caches.
SERVER_WARM_UP = 2
FEWEST_SAMPLES = 2
# A telling may cross the read that makes it needless, or follow a restart that lost the evidence.
CROSSING_SECONDS = 30


class Trend(NamedTuple):
    subject: str
    unit: str
    early: float
    late: float
    slack: float


def violations(history):
    yield from history.errors
    yield from _untold(history)
    yield from _misdirected(history)
    yield from _needless(history)
    yield from _out_of_place(history)
    yield from _misreminded(history)
    for name, names in history.names.items():
        if names != {name}:
            yield f"renamed: {name} went by {sorted(names)}"
    if not history.messages or len(_last_servers(history.samples)) < FEWEST_SAMPLES:
        yield "too short: there is no early and late to compare"
    for subject, unit, early, late, slack in trends(history.samples):
        if late > early + slack:
            yield f"grew: {subject}, from {early} to {late} {unit}"


def arrivals(history):
    """When each message was first in a request that its addressee's model answered."""
    found = {}
    for exchange in history.exchanges:
        for mark in exchange.marks:
            if exchange.is_answered and history.messages[mark].to == exchange.session:
                found.setdefault(mark, exchange.at)
    return found


def cancelled_wakes(history):
    """Copilot CLI may begin one in the instant of each /clear. It has no message's text."""
    first = {}
    for each in history.exchanges:
        if each.is_cleared and each.client == "copilot" and each.is_telling and not each.marks:
            first.setdefault((each.session, each.clears), each)
    return set(first.values())


def trends(samples):
    """The median of the first quarter of the samples against that of the last."""
    for key in sorted({key for sample in samples for key in sample.values}):
        series = _last_servers(samples) if key[0] == "server" else samples
        if len(series) < FEWEST_SAMPLES:
            continue
        quarter = max(1, len(series) // 4)
        ends = series[:quarter], series[-quarter:]
        early, late = (median_low(sample.values.get(key, 0) for sample in end) for end in ends)
        clears = ends[1][-1].clears - ends[0][0].clears
        slack = SPECIAL_SLACK.get(key, SLACK[key[1]]) + clears * SLACK_FOR_A_CLEAR.get(key, 0)
        yield Trend(*key, early, late, slack)


def _last_servers(samples):
    """A restart would hide a leak, so only one process's life is compared."""
    return [s for s in samples if s.server_pid == samples[-1].server_pid][SERVER_WARM_UP:]


def _untold(history):
    arrived = arrivals(history)
    for mark, message in history.messages.items():
        which = f"{mark} from {message.sender} to {message.to}, in {message.scene}"
        if mark not in arrived:
            yield f"never told: {which}"
        elif arrived[mark] > message.due:
            yield f"told late: {which}, after {arrived[mark] - message.sent:.0f} s"


def _misdirected(history):
    for exchange in history.exchanges:
        for mark in sorted(exchange.marks):
            if (to := history.messages[mark].to) != exchange.session:
                yield f"misdirected: {exchange.session} got {mark}, which was for {to}"


def _needless(history):
    """A notice names no message, so one for another session's shows only by having no cause."""
    arrived = arrivals(history)
    for session, at in (each[:2] for each in history.exchanges if each.is_telling):
        causes = (
            message.sent <= at <= arrived.get(mark, at) + CROSSING_SECONDS
            for mark, message in history.messages.items()
            if message.to == session
        )
        if not any(causes):
            yield f"needless: {session} was told at {at:.0f} s, with no message waiting for it"


def _out_of_place(history):
    excused = cancelled_wakes(history)
    for exchange in history.exchanges:
        when = f"{exchange.session}, at {exchange.at:.0f} s"
        # Nobody types there, so any request is chatd's doing, even one that fails or has no text.
        if exchange.is_cleared and exchange not in excused:
            yield f"off screen: {when}, ran in a conversation that had been cleared"
        # No two sessions change the same file, and none claims any.
        if exchange.is_overlap:
            yield f"false alarm: {when}, was told that its edits meet another's"


def _misreminded(history):
    """Each question brings one reminder, and nothing else brings any."""
    asked = Counter(message.to for message in history.messages.values() if message.is_question)
    reminded = Counter(each.session for each in history.exchanges if each.is_reminder)
    for name in sorted(asked | reminded):
        if asked[name] != reminded[name]:
            yield f"reminders: {name} had {reminded[name]}, for {asked[name]} questions"
