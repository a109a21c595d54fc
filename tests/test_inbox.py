"""A message stays in the inbox of each name that it is for, until that agent has its text."""

import asyncio
import json
import shutil

import pytest

from chatd.db.pool import Database
from tests.support.agents import seqs
from tests.support.hooks import FakeClaude
from tests.support.owners import new_agent
from tests.support.processes import Shell, eventually
from tests.support.repositories import Tree
from tests.support.watchers import Watch
from tests.test_addressing import send
from tests.test_for_me import mine
from tests.test_promise_10 import bodies, name_in, started


async def inbox(agent, name):
    """How many messages it holds."""
    backlog = await agent.backlog(name)
    return backlog["for_you"] + backlog["unconfirmed"]


async def panel_of(owner):
    return json.loads((await owner.get("/owner/panel")).text)["panel"]


@pytest.mark.parametrize("to", [[], ["all"]])
async def test_a_session_that_has_not_used_the_chat_hears_and_the_sender_sees_that(
    keepers, agent, owner, to
):
    await keepers.start("shop/main")
    other = await keepers.start("shop/fix")
    assert (await send(agent, "main", to=to))["to"] == {"fix": "idle"}
    assert await other.told() == ["hello"]
    assert "1 in its inbox" in await panel_of(owner)


@pytest.mark.parametrize(("to", "project"), [(["all"], "acme/shop"), ([], "acme/blog")])
async def test_a_fresh_conversation_gets_what_its_watcher_was_told(keepers, agent, to, project):
    """Its project is known only once it has joined."""
    await keepers.start("shop/web")
    async with agent.listen("bot") as watcher:
        await send(agent, "web", to=to)
        cursor = (await watcher.backlog(for_you=1))["for_you_after_seq"]
        bot = await keepers.start("bot", session_name="bot", source="chosen", project=project)
        assert seqs(await mine(agent, "bot", after_seq=cursor)) == [1]
        assert (await bot.report()).items() >= {"for_you": 0, "earlier": 1}.items()


@pytest.mark.parametrize("way", ["wait", "read", "for_me", "command line"])
async def test_passing_a_later_cursor_takes_nothing_out(agent, reader, way):
    await agent.read(session_name="bot")
    await agent.send("Passed over.", to="bot")
    own = await agent.send(session_name="bot", to="writer")
    await agent.send("Read.", to="bot")
    await {
        "wait": lambda: agent.call("wait_for_messages", session_name="bot", after_seq=own),
        "read": lambda: agent.read(session_name="bot", after_seq=own),
        "for_me": lambda: mine(agent, "bot", after_seq=own),
        "command line": lambda: reader.ok("wait", "--session", "bot", "--after", own),
    }[way]()
    watcher = await Watch(reader).start("bot")
    assert "1 unread message. Call read_messages" in await watcher.notice(1)
    assert (await send(agent, "bot"))["for_you"] == 1
    assert seqs(await mine(agent, "bot")) == [1]
    assert await inbox(agent, "bot") == 0


async def test_a_cursor_from_its_own_send_confirms_no_page_that_was_lost(agent):
    wait = await agent.start_wait(0, "bot")
    await agent.send("Lost with its page.", to="bot")
    await wait
    wait = await agent.start_wait(await agent.send(session_name="bot"), "bot")
    await agent.send("Got.", to="bot")
    await agent.read(session_name="bot", after_seq=(await wait)["next_after_seq"])
    assert seqs(await mine(agent, "bot")) == [1]


async def test_no_number_of_skipped_messages_is_too_many(keepers, agent):
    api = await keepers.start("shop/api")
    await agent.send_many(1100, to="api")
    await api.report(messages=[1100])
    assert (await api.report(messages=[*range(2, 1100)]))["last_for_you"] == 1


async def test_an_exclusion_only_holds_an_addressed_message_back_without_hooks_too(agent):
    await agent.send(to="bot", topic="ci")
    await agent.read(session_name="bot", exclude_topics="ci")
    assert await inbox(agent, "bot") == 0
    await agent.read(session_name="bot", after_seq=1)
    assert await inbox(agent, "bot") == 1


