"""A stuck session shows as stuck: by the keeper's rules, on the server, and through the hooks."""

import asyncio
import json
import re

import pytest

from chatd.agents.events import Kind, Takes
from chatd.agents.keeper.signals import Unreported, WakerIs
from tests.support.hooks import KEEPER, hooks_of
from tests.support.play import IN_TURNS, WAKERS, WITH_NOTICE, WITH_TEXT, bodies
from tests.support.processes import eventually, finish
from tests.test_addressing import send


def dialog(play, **fields):
    play.event(Kind.DIALOG, takes=Takes.NOTHING, **fields)


@pytest.mark.parametrize("end", [Kind.CALLED, Kind.CLOSED, Kind.PROMPT, Kind.STOP, Kind.HALTED])
def test_a_dialog_blocks_until_something_shows_that_it_has_closed(new_play, end):
    play = new_play(WITH_NOTICE)
    play.prompt()
    dialog(play)
    play.send()
    assert (play.wake(), play.wake(after=96), play.state) == (None, None, "blocked user")
    assert play.note.is_wanted
    play.turn += end is Kind.PROMPT
    play.event(end, takes=Takes.NOTHING)
    assert not play.state.startswith("blocked")


def test_a_call_that_ran_beside_the_dialog_does_not_close_it(new_play):
    play = new_play()
    play.prompt()
    dialog(play)
    play.event(Kind.CALLED)
    assert play.state == "blocked user"


def test_a_subagents_dialog_outlasts_its_parents_calls_and_turn(new_play):
    play = new_play()
    play.prompt()
    dialog(play, subagent="one")
    play.now += 5
    for kind in (Kind.CALLED, Kind.STOP):
        play.event(kind)
    assert (play.state, play.note.from_subagents) == ("blocked user", True)
    play.event(Kind.CLOSED, subagent="one")
    assert (play.state, play.note.from_subagents) == ("idle", False)


def test_escape_closes_a_subagents_dialog_too(new_play):
    play = new_play(WITH_NOTICE)
    play.prompt()
    dialog(play, subagent="one")
    play.event(Kind.HALTED)
    assert play.state == "offline"


def test_its_own_files_count_only_once_they_can_be_right_and_let_no_text_into_a_turn(
    new_play,
):
    play = new_play()
    play.prompt()
    dialog(play)
    play.signal(Unreported(Kind.CANCELLED))
    assert play.state == "blocked user"
    for kind, state in ((Kind.CLOSED, "working"), (Kind.CANCELLED, "idle")):
        play.now += 2
        play.signal(Unreported(kind))
        assert play.state == state
    play.send()
    assert "1 unread" in play.wake()


@pytest.mark.parametrize("from_owner", [False, True])
def test_after_an_error_it_tries_again_ever_less_often_whatever_else_comes(new_play, from_owner):
    play, pauses = new_play(), []
    play.send(from_owner=from_owner)
    text = play.wake()
    for _ in range(9):
        play.prompt(text)
        for _ in range(2):
            play.event(Kind.FAILED)
        play.send()
        failed_at = play.now
        while not (text := play.wake(after=5)):
            assert play.state == "blocked error"
        pauses.append(play.now - failed_at)
    assert pauses == [15, 30, 60, 120, 240, 480, 960, 1800, 1800]
    play.prompt(text)
    assert (len(bodies(text)), play.state) == (10, "blocked error")
    play.event(Kind.CALLED)
    assert play.state == "working"


def test_the_owners_post_does_not_wait_for_the_next_try(new_play):
    play = new_play()
    play.prompt()
    play.event(Kind.FAILED)
    play.send(from_owner=True)
    assert play.wake()


def test_a_client_at_its_own_wake_limit_waits_for_its_user(new_play):
    play = new_play()
    play.send()
    assert play.wake()
    play.signal(WakerIs(False))
    assert (play.wake(after=16), play.state) == (None, "blocked user")


def paused(new_play, waker=IN_TURNS):
    play = new_play(waker, wakes_per_hour=2)
    for seq in (1, 2):
        play.send()
        play.prompt(play.wake())
        play.event(Kind.CALLED, got=(seq,))
        play.event(Kind.STOP)
    play.send()
    assert (play.wake(after=60), play.state) == (None, "blocked paused")
    return play


