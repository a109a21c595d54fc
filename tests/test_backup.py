"""Backup and restore, and the stored data of earlier releases."""

import asyncio
import json
import os
import secrets
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from chatd.auth.connections import id_for
from chatd.db.migrate import migrate
from chatd.db.pool import Database
from tests.support.agents import Agent, seqs
from tests.support.databases import FIXTURES, dump_of, load, sql, tool
from tests.support.owners import OAuthClient, new_account, new_agent


def within(now, then):
    """`now`, less the fields that `then` did not have yet."""
    if isinstance(then, dict):
        return {key: within(now[key], then[key]) for key in then}
    if isinstance(then, list):
        return [within(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.fixture
async def site(serve, postgres, http, chatd):
    """A server with a database of its own, and an agent that has sent three messages."""
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    server = await serve(database_url=url)
    async with Database(url) as db:
        agent = await new_agent(http, db, server)
    await agent.send_many(3)
    await chatd.ok("backup", "saved")
    return server, agent


async def test_an_agent_holding_a_later_cursor_gets_what_is_sent_after_a_restore(site, chatd):
    server, agent = site
    assert (chatd.home / "saved").stat().st_mode & 0o777 == 0o600
    await agent.send_many(5)
    assert "in use" in await chatd.fails("restore", "saved")
    await asyncio.to_thread(server.stop)
    assert "not empty" in await chatd.fails("restore", "saved")

    await chatd.ok("restore", "saved", "--replace")
    await asyncio.to_thread(server.start)
    wait = await agent.start_wait(after_seq=8)
    first = await agent.send("after the restore")
    assert seqs(await wait) == [first]
    assert first > 1_000_000
    assert seqs(await agent.read()) == [1, 2, 3, first]

    # The same backup again, under a running server. Still no number is used twice.
    await chatd.ok("restore", "saved", "--replace")
    assert await agent.send() > first + 1_000_000


async def test_a_backup_moves_to_a_new_private_cluster(site, chatd, serve, folder):
    _, agent = site
    del chatd.env["CHATD_DATABASE_URL"]
    await chatd.ok("migrate", "--data-dir", folder / "new")
    # Nothing here knows whether it was revoked since, so the owner is asked.
    assert id_for(agent.token) in await chatd.ok("restore", "saved", "--data-dir", folder / "new")
    assert await agent.at(await serve(data_dir=folder / "new")).history() == await agent.history()


@pytest.mark.parametrize("release", [None, *FIXTURES], ids=lambda path: path and path.stem)
async def test_each_restore_of_one_backup_starts_further_on(chatd, postgres, release):
    url = postgres.new_database()
    if release:
        load(release, url)
    else:
        await migrate(url)
        async with Database(url) as db:
            await new_account(db)
    await sql(url, "UPDATE accounts SET created_at = now() - interval '1 year'")
    await sql(url, "UPDATE cleanup_state SET retention_days = 365")
    await chatd.ok("backup", "saved", "--database-url", url)

    starts = []
    for copy in (postgres.new_database(), postgres.new_database()):
        await chatd.ok("restore", "saved", "--database-url", copy)
        assert await sql(copy, "SELECT retention_days FROM cleanup_state") == 365
        starts.append(await sql(copy, "SELECT max(latest_seq) FROM accounts"))
    # Ten digits, and room in the first copy for what it could send before the second was made.
    assert 10**9 < starts[0] < starts[1] - 10 < starts[0] + 100_000


async def test_an_upgrade_merges_the_spellings_of_a_name(postgres, serve, http):
    was = json.loads(FIXTURES[0].with_suffix(".json").read_text())
    url = postgres.new_database()
    load(FIXTURES[0], url)
    await sql(
        url,
        "INSERT INTO presence SELECT account_id, ' Reviewer', connection_id, "
        "last_seen - interval '1 s', waiting_on FROM presence WHERE session_name = 'reviewer'",
    )
    agent = Agent(http, (await serve(database_url=url)).url, was["static_token"])
    assert within(await agent.call("chat_overview"), was["overview"]) == was["overview"]


async def test_an_upgrade_tidies_keys_and_loses_no_claim(postgres, serve, http):
    was = json.loads(FIXTURES[1].with_suffix(".json").read_text())
    url = postgres.new_database()
    load(FIXTURES[1], url)
    for name, key in [("ci", "./src//"), ("old", "src/**"), ("old", "bu\u0308ro ")]:
        claim = f"1, '{key}', 'shop', '{name}', '{name}', NULL, '2300-01-01 00:00Z'"
        await sql(url, f"INSERT INTO claims VALUES ({claim})")
    agent = Agent(http, (await serve(database_url=url)).url, was["static_token"])
    claims = (await agent.call("chat_overview"))["claims"]
    assert sorted(
        (c["key"], c["session_name"], c["expires_at"][:4], c["note"]) for c in claims
    ) == [
        ("büro", "old", "2300", None),
        ("deploy-staging", "ci", "2200", "Release 1.4"),
        ("src/", "ci", "2300", "Release 1.4"),
        ("src/", "old", "2300", None),
    ]
    assert not (await agent.claim("new", "büro/plan.txt"))["granted"]


async def test_the_way_back_to_an_earlier_release(chatd, postgres):
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    load(FIXTURES[0], url)
    applied = "SELECT array_agg(migration_id ORDER BY migration_id) FROM _yoyo_migration"
    before = await sql(url, applied)
    await chatd.ok("backup", "saved")
    assert "chatd migrate" in await chatd.fails("account", "list")
    assert await sql(url, applied) == before

    await migrate(url)
    await sql(url, "UPDATE cleanup_state SET retention_days = 3650")
    await chatd.ok("restore", "saved", "--replace", "--keep-schema")
    assert await sql(url, applied) == before
    assert await sql(url, "SELECT retention_days FROM cleanup_state") == 3650
    assert await migrate(url)


@pytest.fixture
async def tenant(postgres):
    """Makes databases of an ordinary user, and gives its URL and the administrator's."""
    role = f"user_{secrets.token_hex(4)}"
    await sql(postgres.url, f"CREATE ROLE {role} LOGIN")

    def new():
        url = postgres.new_database(f"OWNER {role}")
        return url.replace("//chatd@", f"//{role}@"), url

    return new


async def test_what_an_administrator_added_does_not_spoil_a_restore(tenant, chatd):
    url, as_admin = tenant()
    await migrate(url)
    async with Database(url) as db:
        account = await new_account(db)
    await sql(as_admin, "CREATE EXTENSION pg_stat_statements")
    await sql(as_admin, "CREATE TABLE payroll (id serial)")
    await sql(as_admin, "CREATE SCHEMA audit CREATE TABLE log (line text)")
    await chatd.ok("backup", "saved", "--database-url", url)
    # The whole database, as 0.1.0 saved it.
    subprocess.run([tool("pg_dump"), "-Fc", "-f", chatd.home / "whole", as_admin], check=True)

    for file, target in (("saved", url), ("saved", tenant()[0]), ("whole", url)):
        await chatd.ok("restore", file, "--replace", "--database-url", target)
        assert await sql(target, "SELECT name FROM accounts") == account.name
    assert await sql(as_admin, "SELECT to_regclass('audit.log') IS NOT NULL")
    assert await sql(as_admin, "SELECT to_regclass('pg_stat_statements') IS NOT NULL")


async def test_a_backup_that_would_not_restore_fails_at_once(tenant, chatd):
    url, as_admin = tenant()
    await migrate(url)
    await sql(as_admin, "CREATE EXTENSION pg_trgm")
    await sql(as_admin, "CREATE INDEX own ON messages USING gin (body gin_trgm_ops)")
    refusal = await chatd.fails("backup", "saved", "--database-url", url)
    assert "index own depends on operator class gin_trgm_ops" in refusal
    assert not (chatd.home / "saved").exists()


async def test_a_restore_with_programs_that_are_newer_than_the_server(chatd, postgres, folder):
    """The stand-in adds what pg_restore 17 and later put first."""
    newer = folder / "pg_restore"
    newer.write_text(
        "#!/bin/sh\n"
        '[ "$1" = --version ] && echo "pg_restore (PostgreSQL) 99.0" && exit\n'
        'echo "SET transaction_timeout = 0;"\n'
        f'exec {tool("pg_restore")} "$@"\n'
    )
    newer.chmod(0o755)
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    load(FIXTURES[0], url)
    count = await sql(url, "SELECT count(*) FROM messages")
    await chatd.ok("backup", "saved")
    await sql(url, "DELETE FROM messages")
    await chatd.ok("restore", "saved", "--replace", PATH=f"{folder}:{os.environ['PATH']}")
    assert await sql(url, "SELECT count(*) FROM messages") == count


async def test_a_bad_file_leaves_the_database_untouched(site, chatd, postgres):
    _, agent = site
    good = (chatd.home / "saved").read_bytes()
    (chatd.home / "cut").write_bytes(good[:-200])
    (chatd.home / "text").write_text("DROP TABLE accounts;")
    pg_dump = tool("pg_dump")
    subprocess.run(
        [pg_dump, "-Fc", "-f", chatd.home / "foreign", postgres.new_database()], check=True
    )
    async with Database(chatd.env["CHATD_DATABASE_URL"]) as db:
        await db.execute("INSERT INTO _yoyo_migration VALUES ('x', '9999_future', now())")
        subprocess.run([pg_dump, "-Fc", "-f", chatd.home / "newer", db.url], check=True)
        await db.execute("DELETE FROM _yoyo_migration WHERE migration_hash = 'x'")

    for name in ("cut", "text", "foreign", "newer", "missing"):
        assert "nothing was changed" in await chatd.fails("restore", name, "--replace")
    assert await agent.send() == 4


async def test_a_failed_backup_keeps_the_earlier_one(site, chatd, postgres):
    earlier = (chatd.home / "saved").read_bytes()
    assert "no chatd data" in await chatd.fails(
        "backup", "saved", "--database-url", postgres.new_database()
    )
    assert "cannot write" in await chatd.fails("backup", "no/such/folder")
    assert (chatd.home / "saved").read_bytes() == earlier


@pytest.mark.parametrize("dump", FIXTURES, ids=lambda path: path.stem)
async def test_the_data_of_every_release_opens_whole(dump, postgres, serve, http, visitor):
    was = json.loads(dump.with_suffix(".json").read_text())
    url = postgres.new_database()
    load(dump, url)
    if await sql(url, "SELECT to_regclass('numbering')"):
        # An upgrade opens the database where it is. In a copy, the numbering would jump.
        await sql(url, "UPDATE numbering SET origin = database_origin()")
    server = await serve(database_url=url)

    agent = Agent(http, server.url, was["static_token"])
    for name, backlog in was.get("backlogs", {}).items():
        assert within(await agent.backlog(name), backlog) == backlog
    assert within(await agent.call("chat_overview"), was["overview"]) == was["overview"]
    assert within(await agent.read(after_seq=0), was["page"]) == was["page"]
    for search in was["searches"]:
        assert seqs(await agent.call("search_messages", **search["arguments"])) == search["seqs"]
    assert (await agent.post(**was["repeat"])).json["duplicate"] is True
    assert await agent.send() == was["page"]["latest_seq"] + 1

    client = OAuthClient(http, server.url)
    client.id = was["client_id"]
    assert await client.agent(was["tokens"]).send()
    assert (await client.refresh(was["tokens"])).status == 200
    owner = await (await visitor(server.url)).sign_in(was["page"]["account"], was["password"])
    assert (await owner.get(client.link())).status == 200
    switched_off = Agent(http, server.url, was["token_with_chat_off"])
    assert (await switched_off.read())["error"] == "account_chat_disabled"


@pytest.fixture
def opened(postgres, serve, http):
    """Serves a release's dump, and gives what that release answered, and an agent."""

    async def open_dump(version):
        was = json.loads(dump_of(version).with_suffix(".json").read_text())
        load(dump_of(version), url := postgres.new_database())
        return was, Agent(http, (await serve(database_url=url)).url, was["static_token"])

    return open_dump


@asynccontextmanager
async def rejoined(agent, was):
    """All of a dump's sessions are live again. Gives the mail of each."""
    async with AsyncExitStack() as stack:
        streams, mail = {}, {}
        for name, session in was["hooked"].items():
            answer = await agent.request("POST", "/chat/join", json=session["join"])
            assert answer.json["session_name"] == name
            query = {"session_name": name, "holder": session["join"]["holder"]}
            streams[name] = await stack.enter_async_context(agent.stream("/chat/session", **query))
            await streams[name].next_with("mail")
        for name, stream in streams.items():
            report = {"holder": was["hooked"][name]["join"]["holder"], "revision": 1}
            await agent.request("POST", "/chat/session", json=report | {"state": "idle"})
            mail[name] = await stream.next_with("mail", revision=1)
        yield mail


@pytest.mark.parametrize("version", [dump.stem for dump in FIXTURES[2:]])
async def test_the_sessions_and_alerts_of_a_release_carry_over(version, opened, visitor):
    was, agent = await opened(version)

    async def join(**values):
        return (await agent.request("POST", "/chat/join", json=values)).json["session_name"]

    # No session is live, and still a name is only for its own place.
    assert await join(holder="a", machine="laptop", folder="/home/wiki/api") == "wiki-api"
    assert await join(**was["hooked"]["blog-api"]["join"] | {"holder": "b"}) == "blog-api"
    # `api` had skipped one message and received the next. `checkout` was renamed from `web`.
    for name in ("api", "checkout"):
        session = was["hooked"][name]
        assert await join(**session["join"]) == name
        holder = session["join"]["holder"]
        async with agent.stream("/chat/session", session_name=name, holder=holder) as stream:
            mail = await stream.next_with("mail")
            assert seqs(mail) == session["pending"]

    async with agent.stream("/chat/alerts") as stream:
        alerts = (await stream.next_with("alerts"))["alerts"]
    assert [alert["seq"] for alert in alerts] == was["alerts"]
    owner = await visitor(agent.url)
    owner.home = was["browser"]["home"]
    push = await owner.get("/owner/push", cookies=was["browser"]["cookies"])
    assert within(json.loads(push.text), was["push"]) == was["push"]


async def test_the_inboxes_and_overlaps_of_0_4_0_carry_over(opened):
    was, agent = await opened("0.4.0")
    async with rejoined(agent, was) as mail:
        for name, session in was["hooked"].items():
            assert (seqs(mail[name]), mail[name]["owed"]) == (session["pending"], session["owed"])
            # `cart` had been told of its overlaps, and the others had not.
            assert within(mail[name]["overlaps"], session["overlaps"]) == session["overlaps"]
        overview = await agent.call("chat_overview")
        assert within(overview["overlaps"], was["overlaps"]) == was["overlaps"]
        for session in was["editing"]:
            assert within(await agent.session(session["session_name"]), session) == session
        # This goes by the stored trees, which no session has reported again.
        grant = await agent.claim("ci", "src/cart.py", project="acme/shop")
        assert {each["session_name"] for each in grant["changed_by"]} == {"cart", "totals"}


async def test_the_questions_of_0_4_0_carry_over(opened):
    was, agent = await opened("0.4.0")
    asked = was["questions"]

    async def awaited():
        return {q["seq"]: q["awaits"] for q in (await agent.call("chat_overview"))["questions"]}

    async def for_owner():
        return [message["seq"] for message in (await agent.get("/chat/inbox")).json["for_you"]]

    before = await awaited()
    assert not before.keys() & {asked["answered"], asked["dismissed"]}
    # The first was put to `web`, and `blog-api` has answered the second.
    assert before.pop(asked["renamed"]) == ["checkout"]
    assert before.pop(asked["half_answered"]) == ["api"]
    await agent.send("It is.", "checkout", reply_to=asked["renamed"])
    await agent.send("Ready too.", "api", to=["ci"])
    assert await awaited() == before
    # A question that the owner has seen raises no alert, and is listed until it is answered.
    assert await for_owner() == was["for_owner"]
    assert asked["seen_by_owner"] in set(was["for_owner"]) - set(was["alerts"])
