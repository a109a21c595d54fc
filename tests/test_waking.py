"""The rules for waking an idle agent."""

import math

from chatd.client.waking import Limits, Watch, news_in, notice


def backlog(after_seq, last_for_you, **changes):
    count = last_for_you - after_seq
    return {
        "unread": count,
        "for_you": count,
        "unconfirmed": 0,
        "waiting": False,
        "hooked": False,
        "for_you_after_seq": after_seq,
        "last_for_you": last_for_you if count else None,
        "last_from_owner": None,
        **changes,
    }


def unconfirmed(after_seq, **changes):
    return backlog(after_seq, after_seq + 1, unread=0, for_you=0, unconfirmed=1, **changes)


def wake_times(backlog_at, seconds, **limits):
    watch, times = Watch(Limits(**limits)), []
    for now in range(seconds):
        if not watch.observe(backlog_at(now), now):
            watch.history.record(news_in(backlog_at(now)), now)
            times.append(now)
    return times


def test_an_ignored_notice_is_repeated_after_five_minutes_then_ever_more_rarely():
    assert wake_times(lambda _: backlog(0, 1), 5000) == [0, 300, 900, 2100, 4500]


def test_an_ignored_notice_holds_no_new_message_back():
    assert wake_times(lambda now: backlog(0, 1 if now < 10 else 2), 400) == [0, 10, 310]


def test_two_agents_cannot_wake_each_other_more_than_sixty_times_an_hour():
    assert wake_times(lambda now: backlog(now, now + 1), 7200) == [*range(60), *range(3600, 3660)]


def test_only_what_is_for_the_name_wakes_it_and_waiting_holds_nothing_back():
    assert Watch(Limits()).observe(backlog(0, 0, unread=5), 0) == math.inf
    assert Watch(Limits()).observe(backlog(0, 1, waiting=True), 0) == 0


def test_the_owners_post_lifts_a_pause():
    def owner_speaks_once(now):
        return backlog(now, now + 1, last_from_owner=11 if now == 10 else None)

    assert wake_times(owner_speaks_once, 400, wakes_per_hour=2) == [0, 1, 10, 11, 12]


def test_an_unconfirmed_page_is_a_pending_notice_for_a_watcher():
    assert wake_times(lambda _: unconfirmed(0), 700) == [300, 600]
    assert wake_times(lambda _: unconfirmed(0, last_from_owner=1), 400) == [300]


def test_an_agent_that_goes_from_wait_to_wait_is_never_reminded():
    assert wake_times(lambda now: unconfirmed(now // 200), 1000) == []


def test_a_new_message_is_not_held_back_by_an_unconfirmed_page():
    def then_another(now):
        return unconfirmed(0) if now < 50 else backlog(0, 2, unread=1, for_you=1, unconfirmed=1)

    assert wake_times(then_another, 300) == [50]


def test_a_notice_counts_to_a_hundred_and_its_cursor_is_before_what_is_unconfirmed():
    assert "have 1 unread message. " in notice(news_in(unconfirmed(39)))
    assert "after_seq=39," in notice(news_in(unconfirmed(39)))
    assert "have 99 unread messages" in notice(news_in(backlog(0, 99, unread=100)))
    assert "have 100 or more unread messages" in notice(news_in(backlog(0, 100, unconfirmed=3)))