def test_a_pause_ends_with_its_hour(new_play):
    play = paused(new_play)
    assert play.wake(after=3539) is None
    assert play.wake(after=1)


def test_a_paused_session_is_told_nothing_after_any_call(new_play):
    play = paused(new_play)
    play.prompt("<task-notification>", is_automatic=True)
    assert (play.wake(), play.state, play.note.is_wanted) == (None, "working paused", False)
    assert [play.event(Kind.CALLED, tool=tool) for tool in ("send_message", "")] == ["", ""]


def test_a_typed_prompt_or_the_owners_post_lifts_a_pause(new_play):
    play = paused(new_play, WITH_NOTICE)
    play.prompt("chatd: you have 1 unread message.")
    assert play.state == "working paused"
    play.prompt("Go on.")
    assert play.state == "working"

    play = paused(new_play)
    play.send(from_owner=True)
    play.prompt(play.wake())
    play.event(Kind.STOP)
    assert play.state == "idle"


@pytest.mark.parametrize("waker", WAKERS)
@pytest.mark.parametrize("tool", ["read_messages", ""])
def test_an_agent_that_answers_whatever_it_is_told_is_paused_within_the_cap(new_play, waker, tool):
    play, tellings = new_play(waker, wakes_per_hour=5), 0
    play.prompt()
    for seq in range(1, 50):
        play.send()
        wake = play.wake()
        told = play.event(Kind.CALLED, tool=tool, got=(seq - 1,))
        if wake:
            play.event(Kind.PROMPT, takes=Takes.NOTHING, prompt=wake)
        tellings += bool(wake) + bool(told)
    assert (tellings, play.state, play.event(Kind.STOP)) == (5, "working paused", "")


def test_wakes_that_nothing_proves_to_be_taken_count_against_the_cap(new_play):
    play, wakes = new_play(WITH_TEXT, wakes_per_hour=3), 0
    play.send()
    for _ in range(100):
        wakes += bool(play.wake(after=16))
        play.event(Kind.STOP)
    assert (wakes, play.state) == (3, "blocked paused")


def test_replies_that_an_ask_brings_count_against_the_cap(new_play):
    play = new_play(wakes_per_hour=3)
    play.prompt()
    play.in_a_wait = True
    for seq in range(1, 4):
        assert play.state == "working"
        play.send()
        play.event(Kind.USED, tool="send_message", got=(seq,))
    assert play.state == "working paused"


async def test_an_open_wait_does_not_hide_a_dialog(keepers, agent):
    api = await keepers.start("shop/api")
    wait = await agent.start_wait(0, "api", exclude_topics="general")
    for reason, state in (("user", "blocked"), ("paused", "waiting")):
        await api.report(state="blocked", reason=reason)
        assert (await agent.session("api"))["state"] == state
        assert (await send(agent, "web", to="api"))["to"] == {"api": state}
    wait.cancel()


async def test_blocked_shows_in_a_send_a_refused_claim_the_overview_and_the_panel(
    keepers, agent, other_server, owner, reader
):
    api = await keepers.start("shop/api", agent.at(other_server))
    await agent.claim("api", "db/")
    await api.report(state="blocked", reason="user")
    session = await agent.session("api")
    why = {"reason": "user", "since": session["since"]}
    assert session.items() >= {"state": "blocked", **why}.items()
    result = await send(agent, "web", to="api")
    assert (result["to"], result["blocked"]) == ({"api": "blocked"}, {"api": why})
    [held] = (await agent.claim("web", "db/schema.sql"))["held"]
    assert held.items() >= {"state": "blocked", **why}.items()

    panel = json.loads((await owner.get("/owner/panel")).text)["panel"]
    assert ("Waiting for you, " in panel, "acme/shop" in panel) == (True, True)
    assert "Blocked, and may not" in (await owner.get("/owner/reach?to=api")).text
    assert f"api (blocked since {why['since']}: waits for its user)" in await reader.ok(
        "send", "--session", "ci", "--to", "api", "Hello."
    )
    assert re.search(rf"api +blocked +user +{why['since']}", await reader.ok("overview"))

    await api.report(state="working", reason="paused")
    assert "reason" not in await agent.session("api")


