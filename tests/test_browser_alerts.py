"""Alerts in real Chromium: the tab's count, its notifications, and the service worker."""

import json

import pytest
from playwright.async_api import expect

from tests.support.browser import chromium, press, see, sign_in, stay_in_use, visit
from tests.support.notifications import until_notified
from tests.support.processes import eventually
from tests.support.push import Device

# Chromium would ask Google for a subscription. This gives it one of the test's own.
SUBSCRIBE_TO = """if (window.PushManager) {
    const { endpoint, ...keys } = FORM;
    const subscription = {
        endpoint,
        toJSON: () => ({ endpoint, keys }),
        unsubscribe: async () => localStorage.removeItem("subscribedWith"),
    };
    PushManager.prototype.getSubscription = async () => localStorage.subscribedWith && subscription;
    PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
        localStorage.subscribedWith = applicationServerKey;
        return subscription;
    };
}"""


@pytest.fixture
async def page():
    async with chromium(permissions=["notifications"]) as opened:
        yield opened


@pytest.fixture
async def elsewhere(page, server, account):
    """A tab in which no message is in view."""
    await stay_in_use(page)
    await sign_in(page, f"{server.url}/?topic=elsewhere", account.name)
    return page


async def test_an_answered_message_stops_counting_everywhere_and_its_notification_closes(
    elsewhere, server, agent
):
    await agent.send("May I deploy?", "api", to=["owner"], topic="ops")
    await agent.send("Which logo?", "web", to=["owner"], topic="design")
    await expect(elsewhere).to_have_title("(2) Chat · chatd")
    answering = await elsewhere.context.new_page()
    await visit(answering, f"{server.url}/?topic=design")
    await answering.locator("#m2").get_by_role("link", name="Reply").click()
    await answering.get_by_label("Message", exact=True).fill("The blue one.")
    await press(answering, "Send")
    await answering.locator("#m3").wait_for()
    await expect(elsewhere).to_have_title("(1) Chat · chatd")
    await until_notified(elsewhere, "api wrote to you")
    await visit(answering, f"{server.url}/?topic=elsewhere")
    assert await answering.title() == "(1) Chat · chatd"

    await answering.get_by_role("link", name="1 for you").click()
    await expect(answering.locator("#m1.for-you")).to_be_in_viewport()
    await expect(elsewhere).to_have_title("Chat · chatd")
    await until_notified(elsewhere)


async def test_messages_that_arrive_together_are_each_announced(elsewhere, agent):
    await elsewhere.context.set_offline(True)
    await agent.send("a secret", "api", to=["owner"])
    await agent.send("a secret", "web", to=["owner"])
    await elsewhere.context.set_offline(False)
    await until_notified(elsewhere, "api wrote to you", "web wrote to you")
    # What a click on one runs. Only a real click may also raise the window.
    [worker] = elsewhere.context.service_workers
    await worker.evaluate("open('/?at=2').catch(() => {})")
    await expect(elsewhere.locator("#m2.pointed")).to_be_in_viewport()
    await until_notified(elsewhere)


async def test_a_tab_whose_network_failed_as_it_loaded_still_gets_news(
    page, server, account, agent
):
    await stay_in_use(page)
    refused = []

    async def refuse(route):
        await route.abort()
        refused.append(route)

    await page.context.route("**/ticker.js", refuse, times=1)
    async with page.expect_response("**/panel*"):
        await sign_in(page, f"{server.url}/?topic=elsewhere", account.name)
    await eventually(lambda: refused)
    await agent.send(to=["owner"])
    await expect(page).to_have_title("(1) Chat · chatd")


async def test_a_message_is_announced_however_many_are_unseen(page, server, account, agent):
    await agent.send(to=["owner"], topic="oldest")
    await agent.send_many(101, to=["owner"])
    await sign_in(page, f"{server.url}/?topic=elsewhere", account.name)
    await agent.send(session_name="late", to=["owner"])
    await until_notified(page, "late wrote to you")
    await expect(page).to_have_title("(100+) Chat · chatd")

    await see(page, "100+ for you")
    await press(page, "Mark as seen")
    await expect(page).to_have_title("Chat · chatd")


async def test_a_message_is_for_the_owner_whoever_else_it_is_for(
    page, server, account, agent, owner
):
    await owner.submit("/owner/post", body="Who has the schema?")
    await sign_in(page, server.url, account.name)
    await agent.send(to=["all", "@Owner"])
    await agent.send(to=["web"], reply_to=1)
    await agent.send(to=["all"], reply_to=1)
    await agent.send(to=["all"])
    await agent.send(to=["web"], reply_to=2)
    for _ in ("live", "rendered with the page"):
        await page.locator("#m6").wait_for()
        assert await page.locator(".for-you .number").all_inner_texts() == ["#2", "#3", "#4"]
        await visit(page, server.url)