@pytest.mark.parametrize(
    "command", [["read"], ["read", "--for-me"], ["wait"], ["read", "--exclude-topic", "general"]]
)
async def test_a_bystanders_read_uses_nothing_up_while_the_session_is_live(
    keepers, agent, reader, command
):
    api = await keepers.start("shop/api", state="working")
    await agent.send("An order.", to="api")
    await reader.ok(*command, "--session", "api")
    assert await api.told() == ["An order."]
    await api.end()
    assert await inbox(agent, "api") == 1


@pytest.mark.parametrize("flags", [[], ["--json"]])
async def test_what_the_models_own_shell_has_printed_is_received(claude, agent, chatd, flags):
    client = await started(claude, agent, "shop")
    await client.prompt()
    for body in ("Whole.", "Cut\nshort."):
        await agent.send(body, to="shop")
    command = ["read", "--session", "shop", "--url", agent.url, *flags]
    printed = await chatd.ok(*command, CHATD_TOKEN=agent.token)
    for line in ("cat yesterday.log", f"chatd {' '.join(command)} | head"):
        assert await inbox(agent, "shop") == 2
        output = {"stdout": printed.partition("short.")[0], "stderr": ""}
        await client.works(tool_name="Bash", tool_input={"command": line}, tool_response=output)

    async def holds_one():
        return await inbox(agent, "shop") == 1

    await eventually(holds_one)
    assert seqs(await mine(agent, "shop")) == [2]


async def test_the_panel_shows_what_is_in_the_inbox(keepers, agent, owner):
    api = await keepers.start("shop/api")
    for _ in range(21):
        await agent.send(to="another")
        await agent.send(to="api")
    await api.report(messages=[*range(2, 38, 2)])
    assert "3 in its inbox" in await panel_of(owner)


async def test_each_client_gets_its_own_name_back_in_any_order(keepers, agent):
    names = {"Claude Code": "shop", "Codex": "shop-codex", "OpenCode": "shop-opencode"}
    for order in (list(names), list(names)[::-1]):
        sessions = [await keepers.start("shop", client=client) for client in order]
        assert [session.name for session in sessions] == [names[client] for client in order]
        for session in sessions:
            assert (await agent.claim(session.name, session.name))["granted"]
            await session.end()


async def test_another_client_takes_the_folders_name_only_if_that_has_no_claims(keepers, agent):
    claude = await keepers.start("shop", client="Claude Code")
    await agent.claim("shop", "src/")
    await claude.end()
    await (codex := await keepers.start("shop", client="Codex")).end()
    await agent.call("release", session_name="shop")
    await (pi := await keepers.start("shop", client="Pi")).report()
    assert (codex.name, pi.name) == ("shop-codex", "shop")
    await agent.claim("shop", "docs/")
    await pi.end()
    assert await claude.join(session_name="shop") == "shop-claude"


@pytest.mark.parametrize("conversation", ["one", "two"], ids=["resumed", "new"])
async def test_a_session_on_a_copy_of_the_machine_gets_another_name(
    claude, home, agent, db, account, conversation
):
    first = await started(claude, agent, "shop", session_id="one")
    copy = Shell(home.home / "copy", PATH=home.env["PATH"])
    for part in (".claude", ".config", ".local"):
        shutil.copytree(home.home / part, copy.home / part, ignore=lambda *_: _sockets(home))
    with FakeClaude(copy, session_id=conversation) as second:
        assert name_in(await second.start("resume")) == "shop-2"
        await agent.until_state("shop-2", "idle")
        for name, client in (("shop", first), ("shop-2", second)):
            await agent.send(name, to=name)
            assert bodies(await client.wake()) == [name]
        third = await started(lambda: FakeClaude(copy), agent, "shop-3")
        third.quit()
    await agent.until_closed("shop-2")
    reports = "SELECT max(revision) FROM hooked_sessions WHERE account_id = $1"
    assert await db.fetchval(reports, account.id) < 20


