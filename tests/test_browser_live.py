"""The chat page stays live or says that it is not, in Chromium, on a desktop and on a phone."""

import pytest
from playwright.async_api import expect

from tests.support.browser import chromium, press, see, sign_in, stay_in_use, visit

PHONES = [(360, 640), (640, 360), (844, 390), (360, 300)]
TABLE = "File|What changed|State\n-|-|-\nsrc/shop/api/routes.py|" + "a few words " * 8 + "|全部完成"


@pytest.fixture
async def chat(server, account):
    async with chromium() as page:
        await sign_in(page, server.url, account.name)
        yield page


async def test_the_page_says_when_only_its_stream_is_held_or_refused(chat, server, agent):
    tabs = {
        chat: lambda route: None,
        await chat.context.new_page(): lambda r: r.fulfill(status=429),
    }
    for tab, obstruct in tabs.items():
        await tab.route("**/owner/stream*", obstruct)
        await visit(tab, server.url)
    for tab in tabs:
        await see(tab, "New messages are not getting through")
        await tab.unroute("**/owner/stream*", tabs[tab])
    await agent.send()
    for tab in tabs:
        await tab.locator("#m1").wait_for()
        await expect(tab.get_by_text("New messages are not getting through")).to_be_hidden()


async def test_far_above_the_end_there_is_a_sign_of_new_messages(chat, server, agent):
    await agent.send_many(70, topic="old")
    await visit(chat, f"{server.url}/?topic=old&at=1")
    async with chat.expect_response("**/owner/stretch*") as looked:
        await agent.send(topic="elsewhere")
    await (await looked.value).finished()
    await expect(chat.locator("#topics")).to_contain_text("elsewhere")
    assert await chat.locator("#newest").is_hidden()
    await agent.send(topic="old")
    await press(chat, "New messages")
    await expect(chat.locator("#m72")).to_be_in_viewport()
    await expect(chat.get_by_role("heading", level=1)).to_have_text("old")


@pytest.mark.parametrize("start", ["query=question", "thread=1"])
async def test_a_reload_keeps_the_live_end(chat, server, agent, start):
    await agent.send("question")
    await visit(chat, f"{server.url}/?{start}")
    await chat.locator("#body").fill("answer")
    await press(chat, "Send")
    await chat.locator("#m2").wait_for()
    await agent.send_many(60, reply_to=1)
    await expect(chat.locator("#m62")).to_be_in_viewport()
    await chat.reload(wait_until="commit")
    await chat.locator("#reach:not(:empty)").wait_for()
    await agent.send(reply_to=1)
    await expect(chat.locator("#m63")).to_be_in_viewport()


async def test_on_a_phone_the_list_and_its_tables_keep_their_room(chat, agent):
    for number in range(12):
        await agent.send(session_name=f"agent-{number}")
    await agent.send(TABLE)
    # Names that call within one moment tie, so any three of the thirteen may be folded away.
    await see(chat, "3 gone")
    await chat.locator("#body").fill("line\n" * 20)
    for width, height in PHONES:
        await chat.set_viewport_size({"width": width, "height": height})
        # Held sideways, an open panel covers the page.
        await chat.locator("#side").evaluate(
            "(side, open) => new Promise(requestAnimationFrame).then(() => side.open = open)",
            width < height,
        )
        assert (await chat.locator("#scroller").bounding_box())["height"] >= height / 3
        assert await chat.locator("html").evaluate("e => e.scrollWidth <= e.clientWidth")
        assert (await chat.locator("tbody tr").bounding_box())["height"] < 130
        await chat.get_by_role("button", name="Send").click(trial=True)


async def test_a_message_is_not_seen_until_both_of_its_ends_have_shown(chat, server, agent):
    await stay_in_use(chat)
    await visit(chat, server.url)
    await chat.set_viewport_size({"width": 360, "height": 640})
    await agent.send("May I drop the table?\n" + "because\n" * 60, to=["owner"])
    await chat.locator("#m1").wait_for()
    await agent.send(session_name="later")
    await expect(chat.locator("#panel")).to_contain_text("later")
    await expect(chat).to_have_title("(1) Chat · chatd")
    await chat.locator("#m1").evaluate("e => e.scrollIntoView()")
    await expect(chat).to_have_title("Chat · chatd")
