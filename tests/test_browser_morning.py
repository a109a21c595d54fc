"""The owner comes back to the page after a night, in Chromium."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.browser import chromium, press, see, sign_in, visit
from tests.support.processes import eventually


@pytest.fixture
async def page(server, account):
    async with chromium(viewport={"width": 1280, "height": 720}) as opened:
        await opened.clock.install()
        await sign_in(opened, server.url, account.name)
        yield opened


async def leave(page):
    await page.clock.fast_forward("01:00:00")


async def has_read(page, seq):
    async def is_stored():
        return f'"through":{seq}' in await page.evaluate("Object.values(localStorage).join()")

    await eventually(is_stored)


async def numbers(page):
    return await page.locator(".message .number").all_inner_texts()


async def test_a_tab_that_is_left_in_front_sees_nothing_and_a_question_stays_listed(page, agent):
    await agent.send("Before.")
    await page.locator("#m1").hover()
    await leave(page)
    await agent.send("May I deploy?", "api", to=["owner"])
    await page.locator("#m2").wait_for()
    await asyncio.sleep(3)
    await expect(page).to_have_title("(1) Chat · chatd")

    await page.mouse.move(600, 300, steps=2)
    await expect(page).to_have_title("Chat · chatd")
    await page.get_by_role("link", name="1 for you").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("For you")
    await page.wait_for_load_state()
    assert await numbers(page) == ["#2"]
    await expect(page.locator("#m2 .awaited")).to_contain_text("awaits you")
    await page.locator("#m2").get_by_role("link", name="Reply").click()
    await page.keyboard.type("Yes.")
    await press(page, "Send")
    await expect(page.locator("#m2 .awaited")).to_have_count(0)
    await expect(page.locator("#unseen")).to_be_hidden()


async def test_open_questions_stand_out_and_can_be_dismissed(page, agent, keepers):
    await keepers.start("shop/api")
    await agent.send("Port?", "web", to=["api"], timeout_seconds=0.01)
    await page.locator("#m1").wait_for()
    await agent.send("80.", "api", reply_to=1)
    asking = asyncio.ensure_future(
        agent.call("send_message", session_name="web", body="Host?", to="api", timeout_seconds=60)
    )
    await expect(page.locator("#m3 .awaited")).to_contain_text("awaits api (idle)")
    await expect(page.locator(".awaited")).to_have_count(1)
    await page.locator("#m1").get_by_role("link", name="1 reply").wait_for()
    await page.get_by_role("link", name="Open questions 1").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Open questions")
    await page.wait_for_load_state()
    assert await numbers(page) == ["#3"]
    await leave(page)
    await see(page, "Open for 60 min")
    await press(page, "Dismiss #3")
    assert (await asking)["dismissed"]
    assert (await agent.call("chat_overview"))["questions"] == []


async def test_the_page_marks_where_the_owner_stopped(page, agent):
    await agent.send_many(3)
    await page.locator("#m3").hover()
    await has_read(page, 3)
    await leave(page)
    await agent.send_many(80)
    await page.locator("#m83").wait_for()
    await page.get_by_role("link", name="Go to where you stopped reading").click()
    await expect(page.locator("#m4.first-new.pointed")).to_be_in_viewport()
    await expect(page.locator("#stopped")).to_be_hidden()


async def test_a_project_and_a_sender_have_a_view_and_a_post_stays_in_the_project(
    page, agent, keepers
):
    api, posts = await keepers.start("shop/api"), await keepers.start("blog/posts")
    await agent.send("Keep SQLite.", "posts", to="nobody")
    await agent.send("Use Postgres.", "api", to="nobody")
    await page.locator("#m2").get_by_role("link", name="acme/shop").click()
    await see(page, "Wakes api.")
    await page.locator("#body").fill("Agreed.")
    await press(page, "Send")
    await page.locator("#m3").wait_for()
    await agent.send("More.", "posts", to="nobody")
    await agent.send("More.", "api", to="nobody")
    await page.locator("#m5").wait_for()
    assert await numbers(page) == ["#2", "#3", "#5"]
    assert (await api.told(), await posts.told()) == (["Agreed."], [])
    await page.locator("#m2 .sender").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("From api")
    await page.wait_for_load_state()
    assert await numbers(page) == ["#2", "#5"]


async def test_the_panel_fits_six_sessions_and_says_what_each_is_doing(page, agent, keepers):
    projects = ["acme/shop", "Acme/Shop", "shop", "acme/blog", "acme/blog", "acme/blog"]
    names = ["api", "web", "docs", "posts", "theme", "feed"]
    api, web, *_ = sessions = [
        await keepers.start(name, project=project)
        for name, project in zip(names, projects, strict=True)
    ]
    for each in sessions:
        await agent.claim(each.name, *(f"{each.name}/{number}.py" for number in range(3)))
        await agent.send(session_name="feed", topic=each.name, to="api")
    await api.report(state="working", silent_seconds=600, tellings=7)
    await web.report(state="blocked", reason="error", error="rate_limit")
    waiting = asyncio.ensure_future(agent.claim("docs", "api/1.py", timeout_seconds=60))
    for text in ("Silent for 10 min", "failed (rate_limit)", "Waits for api/1.py, held by api"):
        await see(page, text)
    headings = ["Blocked", "acme/blog", "acme/shop"]
    await expect(page.locator("#sessions h3")).to_have_text(headings)
    assert await page.locator(".sessions").evaluate("e => e.scrollHeight <= e.clientHeight")
    await page.get_by_label("More about api").click()
    await see(page, "Told 7 times this hour")
    await see(page, "Inbox: #1 #2 #3 #4 #5 #6")
    await press(page, "Release api/1.py")
    assert (await waiting)["granted"]
    await expect(page.get_by_text("Waits for")).to_have_count(0)


async def test_older_topics_and_the_first_messages_can_be_reached(page, server, agent):
    for number in range(52):
        await agent.send(topic=f"t{number}")
    await page.get_by_role("link", name="Show 2 older topics").click()
    await expect(page.locator("#topics a")).to_have_count(52)
    await visit(page, f"{server.url}/?before_seq=1")
    await page.get_by_role("link", name="Load newer messages").click()
    await page.locator("#m1").wait_for()


async def test_the_mark_outlasts_another_pause_until_it_has_been_found(page, agent):
    await agent.send_many(3)
    await page.locator("#m3").hover()
    await has_read(page, 3)
    await leave(page)
    await agent.send_many(80)
    # A poll must have told the page of them before the input that stores the mark.
    await expect(page.locator("#stopped")).to_be_visible()
    await page.locator("#m83").hover()
    await has_read(page, 83)
    await expect(page.locator("#stopped")).to_be_visible()
    await leave(page)
    await agent.send("One more.")
    await page.locator("#m84 .number").hover()
    await has_read(page, 84)
    await expect(page.locator("#stopped a")).to_have_attribute("href", "/?at=4")