async def test_twins_that_nothing_tells_apart_find_each_other_out(claude, agent, db, account):
    """As on the clone of a running virtual machine. The test plays the other."""
    await started(claude, agent, "shop")
    holder = await db.fetchval("SELECT holder FROM known_names WHERE account_id = $1", account.id)

    async def outbid():
        last = await db.fetchval("SELECT revision FROM hooked_sessions WHERE holder = $1", holder)
        report = {"holder": holder, "revision": last + 5, "state": "idle"}
        await agent.request("POST", "/chat/session", json=report)
        return await agent.session("shop-2")

    async with agent.stream("/chat/session", session_name="shop", holder=holder):
        await eventually(outbid)


def _sockets(home):
    return [path.name for path in home.home.rglob("*.socket")]


@pytest.mark.parametrize("to", [["blog/cms"], ["all", "blog/cms"], ["api", "blog/cms"]])
async def test_a_folder_that_is_not_known_is_refused_with_the_live_names(
    keepers, agent, reader, to
):
    await keepers.start("shop/api")
    flags = [word for entry in to for word in ("--to", entry)]
    line = await reader.fails("send", "--session", "ci", *flags, "Hello.")
    assert ("'blog/cms'" in line, "'api'" in line, await agent.history()) == (True, True, [])
    await agent.read(session_name="blog/cms")
    assert "blog/cms" not in (await send(agent, "ci", to=to)).get("message", "")


@pytest.mark.parametrize("tool", ["Bash", "Read"])
async def test_agents_that_answer_each_other_are_paused_whatever_they_call(home, agent, tool):
    await home.ok("connect", "claude", "--max-wakes-per-hour", 3)
    with FakeClaude(home) as client:
        await client.start()
        await client.prompt()
        for _ in range(3):
            await agent.send(to="shop")
            notice = await client.wake()
            await client.works(tool_name=tool)
            await client.prompt(notice)
            await client.use(agent, "read_messages", session_name="shop", for_me=True)
            await client.works(tool_name=tool)
        await client.stop()
        await agent.until_state("shop", "blocked")
        assert (await agent.session("shop"))["reason"] == "paused"


async def test_a_renamed_session_keeps_its_name_through_a_restore(serve, postgres, http, home):
    url = home.env["CHATD_DATABASE_URL"] = postgres.new_database()
    server = await serve(database_url=url)
    async with Database(url) as db:
        agent = await new_agent(http, db, server)
    await home.ok("connect", "claude", "--url", server.url, CHATD_TOKEN=agent.token)
    with FakeClaude(home) as client:
        await client.start()
        await client.use(agent, "claim", session_name="shop", keys=["src/"])
        await home.ok("backup", "saved")
        await client.fire("UserPromptSubmit", prompt="Go on.", session_title="cart")
        await agent.until_state("cart", "working")
        await client.stop()
        await home.ok("restore", "saved", "--replace")

        async def holds_it():
            claims = (await agent.call("chat_overview")).get("claims", ())
            return [(claim["session_name"], claim["state"]) for claim in claims] == [
                ("cart", "idle")
            ]

        await eventually(holds_it)
        await agent.send("Still there?", to="cart")
        assert bodies(await client.wake()) == ["Still there?"]


async def test_a_send_says_whom_a_message_for_everyone_reaches(keepers, agent):
    for folder in ("shop/web", "shop/api", "blog/cms"):
        await keepers.start(folder)
    await keepers.start("blog/docs", state="working")
    await (await keepers.start("shop/gone")).crash()
    async with agent.listen("bot"):
        near, everyone = await send(agent, "web"), await send(agent, "web", to="all")
    assert (near["to"], near["other_projects"]) == ({"api": "idle", "bot": "idle"}, 2)
    assert everyone["to"] == near["to"] | {"cms": "idle", "docs": "working"}
    assert everyone["elsewhere"] == {"cms": "acme/blog", "docs": "acme/blog"}
    assert (await send(agent, "web", to=["api", "CMS"]))["elsewhere"] == {"CMS": "acme/blog"}
    assert [await inbox(agent, name) for name in ("gone", "cms", "bot")] == [2, 2, 2]
    await asyncio.gather(*(keepers.start(f"shop/n{number}") for number in range(22)))
    assert len((await send(agent, "web"))["to"]) == 20


