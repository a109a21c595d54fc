"""A restore brings data back, and no access."""

import json
from types import SimpleNamespace

import pytest

from chatd.auth import accounts, clients, device_grant, passwords
from chatd.auth.connections import create_static, id_for
from chatd.db.migrate import migrate
from chatd.db.pool import Database
from tests.support.agents import Agent, seqs
from tests.support.databases import FIXTURES, load, sql
from tests.support.owners import DEVICE_GRANT, PASSWORD, OAuthClient, new_account, new_agent

NEW_PASSWORD = "a password that never leaked"


@pytest.fixture
async def site(serve, postgres, http, chatd, visitor):
    """A running server with a database of its own, an account, and an agent that has sent."""
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    server = await serve(database_url=url, refresh_grace_seconds=0)
    async with Database(url) as db:
        account = await new_account(db)
        agent = await new_agent(http, db, server, account)
        await agent.send()

        async def sign_in(password=PASSWORD):
            """The browser, or None if the password is refused."""
            owner = await visitor(server.url)
            return (
                owner if (await owner.try_sign_in(account.name, password)).status == 200 else None
            )

        async def client():
            made = OAuthClient(http, server.url)
            await made.register(grant_types=clients.GRANT_TYPES)
            return made

        yield SimpleNamespace(
            db=db,
            account=account,
            agent=agent,
            sign_in=sign_in,
            client=client,
            new_agent=lambda of=account: new_agent(http, db, server, of),
            restore=lambda name="saved": chatd.ok("restore", name, "--replace"),
        )


async def refusal(agent):
    return (await agent.get(after_seq=0)).json.get("error")


async def is_signed_in(owner):
    return (await owner.get("/settings")).status == 200


async def test_a_revoked_connection_stays_revoked_and_its_successor_works(site, chatd):
    kept = await site.new_agent()
    await chatd.ok("backup", "saved")
    await chatd.ok("token", "revoke", id_for(site.agent.token))
    successor = await site.new_agent()
    for _ in range(2):
        assert "CONNECTION" not in await site.restore()
        assert await refusal(site.agent) == "invalid_token"
        assert seqs(await kept.read()) == seqs(await successor.read()) == [1]


async def test_a_sign_out_a_new_password_and_the_switch_hold(site, chatd):
    left, stayed = await site.sign_in(), await site.sign_in()
    await chatd.ok("backup", "saved")
    await left.submit("/logout")
    await site.restore()
    assert await sql(site.db.url, "SELECT count(*) FROM sign_ins") == 1
    assert await is_signed_in(stayed)

    await stayed.set_chat(False)
    await accounts.set_password(site.db, site.account, NEW_PASSWORD)
    assert f"Agent chat is off for {site.account.name}" in await site.restore()
    assert not await is_signed_in(stayed)
    assert not await site.sign_in()
    assert await site.sign_in(NEW_PASSWORD)
    assert await refusal(site.agent) == "account_chat_disabled"


async def test_grants_go_on_from_their_latest_tokens(site, chatd):
    owner, early = await site.sign_in(), await site.client()
    spent = await early.grant(owner)
    await chatd.ok("backup", "saved")
    rotated = (await early.refresh(spent)).json
    late = await site.client()
    late_tokens = await late.grant(owner)

    await site.restore()
    for client, tokens in ((early, rotated), (late, late_tokens)):
        assert await client.agent(tokens).send()
        assert (await client.refresh(tokens)).status == 200
    assert (await early.refresh(spent)).error == (400, "invalid_grant")


async def test_an_approval_is_not_spent_again(site, chatd):
    owner, client = await site.sign_in(), await site.client()
    code = await client.code(owner)
    await chatd.ok("backup", "saved")
    assert (await client.redeem(code)).status == 200
    await site.restore()
    assert (await client.redeem(code)).error == (400, "invalid_grant")


async def test_a_denied_device_stays_denied(site, chatd):
    client = await site.client()
    device_code, user_code = await device_grant.start(
        site.db, await clients.find(site.db, client.id)
    )
    await device_grant.allow(site.db, site.account.id, user_code, None)
    await chatd.ok("backup", "saved")
    await device_grant.deny(site.db, site.account.id, user_code)
    await site.restore()
    answer = await client.token(DEVICE_GRANT, device_code=device_code)
    assert answer.error == (400, "expired_token")


async def test_a_used_setup_link_stays_closed(postgres, chatd):
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    await migrate(url)
    async with Database(url) as db:
        token = await accounts.new_setup_link(db)
        await chatd.ok("backup", "saved")
        await new_account(db)
        await chatd.ok("restore", "saved", "--replace")
        assert not await accounts.setup_link_is_open(db, token)


