"""The owner's pages without a script, and their guards."""

import asyncio

import pytest

from chatd.auth import passwords
from chatd.errors import RateLimited
from tests.support.owners import PASSWORD
from tests.support.processes import eventually

SIGNED_IN_FORMS = ["/logout", "/oauth/authorize", "/device", "/owner/post"]
SIGNED_IN_FORMS += ["/owner/release", "/owner/forget", "/owner/seen"]
SIGNED_IN_FORMS += [
    f"/settings/{name}" for name in ("chat", "tokens", "rename", "revoke", "password", "delete")
]


async def test_the_setup_link_works_once(serve, postgres, visitor):
    server = await serve(database_url=postgres.new_database())
    link = (await eventually(lambda: server.log.partition("account at ")[2])).split()[0]
    token = link.rpartition("=")[2]
    first, second = await visitor(server.url), await visitor(server.url)
    assert "There is no account yet" in (await first.get("/login")).text
    assert (await first.get("/setup")).status == 403
    assert (
        await first.submit("/setup", link, token=token, name="a", password="short")
    ).status == 400

    racing = [
        each.submit("/setup", "/login", token=token, name=name, password=PASSWORD)
        for each, name in ((first, "a"), (second, "b"))
    ]
    assert sorted(page.status for page in await asyncio.gather(*racing)) == [200, 403]
    assert (await first.get(link)).location.path == "/login"
    clicked_again = await first.submit(link, name="a" if first.home else "b", password=PASSWORD)
    assert clicked_again.status == 200
    await server.restart()
    assert server.log.count("/setup?") == 1


async def test_a_form_from_another_port_is_refused(owner, account):
    fields = {"name": account.name, "password": PASSWORD, "label": "x", "body": "x"}
    for path in (*SIGNED_IN_FORMS, "/login", "/setup"):
        headers = {"Origin": "http://127.0.0.1:1"}
        assert (await owner.request("POST", path, data=fields, headers=headers)).status == 403
    assert 'aria-checked="true"' in (await owner.get("/settings")).text


async def test_neither_half_of_a_sign_in_nor_a_bearer_token_opens_a_page(agent, owner, visitor):
    [cookie] = owner.http.cookie_jar
    stranger, other_key = await visitor(), "0" * 32
    for home, headers in [
        (owner.home, agent.headers),
        (f"/in/{other_key}", {"Cookie": f"chatd_{other_key}={cookie.value}"}),
    ]:
        stranger.home = home
        for path in ("/", "/settings", "/device", "/owner/export"):
            assert (await stranger.get(path, headers=headers)).location.path == "/login"
        for path in SIGNED_IN_FORMS[:-1]:
            assert (await stranger.request("POST", path, headers=headers)).location.path == "/login"
        for path in ("stream", "panel", "stretch", "reach", "push", "settings"):
            assert (await stranger.get(f"/owner/{path}", headers=headers)).status == 401
    both = {"Cookie": f"{cookie.key}={cookie.value}"}
    stranger.home = owner.home
    assert (await stranger.get("/settings", headers=both)).status == 200


async def test_the_address_of_every_form_leads_to_a_page(owner):
    for path in SIGNED_IN_FORMS:
        assert (await owner.get(path)).status != 405
    assert (await owner.get("/settings/password")).location.path == f"{owner.home}/settings"


@pytest.mark.parametrize(
    "wanted",
    ["//evil.example", "/\\evil.example", "https://evil.example", "/../in/x/", "/settings"],
)
async def test_signing_in_leads_only_to_this_site(visitor, account, wanted):
    page = await (await visitor()).try_sign_in(account.name.upper(), next=wanted)
    assert f'data-next="{wanted if wanted == "/settings" else "/"}"' in page.text


async def test_pages_cannot_be_framed_or_cached_and_load_nothing_foreign(owner, oauth):
    for path in ("/", "/settings", "/device", "/setup", oauth.link()):
        headers = (await owner.get(path)).headers
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert ("form-action" in policy) != path.startswith("/oauth")
        assert headers["Cache-Control"] == "no-store"


async def test_a_strangers_guesses_do_not_lock_the_owner_out(visitor, account):
    stranger = await visitor()
    statuses = [(await stranger.try_sign_in(account.name, "guess")).status for _ in range(16)]
    assert (statuses[0], 429 in statuses) == (403, True)
    await (await visitor()).sign_in(account.name)


async def test_a_forwarded_address_counts_only_from_a_trusted_proxy(serve, visitor, account):
    server = await serve(trusted_proxies="")
    statuses = [
        (await (await visitor(server.url)).try_sign_in(account.name, "x")).status for _ in range(16)
    ]
    assert 429 in statuses
    assert "address=127.0.0.1" in server.log


async def test_password_checks_past_the_bound_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(passwords, "MAX_QUEUED_HASHES", 3)
    results = await asyncio.gather(
        *(passwords.matches(None, "x") for _ in range(5)), return_exceptions=True
    )
    assert [type(result) for result in results] == [bool] * 3 + [RateLimited] * 2
