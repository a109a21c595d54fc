"""Web Push, against a service on loopback. That a push did not come is shown by the next one."""

import json
import time

import pytest

from chatd.db.pool import Database
from chatd.errors import InvalidArgument
from chatd.push import protocol
from chatd.push.protocol import Subscription, decode, encode
from tests.support.keepers import Keepers
from tests.support.owners import PASSWORD, new_agent
from tests.support.processes import eventually
from tests.support.push import TIMERS, Device
from tests.support.web_proxy import WebProxy


async def status(owner):
    return json.loads((await owner.get("/owner/push")).text)


async def subscribed(site):
    owner = await site.browser()
    return owner, await site.service.device().subscribe(owner)


async def until_recorded(site):
    """Until every subscription has been told of the latest message."""
    sql = "SELECT bool_and(told_through = (SELECT max(seq) FROM messages)) FROM push_subscriptions"
    await eventually(lambda: site.db.fetchval(sql))


def test_encryption_gives_the_example_of_rfc_8291():
    browser = Subscription(
        "",
        decode(
            "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4"
        ),
        decode("BTBZMqHH6r4Tts7J_aSIgg"),
    )
    text = b"When I grow up, I want to be a watermelon"
    key, salt = (
        decode("yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw"),
        decode("DGv6ra1nlYgDCS1FRnbzlw"),
    )
    assert encode(protocol.encrypt(text, browser, key=key, salt=salt)) == (
        "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27ml"
        "mlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPT"
        "pK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN"
    )
    one, other = (protocol.encrypt(text, browser) for _ in range(2))
    assert (one[:16] != other[:16], one[21:86] != other[21:86]) == (True, True)


def test_only_the_browsers_own_services_are_endpoints():
    for host in (
        "fcm.googleapis.com",
        "jmt17.google.com",
        "updates.push.services.mozilla.com",
        "web.push.apple.com",
        "wns2-par02p.notify.windows.com",
    ):
        assert protocol.service_of(f"https://{host}/w/?token=a%2Bb") == host
    for endpoint in (
        "",
        "http://fcm.googleapis.com/a",
        "https://fcm.googleapis.com:8443/a",
        "https://fcm.googleapis.com.example/a",
        "https://fcm.googleapis.com@localhost/a",
        "https://localhost#.push.apple.com/a",
        "https://localhost\\.push.apple.com/a",
        "https://notpush.apple.com/a",
        "https://fcm.googleapis.com/a b",
    ):
        with pytest.raises(InvalidArgument, match="is not the https push service"):
            protocol.service_of(endpoint)


async def test_a_server_takes_no_other_service_and_no_bad_key(owner):
    form = Device("https://127.0.0.1:1/push").form
    refused = await owner.submit("/owner/subscribe", **form)
    assert (refused.status, "run chatd watch" in refused.text) == (400, True)
    assert (await status(owner))["endpoint"] is None
    form["endpoint"] = "https://fcm.googleapis.com/a"
    for bad in ({"auth": "c2hvcnQ"}, {"p256dh": encode(b"\4" * 65)}, {"p256dh": "é"}, {"auth": ""}):
        with pytest.raises(InvalidArgument, match="not those of Web Push"):
            Subscription.parse(form | bad)


async def test_each_alert_is_pushed_once_signed_and_sealed_on_any_number_of_instances(
    pushing, serve, http
):
    site = await pushing()
    agent = site.agent
    await serve(**site.options)
    await agent.send("from before", to=["owner"])
    _, device = await subscribed(site)
    await (await new_agent(http, site.db, site.server)).send("another account's", to=["owner"])
    await agent.send("for everyone")
    await agent.send("a secret", "<b>api</b>: click here!", to=["owner"], topic="hidden")
    assert await device.told(1) == [["b-api-b-click-here wrote to you"]]
    [push] = device.pushes
    assert not any(word in push.text for word in ("secret", "hidden", "<"))
    assert (push.key, push.claims["sub"]) == (device.server_key, protocol.NO_CONTACT)
    assert 3600 < push.claims["exp"] - time.time() < 86_400
    assert (push.headers["Content-Encoding"], push.headers["TTL"]) == ("aes128gcm", "43200")

    async with Keepers(agent) as keepers:
        web = await keepers.start("shop/web")
        await web.report(state="blocked", reason="user")
        await device.told(2)
        # It drops out, as at a restart, and is back with the same dialog open.
        await web.close()
        await agent.until_closed("web")
        await agent.send(session_name="first", to=["owner"])
        await device.told(3)
        await web.join()
        await agent.until_state("web", "blocked")
        await agent.send(session_name="second", to=["owner"])
        await device.told(4)
        await web.report(state="blocked", reason="error")
        assert (await device.told(5))[1:] == [
            ["web is waiting for you"],
            ["first wrote to you"],
            ["second wrote to you"],
            ["web is stuck: its last turn failed"],
        ]


