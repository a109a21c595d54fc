"""Settings, signing in and allowing a client tell the truth, in Chromium."""

import asyncio

import pytest
from aiohttp import web
from playwright.async_api import expect
from yarl import URL

from chatd.auth import connections
from chatd.auth.connections import id_for
from tests.support.browser import chromium, enter_password, press, see, sign_in, visit
from tests.support.owners import PASSWORD, new_agent
from tests.support.processes import eventually


@pytest.fixture
async def page():
    async with chromium() as opened:
        yield opened


@pytest.fixture
async def settings(page, server, account):
    await sign_in(page, f"{server.url}/settings", account.name)
    return page


@pytest.fixture
async def callback(aiohttp_server):
    async def answer(request):
        return web.Response(text="You may close this window.")

    app = web.Application()
    app.router.add_get("/callback", answer)
    return str((await aiohttp_server(app)).make_url("/callback"))


async def test_a_password_that_stays_is_not_called_changed(settings, owner):
    for current, refusal in [("wrong", "not your current password"), (PASSWORD, "Choose another")]:
        await settings.get_by_label("Current password").fill(current)
        await settings.get_by_label("New password").fill(PASSWORD)
        await settings.get_by_label("Type it again").fill(PASSWORD)
        await press(settings, "Change password")
        await see(settings, refusal)
    assert (await owner.get("/settings")).status == 200


async def test_the_switch_acts_at_once_and_every_tab_shows_it(settings, server, agent):
    other = await settings.context.new_page()
    await visit(other, f"{server.url}/settings")
    await settings.get_by_label("Allow agent chat").click()
    await see(settings, "Agent chat is off")
    assert (await agent.read())["error"] == "account_chat_disabled"
    await expect(other.get_by_label("Allow agent chat")).not_to_be_checked()
    await other.get_by_label("Allow agent chat").click()
    await expect(settings.get_by_label("Allow agent chat")).to_be_checked()
    await expect(settings.get_by_text("Agent chat is off")).to_be_hidden()
    assert await agent.send() == 1


async def test_a_poll_that_began_during_a_press_does_not_undo_it(settings):
    presses, polls = asyncio.Queue(), asyncio.Queue()
    await settings.route("**/settings/chat", lambda route: presses.put_nowait(route))
    switch = settings.get_by_label("Allow agent chat")
    await switch.click()
    await settings.route("**/owner/settings", lambda route: polls.put_nowait(route))
    poll = await polls.get()
    before = await poll.fetch()
    await (await presses.get()).continue_()
    await expect(switch).not_to_be_checked()
    await poll.fulfill(response=before)
    await polls.get()
    assert not await switch.is_checked()


async def test_a_sign_in_tab_helps_after_a_wrong_password_and_follows_another_tab(
    page, server, account
):
    await page.goto(f"{server.url}/settings")
    await page.get_by_label("Name").fill(account.name)
    await page.get_by_label("Password").fill("wrong")
    await press(page, "Sign in")
    await see(page, "is wrong")
    await expect(page.get_by_label("Password")).to_be_focused()
    await see(page, "chatd account passwd")
    await sign_in(await page.context.new_page(), server.url, account.name)
    await see(page, "Allow agent chat")


async def test_other_tabs_follow_the_setup_and_back_leads_to_the_chat(page, serve, postgres):
    server = await serve(database_url=postgres.new_database())
    link = (await eventually(lambda: server.log.partition("account at ")[2])).split()[0]
    others = [await page.context.new_page() for _ in range(2)]
    for tab, address in zip([page, *others], [link, link, server.url], strict=True):
        await tab.goto(address)
    await page.get_by_label("Name").fill("first")
    for again, outcome in [("a slip", "differ"), (PASSWORD, "Allow agent chat")]:
        await page.get_by_label("Password").fill(PASSWORD)
        await page.get_by_label("Type it again").fill(again)
        await press(page, "Create account")
        await see(page, outcome)
        if again != PASSWORD:
            await expect(page.get_by_label("Password")).to_be_focused()
    for tab in others:
        await see(tab, "No messages yet")
    await page.go_back(wait_until="commit")
    await see(page, "No messages yet")


async def test_a_request_makes_one_connection_however_often_it_is_allowed(
    settings, server, oauth, callback, db, account
):
    async def allow(tab):
        await press(tab, "Allow")
        await see(tab, "You may close this window")
        return URL(tab.url).query["code"]

    stale = await settings.context.new_page()
    # It would otherwise soon show the decision in place of its buttons.
    await stale.route("**/deciding.js", lambda route: route.fulfill(body=""), times=1)
    for tab in (settings, stale):
        await visit(tab, server.url + oauth.link(redirect_uri=callback))
    codes = [await allow(settings)]
    await settings.go_back(wait_until="commit")
    codes.append(await allow(settings))
    statuses = [(await oauth.redeem(code, redirect_uri=callback)).status for code in codes]
    assert statuses == [400, 200]

    await settings.go_back(wait_until="commit")
    await press(stale, "Allow")
    for tab in (settings, stale):
        await see(tab, "it is connected as Test client")
        await expect(tab.get_by_role("button", name="Allow")).to_have_count(0)
    assert len(await connections.of_account(db, account.id)) == 1


async def test_clearing_local_storage_signs_out_and_no_form_acts(settings, account, agent, db):
    async def is_signed_out():
        return not await db.fetchval("SELECT true FROM sign_ins WHERE account_id = $1", account.id)

    await settings.evaluate("localStorage.clear()")
    await settings.get_by_label("Label for a new static token").fill("unseen")
    await press(settings, "Create token")
    await see(settings, "nothing was changed")
    await eventually(is_signed_out)
    assert [each.label for each in await connections.of_account(db, account.id)] == ["test"]

    await enter_password(settings, account.name)
    await settings.evaluate("localStorage.clear()")
    await settings.reload(wait_until="commit")
    await eventually(is_signed_out)


async def test_connections_with_one_label_can_be_told_apart(page, http, db, server, account, oauth):
    used, _ = [await new_agent(http, db, server, account, label="Test client") for _ in range(2)]
    await used.send(session_name="shop")
    await sign_in(page, f"{server.url}/settings", account.name)
    await page.get_by_role("button", name=f"Revoke Test client, {id_for(used.token)}").click()
    for detail in ("2 connections have this label", "oldest", "static token", "Last used", "shop"):
        await expect(page.locator(".card")).to_contain_text(detail)
    await visit(page, server.url + oauth.link())
    await expect(page.get_by_label("Label for this connection")).to_have_value("Test client 2")


async def test_the_switch_says_when_it_can_no_longer_follow(settings, db, account):
    await db.execute("DELETE FROM sign_ins WHERE account_id = $1", account.id)
    await see(settings, "You are signed out, so this page may be out of date")