async def test_a_deleted_account_comes_back_locked(site, chatd):
    owner = await site.sign_in()
    await chatd.ok("backup", "saved")
    later = await site.new_agent()
    await chatd.ok("backup", "later")
    await accounts.delete(site.db, site.account)
    # Somebody else, whose password and tokens must not open the first one's messages.
    namesake = await site.new_agent(await accounts.create(site.db, site.account.name, NEW_PASSWORD))

    for name in ("saved", "later"):
        assert f"chatd account passwd {site.account.name}" in await site.restore(name)
        assert not await is_signed_in(owner)
        assert not await site.sign_in()
        assert not await site.sign_in(NEW_PASSWORD)
        for agent in (site.agent, later, namesake):
            assert await refusal(agent) == "invalid_token"

    await chatd.ok("account", "passwd", site.account.name, "--password-stdin", stdin=NEW_PASSWORD)
    await (await site.sign_in(NEW_PASSWORD)).set_chat(True)
    assert seqs(await (await site.new_agent()).read()) == [1]


async def test_an_earlier_backup_does_not_make_a_deletion_forgotten(site, chatd):
    await chatd.ok("backup", "saved")
    account = await new_account(site.db)
    agent = await site.new_agent(account)
    await chatd.ok("backup", "later")
    await accounts.delete(site.db, account)
    await site.restore()
    await site.restore("later")
    assert await refusal(agent) == "invalid_token"


async def test_a_backup_that_is_later_than_the_database_has_the_last_word(
    site, chatd, postgres, serve, visitor
):
    """As when a move is rehearsed, or the wrong file is restored first."""
    await chatd.ok("backup", "monday")
    await chatd.ok("token", "revoke", id_for(site.agent.token))
    await accounts.set_password(site.db, site.account, NEW_PASSWORD)
    successor, newcomer = await site.new_agent(), await site.new_agent(await new_account(site.db))
    await chatd.ok("backup", "friday")

    copy = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    await site.restore("monday")
    assert id_for(successor.token) in await site.restore("friday")
    server = await serve(database_url=copy)
    assert await refusal(site.agent.at(server)) == "invalid_token"
    assert await successor.at(server).send()
    assert await newcomer.at(server).send()
    await (await visitor(server.url)).sign_in(site.account.name, NEW_PASSWORD)


async def test_another_installation_has_no_say(site, chatd, postgres, serve, visitor):
    await chatd.ok("backup", "saved")
    other = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    await chatd.ok("account", "add", site.account.name, "--password-stdin", stdin=NEW_PASSWORD)
    assert id_for(site.agent.token) in await site.restore()
    server = await serve(database_url=other)
    assert await site.agent.at(server).send()
    await (await visitor(server.url)).sign_in(site.account.name)


async def test_a_database_that_has_lost_tables_can_be_replaced(site, chatd):
    await chatd.ok("backup", "saved")
    await sql(site.db.url, "DROP TABLE clients, refresh_tokens, sign_ins CASCADE")
    await site.restore()
    assert await site.agent.send()


@pytest.mark.parametrize("release", FIXTURES, ids=lambda path: path.stem)
async def test_going_back_to_an_earlier_release_and_returning(
    release, postgres, chatd, serve, http, visitor
):
    """The commands of `systemd/install --back`."""
    was = json.loads(release.with_suffix(".json").read_text())
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    load(release, url)
    await chatd.ok("backup", "release")
    server = await serve(database_url=url)
    client = OAuthClient(http, server.url)
    await client.register()
    async with Database(url) as db:
        account = await accounts.named(db, was["page"]["account"])
        owner = await (await visitor(server.url)).sign_in(account.name, was["password"])
        tokens = await client.grant(owner)
        await chatd.ok("token", "revoke", id_for(was["static_token"]))
        await accounts.set_password(db, account, PASSWORD + " again")
        leaked = await new_agent(http, db, server, account)

    await chatd.ok("backup", "before-going-back")
    await chatd.ok("restore", "--replace", "--keep-schema", "release")
    live = await sql(url, "SELECT array_agg(connection_id) FROM access_tokens")
    assert id_for(was["static_token"]) not in live
    assert id_for(tokens["access_token"]) in live
    assert not await sql(url, "SELECT count(*) FROM sign_ins")
    async with Database(url) as db:
        assert await accounts.check_password(db, account.name, PASSWORD + " again")
        # What the earlier release does on a revocation and on a change of password.
        await db.execute("DELETE FROM connections WHERE id = $1", id_for(leaked.token))
        new_hash = await passwords.hash_password(NEW_PASSWORD)
        await db.execute(
            "UPDATE accounts SET password_hash = $2 WHERE id = $1", account.id, new_hash
        )

    for name in ("before-going-back", "before-going-back", "release"):
        await chatd.ok("restore", "--replace", name)
        for token in (was["static_token"], leaked.token):
            assert await refusal(Agent(http, server.url, token)) == "invalid_token"
        assert await client.agent(tokens).send()
        await (await visitor(server.url)).sign_in(account.name, NEW_PASSWORD)
    assert (await client.refresh(tokens)).status == 200


