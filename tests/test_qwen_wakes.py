"""Qwen Code writes its transcript in the background, so a woken turn's hooks may come first."""

import json
from datetime import UTC, datetime

import pytest

from chatd.agents.clients.qwen import Wakes
from chatd.agents.events import Event, Kind
from tests.support.play import WITH_TEXT


@pytest.mark.parametrize(
    ("order", "state", "acknowledged"),
    [
        ("taken written stop", "idle", {1}),
        ("taken stop written", "idle", {1}),
        ("taken called stop written", "idle", {1}),
        ("taken called written stop", "idle", {1}),
        ("taken failed written", "blocked error", set()),
        # That end was another turn's, behind which the wake had waited.
        ("stop taken written", "working", set()),
        ("stop taken stop written", "idle", {1}),
    ],
)
def test_a_wake_counts_in_the_turn_that_took_it(new_play, tmp_path, order, state, acknowledged):
    play, wakes, transcript = new_play(WITH_TEXT), Wakes(0), tmp_path / "transcript"
    wakes.transcript = str(transcript)
    play.send()
    wakes.note_wake(text := play.wake())
    for step in order.split():
        if step == "taken":
            record = {"timestamp": datetime.now(UTC).isoformat(), "message": text}
        elif step == "written":
            transcript.write_text(f"{json.dumps(record, separators=(',', ':'))}\n")
        elif event := wakes.interpret(Event(Kind(step), "id")):
            play.event(event.kind, turn=event.turn, is_printed=False)
        if taken := wakes.taken_wake():
            play.signal(taken)
            play.hear()
    assert (play.state, play.acknowledged) == (state, acknowledged)


@pytest.mark.parametrize("more", [{}, {"timestamp": "today"}, {"timestamp": 7}])
def test_a_wake_is_seen_once_its_record_is_whole_whatever_time_that_gives(tmp_path, more):
    wakes, transcript = Wakes(0), tmp_path / "transcript"
    wakes.transcript = str(transcript)
    wakes.note_wake(text := "chatd: a message.\nIts text.")
    record = json.dumps({"message": text} | more, separators=(",", ":"))
    transcript.write_text(record[:-1])
    assert not wakes.taken_wake()
    transcript.write_text(f"{record}\n")
    assert wakes.taken_wake().prompt == text
    assert not wakes.taken_wake()