async def test_since_stays_through_other_reports_and_a_rejoin(keepers, agent, db, account):
    api = await keepers.start("shop/api")
    await api.report(state="blocked", reason="error")
    older = "UPDATE hooked_sessions SET since = '2020-01-01 0:00Z' WHERE account_id = $1"
    await db.execute(older, account.id)
    await api.join()
    await api.report(state="blocked", reason="error", folder="/home/elsewhere")
    assert (await agent.session("api"))["since"] == "2020-01-01T00:00:00Z"
    await api.report(state="blocked", reason="user")
    assert (await agent.session("api"))["since"] > "2021"


async def test_blocked_needs_a_reason(agent):
    answer = await agent.get("/chat/listen", session_name="api", state="blocked")
    assert "user, error, paused" in answer.json["message"]


async def test_a_session_has_ended_until_its_name_is_used_again(keepers, agent):
    api, web = await keepers.start("shop/api"), await keepers.start("shop/web")
    for name in ("api", "web"):
        await agent.claim(name, name)
    await api.end()
    await web.crash()
    assert (await send(agent, "ci", to=["api", "web"]))["to"] == {"api": "ended", "web": "offline"}
    assert (await agent.claim("ci", "api"))["held"][0]["state"] == "ended"
    await api.join()
    assert (await agent.session("api"))["state"] == "offline"
    await api.end()
    assert (await agent.session("api"))["state"] == "ended"
    await agent.read(session_name="api")
    assert (await agent.session("api"))["state"] == "offline"


async def test_one_live_agent_is_not_buried_by_300_that_are_gone(keepers, agent):
    await keepers.start("shop/api")
    await agent.claim("holder", "db/")
    await agent.session("holder")
    await asyncio.gather(*(agent.send(session_name=f"s{n}") for n in range(300)))
    overview = await agent.call("chat_overview")
    names = [session["session_name"] for session in overview["sessions"]]
    assert (len(names), names[0], names[-1]) == (12, "api", "holder")
    assert len(json.dumps(overview)) < 2500


async def test_hooks_report_a_dialog_an_error_and_the_end(claude, home, agent):
    client = claude()
    await client.start()
    await client.prompt()
    await client.use(agent, "read_messages", session_name="shop")
    assert await client.fire("PermissionRequest", tool_name="Bash", agent_id="sub") == {}
    await agent.until_state("shop", "blocked")
    await client.works(agent_id="sub")
    await agent.until_state("shop", "working")
    await client.fire("StopFailure", error="rate_limit")
    await agent.until_state("shop", "blocked")
    assert (await agent.session("shop"))["reason"] == "error"
    client.quit()
    await agent.until_state("shop", "ended")


async def test_a_headless_run_has_no_dialog_and_a_killed_keeper_no_end(claude, home, agent):
    client = claude(attended=False)
    await client.start()
    await client.prompt()
    await client.use(agent, "read_messages", session_name="shop")
    await client.fire("PermissionRequest", tool_name="Bash")
    await client.fire("PostToolUse", tool_name="Read")
    await agent.until_state("shop", "working")
    [keeper] = hooks_of(home, KEEPER)
    keeper.kill()
    await agent.until_state("shop", "offline")
    await eventually(lambda: not hooks_of(home))
    # The killed one may stay a zombie for a while, so its inbox gets an id that is surely gone.
    gone = await home.start("--version")
    await finish(gone)
    [inbox] = home.home.rglob("*.inbox")
    inbox = inbox.rename(inbox.with_name(f"{client.pid}.{gone.pid}.inbox"))
    await client.use(agent, "read_messages", session_name="shop")
    await eventually(lambda: hooks_of(home, KEEPER) and not inbox.exists())


async def test_the_person_at_a_woken_terminal_sees_who_wrote(claude, agent):
    client = claude()
    await client.start()
    await agent.until_state("shop", "idle")
    await agent.send("x" * 5000, "web\u202e", to="shop")
    shown = await client.fire("UserPromptSubmit", prompt=await client.wake())
    assert shown == {"systemMessage": 'chatd: 1 new message from "web\\u202e"'}
    assert await client.fire("UserPromptSubmit", prompt="Typed.") == {}
