"""Qwen Code writes its transcript in the background, so a woken turn's hooks may come first."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from chatd.agents.clients import qwen
from chatd.agents.clients.qwen import Wakes
from chatd.agents.events import Event, Kind
from tests.support.play import WITH_TEXT, messages_in


@pytest.mark.parametrize(
    ("order", "state", "acknowledged", "told"),
    [
        ("send taken written stop", "idle", {1}, [1]),
        ("send taken stop written", "idle", {1}, [1]),
        ("send taken failed written", "blocked error", set(), [1]),
        # For all that the call's hook knows, the wake waits behind a turn that may be long.
        ("send taken called stop written", "idle", {1}, [1, 1]),
        ("send taken called written stop", "idle", {1}, [1, 1]),
        # That end was another turn's, behind which the wake had waited.
        ("send stop taken written", "working", set(), [1]),
        ("send stop taken stop written", "idle", {1}, [1]),
        # Another turn's answer proves nothing.
        ("send taken failed prompt stop written", "idle", set(), [1]),
        # A second wake, which waits behind a quiet turn, does not cut that short.
        ("send taken written send minute minute stop", "idle", {1}, [1]),
        # It takes a wake once more after Esc. That is not the next wake, which has more.
        ("send taken written send cancelled again written stop", "idle", set(), [1, 1]),
        ("send taken written cancelled again written dialog cancelled", "idle", set(), [1, 1]),
        # The clock has been set back.
        ("prompt send stop earlier taken written failed", "blocked error", set(), [1]),
        # One idle_prompt follows an answer's last hook, however slow. Any other is for Esc.
        ("send prompt minute stop taken written cancelled", "working", set(), [1]),
        ("send prompt stop minute taken written cancelled stop", "idle", {1}, [1]),
        ("prompt stop minute prompt cancelled", "working", set(), []),
        ("send taken written cancelled", "idle", set(), [1]),
        ("stop cancelled send taken written cancelled", "idle", set(), [1]),
        # Another hook has kept the turn going.
        ("prompt stop dialog cancelled", "idle", set(), []),
        ("prompt stop prompt minute cancelled", "idle", set(), []),
    ],
)
def test_a_wake_counts_in_the_turn_that_took_it(
    new_play, monkeypatch, tmp_path, order, state, acknowledged, told
):
    play, transcript = new_play(WITH_TEXT), tmp_path / "transcript"
    monkeypatch.setattr(qwen, "time", SimpleNamespace(time=lambda: play.now))
    wakes, queue, texts, record, lag = Wakes(0), [], [], {}, 0
    wakes.transcript = str(transcript)
    for step in order.split():
        if step == "send":
            play.send()
        elif step == "earlier":
            lag = 0.25
        elif step in ("taken", "again"):
            text = queue.pop(0) if step == "taken" else record["text"]
            texts.append(text)
            stamp = datetime.fromtimestamp(play.now - lag, UTC).isoformat()
            record = {"timestamp": stamp, "text": text}
        elif step == "written":
            with transcript.open("a") as file:
                print(json.dumps(record), file=file)
        elif step != "minute" and (event := wakes.interpret(Event(Kind(step), "id"))):
            takes = qwen.CLIENT.takes(event.kind)
            texts.append(play.event(event.kind, turn=event.turn, takes=takes))
        if taken := wakes.taken_wake():
            play.signal(taken)
            play.hear()
        if wake := play.wake(after=60 if step == "minute" else 0.1):
            queue.append(wake)
            wakes.note_wake(wake)
    assert (play.state, play.acknowledged) == (state, acknowledged)
    assert [message["seq"] for text in texts for message in messages_in(text)] == told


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
