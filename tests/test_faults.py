"""A short run under faults, and proof that its checker can fail."""

import math

import pytest

from tests.faults.checker import violations
from tests.faults.faults import KINDS
from tests.faults.history import (
    Expired,
    Got,
    History,
    Hold,
    Life,
    Notice,
    Rollback,
    Sample,
    Send,
    Wake,
)
from tests.faults.run import run

A, B, C, D = Got(1, "a"), Got(2, "b"), Got(3, "c"), Got(4, "d")


def history(log=(A, B, C), **changes):
    """a and b were acknowledged, c is in doubt and d was refused."""
    sends = [
        Send("a", 0, [(1, 0, 1)], ended=1),
        Send("b", 2, [(2, 2, 3)], ended=3),
        Send("c", 4, in_doubt=True, ended=5),
        Send("d", 5),
    ]
    return History(**{"sends": sends, "readers": {"r": list(log)}, **changes})


def team(*log, **changes):
    """a is for the agent, and b for another."""
    questions = [
        Send("a", 0, [(1, 0, 1)], audience={"agent"}),
        Send("b", 2, [(2, 2, 3)], audience={"another"}),
    ]
    return History(questions=questions, agents={"agent": list(log)}, **changes)


def claims(key, granted, **changes):
    """x holds src/ from second 1 to second 5."""
    return History(holds=[Hold("x", "src/", 0, 1, 5), Hold("y", key, 2, granted, 9)], **changes)


def states(*shown, every=1):
    """Each state for ten samples, of a session that has gone."""
    states = [state for state in shown for _ in range(10)]
    return History(
        samples=[Sample(every * n, "s", state, {"offline"}) for n, state in enumerate(states)]
    )


def life(name, began=20, place="shop", conversation="new", **changes):
    return Life(conversation, place, began, names=[(name, began + 1)], **changes)


def places(*lives, ended=10, acknowledged=None, replies=(), got=None, reached="api", **changes):
    """api is the shop's, and holds a claim. It gets message 1, and answers it with 2."""
    first = life("api", 0, conversation="old", ended=ended, uses=[("api", 2)], claimed={"k": 2})
    first.got, first.wakes = {1: 4} if got is None else got, [Wake([1], 3.5)]
    letters = [
        Send("a", 3, [(1, 3, 3.2)], audience={"api"}, sender="web", replies=list(replies)),
        Send("b", 5, [(2, 5, 5.2)], audience={"web"}, sender="api", parent="a"),
        Send("c", 6, [(3, 6, 6.2)], audience={"docs"}, sender="api"),
        Send("d", 7, [(4, 7, 7.2)], audience={"web"}, sender="docs", parent="a"),
    ]
    for letter in letters:
        letter.meant = letter.audience
    letters[0].audience = {reached}
    acknowledged = {("api", 1): 5} if acknowledged is None else acknowledged
    return History(lives=[first, *lives], letters=letters, acknowledged=acknowledged, **changes)


def renamed_while_live():
    recorded = places(ended=30)
    recorded.lives[0].names.append(("api-2", 20))
    return recorded


async def test_nothing_is_lost_under_every_kind_of_fault():
    recorded = await run(seed=1, faults=len(KINDS))
    assert list(violations(recorded)) == []
    assert {strike.kind for strike in recorded.strikes} == set(KINDS)
    assert {send.outcome for send in recorded.sends} >= {"acknowledged", "refused"}
    assert recorded.holds
    assert any(isinstance(entry, Notice) for entry in recorded.agents["watched0"])
    assert recorded.acknowledged
    assert any(each.wakes for each in recorded.lives)
    assert recorded.crew.letters
    assert recorded.crew.lines