async def test_a_stuck_session_is_announced_until_it_goes_on(elsewhere, keepers, db):
    api = await keepers.start("shop/api")
    await api.report(state="blocked", reason="user")
    await see(elsewhere, "Waiting for you")
    await db.execute(
        "UPDATE hooked_sessions SET since = since - interval '1 minute' WHERE holder = $1",
        api.holder,
    )
    await until_notified(elsewhere, "api is waiting for you")
    await expect(elsewhere).to_have_title("(1) Chat · chatd")
    await api.report(state="working")
    await until_notified(elsewhere)
    await expect(elsewhere).to_have_title("Chat · chatd")


async def test_a_push_reaches_the_service_worker_with_no_tab_open(page, pushing):
    site = await pushing()
    device = site.service.device()
    await page.context.add_init_script(SUBSCRIBE_TO.replace("FORM", json.dumps(device.form)))
    await sign_in(page, site.server.url, site.account.name)
    await press(page, "Turn on notifications")
    await eventually(lambda: site.db.fetch("SELECT FROM push_subscriptions"))
    await page.goto("about:blank")

    # Chromium's link to its own push service is the one step that is played.
    devtools, registrations = await page.context.new_cdp_session(page), []
    devtools.on(
        "ServiceWorker.workerRegistrationUpdated",
        lambda e: registrations.extend(e["registrations"]),
    )
    await devtools.send("ServiceWorker.enable")
    await eventually(lambda: registrations)
    target = {"origin": site.server.url, "registrationId": registrations[0]["registrationId"]}
    device.answering.clear()
    for number in range(8):
        await site.agent.send("a secret", f"agent-{number}", to=["owner"])
        await device.told(1)
    device.answering.set()
    await device.told(2)
    for push in device.pushes:
        await devtools.send("ServiceWorker.deliverPushMessage", target | {"data": push.text})
    await page.goto(f"{site.server.url}/healthz")
    texts = [f"agent-{number} wrote to you" for number in (0, 3, 4, 5, 6, 7)]
    await until_notified(page, "2 more alerts", *texts)
    assert await page.evaluate("localStorage.subscribedWith") == device.pushes[0].key

    # The service ends the subscription, and the next visit makes another.
    device.answers = [410]
    await site.agent.send(to=["owner"])
    await eventually(lambda: "ended by its service" in site.server.log)
    await visit(page, f"{site.server.url}/?topic=elsewhere")
    await eventually(lambda: site.db.fetch("SELECT FROM push_subscriptions"))
    await press(page, "Mark as seen")
    await until_notified(page)
    await press(page, "Turn off notifications")
    await see(page, "Turn on notifications")
    assert not await site.db.fetch("SELECT FROM push_subscriptions")


async def test_a_browser_whose_service_is_refused_is_told_so_and_its_tab_still_notifies(
    page, server, account, agent
):
    form = Device("https://127.0.0.1:1/push").form
    await page.context.add_init_script(SUBSCRIBE_TO.replace("FORM", json.dumps(form)))
    await sign_in(page, f"{server.url}/?topic=elsewhere", account.name)
    await page.evaluate("() => { Notification.requestPermission = async () => 'denied' }")
    await press(page, "Turn on notifications")
    await see(page, "This browser has not allowed them")
    await visit(page, f"{server.url}/?topic=elsewhere")
    await press(page, "Turn on notifications")
    await see(page, "Only an open tab will notify you. '127.0.0.1:1' is not the https push service")
    await agent.send(to=["owner"])
    await until_notified(page, "writer wrote to you")


async def test_closing_old_notifications_loses_none_that_is_being_shown(elsewhere):
    script = """async (tags) => {
        const { announce, closeAllBut } = await import("/static/notifications.js");
        const alerts = tags.map((tag) => ({ tag, text: tag }));
        for (const alert of alerts) {
            await announce([alert]);
            for (let n = 0; n < 10; n++) await closeAllBut(alerts, 0);
        }
    }"""
    # Otherwise the page would close them, since the server knows of none.
    await elsewhere.route("**/owner/panel*", lambda route: route.abort())
    tags = [f"alert {number}" for number in range(15)]
    await elsewhere.evaluate(script, tags)
    await until_notified(elsewhere, *tags)
