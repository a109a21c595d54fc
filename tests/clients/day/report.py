"""A run's history in a screenful."""

from collections import Counter
from itertools import groupby
from statistics import median

from tests.clients.day.judge import arrivals, cancelled_wakes, trends

MOST_VIOLATIONS = 20


def report(history, found):
    arrived, messages = arrivals(history), history.messages.values()

    def delays(chosen):
        seconds = [arrived[m.mark] - m.sent for m in chosen if m.mark in arrived]
        figures = f", median {median(seconds):.1f} s, worst {max(seconds):.1f} s" if seconds else ""
        return f"{len(seconds)} of {len(chosen)}{figures}"

    yield f"played: {_counted(history.played)}"
    yield f"senders: {_counted(Counter(message.sender for message in messages))}"
    yield f"told, and the time from send to model: {delays(messages)}"
    for name in history.names:
        free = [m for m in messages if m.to == name and not m.is_held]
        yield f"  {name}, when free to take it: {delays(free)}"
    held = [message for message in messages if message.is_held]
    for scene in sorted({message.scene for message in held}):
        yield f"  held up by {scene}: {delays([m for m in held if m.scene == scene])}"
    yield f"early → late, from {len(history.samples)} samples:"
    for subject, its in groupby(trends(history.samples), lambda trend: trend.subject):
        yield f"  {subject}: " + ", ".join(f"{t.early:,} → {t.late:,} {t.unit}" for t in its)
    at_clear = {"Copilot CLI began a wake in the instant of /clear": len(cancelled_wakes(history))}
    limits = history.limits + Counter(at_clear)
    yield f"limits met: {limits.total()}"
    for limit, count in sorted(limits.items()):
        yield f"  {count} × {limit}"
    yield f"violations: {len(found)}"
    yield from found[:MOST_VIOLATIONS]


def _counted(counts):
    return ", ".join(f"{what} {count}" for what, count in sorted(counts.items()))
