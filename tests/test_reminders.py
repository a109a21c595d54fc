"""When a keeper reminds its model of a question."""

import pytest

from chatd.agents.events import Kind, Takes
from chatd.agents.keeper.signals import Overlap
from tests.support.play import IN_TURNS, WAKERS, WITH_NOTICE, WITH_TEXT

REMINDER = "chatd: you have not answered #1"
CLAIMED = Overlap("claim", "api", None, False, None, ["cart.py"], [1])


def reading(play):
    """In a turn, the model reads a question."""
    play.prompt()
    play.send(to=["shop"], is_question=True)
    if notice := play.wake():
        play.prompt(notice)
    play.event(Kind.USED, tool="read_messages", name="shop", got=(1,), takes=Takes.NOTHING)
    return play


def after_stop(play):
    """What starts another turn, if anything."""
    if not (text := play.event(Kind.STOP)) and (text := play.wake(after=1)):
        assert play.report.in_turn
        play.prompt(text)
    return text or ""


@pytest.mark.parametrize("waker", WAKERS)
def test_it_comes_once_even_to_another_keeper(new_play, waker):
    play = reading(new_play(waker))
    assert REMINDER in after_stop(play)
    assert (after_stop(play), play.report.in_turn) == ("", False)
    play.restart()
    play.prompt()
    play.event(Kind.USED, tool="read_messages", name="shop", got=(1,))
    assert not after_stop(play)


def test_none_comes_for_an_answer_that_the_keeper_has_not_heard_of(new_play):
    play = reading(new_play())
    play.answer_unseen(1)
    assert (after_stop(play), play.report.in_turn) == ("", False)


@pytest.mark.parametrize("kind", [Kind.CANCELLED, Kind.FAILED])
def test_only_the_models_own_end_of_a_turn_brings_it(new_play, kind):
    play = reading(new_play())
    play.event(kind)
    assert (play.wake(after=1), play.report.in_turn) == (None, False)
    play.prompt()
    assert REMINDER in after_stop(play)


def test_a_conversation_that_was_cleared_since_is_briefed_instead(new_play):
    play = reading(new_play())
    assert "owe an answer to #1" in play.event(Kind.START, cleared=True, forgot_name=True)
    play.prompt()
    assert not after_stop(play)


def test_it_counts_against_the_cap(new_play):
    play = reading(new_play(WITH_NOTICE, wakes_per_hour=1))
    assert REMINDER in after_stop(play)
    assert play.state == "working paused"


def test_a_paused_session_gets_none_and_keeps_no_asker_waiting(new_play):
    play = new_play(wakes_per_hour=1)
    play.send(to=["shop"], is_question=True)
    play.prompt(play.wake())
    assert (after_stop(play), play.report.in_turn) == ("", False)


def test_news_comes_first_and_the_asker_is_still_kept_waiting(new_play):
    play = reading(new_play(WITH_NOTICE))
    play.send(to=["shop"])
    assert "1 unread message" in after_stop(play)
    assert REMINDER in after_stop(play)


def test_a_session_that_cannot_be_woken_keeps_no_asker_waiting_for_long(new_play):
    play = reading(new_play(None))
    play.event(Kind.STOP, takes=Takes.NOTHING)
    assert play.report.in_turn
    assert (play.wake(after=16), play.report.in_turn) == (None, False)


def with_overlap(play):
    play.overlaps = [CLAIMED]
    play.hear()
    return play


@pytest.mark.parametrize("waker", WAKERS)
@pytest.mark.parametrize("has_answered", [False, True])
def test_an_overlap_keeps_the_turn_going_and_no_wake_lands_in_that(new_play, waker, has_answered):
    play = with_overlap(reading(new_play(waker)))
    if has_answered:
        play.answer_unseen(1)
    assert "which api has claimed" in (told := play.event(Kind.STOP))
    assert not play.wake(after=1)
    assert (told + after_stop(play)).count(REMINDER) == (not has_answered)


def test_an_overlap_is_told_as_the_turn_ends_though_the_server_has_gone_since(new_play):
    play = new_play()
    play.prompt()
    with_overlap(play).is_up = False
    play.hear()
    assert "which api has claimed" in play.event(Kind.STOP)


@pytest.mark.parametrize("waker", [IN_TURNS, WITH_TEXT])
@pytest.mark.parametrize("takes", [Takes.NOTICE, Takes.NOTHING])
def test_an_overlap_is_told_once_as_a_turn_that_had_a_messages_text_ends(new_play, waker, takes):
    play = with_overlap(new_play(waker))
    play.send()
    play.prompt(play.wake(), takes=Takes.NOTHING)
    at_stop, wake = play.event(Kind.STOP, takes=takes), play.wake() or ""
    assert (at_stop + wake).count("which api has claimed") == 1
    if wake:
        play.prompt(wake, takes=Takes.NOTHING)
    assert (play.event(Kind.STOP), play.wake(), play.report.overlaps) == ("", None, (1,))


@pytest.mark.parametrize("waker", WAKERS)
def test_no_wake_lands_in_a_turn_that_an_overlap_keeps_going_at_the_last_moment(new_play, waker):
    play = reading(new_play(waker))
    # It comes with the server's next word, for which the hook waits.
    play.overlaps = [CLAIMED]
    assert "which api has claimed" in play.event(Kind.STOP)
    assert not play.wake(after=1)


@pytest.mark.parametrize("takes", [Takes.NOTICE, Takes.NOTHING])
def test_an_overlap_that_was_left_at_esc_wakes_no_cleared_conversation(new_play, takes):
    play = new_play()
    play.prompt()
    with_overlap(play).event(Kind.CANCELLED, takes=Takes.NOTHING)
    told = play.event(Kind.START, cleared=True, forgot_name=True, takes=takes)
    assert not play.wake(after=1)
    assert (told + play.prompt()).count("which api has claimed") == 1
