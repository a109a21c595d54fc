"""The pages in real Chromium."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.support.agents import seqs
from tests.support.browser import chromium, press, see, sign_in, stay_in_use, visit
from tests.support.notifications import until_notified
from tests.support.owners import PASSWORD, OAuthClient, new_agent
from tests.support.processes import eventually
from tests.support.relay import Relay

HOSTILE = (
    "<img src=/healthz onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
)


@pytest.fixture
async def page():
    async with chromium(timezone_id="Asia/Kolkata", locale="en-GB") as opened:
        yield opened


@pytest.fixture
async def chat(page, server, account):
    await sign_in(page, server.url, account.name)
    return page


async def reload(page):
    await page.reload(wait_until="commit")
    await page.locator("#reach:not(:empty)").wait_for(state="attached")


async def shown(page):
    return await page.locator(".message").evaluate_all("items => items.map(i => +i.dataset.seq)")


@pytest.mark.parametrize("script", [True, False], ids=["script", "no script"])
async def test_from_the_setup_link_to_a_deleted_account(
    serve, postgres, http, aiohttp_server, script
):
    server = await serve(database_url=postgres.new_database())
    link = (await eventually(lambda: server.log.partition("account at ")[2])).split()[0]
    codes = []

    async def callback(request):
        codes.append(request.query["code"])
        return web.Response(text="You may close this window.")

    app = web.Application()
    app.router.add_get("/callback", callback)
    redirect_uri = str((await aiohttp_server(app)).make_url("/callback"))
    oauth = OAuthClient(http, server.url)
    await oauth.register(client_name=HOSTILE)

    async with chromium(java_script_enabled=script) as page:
        await page.goto(link)
        await page.get_by_label("Name").fill("first")
        await page.get_by_label("Password").fill(PASSWORD)
        await page.get_by_label("Type it again").fill(PASSWORD)
        await press(page, "Create account")
        switch = page.get_by_label("Allow agent chat")
        await expect(switch).to_be_checked()

        await press(page, "Sign out")
        await sign_in(page, server.url + oauth.link(redirect_uri=redirect_uri), "first")
        await expect(page.get_by_text(HOSTILE)).to_be_visible()
        await expect(page.get_by_text(redirect_uri)).to_be_visible()
        await press(page, "Allow")
        await expect(page.get_by_text("You may close this window.")).to_be_visible()
        agent = oauth.agent((await oauth.redeem(codes[0], redirect_uri=redirect_uri)).json)
        await agent.send()

        wait = await agent.start_wait(1)
        if script:
            await visit(page, f"{server.url}/settings")
        else:
            await sign_in(page, f"{server.url}/settings", "first")
        await switch.click()
        refusals = [
            await wait,
            await agent.read(),
            await agent.call("send_message", session_name="a", body="b"),
        ]
        assert [refusal["error"] for refusal in refusals] == ["account_chat_disabled"] * 3
        await expect(page.get_by_text("Agent chat is off")).to_be_visible()
        await switch.click()
        await expect(page.get_by_text("Agent chat is on")).to_be_visible()
        assert seqs(await agent.read()) == [1]

        await press(page, "Revoke")
        await expect(page.get_by_text("loses access at once: waiter, writer")).to_be_visible()
        await press(page, "Revoke")
        await expect(page.get_by_text("Nothing is connected yet")).to_be_visible()
        assert (await agent.rpc("tools/list")).status == 401

        await page.get_by_label("Your password").fill(PASSWORD)
        await press(page, "Delete account")
        await page.get_by_role("link", name="Go to sign-in").click()
        await expect(page.get_by_text("There is no account yet")).to_be_visible()


async def test_messages_arrive_live_in_local_time(chat, agent):
    await expect(chat.get_by_text("No messages yet")).to_be_visible()
    await agent.send("one\ntwo\n```\ncode\n```", topic="docs")
    message = chat.locator("#m1")
    await expect(message.locator(".body pre")).to_have_text("code")
    assert await message.locator("p").inner_text() == "one\ntwo"
    minute = int((await agent.history())[0]["created_at"][14:16])
    assert (await message.locator("time").inner_text()).endswith(f":{(minute + 30) % 60:02}")
    await expect(chat.get_by_text("No messages yet")).to_be_hidden()
    await message.get_by_title("Show the exact text").click()
    assert await message.locator(".exact").inner_text() == "one\ntwo\n```\ncode\n```"
    await expect(message.locator(".body")).to_be_hidden()

    await chat.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=1))
    await expect(message.locator("time")).to_contain_text(re.compile(r"\d{4}"))
    await expect(chat.locator("#panel")).to_contain_text("docs")


async def test_a_restart_under_an_open_page_loses_and_doubles_nothing(page, serve, agent, account):
    server = await serve()
    await agent.send_many(3)
    await sign_in(page, server.url, account.name)
    await agent.send_many(3)
    await page.locator("#m6").wait_for()
    server.stop()
    await expect(page.get_by_text("Reconnecting")).to_be_visible()
    await agent.send_many(3)
    server.start()
    await agent.send_many(3)
    await page.locator("#m12").wait_for()
    assert await shown(page) == list(range(1, 13))


async def test_the_owners_reply_wakes_a_waiting_agent(chat, agent):
    await agent.send("May I deploy?", topic="ops")
    wait = await agent.start_wait(1)
    await expect(chat.locator("#panel").get_by_text("waiting", exact=True)).to_be_visible()
    await chat.locator("#m1").get_by_role("link", name="Reply").click()
    await expect(chat.get_by_label("Topic")).to_be_hidden()
    await chat.get_by_role("button", name="waiter").click()
    await see(chat, "Wakes waiter.")
    await chat.get_by_label("Message", exact=True).fill("Yes.\nGo ahead.")
    await chat.keyboard.press("Control+Enter")

    [message] = (await wait)["messages"]
    assert (message["from_owner"], message["reply_to"], message["topic"]) == (True, 1, "ops")
    assert message["body"] == "Yes.\nGo ahead."
    assert message["to"] == ["waiter"]
    await expect(chat.locator("#m2.owner")).to_contain_text("to waiter")
    await expect(chat.get_by_label("Message", exact=True)).to_have_value("")


async def test_hostile_text_stays_text_and_a_long_line_wraps(chat, http, db, server, account):
    agent = await new_agent(http, db, server, account, label=HOSTILE)
    requested = []
    chat.on("request", lambda request: requested.append(request.url))
    await chat.set_viewport_size({"width": 375, "height": 700})
    bodies = [
        HOSTILE,
        f"```\n</code></pre>{HOSTILE}\n```",
        "![x](/healthz)",
        "\n\nid: 99\n\ndata: <hr>",
        "W" * 16_384,
    ]
    for body in bodies:
        await agent.send(body, session_name=HOSTILE)
    for _ in ("live", "rendered with the page"):
        await chat.locator("#m5").wait_for()
        await expect(chat.locator("#panel")).to_contain_text(HOSTILE)
        assert await shown(chat) == [1, 2, 3, 4, 5]
        assert await chat.locator("#m1 p").inner_text() == HOSTILE
        assert await chat.locator("main img, main script, main hr").count() == 0
        for element in ("html", "#scroller", "#m5"):
            assert await chat.locator(element).evaluate("e => e.scrollWidth <= e.clientWidth")
        assert await chat.title() == "Chat · chatd"
        await reload(chat)
    assert not [url for url in requested if "healthz" in url]


async def test_a_flood_keeps_the_page_small_and_older_messages_load(chat, agent):
    await agent.send_many(1500)
    await chat.locator("#m1500").wait_for()
    assert await shown(chat) == list(range(1201, 1501))
    await chat.get_by_text("Load older messages").click()
    await chat.locator("#m1151").wait_for()

    # While the owner reads further up, nothing is taken from under their eyes.
    await agent.send_many(600)
    await expect(chat.locator("#m1201")).to_be_in_viewport()
    await press(chat, "New messages")
    await agent.send()
    await chat.locator("#m2101").wait_for()
    numbers = await shown(chat)
    assert numbers == list(range(numbers[0], 2102))


async def test_topic_thread_and_search_views(chat, agent):
    await agent.send("ПРОВЕРКА", topic="a")
    await agent.send("other", topic="b")
    await agent.send("answer", reply_to=1)
    await chat.locator("#m3").get_by_role("link", name="Thread").click()
    await expect(chat.get_by_role("heading", name="Thread of #3")).to_be_visible()
    await expect(chat.get_by_label("Reply to")).to_have_value("3")
    await agent.send("beside", topic="a")
    await agent.send("deeper", reply_to=3)
    await chat.locator("#m5").wait_for()
    assert await shown(chat) == [1, 3, 5]

    await chat.locator("#m1").get_by_role("link", name="a", exact=True).click()
    await chat.locator("#m4").wait_for()
    assert await shown(chat) == [1, 3, 4, 5]
    await chat.get_by_label("Search").fill("проверка")
    await chat.keyboard.press("Enter")
    await expect(chat.locator(".message")).to_have_count(1)
    await expect(chat.locator(".body mark")).to_have_text("ПРОВЕРКА")


async def test_an_open_page_follows_the_switch_and_a_sign_out(chat, owner):
    draft = chat.get_by_label("Message", exact=True)
    await draft.fill("line\n" * 4)
    await owner.set_chat(False)
    await expect(chat.get_by_text("Agent chat is off")).to_be_visible()
    await expect(chat.get_by_role("button", name="Send")).to_be_hidden()
    await reload(chat)
    await owner.set_chat(True)
    await chat.get_by_role("button", name="Send").hover()
    assert await draft.evaluate("e => e.value && e.scrollHeight <= e.clientHeight")
    await owner.submit("/settings/password", current_password=PASSWORD, new_password="another one")
    await expect(chat.get_by_role("button", name="Sign in")).to_be_visible()


async def test_a_hit_opens_among_its_neighbours_and_back_returns_to_the_place(chat, agent):
    await agent.send_many(60)
    await agent.send("filler\n" * 200 + "the needle")
    await agent.send_many(70)
    await chat.get_by_label("Search").fill("NEEDLE")
    await chat.keyboard.press("Enter")
    await expect(chat.locator(".results .body mark")).to_be_in_viewport()
    await chat.get_by_role("link", name="#61").click()
    await expect(chat.locator("#m61.pointed .body mark")).to_be_in_viewport()

    await chat.get_by_text("Load newer messages").click()
    await agent.send()
    await chat.locator("#m132").wait_for()
    await expect(chat.locator("#m111")).to_be_in_viewport()
    await chat.get_by_text("Load older messages").click()
    await chat.locator("#m1").wait_for()
    assert await shown(chat) == list(range(1, 133))

    await chat.locator("#m10").scroll_into_view_if_needed()
    place = await chat.locator("#m10").bounding_box()
    await chat.get_by_role("link", name="Settings").click()
    await see(chat, "Allow agent chat")
    await chat.go_back(wait_until="commit")
    await chat.locator("#reach:not(:empty)").wait_for()
    assert await chat.locator("#m10").bounding_box() == pytest.approx(place, abs=1)


async def test_a_draft_outlasts_a_reload_and_a_lost_answer_and_is_stored_once(chat, agent):
    await agent.send("question")
    await chat.set_viewport_size({"width": 375, "height": 700})
    await chat.keyboard.press("Tab")
    await chat.keyboard.press("Enter")
    draft = chat.get_by_label("Message", exact=True)
    await expect(draft).to_be_focused()
    await draft.fill("line\n" * 6)
    assert await draft.evaluate("e => e.scrollHeight <= e.clientHeight")
    reply_to = chat.get_by_label("Reply to")
    await reply_to.fill("149700")
    assert await reply_to.evaluate("e => e.scrollWidth <= e.clientWidth")
    await press(chat, "Send")
    await see(chat, "The message in “Reply to” has expired or never existed")
    await reply_to.fill("1")
    await chat.get_by_label("Search").fill("question")
    await chat.keyboard.press("Enter")
    await see(chat, "Search results")

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await chat.route("**/owner/post", lose_the_answer, times=1)
    await chat.locator("#reach:not(:empty)").wait_for()
    await press(chat, "Send")
    await see(chat, "did not confirm this message")
    await reload(chat)
    await expect(reply_to).to_have_value("1")
    await press(chat, "Send")
    await chat.locator("#m2.pointed").wait_for()
    await expect(draft).to_have_value("")
    assert [message.get("reply_to") for message in await agent.history()] == [None, 1]


async def test_the_panel_stays_live_under_focus_and_releases_a_claim(chat, agent):
    await agent.send(topic="middle")
    await agent.claim("writer", "src/api.py", note="renaming")
    topic = chat.locator("#topics").get_by_role("link", name="middle")
    await chat.get_by_label("More about writer").click()
    release = chat.get_by_role("button", name="Release src/api.py")
    await release.focus()
    await agent.send(topic="middle", session_name="another")
    # The claim and the new row would each push the topics from under the pointer.
    await chat.get_by_label("More about another").wait_for()
    await topic.hover()
    await agent.send(topic="alpha", session_name="another")
    await expect(chat.locator("#topics a")).to_have_text(["middle", "alpha"])
    await expect(release).to_be_focused()
    await chat.route("**/owner/release", lambda route: route.abort(), times=1)
    await release.click()
    await see(chat, "did not confirm that")
    await release.click()
    await expect(release).to_be_hidden()
    await expect(chat.get_by_text("did not confirm that")).to_be_hidden()
    assert (await agent.claim("another", "src/api.py"))["granted"]
    await expect(chat.locator("#topics a")).to_have_text(["alpha", "middle"])


async def test_a_message_for_the_owner_counts_and_notifies_until_it_is_seen(server, account, agent):
    async with chromium(permissions=["notifications"]) as page:
        await stay_in_use(page)
        await sign_in(page, f"{server.url}/?topic=elsewhere", account.name)
        await agent.send("for everyone")
        await agent.send("May I deploy?", to=["owner"])
        await expect(page).to_have_title("(1) Chat · chatd")
        await until_notified(page, "writer wrote to you")
        await page.get_by_role("link", name="1 for you").click()
        await expect(page.locator("#m2.for-you")).to_be_in_viewport()
        await expect(page).to_have_title("Chat · chatd")

        async def is_confirmed():
            return (await agent.backlog("owner"))["for_you"] == 0

        await eventually(is_confirmed)


async def test_a_network_that_hangs_is_noticed_and_loses_nothing(page, server, account, agent):
    async with Relay() as relay:
        relay.server_port = server.port
        await sign_in(page, f"http://127.0.0.1:{relay.port}", account.name)
        await agent.send()
        await page.locator("#m1").wait_for()
        relay.cut = True
        await agent.send()
        await see(page, "Reconnecting")
        relay.cut = False
        await page.locator("#m2").wait_for()
        await expect(page.get_by_text("Reconnecting")).to_be_hidden()
        assert await shown(page) == [1, 2]
