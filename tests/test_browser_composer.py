"""Writing to agents, in Chromium."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.browser import chromium, press, see, sign_in


@pytest.fixture
async def chat(server, account):
    async with chromium() as page:
        await sign_in(page, server.url, account.name)
        yield page


async def write(page, text, *, send=True):
    await page.locator("#body").focus()
    await page.keyboard.type(text)
    if send:
        await page.keyboard.press("Control+Enter")


async def hold_posts(page):
    """Each post waits in the queue that is returned, until the test lets it go."""
    held = asyncio.Queue()
    await page.route("**/owner/post", lambda route: held.put_nowait(route))
    return held


async def posts(agent):
    return [each for each in await agent.history() if each.get("from_owner")]


async def test_a_reply_does_not_go_to_the_last_posts_names(chat, agent):
    await agent.send("May I deploy?", session_name="web")
    for seq, choose_parent in [
        (2, chat.locator("#m1").get_by_role("link", name="Reply").click),
        (4, lambda: chat.get_by_label("Reply to").fill("1")),
    ]:
        await chat.locator("[name=to]").fill("api")
        await write(chat, "Wait")
        await chat.locator(f"#m{seq}").wait_for()
        await write(chat, "Yes", send=False)
        await choose_parent()
        await press(chat, "Send")
        await chat.locator(f"#m{seq + 1}").wait_for()
    sent = [(each.get("to"), each.get("reply_to")) for each in await posts(agent)]
    assert sent == [(["api"], None), (None, 1)] * 2


async def test_what_is_typed_during_a_send_is_the_next_message(chat, agent):
    held = await hold_posts(chat)
    await write(chat, "one")
    await write(chat, "two")
    await write(chat, "three", send=False)
    await expect(chat.locator("#body")).to_have_value("three")
    await see(chat, "Sending")
    for _ in range(2):
        await (await held.get()).continue_()
    await expect(chat.get_by_text("Sending")).to_have_count(0)
    await expect(chat.locator("#body")).to_have_value("three")
    assert [each["body"] for each in await posts(agent)] == ["one", "two"]


async def test_a_send_that_fails_under_newer_text_is_kept_and_stored_once_in_order(chat, agent):
    held = await hold_posts(chat)
    await write(chat, "one")
    await write(chat, "two", send=False)
    route = await held.get()
    await route.fetch()
    await route.abort()
    await see(chat, "did not confirm")
    await expect(chat.locator("#body")).to_have_value("two")
    await chat.unroute("**/owner/post")
    await chat.reload(wait_until="commit")
    await expect(chat.locator("#outbox")).to_contain_text("one")
    await write(chat, "")
    await expect(chat.locator("#outbox")).to_be_hidden()
    assert [each["body"] for each in await posts(agent)] == ["one", "two"]


async def test_a_refused_post_returns_to_the_box_and_keeps_its_turn(chat, agent):
    held = await hold_posts(chat)
    topic = chat.get_by_label("Topic")
    await topic.fill("No Good")
    await write(chat, "one")
    await topic.fill("")
    await write(chat, "two")
    await (await held.get()).continue_()
    await see(chat, "is not valid")
    await expect(chat.locator("#body")).to_have_value("one")
    await chat.unroute("**/owner/post")
    await topic.fill("good")
    await write(chat, "")
    await chat.locator("#m2").wait_for()
    sent = [(each["body"], each["topic"]) for each in await posts(agent)]
    assert sent == [("one", "good"), ("two", "general")]


async def test_a_name_with_a_comma_or_a_quote_can_be_addressed(chat, agent):
    names = ["api, the new one", '"web"', "docs"]
    for name in names:
        await agent.send(session_name=name)
    for name in [*names, names[0]]:
        await chat.locator("#panel").get_by_role("button", name=name, exact=True).click()
    await write(chat, "Hello")
    await chat.locator("#m4").wait_for()
    assert [each["to"] for each in await posts(agent)] == [names]
    await expect(chat.locator("#m4 .to")).to_contain_text('to "api, the new one", ')


async def test_an_error_goes_with_its_cause(chat, owner, agent):
    problem = chat.locator("#problem")
    await chat.get_by_label("Topic").fill("No Good")
    await write(chat, "Hello")
    await expect(problem).to_contain_text("is not valid")
    await chat.get_by_label("Topic").fill("good")
    await expect(problem).to_be_hidden()

    held = await hold_posts(chat)
    await write(chat, "")
    await owner.set_chat(False)
    await expect(chat.locator("#off")).to_be_visible()
    await (await held.get()).continue_()
    await expect(problem).to_contain_text("Agent chat is off")
    await owner.set_chat(True)
    await expect(problem).to_be_hidden()

    await agent.send_many(60)
    await chat.reload(wait_until="commit")
    await chat.locator("#reach:not(:empty)").wait_for()
    await chat.route("**/owner/**", lambda route: route.abort())
    await see(chat, "Reconnecting")
    await chat.get_by_text("Load older messages").click()
    await expect(problem).to_contain_text("did not load")
    await chat.unroute("**/owner/**")
    await expect(problem).to_be_hidden()


async def test_a_send_that_a_reload_interrupts_is_finished_and_stored_once(chat, agent):
    held = await hold_posts(chat)
    await write(chat, "Deploy")
    await (await held.get()).fetch()
    await chat.reload()
    await (await asyncio.wait_for(held.get(), 30)).continue_()
    await expect(chat.locator("#outbox")).to_have_text("")
    await expect(chat.locator("#body")).to_have_value("")
    assert [each["body"] for each in await posts(agent)] == ["Deploy"]


async def follow(page, link):
    async with page.expect_navigation():
        await link.click()
    await page.locator("#reach:not(:empty)").wait_for()


async def test_a_reply_outlasts_a_look_at_its_context_and_a_thread_makes_one(chat, agent):
    await agent.send("May I deploy?", session_name="web")
    await chat.locator("#m1").get_by_role("link", name="Reply").click()
    await follow(chat, chat.locator("#m1 .number"))
    await write(chat, "Yes")
    await chat.locator("#m2").wait_for()
    await write(chat, "And soon", send=False)
    await follow(chat, chat.locator("#m1 [data-replies]"))
    await write(chat, "")
    await chat.locator("#m3").wait_for()
    assert [each.get("reply_to") for each in await posts(agent)] == [1, 1]


async def test_a_click_replaces_the_last_posts_names_and_enter_in_to_sends_nothing(chat, agent):
    await agent.send(session_name="helper")
    await chat.locator("[name=to]").fill("bot")
    await write(chat, "One")
    await chat.locator("#panel").get_by_role("button", name="helper", exact=True).click()
    await write(chat, "Two")
    await write(chat, "Three", send=False)
    await chat.locator("[name=to]").fill("he")
    await chat.keyboard.press("Enter")
    await expect(chat.locator("#body")).to_be_focused()
    await expect(chat.locator("#body")).to_have_value("Three")
    await chat.locator("#m3").wait_for()
    assert [each["to"] for each in await posts(agent)] == [["bot"], ["helper"]]


async def test_a_draft_takes_the_topic_of_the_view(chat, agent):
    for topic in ("ops", "design"):
        await agent.send(topic=topic)
    await follow(chat, chat.locator("#topics").get_by_role("link", name="ops"))
    await write(chat, "Blue", send=False)
    await follow(chat, chat.locator("#topics").get_by_role("link", name="design"))
    await write(chat, "")
    await chat.locator("#m3").wait_for()
    assert [each["topic"] for each in await posts(agent)] == ["design"]


async def test_a_tab_that_is_sending_asks_before_it_closes(chat):
    await hold_posts(chat)
    await write(chat, "Deploy")
    await see(chat, "Sending")
    async with chat.expect_event("dialog") as asked:
        await chat.close(run_before_unload=True)
    await (await asked.value).dismiss()
    assert not chat.is_closed()


async def test_a_reply_that_was_pressed_in_a_thread_goes_to_no_other(chat, agent):
    await agent.send("May I run the tests?", "web", to=["owner"])
    await agent.send("May I drop the database?", "api", to=["owner"])
    await follow(chat, chat.locator("#m1 [data-replies]"))
    await chat.locator("#m1").get_by_role("link", name="Reply", exact=True).click()
    await follow(chat, chat.locator("#m1 .number"))
    await write(chat, "Yes", send=False)
    await follow(chat, chat.locator("#m2 [data-replies]"))
    await write(chat, "")
    await chat.locator("#m3").wait_for()
    assert [(post["reply_to"], post.get("to")) for post in await posts(agent)] == [(1, None)]


async def test_a_draft_leaves_its_project_with_the_view(chat, agent, keepers):
    api, blog = await keepers.start("shop/api"), await keepers.start("blog/posts")
    await agent.send("Use Postgres.", "api", to="nobody")
    await follow(chat, chat.locator("#m1").get_by_role("link", name="acme/shop"))
    await write(chat, "Everyone", send=False)
    await follow(chat, chat.get_by_role("link", name="Show all"))
    await chat.locator("#body").fill("")
    await write(chat, "Stop")
    await chat.locator("#m2").wait_for()
    assert (await api.told(), await blog.told()) == (["Stop"], ["Stop"])


async def test_leaving_for_a_page_that_cannot_send_a_waiting_post_asks_first(chat):
    await hold_posts(chat)
    await write(chat, "Deploy")
    await see(chat, "Sending")
    chat.on("dialog", lambda dialog: dialog.dismiss())
    async with chat.expect_event("dialog") as asked:
        await chat.get_by_role("link", name="Settings").first.click()
    assert (await asked.value).type == "beforeunload"
