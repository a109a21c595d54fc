"""The rules that a history must obey. Each violation starts with one word for its kind."""

import itertools
import math
from collections import Counter, defaultdict

from tests.faults import places_checker
from tests.faults.crew import checker as crew_checker
from tests.faults.history import Expired, Got, Notice

MAX_RESIDENT_BYTES = 200 * 2**20
# A restore or a failover moves the numbering at least this far.
JUMP = 1_000_000
FALSE_STATE_SECONDS = 15
# No sample speaks for longer. In a gap the server was down, or the name's true state unknown.
SAMPLE_SECONDS = 3


def violations(history):
    yield from (f"hung: {what}" for what in history.hangs)
    yield from (f"logged: {line}" for line in history.errors)
    if history.peak_resident_bytes > MAX_RESIDENT_BYTES:
        yield f"unbounded: an instance grew to {history.peak_resident_bytes} bytes"
    for name, log in history.readers.items():
        yield from _order(name, log, len(history.rollbacks))
    yield from _identity(history, history.sends, history.readers)
    yield from _delivery(history)
    yield from _identity(history, history.questions, history.agents)
    for name, log in history.agents.items():
        yield from _wakes(history, name, log)
    yield from _claims(history)
    yield from _states(history)
    yield from _identity(history, history.letters, {})
    yield from places_checker.violations(history)
    yield from _identity(history, history.crew.letters, {})
    yield from crew_checker.violations(history)


def _order(name, log, jumps_left):
    cursor = 0
    for entry in log:
        if isinstance(entry, Expired):
            cursor = max(cursor, entry.through)
            continue
        if entry.seq <= cursor:
            verdict = "doubled" if entry.seq == cursor else "reordered"
            yield f"{verdict}: {name} got {entry.seq} after {cursor}"
        elif entry.seq > cursor + JUMP // 2 and jumps_left:
            jumps_left -= 1
        elif entry.seq > cursor + 1:
            yield f"skipped: {name} got {entry.seq} after {cursor}"
        cursor = max(cursor, entry.seq)


def _identity(history, sends, logs):
    """Everyone agrees on which message has which number, and each was really sent."""
    pairs = {entry for log in logs.values() for entry in log if isinstance(entry, Got)}
    pairs |= {Got(seq, send.key) for send in sends for seq, _, _ in send.acknowledgements}
    for seq, count in Counter(pair.seq for pair in pairs).items():
        if count > 1:
            yield f"reused: number {seq} was given to {count} messages"
    by_key = {send.key: send for send in sends}
    for key, count in Counter(pair.key for pair in pairs).items():
        send = by_key.get(key)
        if not send or send.outcome == "refused":
            yield f"phantom: {key} was refused or never sent, and showed up"
        # A repeat stores anew what a rollback has undone.
        elif count > 1 and not history.may_be_undone(send.began, send.ended):
            yield f"doubled: {key} has {count} numbers"


def _delivery(history):
    """Each reader has each acknowledged message, or was truly told that it had expired."""
    lasting = list(history.lasting(history.sends))
    for name, log in history.readers.items():
        got = set(log)
        expired = max((entry.through for entry in log if isinstance(entry, Expired)), default=0)
        for send, seq in lasting:
            if Got(seq, send.key) not in got and not (
                seq <= expired and send.began < history.expiry_cutoff
            ):
                yield f"lost: {name} never got {seq}"
    for send in history.sends:
        for seq, began, ended in send.acknowledgements:
            if any(off < began and ended < on for off, on in history.chat_off):
                yield f"disobeyed: {seq} was acknowledged while the chat was off"


def _wakes(history, name, log):
    """Each message for an agent is seen or told, and each notice has one behind it."""
    mine = [send for send in history.questions if name in send.audience]
    unseen = {seq: send for send, seq in history.lasting(mine)}
    told = set()
    for entry in log:
        if isinstance(entry, Got):
            unseen.pop(entry.seq, None)
            continue
        assert isinstance(entry, Notice)
        if skipped := [seq for seq in unseen if seq <= entry.cursor]:
            yield f"passed: {name} was told to read from {entry.cursor}, past {skipped}"
        told.update(seq for seq, send in unseen.items() if send.began < entry.at)
        # A message that it has seen counts too: that is the spare wake of an unconfirmed page.
        if not any(send.began < entry.at and _highest(send) > entry.cursor for send in mine):
            yield f"disturbed: {name} was woken at {entry.cursor}, with nothing for it after that"
    for seq in unseen.keys() - told:
        yield f"unheard: {name} neither saw nor was told of {seq}"


def _highest(send):
    unanswered = math.inf if send.in_doubt else 0
    return max((seq for seq, _, _ in send.acknowledgements), default=unanswered)


def _claims(history):
    def overlap(a, b):
        return a == b or any(x.endswith("/") and y.startswith(x) for x, y in [(a, b), (b, a)])

    current = []
    for hold in sorted(history.holds, key=lambda hold: hold.granted):
        current = [each for each in current if each.until > hold.granted]
        for earlier in current:
            conflict = earlier.name != hold.name and overlap(earlier.key, hold.key)
            undone = any(history.may_be_undone(h.asked, h.granted) for h in (earlier, hold))
            if conflict and hold.until > hold.granted and not undone:
                yield f"shared: {earlier.name} held {earlier.key} while {hold.name} held {hold.key}"
        current.append(hold)


def _states(history):
    by_name = defaultdict(list)
    for sample in history.samples:
        by_name[sample.name].append(sample)
    for name, samples in by_name.items():
        for shown, run in itertools.groupby(samples, lambda s: s.shown not in s.true and s.shown):
            gaps = (later.at - earlier.at for earlier, later in itertools.pairwise(run))
            seconds = sum(min(gap, SAMPLE_SECONDS) for gap in gaps)
            if shown and seconds > FALSE_STATE_SECONDS:
                yield f"stale: {name} was falsely {shown} for {seconds:.0f} s"