@pytest.fixture
async def earlier(release, postgres, chatd):
    """A database of an earlier release, which is also in the backup `release`."""
    was = json.loads(release.with_suffix(".json").read_text())
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    load(release, url)
    await chatd.ok("backup", "release")
    return SimpleNamespace(url=url, name=was["page"]["account"], token=was["static_token"])


async def upgrade_and_renew(earlier):
    """Sets NEW_PASSWORD, and returns a new token."""
    await migrate(earlier.url)
    async with Database(earlier.url) as db:
        account = await accounts.named(db, earlier.name)
        await accounts.set_password(db, account, NEW_PASSWORD)
        return await create_static(db, account, "new")


async def opens(url, name, password):
    async with Database(url) as db:
        return bool(await accounts.check_password(db, name, password))


async def is_connected(url, token):
    return id_for(token) in await sql(url, "SELECT array_agg(id) FROM connections")


@pytest.mark.parametrize("release", FIXTURES, ids=lambda path: path.stem)
async def test_an_upgrade_does_not_make_an_old_backup_the_later_side(
    release, earlier, chatd, postgres
):
    token = await upgrade_and_renew(earlier)
    await chatd.ok("backup", "friday")
    copy = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    await chatd.ok("restore", "release")
    await chatd.ok("restore", "friday", "--replace")
    assert await opens(copy, earlier.name, NEW_PASSWORD)
    # A database that was at 0.1.0 when the token was made may have revoked it without a record.
    assert await is_connected(copy, token) == (release.stem != "0.1.0")


@pytest.mark.parametrize("release", FIXTURES, ids=lambda path: path.stem)
async def test_a_revocation_from_before_an_upgrade_holds(earlier, chatd):
    await sql(earlier.url, f"DELETE FROM connections WHERE id = '{id_for(earlier.token)}'")
    await migrate(earlier.url)
    for _ in range(2):
        await chatd.ok("restore", "release", "--replace")
        assert not await is_connected(earlier.url, earlier.token)


@pytest.mark.parametrize("release", FIXTURES, ids=lambda path: path.stem)
async def test_a_password_keeps_its_date_through_an_undated_backup(earlier, chatd):
    await upgrade_and_renew(earlier)
    await chatd.ok("backup", "leaked")
    await chatd.ok("account", "passwd", earlier.name, "--password-stdin", stdin=PASSWORD + " 3")
    for name in ("release", "leaked"):
        await chatd.ok("restore", name, "--replace")
        assert await opens(earlier.url, earlier.name, PASSWORD + " 3")


@pytest.mark.parametrize("release", FIXTURES, ids=lambda path: path.stem)
async def test_what_was_withdrawn_between_going_back_and_upgrading_again_stays_so(earlier, chatd):
    await migrate(earlier.url)
    async with Database(earlier.url) as db:
        account = await accounts.named(db, earlier.name)
        await accounts.set_password(db, account, NEW_PASSWORD)
        await chatd.ok("backup", "monday")
        token = await create_static(db, account, "leaked")
    await chatd.ok("backup", "friday")
    await chatd.ok("restore", "release", "--replace", "--keep-schema")
    new_hash = await passwords.hash_password(PASSWORD + " 3")
    await sql(earlier.url, f"UPDATE accounts SET password_hash = '{new_hash}'")
    await sql(earlier.url, f"DELETE FROM connections WHERE id = '{id_for(token)}'")
    await migrate(earlier.url)
    for name in ("monday", "friday"):
        await chatd.ok("restore", name, "--replace")
        assert await opens(earlier.url, earlier.name, PASSWORD + " 3")
        assert not await is_connected(earlier.url, token)


async def test_an_account_that_a_restore_removed_is_not_called_deleted(site, chatd):
    await chatd.ok("backup", "monday")
    bob = await new_account(site.db)
    await chatd.ok("backup", "friday")
    await site.restore("monday")
    said = await site.restore("friday")
    assert f"The account {bob.name} was deleted, or removed by the restore of an earlier" in said
    assert not await opens(site.db.url, bob.name, PASSWORD)
