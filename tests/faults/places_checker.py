"""The rules for sessions in several places. Each violation starts with one word for its kind."""

import itertools
import math
from collections import defaultdict

from tests.faults.history import RECOVERY_SECONDS

# A wake that has left its keeper arrives within this time, and a keeper ends with its client.
LAG_SECONDS = 3


def violations(history):
    owners = Owners(history)
    yield from _names(history, owners)
    yield from _renames(history, owners)
    yield from _claims(history)
    yield from _routes(history, owners)
    yield from _wakes(history, owners)
    yield from _acknowledgements(history)
    yield from _asks(history)
    yield from unheard(history)


class Owners:
    """A name is a place's from the first send under it that no rollback may have undone."""

    def __init__(self, history):
        self._first = {}
        uses = [(at, name, life) for life in history.lives for name, at in life.uses]
        for at, name, life in sorted(uses, key=lambda use: use[0]):
            if not history.may_be_undone(life.began, at):
                self._first.setdefault(name, (at, life.place))

    def of(self, name, at):
        since, place = self._first.get(name, (math.inf, None))
        return place if since < at else None


def _names(history, owners):
    """A name stays with its place, and two live sessions never share one."""
    for life in history.lives:
        for name, at in life.names:
            if not (place := owners.of(name, at - LAG_SECONDS)):
                continue
            if place != life.place:
                yield f"moved: {name} went from {place} to {life.place}"
            elif any(
                other.name_at(at) == name
                and other.ended > at + LAG_SECONDS
                and not history.may_be_undone(min(other.began, life.began), at)
                for other in history.lives
                if other is not life
            ):
                yield f"twinned: {life.conversation} was named {name} while that was live"


def _renames(history, owners):
    """Only a resumed session gets another name, if its own is live or was never kept."""
    greetings = defaultdict(list)
    for life in history.lives:
        greetings[life.conversation] += [(life, name, at) for name, at in life.names]
    for conversation, listed in greetings.items():
        for (before, old, _), (life, new, at) in itertools.pairwise(listed):
            if old == new or history.may_be_undone(before.began, before.names[0][1]):
                continue
            is_live = any(
                other.may_have(old, life.began - LAG_SECONDS, at)
                for other in history.lives
                if other.conversation != conversation and other.place == life.place
            )
            is_kept = owners.of(old, min(before.ended, at)) == life.place
            is_undone = history.may_be_undone(life.began, at)
            if not is_undone and (life is before or (is_kept and not is_live)):
                yield f"renamed: {conversation} went from {old} to {new}"


def _claims(history):
    claimed = {key: (life, at) for life in history.lives for key, at in life.claimed.items()}
    for life in history.lives:
        for key in claimed.keys() & life.released:
            holder, at = claimed[key]
            if holder.place != life.place and not history.may_be_undone(holder.began, at):
                yield f"inherited: {life.place} released {key}, a claim of {holder.place}"


def _routes(history, owners):
    for send in history.letters:
        if send.audience != send.meant and all(owners.of(name, send.began) for name in send.meant):
            yield f"rerouted: {send.key} went to {sorted(send.audience)}"


def _wakes(history, owners):
    """Each wake is for a message that was addressed to the session, in its own place."""
    letters = {seq: send for send in history.letters for seq, _, _ in send.acknowledgements}
    names = defaultdict(set)
    for life in history.lives:
        names[life.conversation].update(name for name, _ in life.names)
    for life in history.lives:
        for seq in letters.keys() & {seq for wake in life.wakes for seq in wake.seqs}:
            send = letters[seq]
            places = {owners.of(name, send.began) for name in send.audience}
            if None in places:
                continue
            if life.place not in places:
                yield f"strayed: {seq} was for {sorted(places)}, and woke {life.place}"
            elif life.names and send.audience.isdisjoint(names[life.conversation]):
                yield f"disturbed: {seq} was for {sorted(send.audience)}, and woke another"


def _acknowledgements(history):
    """Only what a model got is acknowledged, and that wakes nobody again."""
    lives = defaultdict(list)
    for life in history.lives:
        for name in dict(life.names):
            lives[name].append(life)
    for (name, seq), at in history.acknowledged.items():
        got = min((life.got.get(seq, math.inf) for life in lives[name]), default=math.inf)
        # Until a session has joined again, its own read counts as soon as it is returned.
        is_rejoining = history.may_be_undone(at - RECOVERY_SECONDS, at)
        if got > at + (LAG_SECONDS if is_rejoining else 0):
            yield f"swallowed: {seq} was acknowledged for {name}, whose model had not got it"
        elif not history.may_be_undone(got, at) and any(
            seq in wake.seqs and wake.at > at + LAG_SECONDS and life.name_at(wake.at) == name
            for life in lives[name]
            for wake in life.wakes
        ):
            yield f"repeated: {name} was woken with {seq} after it was acknowledged"


def _asks(history):
    letters = {send.key: send for send in history.letters}
    for send in history.letters:
        for seq, key in send.replies:
            reply = letters.get(key)
            is_for_it = reply and (reply.parent == send.key or send.sender in reply.audience)
            if not (is_for_it and reply.sender in send.audience):
                yield f"misanswered: {send.key} got {seq}, which is no addressee's answer to it"


def unheard(history):
    """The messages for live sessions that are not got and acknowledged. A lull leaves none."""
    live = {life.name_at(math.inf) for life in history.lives if life.ended == math.inf}
    for send, seq in history.lasting(history.letters):
        for name in send.audience & live:
            lives = [life for life in history.lives if seq in life.got and name in dict(life.names)]
            if not lives:
                yield f"unheard: {name} never got {seq}"
            elif (name, seq) not in history.acknowledged and any(
                life.ended == math.inf for life in lives
            ):
                yield f"unacknowledged: {name} has got {seq}, and would be told of it again"