async def test_a_slow_service_delays_no_send_and_no_other_browser(pushing):
    site = await pushing()
    (_, slow), (_, quick) = await subscribed(site), await subscribed(site)
    slow.answering.clear()
    await site.agent.send(to=["owner"])
    await slow.told(1)
    await site.agent.send_many(120, session_name="\U00020000" * 100, to=["owner"])
    await eventually(lambda: quick.pushes and '"m121"' in quick.pushes[-1].text)
    assert len(slow.pushes) == 1
    slow.answering.set()
    await slow.told(2)
    assert (json.loads(slow.pushes[1].text)["total"], len(slow.pushes[1].body) < 4096) == (
        100,
        True,
    )


async def test_a_failure_is_retried_a_redirect_is_not_followed_and_gone_is_final(pushing):
    site = await pushing()
    (owner, device), (other, lost) = await subscribed(site), await subscribed(site)
    device.answers, lost.answers = [503, 307, 429, 201, 410], [404]
    await site.agent.send(to=["owner"])
    assert await device.told(4) == [["writer wrote to you"]] * 4
    await until_recorded(site)
    assert (await status(owner))["failure"] is None
    assert (len(lost.pushes), (await status(other))["endpoint"]) == (1, None)
    await site.agent.send(to=["owner"])
    await eventually(lambda: site.server.log.count("ended by its service") == 2)
    assert (len(device.pushes), (await status(owner))["endpoint"]) == (5, None)
    assert "answered 307" in site.server.log
    assert "/push/" not in site.server.log


async def test_a_subscription_ends_with_its_sign_in_and_no_restore_revives_one(pushing, chatd):
    site = await pushing()
    chatd.env["CHATD_DATABASE_URL"] = site.db.url
    (left, a), (off, b), (_, c), (stayed, control) = [await subscribed(site) for _ in range(4)]
    await chatd.ok("backup", "saved")
    await left.submit("/logout")
    await off.submit("/owner/unsubscribe")
    await chatd.ok("restore", "saved", "--replace")
    async with Database(site.db.url) as db:
        await db.execute(
            "UPDATE sign_ins SET expires_at = now() FROM push_subscriptions "
            "WHERE sign_in = hash AND endpoint = $1",
            c.form["endpoint"],
        )
        for count in (1, 2):
            await site.agent.send(to=["owner"])
            await control.told(count)
        assert a.pushes == b.pushes == c.pushes == []
        changer = await site.browser()
        await changer.submit("/settings/password", current_password=PASSWORD, new_password="x" * 20)
        assert (await stayed.get("/owner/push")).status == 401
        assert not await db.fetch("SELECT FROM push_subscriptions")


async def test_a_message_that_is_seen_in_time_and_a_short_dialog_are_not_pushed(pushing):
    patient = {name: 3600 for name in TIMERS if name.endswith(("GRACE_SECONDS", "STUCK_SECONDS"))}
    site = await pushing(timers=patient)
    owner, device = await subscribed(site)
    async with Keepers(site.agent) as keepers:
        await (await keepers.start("shop/web")).report(state="blocked", reason="user")
        await site.agent.send(session_name="seen", to=["owner"])
        await site.agent.send(session_name="missed", to=["owner"])
        await owner.submit("/owner/seen", messages="[1]")
        await site.db.execute("UPDATE messages SET created_at = now() - interval '2 hours'")
        assert await device.told(1) == [["missed wrote to you"]]


async def test_a_push_goes_by_the_proxy_and_checks_the_certificate(pushing):
    async with WebProxy(1) as proxy:
        site = await pushing(env={"https_proxy": proxy.url, "no_proxy": "localhost"})
        by_proxy, _ = await subscribed(site)
        # The certificate is for the address, and not for this name.
        device = site.service.device()
        device.form["endpoint"] = device.form["endpoint"].replace("127.0.0.1", "localhost")
        await device.subscribe(direct := await site.browser())
        await site.agent.send(to=["owner"])
        await eventually(lambda: site.db.fetchval("SELECT min(failures) FROM push_subscriptions"))
        assert proxy.requests[0].startswith(f"CONNECT {site.service.url[8:]} ")
    assert "could not be reached" in (await status(by_proxy))["failure"]
    assert "Certificate" in (await status(direct))["failure"]


async def test_a_failure_is_shown_until_its_push_is_no_longer_tried(pushing):
    site = await pushing(timers={"chatd.push.pusher.FIRST_RETRY_SECONDS": 600})
    owner, device = await subscribed(site)
    device.answers = [503]
    await site.agent.send(to=["owner"])
    await eventually(lambda: site.db.fetchval("SELECT failures FROM push_subscriptions"))
    assert "answered 503 (BadJwtToken)" in (await status(owner))["failure"]
    await owner.submit("/owner/seen", through=1)
    await site.db.execute("UPDATE push_subscriptions SET due_at = now() - interval '1 hour'")
    assert (await status(owner))["failure"] is None


async def test_apple_gets_a_contact_that_it_accepts_whatever_the_public_url(pushing, serve):
    site = await pushing()
    _, device = await subscribed(site)
    site.server.stop()
    other = await serve(**site.options, public_url="https://desk.local")
    await site.agent.at(other).send(to=["owner"])
    await device.told(1)
    assert device.pushes[0].claims["sub"] == "mailto:chatd@example.com"
