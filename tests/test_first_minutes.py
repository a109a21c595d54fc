"""What a new owner meets on the pages, in Chromium."""

import asyncio

import argon2
import pytest
from playwright.async_api import expect
from yarl import URL

from chatd.auth import connections, passwords
from chatd.client.login import DEVICE_GRANT
from tests.support.browser import chromium, press, see, sign_in, visit
from tests.support.owners import PASSWORD


@pytest.fixture
async def page():
    async with chromium(permissions=["notifications"]) as opened:
        yield opened


async def test_settings_follows_the_connections_and_the_server(page, serve, account, db):
    server = await serve()
    await sign_in(page, server.url, account.name)
    await see(page, "First connect your coding clients")
    await visit(page, f"{server.url}/settings")
    await see(page, "Nothing is connected yet")
    token = await connections.create_static(db, account, "Laptop")
    await see(page, "Laptop")
    other = await page.context.new_page()
    await visit(other, server.url)
    await see(other, "Ask the agent in the api folder")
    await other.close()
    await connections.revoke(db, connections.id_for(token), "by a test")
    await see(page, "Nothing is connected yet")
    await asyncio.to_thread(server.stop)
    await see(page, "The server is not answering")
    await expect(page.get_by_text("Agent chat is on")).to_be_hidden()
    await asyncio.to_thread(server.start)
    await see(page, "Agent chat is on")


async def test_the_switch_keeps_the_focus_and_flips_once(page, server, account, agent):
    await page.set_viewport_size({"width": 320, "height": 600})
    await sign_in(page, f"{server.url}/settings", account.name)
    await page.get_by_role("switch").dblclick(delay=150)
    await see(page, "Agent chat is off")
    await expect(page.get_by_role("switch")).to_be_focused()
    assert (await agent.get("/chat/overview")).status == 403
    await page.get_by_text("Rename").first.click()
    assert (await page.get_by_label("New label").bounding_box())["width"] > 150


async def test_a_second_tab_follows_the_decision(page, server, account, oauth):
    await oauth.register(client_name="laptop", grant_types=[DEVICE_GRANT])
    grant = (await oauth.post("device_authorization", data={"client_id": oauth.id})).json
    await sign_in(page, grant["verification_uri_complete"], account.name)
    second = await page.context.new_page()
    await visit(second, grant["verification_uri_complete"])
    await press(page, "Allow")
    await see(second, "Device allowed")


async def test_deny_on_a_page_from_before_allow_revokes_nothing(owner, oauth):
    asking = await owner.get(link := oauth.link())
    code = (await owner.decide(link)).location.query["code"]
    agent = oauth.agent((await oauth.redeem(code)).json)
    await owner.press(asking, decision="deny")
    assert (await agent.get("/chat/overview")).status == 200


async def test_a_request_that_was_given_up_does_not_greet_a_new_account(page, serve, postgres):
    server = await serve(database_url=postgres.new_database())
    await page.goto(f"{server.url}/device?user_code=BCDF-GHJK", wait_until="commit")
    await see(page, "There is no account yet")
    await page.goto(next(word for word in server.log.split() if "/setup?" in word))
    await page.get_by_label("Name").fill("ana")
    for label in ("Password", "Type it again"):
        await page.get_by_label(label).fill(PASSWORD)
    await press(page, "Create account")
    await see(page, "Your account is ready")
    assert URL(page.url).path == "/settings"
    await visit(page, f"{server.url}/device?user_code=BCDF-GHJX")
    await expect(page.get_by_label("Code")).to_have_value("BCDF-GHJX")


async def test_the_button_for_notifications_does_not_wait_for_a_push_service(page, server, account):
    await page.add_init_script("PushManager.prototype.subscribe = () => new Promise(() => {})")
    await page.clock.install()
    await sign_in(page, server.url, account.name)
    await press(page, "Turn on notifications")
    await see(page, "Turn off notifications")
    await page.clock.fast_forward("00:15")
    await see(page, "The push service did not answer")


@pytest.mark.parametrize("stored", ["ma\u00f1ana!!", "man\u0303ana!!"])
@pytest.mark.parametrize("typed", ["ma\u00f1ana!!", "man\u0303ana!!"])
async def test_a_password_works_in_either_form_whichever_release_hashed_it(stored, typed):
    earlier = argon2.PasswordHasher.from_parameters(argon2.profiles.CHEAPEST).hash(stored)
    for each in (earlier, await passwords.hash_password(stored)):
        assert await passwords.matches(each, typed)
        assert not await passwords.matches(each, "manana!!")
