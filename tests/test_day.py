"""Proof that each check of scripts/test-day can fail, and that its schedule leaves nothing out."""

from itertools import islice

import pytest

from chatd.agents.keeper import wording
from chatd.agents.keeper.signals import Overlap
from chatd.client.waking import News, notice
from tests.clients.day import actor
from tests.clients.day.history import Exchange, History, Message, Sample
from tests.clients.day.judge import violations
from tests.clients.day.report import report
from tests.clients.day.schedule import DISTURBANCES, ROUNDS_IN_A_CYCLE, SIGNALS, rounds
from tests.clients.day.seats import Mover, new_seats

NOTE = frozenset({"note-1"})
TOLD = Exchange("api", 11, True, NOTE, is_telling=True)
NOTICE = TOLD._replace(marks=frozenset())
REMINDED = Exchange("api", 12, True, is_reminder=True)
AT_CLEAR = NOTICE._replace(is_cleared=True, client="copilot", clears=1)


def samples(key=("processes", "count"), step=0, pids=(1,) * 12, clears=0):
    return [Sample(pid, {key: 100 + step * n}, clears * n) for n, pid in enumerate(pids)]


def history(exchanges=(TOLD,), is_question=False, **changes):
    message = Message("note-1", "a script", "api", "clear", 10, due=130, is_question=is_question)
    usual = {"names": {"api": {"api"}}, "samples": samples()}
    return History({"note-1": message}, list(exchanges), **usual | changes)


def kinds(history):
    return [violation.partition(":")[0] for violation in violations(history)]


@pytest.mark.parametrize(
    "sound",
    [
        history(),
        history([NOTICE, TOLD]),
        history([AT_CLEAR, AT_CLEAR._replace(at=12, clears=2), TOLD]),
        history([TOLD, REMINDED], is_question=True),
        history([TOLD._replace(is_answered=False), TOLD._replace(at=40)]),
        history(samples=samples(("claude keeper", "KiB resident"), 50)),
        history(samples=samples(("conversations", "files"), 1, clears=1)),
    ],
)
def test_a_sound_day_has_no_violation(sound):
    assert kinds(sound) == []


@pytest.mark.parametrize(
    ("broken", "expected"),
    [
        (history([]), ["never told"]),
        (history([TOLD._replace(is_answered=False)]), ["never told"]),
        (history([NOTICE]), ["never told"]),
        (history([TOLD._replace(at=131)]), ["told late"]),
        (history([Exchange("web", 11, True, NOTE)]), ["never told", "misdirected"]),
        (history([TOLD, Exchange("web", 11, True, is_telling=True)]), ["needless"]),
        (history([TOLD, Exchange("api", 300, True, is_telling=True)]), ["needless"]),
        (history([TOLD._replace(is_cleared=True)]), ["off screen"]),
        (history([NOTICE._replace(is_cleared=True), TOLD]), ["off screen"]),
        (history([TOLD._replace(is_cleared=True, is_answered=False), TOLD]), ["off screen"]),
        (history([AT_CLEAR, AT_CLEAR._replace(at=12), TOLD]), ["off screen"]),
        (history([AT_CLEAR._replace(marks=NOTE)]), ["off screen"]),
        (history([AT_CLEAR._replace(is_telling=False), TOLD]), ["off screen"]),
        (history([TOLD._replace(is_overlap=True)]), ["false alarm"]),
        (history(is_question=True), ["reminders"]),
        (history([TOLD, REMINDED, REMINDED], is_question=True), ["reminders"]),
        (history([TOLD, REMINDED]), ["reminders"]),
        (history(names={"api": {"api", "api-2"}}), ["renamed"]),
        (history(errors=["Traceback"]), ["Traceback"]),
        (history(samples=[]), ["too short"]),
        (history(samples=samples(pids=range(12))), ["too short"]),
    ],
)
def test_each_check_can_fail(broken, expected):
    assert kinds(broken) == expected


@pytest.mark.parametrize(
    ("key", "step"),
    [
        (("server", "KiB resident"), 2000),
        (("server", "descriptors"), 1),
        (("codex keeper", "KiB resident"), 300),
        (("codex keeper", "threads"), 1),
        (("codex bridge", "descriptors"), 1),
        (("processes", "count"), 1),
        (("other state", "files"), 1),
        (("other state", "bytes"), 200),
        (("conversations", "files"), 1),
    ],
)
def test_whatever_grows_is_a_violation(key, step):
    assert kinds(history(samples=samples(key, step))) == ["grew"]


def test_a_restart_does_not_hide_the_servers_growth():
    key = "server", "descriptors"
    lives = samples(key, 10, [1] * 8)[::-1] + samples(key, 10, [2] * 8)
    assert kinds(history(samples=lives)) == ["grew"]


def test_the_report_gives_the_time_from_send_to_model():
    assert "1 of 1, median 1.0 s, worst 1.0 s" in "\n".join(report(history(), []))


def test_a_seed_fixes_a_cycle_that_puts_every_client_through_everything():
    cycle = list(islice(rounds(1, 4), ROUNDS_IN_A_CYCLE))
    assert cycle == list(islice(rounds(1, 4), ROUNDS_IN_A_CYCLE))
    assert {round_.restart for round_ in cycle} == {None, *SIGNALS}
    seats = zip(*(round_.cues for round_ in cycle), strict=True)
    for cues, own in zip(seats, ["question"] * 3 + ["background"], strict=True):
        assert {cue.scene for cue in cues} == {*DISTURBANCES, "post", "ask", "restart", own}


def test_the_seat_that_the_schedule_moves_is_one_that_can():
    assert isinstance(new_seats()[-1], Mover)


def test_the_model_tells_each_of_chatds_lines_from_the_others():
    """A change of wording would otherwise blind the judge, and the run would pass."""
    patterns = actor.NOTICE, actor.REMINDER, actor.OVERLAP
    kinds = "claim", "tree", "lines"
    overlaps = (Overlap(kind, "web", "main", False, None, ["made"], [1]) for kind in kinds)
    lines = [
        (notice(News(1, 0, questions=[1])), actor.NOTICE),
        (wording.reminder((1,)), actor.REMINDER),
        *((wording.overlap(overlap), actor.OVERLAP) for overlap in overlaps),
    ]
    for line, own in lines:
        assert [pattern for pattern in patterns if pattern.search(line)] == [own]
