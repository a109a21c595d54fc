"""The side panel in real Chromium."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.support.browser import chromium, press, see, sign_in
from tests.support.rosters import add_names


@pytest.fixture
async def page():
    async with chromium() as opened:
        yield opened


async def held(agent):
    return [claim["key"] for claim in (await agent.call("chat_overview"))["claims"]]


async def test_a_double_click_on_release_frees_one_claim(page, server, account, agent):
    await agent.claim("api", "a", "b", "c")
    await sign_in(page, server.url, account.name)
    await page.get_by_label("More about api").click()
    first = page.get_by_role("button", name="Release a")
    await first.click()
    await expect(first).to_be_hidden()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await press(page, "Release c")
    await expect(page.get_by_role("button", name="Release c")).to_be_hidden()
    assert await held(agent) == ["b"]


async def test_a_click_misses_a_claim_that_has_just_moved_under_it(page, server, account, agent):
    await agent.claim("api", "a", "b", "c")
    await sign_in(page, server.url, account.name)
    await page.get_by_label("More about api").click()
    await page.clock.set_fixed_time(datetime.now(UTC))
    first = page.get_by_role("button", name="Release a")
    await first.hover()
    await agent.call("release", session_name="api", keys=["a"])
    await expect(first).to_be_hidden()
    await page.mouse.down()
    await page.mouse.up()
    await press(page, "Release c")
    await expect(page.get_by_role("button", name="Release c")).to_be_hidden()
    assert await held(agent) == ["b"]


async def test_old_sessions_bury_no_live_one_and_can_be_forgotten(
    page, server, account, agent, keepers, db
):
    await add_names(db, account, names=300, claims=0)
    await keepers.start("blog/posts")
    web = await keepers.start("shop/web")
    await sign_in(page, server.url, account.name)
    names = page.locator("#sessions [data-to]")
    await expect(names).to_have_text(["posts", "web"])
    await names.first.hover()
    await web.report(state="blocked", reason="user")
    await expect(names).to_have_text(["web", "posts"])
    await page.clock.set_fixed_time(datetime.now(UTC) + timedelta(hours=3, minutes=30))
    await see(page, "Waiting for you, for 3 h")

    await page.get_by_role("link", name="300 gone").click()
    await page.get_by_role("link", name="Next").focus()
    await page.keyboard.press("Enter")
    await see(page, "Page 2 of 6")
    await expect(page.get_by_role("link", name="Next")).to_be_focused()
    await page.get_by_label("More about old-51").click()
    await page.get_by_label("Forget old-51…").click()
    await agent.send(session_name="posts", to="web")
    await see(page, "1 in its inbox")
    await press(page, "Forget old-51")
    await expect(names.nth(2)).to_have_text("old-52")
    await page.get_by_role("link", name="299 gone").click()
    await expect(names).to_have_count(2)

    await page.set_viewport_size({"width": 375, "height": 700})
    await see(page, "· 1 blocked")
    await page.set_viewport_size({"width": 740, "height": 360})
    await page.get_by_text("Sessions and topics").click()
    await expect(page.get_by_text("Waiting for you")).to_be_in_viewport()
    await names.first.click()
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
