"""Proof that each of the fault run's rules for inboxes, questions and overlaps can fail."""

import pytest

from tests.faults.crew.checker import violations
from tests.faults.history import (
    Got,
    History,
    Inbox,
    Letter,
    Line,
    Meeting,
    OpenQuestions,
    Rename,
    Rollback,
    Strike,
)

BOTH = frozenset({"cart", "till"})
LATE_OUTAGE = Strike("fill_disk", 16, 21)


def letter(key, seq, at, sender, to, **more):
    sent = {"acknowledgements": [(seq, at, at + 1)], "ended": at + 1, "audience": {to}}
    return Letter(key, at, sender=sender, **sent | more)


def inboxes(*samples, got=5, role="till", **changes):
    """cart sends till message 1 in the first second. A sample is a time and the numbers."""
    history = History(**changes)
    history.crew.letters.append(letter("a", 1, 0, "cart", "till"))
    history.crew.got["till"] |= {1: got} if got else {}
    history.crew.inboxes[role] = [Inbox(at, at + 0.1, frozenset(seqs)) for at, seqs in samples]
    return history


def strayed_after(rollback, renamed, is_for_everyone=True, name="cart.1"):
    """It is sent as cart.1, and reaches posts. `name` was taken at that time."""
    history = inboxes((2, [1]), role="posts", rollbacks=[rollback])
    history.crew.renames[name] = Rename(renamed, renamed + 0.1)
    [sent] = history.crew.letters
    sent.sent_as, sent.is_for_everyone = "cart.1", is_for_everyone
    return history


def sent_after_a_rollback(rename):
    """It is addressed to that name in second 40, and never heard."""
    history = History(rollbacks=[Rollback(5, 10)])
    history.crew.renames["till.1"] = rename
    history.crew.letters.append(letter("a", 1, 40, "cart", "till"))
    history.crew.letters[0].to = ("till.1",)
    return history


def questions(*samples, answer=None, dismissed=None, answered=10, strikes=(), **ask):
    """cart asks till in the first second. A sample is a time and whom that awaits."""
    ask.setdefault("first_got", 2)
    history = History(strikes=strikes)
    crew = history.crew
    crew.letters.append(letter("q", 1, 0, "cart", "till", is_question=True, **ask))
    if answer is not None:
        crew.letters.append(letter("r", 2, answered, "till", "cart", answers="q", **answer))
    crew.got |= {"till": {1: 2}, "cart": {2: 12}}
    crew.dismissals |= {1: dismissed} if dismissed else {}
    crew.open_questions = [
        OpenQuestions(at, at + 0.1, frozenset((1, role) for role in roles)) for at, roles in samples
    ]
    return history


def asked_of_two(history):
    """posts gets the question too, and never answers."""
    history.crew.letters[0].audience.add("posts")
    history.crew.got["posts"][1] = 2
    return history


def cut_off_at(at):
    """The ask of two has run out in second 20. The answer was stored long before."""
    cut = Strike("cut_database", at, at)
    history = questions(answer={}, ended=20.5, timeout_seconds=20, awaited={"till"}, strikes=[cut])
    return asked_of_two(history)


def given_up(closed_at):
    """till gets the question in second 2, and the ask gives it up in second 5."""
    history = questions(answer={}, ended=5, awaited=set())
    history.crew.closings["till"].append(closed_at)
    return history


def ended_early(other_at, **changes):
    """The ask ends in second 5 of its 15, and posts writes to cart at that time."""
    history = questions(ended=5, timeout_seconds=15, awaited={"till"}, **changes)
    history.crew.letters.append(letter("o", 2, other_at, "posts", "cart"))
    return history


def answered_to_a_lost_name(*samples):
    """A rollback before the question has undone the name that the answer is addressed to."""
    history = questions(*samples, answer={})
    history.rollbacks.append(Rollback(-10, -5))
    history.crew.renames["cart.1"] = Rename(-9, -8, replaced=-7)
    history.crew.letters[1].to = ("cart.1",)
    return history


def overlaps(*told, must=BOTH, may=BOTH, **changes):
    """It ends in the tenth second."""
    history = History(**changes)
    history.crew.meetings.append(Meeting("f", "lasting", 0, frozenset(must), frozenset(may), 10))
    history.crew.lines = [Line(role, "f", at) for role, at in told]
    return history