async def test_a_script_sends_in_the_project_of_its_folder(keepers, agent, reader):
    await keepers.start("shop/api"), await keepers.start("blog/cms")
    command = "send", "--session", "ci", "--json", "Hello."
    assert list(json.loads(await reader.ok(*command))["to"]) == ["api", "cms"]
    assert list(json.loads(await reader.ok(*command, "--project", "blog"))["to"]) == ["cms"]
    said = await reader.ok("send", "--session", "ci", "--project", "shpo", "Hello.")
    assert "It is only for the project shpo, and not for 2 live in others" in said
    reader.home = Tree.new(reader.home / "acme/shop").root
    assert list(json.loads(await reader.ok(*command))["to"]) == ["api"]
    follow_up = await agent.post(session_name="ci", body="And.", reply_to=4, project="blog")
    assert list(follow_up.json["to"]) == ["api"]


async def test_a_session_that_gets_another_name_takes_nothing_out_for_it(keepers, agent):
    first, second = await keepers.start("shop"), await keepers.start("shop")
    for session in (first, second):
        await agent.read(session_name=session.name)
        await session.end()
    successor = await keepers.start("shop")
    await successor.report(messages=[await agent.send("For both.", to=["shop", "shop-2"])])
    assert (await first.join(), await first.told()) == ("shop-2", ["For both."])


async def test_what_came_after_a_session_ended_is_not_lost_to_its_exclusions(keepers, agent):
    api = await keepers.start("shop/api")
    await agent.claim("api", "src/")
    await api.report(exclude_topics=["ci"])
    await api.end()
    await agent.send(to="all", topic="ci")
    assert (await (await keepers.start("shop/api")).report())["earlier"] == 1


async def test_a_message_that_is_held_back_does_not_hold_a_watchers_cursor(agent):
    for topic in ("ci", "general"):
        await agent.send(to="bot", topic=topic)
    await agent.read(session_name="bot", exclude_topics="ci")
    await agent.send(to="bot")
    assert (await agent.backlog("bot"))["for_you_after_seq"] == 2


async def test_a_watcher_holds_back_for_as_long_as_its_agents_reads_would_not_count(
    keepers, agent, serve, db, account
):
    await (await keepers.start("shop/api")).close()
    await agent.until_closed("api")
    server = await serve(timers={"chatd.chat.waiting.rooms.POLL_SECONDS": 0.2})
    async with agent.at(server).listen("api") as watcher:
        await agent.send(to="api")
        assert (await watcher.backlog(for_you=1))["hooked"]
        long_ago = "UPDATE hooked_sessions SET touched_at = '2020-01-01' WHERE account_id = $1"
        await db.execute(long_ago, account.id)
        await watcher.backlog(for_you=1, hooked=False)
        assert seqs(await mine(agent, "api")) == [1]
        await watcher.backlog(for_you=0)


async def test_a_bystander_uses_nothing_up_while_a_session_reconnects(keepers, agent, db, account):
    api = await keepers.start("shop/api")
    long_ago = "UPDATE hooked_sessions SET touched_at = '2020-01-01' WHERE account_id = $1"
    for is_gone in (False, True):
        await db.execute(long_ago, account.id)
        await api.close()
        await agent.until_closed("api")
        if is_gone:
            await db.execute(long_ago, account.id)
        await agent.send("An order.", to="api")
        await agent.read(session_name="api")
        await api.join()
        assert await api.told() == ([] if is_gone else ["An order."])


async def test_a_rename_takes_the_whole_inbox_along_and_none_of_its_own_messages(keepers, agent):
    await agent.send("Earlier.", to="shop")
    session = await keepers.start("shop")
    for name in ("cart", "shop"):
        await session.join(session_name=name, source="chosen")
        assert (await session.report()).items() >= {"earlier": 1, "for_you": 0}.items()
        await agent.send("Its own.", name)


