"""The owner's sign-in in real Chromium: beside other ports, in several tabs and behind TLS."""

import ssl
import subprocess

import pytest
from aiohttp import web
from playwright.async_api import expect
from yarl import URL

from chatd.auth import connections
from tests.support.browser import chromium, enter_password, press, see, sign_in, visit
from tests.support.owners import DEVICE_GRANT, PASSWORD, OAuthClient, new_account
from tests.support.processes import eventually, program
from tests.support.relay import Relay


@pytest.fixture
async def page():
    async with chromium() as opened:
        yield opened


@pytest.fixture
async def other_port(aiohttp_server):
    """A development server beside chatd, which keeps all that it is sent."""
    received = []

    async def answer(request):
        received.append((request.raw_path, dict(request.headers)))
        return web.Response(text="Another port", content_type="text/html")

    app = web.Application()
    app.router.add_get("/{any:.*}", answer)
    running = await aiohttp_server(app)
    running.url, running.received = str(running.make_url("")), received
    return running


async def home_of(page):
    return await page.locator("html").get_attribute("data-home")


@pytest.mark.parametrize("script", [True, False], ids=["script", "no script"])
async def test_what_another_port_receives_opens_nothing(
    server, account, agent, oauth, other_port, http, script
):
    await agent.send(f"Look at [my work]({other_port.url}/linked)")
    async with chromium(java_script_enabled=script) as page:
        callback = f"{other_port.url}/callback"
        await sign_in(page, server.url + oauth.link(redirect_uri=callback), account.name)
        home = await home_of(page)
        await press(page, "Allow")
        await see(page, "Another port")
        await page.goto(f"{server.url}{home}/")
        assert (home in page.url) != script
        async with page.context.expect_page() as opened:
            await page.get_by_role("link", name="my work").click()
        await see(await opened.value, "Another port")
        paths = ["/", "/in", "/in/", "/login", "/settings", "/oauth/authorize", "/owner/post"]
        for path in paths:
            await page.goto(other_port.url + path)

    assert {"/callback", "/linked", *paths} <= {URL(path).path for path, _ in other_port.received}
    assert home.removeprefix("/in/") not in str(other_port.received)
    for received_path, headers in other_port.received:
        assert "Cookie" not in headers
        replayed = {**headers, "Host": URL(server.url).authority}
        for path in (received_path, "/settings", f"{home}/settings"):
            async with http.get(server.url + path, headers=replayed) as response:
                assert "Sign out" not in await response.text()
    code = URL(other_port.received[0][0]).query["code"]
    without_verifier = await oauth.redeem(code, redirect_uri=callback, code_verifier="x" * 43)
    assert without_verifier.error == (400, "invalid_grant")


async def test_cookies_that_another_port_sets_do_not_change_who_is_signed_in(
    page, server, account, other_port, visitor, db
):
    other = await (await visitor()).sign_in((await new_account(db)).name)
    [cookie] = other.http.cookie_jar
    await sign_in(page, server.url, account.name)
    home = await home_of(page)
    await page.goto(other_port.url)
    for name in (cookie.key, "chatd", "chatd_"):
        await page.evaluate(f"document.cookie = '{name}={cookie.value}; path=/'")
    await visit(page, f"{server.url}{other.home}/settings")
    await see(page, account.name)
    assert await home_of(page) == home


async def test_a_request_outlasts_setup_and_a_sign_out_and_other_tabs_follow(
    page, serve, postgres, http, other_port
):
    server = await serve(database_url=postgres.new_database())
    link = (await eventually(lambda: server.log.partition("account at ")[2])).split()[0]
    oauth = OAuthClient(http, server.url)
    await oauth.register(grant_types=["authorization_code", DEVICE_GRANT])
    grant = (await oauth.post("device_authorization", data={"client_id": oauth.id})).json
    device = await page.context.new_page()
    await device.goto(grant["verification_uri_complete"])
    await page.goto(server.url + oauth.link(redirect_uri=f"{other_port.url}/callback"))
    await see(page, "There is no account yet")

    await page.goto(link)
    await page.get_by_label("Name").fill("first")
    await page.get_by_label("Password").fill(PASSWORD)
    await page.get_by_label("Type it again").fill(PASSWORD)
    await page.get_by_role("button", name="Create account").dblclick()
    await see(page, "Connect this agent?")
    await press(page, "Sign out")
    await enter_password(page, "first")
    await see(page, "Connect this agent?")

    await see(device, "Connect this device?")
    await press(device, "Allow")
    await see(device, "Device allowed")
    assert (await oauth.token(DEVICE_GRANT, device_code=grant["device_code"])).status == 200
    await see(device, "Device connected")

    await expect(page.locator("html")).to_have_attribute("data-home", await home_of(device))
    await press(page, "Allow")
    await see(page, "Another port")


