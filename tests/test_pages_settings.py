"""Settings and the device page, without a script."""

import asyncio
import secrets

import pytest

from chatd.auth import accounts, connections
from chatd.auth.connections import id_for
from chatd.errors import InvalidArgument
from tests.support.owners import DEVICE_GRANT, PASSWORD, new_account


async def test_an_owner_cannot_revoke_anothers_connection(agent, visitor, db):
    other = await (await visitor()).sign_in((await new_account(db)).name)
    for path in ("/settings/revoke", "/settings/rename"):
        page = await other.submit(path, connection_id=id_for(agent.token), label="mine")
        assert page.status == 404
    assert await agent.send() == 1


async def test_changing_the_password_ends_other_sign_ins_and_no_connection(
    owner, visitor, account, agent
):
    elsewhere = await (await visitor()).sign_in(account.name)
    change = {"current_password": "wrong", "new_password": "ein schönes neues"}
    assert (await owner.submit("/settings/password", **change)).status == 403
    assert (await elsewhere.get("/settings")).status == 200
    await owner.submit("/settings/password", **change | {"current_password": PASSWORD})
    assert [(await each.get("/settings")).status for each in (owner, elsewhere)] == [200, 303]
    assert (await elsewhere.try_sign_in(account.name)).status == 403
    await elsewhere.sign_in(account.name, change["new_password"])
    assert await agent.send() == 1


async def test_deleting_the_account_asks_for_the_password(owner, agent):
    assert (await owner.submit("/settings/delete", password="wrong")).status == 403
    assert await agent.send() == 1


async def test_a_static_token_is_shown_once_and_its_use_is_noted(owner, oauth):
    page = await owner.submit("/settings/tokens", label="<b>ci</b>")
    token = page.text.split("<code>")[1].split("<")[0]
    assert "Never used" in page.text
    await oauth.agent({"access_token": token}).send()
    text = (await owner.get("/settings")).text
    assert token not in text
    for expected in (
        "&lt;b&gt;ci&lt;/b&gt;",
        id_for(token),
        "Last used",
        "kept for 14 days",
        f"{oauth.url}/mcp",
    ):
        assert expected in text


async def test_a_form_that_is_sent_twice_acts_once_and_says_what_is_so(owner, db, account):
    form = {"label": "ci", "occasion": (await owner.get("/settings")).field("occasion")}
    pages = await asyncio.gather(*(owner.submit("/settings/tokens", **form) for _ in range(2)))
    [token] = {page.text.split("<code>")[1].split("<")[0] for page in pages}
    assert [each.id for each in await connections.of_account(db, account.id)] == [id_for(token)]

    change = {"current_password": PASSWORD, "new_password": "another one"}
    for _ in range(2):
        await owner.submit("/settings/revoke", connection_id=id_for(token))
        assert f"“ci” ({id_for(token)}) is revoked" in (await owner.get("/settings")).text
    await owner.submit("/settings/password", **change)
    assert "Your password is changed" in (await owner.get("/settings")).text
    assert "the first press changed it" in (await owner.submit("/settings/password", **change)).text
    assert "Your password is changed" not in (await owner.get("/settings")).text

    assert "has been revoked" in (await owner.submit("/settings/tokens", **form)).text
    assert await connections.of_account(db, account.id) == []
    for expected in ("Account deleted", "the first press deleted it"):
        assert expected in (await owner.submit("/settings/delete", password="another one")).text


async def test_a_connection_lists_its_sessions_and_its_messages_keep_its_label(owner, agent):
    await agent.send(session_name="shop")
    connection_id = id_for(agent.token)
    await owner.submit("/settings/rename", connection_id=connection_id, label="Old laptop")
    assert "Sessions: <bdi>shop</bdi>" in (await owner.get("/settings")).text
    await owner.press(
        await owner.get(f"/settings?revoke={connection_id}"), connection_id=connection_id
    )
    assert "the access of 1 session" in (await owner.get("/settings")).text
    assert "Old laptop" in (await owner.get("/")).text


async def test_a_connection_lists_more_sessions_than_the_overview_does(owner, agent):
    for number in range(55):
        await agent.send(session_name=f"agent-{number}")
    assert (await owner.get("/settings")).text.count("<bdi>agent-") == 55


async def test_a_new_password_must_be_typed_the_same_twice(owner, visitor, account):
    change = {"current_password": PASSWORD, "new_password": "another one", "again": "anothre one"}
    assert "differ" in (await owner.submit("/settings/password", **change)).text
    await (await visitor()).sign_in(account.name)


@pytest.mark.parametrize("name", ["हिन्दी", "น้ำผึ้ง"])
async def test_a_name_may_hold_combining_marks(db, visitor, name):
    account = await accounts.create(db, name + secrets.token_hex(4), PASSWORD)
    await (await visitor()).sign_in(account.name)


def test_a_label_may_hold_any_space_and_joiners_but_nothing_unprintable():
    assert connections.check_label(" Build\u00a0server ") == "Build server"
    assert connections.check_label("نیم\u200cفاصله") == "نیم\u200cفاصله"
    with pytest.raises(InvalidArgument, match=r"U\+202E"):
        connections.check_label("a\u202eb")


async def test_the_device_page_says_what_became_of_the_request(owner, oauth):
    await oauth.register(client_name="laptop", grant_types=[DEVICE_GRANT])

    async def start():
        grant = (await oauth.post("device_authorization", data={"client_id": oauth.id})).json
        return grant, await owner.get(grant["verification_uri_complete"])

    grant, asking = await start()
    for _ in ("a click", "and another"):
        allowed = await owner.press(asking, decision="allow", label="Kitchen")
        assert (allowed.status, "Device allowed" in allowed.text) == (200, True)
    agent = oauth.agent((await oauth.token(DEVICE_GRANT, device_code=grant["device_code"])).json)
    assert "Device connected" in (await owner.get(grant["verification_uri_complete"])).text
    assert "Kitchen" in (await owner.get("/settings")).text
    assert "Device connected" in (await owner.press(asking, decision="deny")).text
    assert (await agent.get("/chat/overview")).status == 200

    grant, asking = await start()
    await oauth.post("revoke", data={"client_id": oauth.id, "token": grant["device_code"]})
    assert "nothing was connected" in (await owner.press(asking, decision="allow")).text
