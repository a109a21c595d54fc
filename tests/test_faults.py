"""A short run under faults, and proof that its checker can fail."""

import pytest

from tests.faults.checker import violations
from tests.faults.faults import KINDS
from tests.faults.history import Expired, Got, History, Hold, Notice, Rollback, Sample, Send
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


def states(*shown):
    """One sample every ten seconds, of a session that has gone."""
    return History(
        samples=[Sample(10 * n, "s", state, {"offline"}) for n, state in enumerate(shown)]
    )


async def test_nothing_is_lost_under_every_kind_of_fault():
    recorded, struck = await run(seed=1, faults=len(KINDS))
    assert list(violations(recorded)) == []
    assert set(struck) == set(KINDS)
    assert {send.outcome for send in recorded.sends} >= {"acknowledged", "refused"}
    assert recorded.holds
    assert any(isinstance(entry, Notice) for entry in recorded.agents["watched0"])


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
        states("idle", "idle", "offline", "idle"),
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
        (states("waiting", "waiting", "waiting"), "stale"),
    ],
)
def test_a_broken_history_fails(broken, verdict):
    assert verdict in {found.partition(":")[0] for found in violations(broken)}