async def test_a_form_sent_after_the_sign_in_ended_says_that_nothing_changed(
    page, server, account, agent, db
):
    await sign_in(page, f"{server.url}/settings", account.name)
    await db.execute("DELETE FROM sign_ins WHERE account_id = $1", account.id)
    await page.get_by_label("Allow agent chat").click()
    await see(page, "nothing was changed")
    await enter_password(page, account.name)
    await see(page, "nothing was changed")
    await expect(page.get_by_label("Allow agent chat")).to_be_checked()
    assert page.url == f"{server.url}/settings"

    async def end_the_sign_in_first(route):
        await db.execute("DELETE FROM sign_ins WHERE account_id = $1", account.id)
        await route.continue_()

    # Either could otherwise meet the ended sign-in first, and leave the page before the post does.
    polls = "**/owner/{panel,reach}*"
    await page.route(polls, lambda route: route.abort())
    await visit(page, server.url)
    await page.route("**/owner/post", end_the_sign_in_first, times=1)
    await page.get_by_label("Message", exact=True).fill("a thought")
    await press(page, "Send")
    await page.get_by_role("button", name="Sign in").wait_for()
    assert await page.get_by_text("nothing was changed").is_visible()
    await page.unroute(polls)
    await enter_password(page, account.name)
    await see(page, "nothing was changed")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("a thought")
    await press(page, "Send")
    await expect(page.locator("#m1")).to_contain_text("a thought")
    assert await page.get_by_text("nothing was changed").is_hidden()


async def test_back_and_reload_show_the_stored_state(page, server, account, oauth, other_port, db):
    await sign_in(page, f"{server.url}/settings", account.name)
    switch = page.get_by_label("Allow agent chat")
    for state in ("Agent chat is off", "Agent chat is on"):
        await switch.click()
        await see(page, state)
    await page.go_back(wait_until="commit")
    await expect(switch).to_be_checked()
    await expect(page.get_by_role("status")).to_have_count(0)

    await page.get_by_label("Label for a new static token").fill("ci")
    await page.get_by_role("button", name="Create token").dblclick()
    await see(page, "Copy your new token now")
    await page.reload(wait_until="commit")
    await switch.wait_for()
    await expect(page.get_by_role("status")).to_have_count(0)
    await switch.click()
    await see(page, "Agent chat is off")

    callback = f"{other_port.url}/callback"
    await visit(page, server.url + oauth.link(redirect_uri=callback))
    await see(page, "Agent chat is off. You can allow this now")
    await page.get_by_label("Label for this connection").fill("Reviewer")
    await press(page, "Allow")
    await see(page, "Another port")
    await oauth.redeem(URL(page.url).query["code"], redirect_uri=callback)
    await page.go_back(wait_until="commit")
    await see(page, "it is connected as Reviewer")
    await press(page, "Revoke it")
    await see(page, "The connection that you allowed is revoked")
    assert [each.label for each in await connections.of_account(db, account.id)] == ["ci"]


async def test_the_pages_work_behind_tls(serve, folder, account, agent):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)

    async with Relay(tls) as relay:
        url = f"https://localhost:{relay.port}"
        relay.server_port = (await serve(public_url=url)).port
        async with chromium(ignore_https_errors=True) as page:
            await sign_in(page, url, account.name)
            [cookie] = await page.context.cookies()
            assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (
                True,
                True,
                "Strict",
            )
            await agent.send("live")
            await page.locator("#m1").wait_for()
            await page.get_by_label("Message", exact=True).fill("and back")
            await press(page, "Send")
            await page.locator("#m2").wait_for()
            await visit(page, f"{url}/settings")
            await page.get_by_label("Allow agent chat").click()
            await see(page, "Agent chat is off")
            await press(page, "Sign out")
            await page.get_by_role("button", name="Sign in").wait_for()
            assert await page.context.cookies() == []


async def test_a_chat_tab_follows_the_sign_in_of_another_tab(page, server, account, agent, db):
    await agent.send("for the first account")
    await sign_in(page, server.url, account.name)
    replaced = await home_of(page)
    draft = page.get_by_label("Message", exact=True)
    await draft.fill("half a thought")

    async def sign_in_over_it(name):
        """From a sign-in page that has not heard of the present sign-in."""
        tab = await page.context.new_page()
        await tab.route("**/signin.js", lambda route: route.fulfill(body=""), times=1)
        await sign_in(tab, f"{server.url}/login", name)
        return tab

    async def has_ended():
        return (await page.request.get(f"{server.url}{replaced}/owner/panel")).status == 401

    await sign_in_over_it((await new_account(db)).name)
    await see(page, "No messages yet")
    await expect(draft).to_have_value("")
    await eventually(has_ended)

    other_tab = await sign_in_over_it(account.name)
    await see(page, "for the first account")
    await expect(draft).to_have_value("half a thought")
    await press(page, "Send")
    await page.locator("#m2.owner").wait_for()

    await press(other_tab, "Sign out")
    await page.get_by_role("button", name="Sign in").wait_for()