@pytest.mark.parametrize(
    "sound",
    [
        inboxes((0, []), (2, [1]), (6, [])),
        inboxes((2, []), got=None, rollbacks=[Rollback(0, 1.5)]),
        sent_after_a_rollback(Rename(6, 7, replaced=8)),
        strayed_after(Rollback(-4, -2), renamed=-3),
        strayed_after(Rollback(-4, -2), renamed=-3, name="posts.1"),
        answered_to_a_lost_name((13, ["till"])),
        questions((3, ["till"]), (13, []), answer={}),
        questions((3, ["till"]), (13, ["till"]), answer={"is_for_everyone": True}),
        questions((3, ["till"]), (6, []), dismissed=(4, 5)),
        # The read that brought it began in an outage, before it was stored.
        questions((3, []), ended=9, first_got=4),
        questions(answer={}, ended=12, awaited=set(), replies=[Got(2, "r")]),
        questions(answer={}, ended=8, awaited={"till"}),
        questions(answer={}, ended=5, awaited=set(), got_unhooked={"till"}),
        questions(answer={}, answered=30, ended=20, awaited=set()),
        questions(answer={}, ended=20, awaited={"till"}, strikes=[Strike("fill_disk", 12, 21)]),
        asked_of_two(questions(answer={}, ended=20, awaited={"till"}, strikes=[LATE_OUTAGE])),
        cut_off_at(20.2),
        given_up(closed_at=3),
        ended_early(other_at=4),
        ended_early(other_at=6, strikes=[Strike("terminate_instance", 4, 8)]),
        overlaps(("cart", 1), ("till", 11)),
        overlaps(("cart", 1), ("till", 14), strikes=[Strike("kill_instance", 9, 15)]),
        overlaps(must=(), may=()),
        overlaps(("cart", 1), ("cart", 5), must=(), strikes=[Strike("fill_keepers_disk", 2, 3)]),
    ],
)
def test_a_sound_history_passes(sound):
    assert list(violations(sound)) == []


@pytest.mark.parametrize(
    ("broken", "verdict"),
    [
        (inboxes((2, [1]), (3, [])), "swallowed"),
        (inboxes((2, [1]), role="posts"), "strayed"),
        (strayed_after(Rollback(-4, -2), renamed=-3, is_for_everyone=False), "strayed"),
        (strayed_after(Rollback(-4, -2), renamed=-9), "strayed"),
        (strayed_after(Rollback(-4, -2), renamed=-3, name="till.1"), "strayed"),
        (strayed_after(Rollback(-4, 6, struck=5), renamed=-3), "strayed"),
        (strayed_after(Rollback(-30, -20), renamed=-25), "strayed"),
        (inboxes((2, [1]), got=None), "unheard"),
        (sent_after_a_rollback(Rename(6, 7)), "unheard"),
        (sent_after_a_rollback(Rename(6, 7, replaced=30)), "unheard"),
        (sent_after_a_rollback(Rename(1, 2, replaced=8)), "unheard"),
        (questions((3, ["till", "posts"])), "unasked"),
        (questions((3, [])), "closed"),
        (answered_to_a_lost_name((3, [])), "closed"),
        (questions((3, []), ended=9), "closed"),
        (questions((13, []), answer={"is_for_everyone": True}), "closed"),
        (questions((13, ["till"]), answer={"parent": "q"}), "open"),
        (questions((6, ["till"]), dismissed=(4, 5)), "open"),
        (questions(answer={}, ended=20, awaited={"till"}), "missed"),
        (questions(answer={}, ended=20, awaited={"till"}, strikes=[LATE_OUTAGE]), "missed"),
        (asked_of_two(questions(answer={}, ended=20, awaited={"till"})), "missed"),
        (questions(answer={}, ended=5, awaited=set()), "abandoned"),
        (questions(answer={}, ended=5, awaited=set(), got_unhooked={"bot"}), "abandoned"),
        (questions(answer={}, answered=30, ended=5, awaited=set()), "abandoned"),
        (cut_off_at(19), "missed"),
        (given_up(closed_at=1), "abandoned"),
        (given_up(closed_at=6), "abandoned"),
        (ended_early(other_at=6), "hasty"),
        (overlaps(("cart", 1)), "untold"),
        (overlaps(("cart", 1), must=(), may=()), "alarmed"),
        (overlaps(("cart", 1), ("till", 14)), "late"),
        (overlaps(("cart", 1), ("till", 14), strikes=[Strike("clean_up", 9, 15)]), "late"),
        (overlaps(("cart", 1), ("till", 20), strikes=[Strike("kill_instance", 9, 15)]), "late"),
        (overlaps(("cart", 1), ("till", 1), ("cart", 5)), "retold"),
    ],
)
def test_a_broken_history_fails(broken, verdict):
    assert {found.partition(":")[0] for found in violations(broken)} == {verdict}