@pytest.mark.parametrize("is_known", [False, True])
async def test_no_series_of_renames_brings_a_message_back(keepers, agent, is_known):
    """The name in between appeared later than the session, or its join was slow and seems to."""
    session = await keepers.start("shop")
    await agent.send("Its own.", "shop")
    await session.report(messages=[await agent.send("Received.")])
    await agent.send("Unread.")
    if is_known:
        await agent.read(session_name="cart", after_seq=3)
    await session.join(session_name="cart", source="chosen", age_seconds=0)
    await session.join(session_name="till", source="chosen", age_seconds=60)
    assert await session.told() == ["Unread."]


async def test_a_session_that_is_given_a_senders_name_still_gets_its_messages(keepers, agent):
    first, second = await keepers.start("shop/api"), await keepers.start("shop/web")
    await agent.send("A note to self.", "api", to="api")
    await agent.send("I am off.", "api")
    question = await agent.send("Will you finish?", "api", to="web", timeout_seconds=0.01)
    await first.end()
    assert await second.join(session_name="api", source="chosen") == "api"
    assert await second.told() == ["I am off.", "Will you finish?"]
    await agent.send("Yes.", "api", reply_to=question)
    assert (await second.report()).items() >= {"for_you": 2, "questions": []}.items()


async def test_a_model_that_passes_a_senders_name_loses_none_of_its_messages(keepers, agent):
    first, second = await keepers.start("shop/api"), await keepers.start("shop/api")
    await agent.send("I am off.", "api")
    await agent.send("Finish the cart.", "api", to="api-2")
    await first.end()
    await agent.send("From a script.", "api", to="api-2")
    await agent.send("And to all.", "api")
    assert await second.join(session_name="api", source="passed") == "api"
    assert await second.told() == ["I am off.", "Finish the cart.", "From a script.", "And to all."]


async def test_only_the_ranges_that_a_receipt_touches_are_looked_at(keepers, agent, db, account):
    api = await keepers.start("shop/api")
    await agent.send_many(6, to="another")
    ranges = "UPDATE known_names SET inbox = '{[1,2),[3,4),[5,)}' WHERE account_id = $1"
    await db.execute(ranges, account.id)
    await api.report(messages=[3])
    left = "SELECT inbox::text FROM known_names WHERE account_id = $1 AND name_key = 'api'"
    assert await db.fetchval(left, account.id) == "{[1,2),[7,)}"


async def test_forgetting_a_name_waits_for_a_write_of_its_calls(keepers, agent, owner, db, account):
    api = await keepers.start("shop/api")
    await agent.read(session_name="api")
    await api.end()
    async with db.transaction() as write:
        await write.execute("SELECT note_use($1, 'api', 'api', 0)", account.id)
        forgetting = asyncio.create_task(owner.submit("/owner/forget", session_name="api"))
        pid = await write.fetchval("SELECT pg_backend_pid()")
        blocked = "SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))"
        await eventually(lambda: db.fetch(blocked, pid))
        # As the check of a name's foreign key does.
        sessions = "SELECT FROM hooked_sessions WHERE account_id = $1 FOR KEY SHARE NOWAIT"
        await write.execute(sessions, account.id)
    await forgetting
    assert (await send(agent, "web", to="api"))["to"] == {"api": "unknown"}


async def test_a_paused_sessions_chatd_ask_does_not_wait(keepers, reader):
    await (await keepers.start("shop/web")).report(state="working", reason="paused")
    result = await reader("ask", "--session", "web", "--to", "api", "--timeout", 40, "Well?")
    assert (result.status, "web is paused" in result.err) == (1, True)


async def test_an_ask_that_follows_up_a_message_for_everyone_is_refused(agent):
    await agent.send(session_name="web")
    refusal = await send(agent, "web", reply_to=1, timeout_seconds=5)
    assert ("nothing was sent" in refusal["message"], len(await agent.history())) == (True, 1)