@pytest.mark.parametrize(
    "sound",
    [
        history(),
        history([A, B]),
        history([Expired(1), B], expiry_cutoff=1),
        history([A, Got(2_000_000, "c")], rollbacks=[Rollback(1.5, 3.5)]),
        history([A, B, C, Got(2_000_000, "c")], rollbacks=[Rollback(3.5, 4.5)]),
        team(A),
        team(Notice(0, 1)),
        team(A, Notice(0, 9)),
        team(rollbacks=[Rollback(0.5, 2)]),
        claims("src/a", 6),
        claims("srcs", 3),
        claims("src/a", 3, rollbacks=[Rollback(0.5, 1.5)]),
        states("idle", "offline", "idle"),
        History(samples=[Sample(at, "s", "idle", {"working"}) for at in (0, 1, 200, 201)]),
        places(life("api", released=["k"]), replies=[B]),
        places(life("api", place="blog"), rollbacks=[Rollback(1.5, 12)]),
        places(life("api"), got={1: 5.1}, rollbacks=[Rollback(4.5, 4.8)]),
        places(life("api", 15), life("api-2", conversation="old")),
        places(life("api", wakes=[Wake([1], 22)]), acknowledged={}),
        places(life("api"), life("ops", conversation="other", got={1: 22}), acknowledged={}),
        places(life("api", wakes=[Wake([1], 22)]), rollbacks=[Rollback(4.5, 12)]),
    ],
)
def test_a_sound_history_passes(sound):
    assert list(violations(sound)) == []


@pytest.mark.parametrize(
    ("broken", "verdict"),
    [
        (history([A]), "lost"),
        (history([Expired(2), C], expiry_cutoff=1), "lost"),
        (history([A, C]), "skipped"),
        (history([A, B, B]), "doubled"),
        (history([A, B, C, Got(4, "c")]), "doubled"),
        (history([B, A]), "reordered"),
        (history([A, Got(2, "c")]), "reused"),
        (history([A, B, C, D]), "phantom"),
        (history([A, B, Got(3, "z")]), "phantom"),
        (history(chat_off=[(1.5, 3.5)]), "disobeyed"),
        (history(hangs=["a wait"]), "hung"),
        (history(peak_resident_bytes=2**30), "unbounded"),
        (history(errors=["a bug"]), "logged"),
        (history([], rollbacks=[Rollback(1.5, 3.5)]), "lost"),
        (history([A], rollbacks=[Rollback(1.2, 1.8)]), "lost"),
        (history([A, Got(2, "c")], rollbacks=[Rollback(1.5, 3.5)]), "reused"),
        (history([A, B, Got(2_000_000, "c")]), "skipped"),
        (team(), "unheard"),
        (team(Notice(0, -1)), "unheard"),
        (team(Notice(1, 4), A), "passed"),
        (team(A, Notice(1, 4)), "disturbed"),
        (claims("src/a", 3), "shared"),
        (claims("src/", 3, rollbacks=[Rollback(6, 7)]), "shared"),
        (states("waiting", "waiting"), "stale"),
        (states("blocked user", every=100), "stale"),
        (places(life("api", place="blog")), "moved"),
        (places(life("api", place="blog"), rollbacks=[Rollback(11, 12)]), "moved"),
        (places(life("api"), ended=30), "twinned"),
        (places(life("api-2", conversation="old")), "renamed"),
        (renamed_while_live(), "renamed"),
        (places(life("blog-api", place="blog", released=["k"])), "inherited"),
        (places(life("blog-api", place="blog", wakes=[Wake([1], 22)])), "strayed"),
        (places(life("api-2", wakes=[Wake([1], 22)])), "disturbed"),
        (places(got={}), "swallowed"),
        (places(got={1: 6}), "swallowed"),
        (places(life("api", wakes=[Wake([1], 22)])), "repeated"),
        (places(life("api", wakes=[Wake([1], 22)]), rollbacks=[Rollback(11, 12)]), "repeated"),
        (places(reached="blog-api"), "rerouted"),
        (places(life("api"), got={1: 9}, rollbacks=[Rollback(4.5, 4.8)]), "swallowed"),
        (places(ended=math.inf, acknowledged={}), "unacknowledged"),
        (places(replies=[C]), "misanswered"),
        (places(replies=[D]), "misanswered"),
        (places(life("api"), got={}, acknowledged={}), "unheard"),
    ],
)
def test_a_broken_history_fails(broken, verdict):
    assert verdict in {found.partition(":")[0] for found in violations(broken)}
