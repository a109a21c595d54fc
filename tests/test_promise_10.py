"""A name stays with its place, and a session is told what is its own. The hooks are real."""

import asyncio
import json
import re
import subprocess

import pytest

from chatd.client.git import root_of
from chatd.client.projects import project_of
from tests.support.hooks import KEEPER, FakeClaude, hooks_of
from tests.support.processes import eventually, program
from tests.support.repositories import Tree
from tests.test_addressing import send


def name_in(greeting):
    return re.search(r"other agents is (\S+)\.( |$)", greeting)[1]


def bodies(wake):
    return re.findall('"body":"(.*?)"', wake)


async def started(claude, agent, name, *arguments, **options):
    client = claude(*arguments, **options)
    assert name_in(await client.start()) == name
    await agent.until_state(name, "idle")
    return client


async def answer(client, agent, name, wake):
    await client.prompt(wake)
    await agent.until_state(name, "working")
    await client.stop()
    await agent.until_state(name, "idle")


@pytest.fixture
def repository(home):
    (home.home / "bin/git").symlink_to(git := program("git"))

    def make(name, *folders):
        root = home.home / name
        for folder in folders:
            (root / folder).mkdir(parents=True)
        for command in (["init"], ["remote", "add", "origin", f"git@example.org:acme/{name}.git"]):
            subprocess.run([git, "-C", root, *command], check=True, capture_output=True)
        return root

    return make


async def test_promise_10_claims_and_orders_stay_with_the_place(claude, agent, owner):
    blog = await started(claude, agent, "api", "/work/blog/api")
    await blog.use(agent, "claim", session_name="api", keys=["drafts/"])
    blog.quit()
    await agent.until_state("api", "ended")
    await owner.submit("/owner/post", body="Delete drafts/.", to="api")

    greeting = await claude("/work/shop/api").start()
    assert (name_in(greeting), "earlier" in greeting) == ("shop-api", False)
    greeting = await claude("/work/blog/api").start()
    assert (name_in(greeting), "It has 1 earlier message" in greeting) == ("api", True)


async def test_promise_10_the_api_folder_is_the_one_in_the_senders_project(
    claude, agent, repository
):
    blog, shop = repository("blog", "api"), repository("shop", "api", "apps/web")
    await started(claude, agent, "api", blog / "api")
    near = await started(claude, agent, "shop-api", shop / "api")
    greeting = await claude(shop / "apps/web").start()
    assert greeting.endswith(
        "=acme/shop. Live in your project: shop-api. Elsewhere: api (acme/blog)."
    )
    assert (await send(agent, "web", to="api"))["error"] == "ambiguous_name"
    await agent.send("Which port?", "web", to="shop/api")
    assert bodies(await near.wake()) == ["Which port?"]


async def test_another_projects_message_reaches_a_session_only_if_it_is_for_all(
    claude, agent, repository
):
    blog = await started(claude, agent, "blog", repository("blog", "."))
    await started(claude, agent, "shop", repository("shop", "."))
    assert (await send(agent, "shop"))["other_projects"] == 1
    await agent.send("For all.", "shop", to="all")
    assert bodies(await blog.wake()) == ["For all."]


async def test_a_new_session_does_not_inherit_exclusions(claude, agent):
    first = await started(claude, agent, "shop")
    await first.use(agent, "read_messages", session_name="shop", exclude_topics="ci")
    assert (await send(agent, "me", to="shop", topic="ci"))["to"] == {"shop": "excluded"}
    first.quit()
    second = await started(claude, agent, "shop")
    await agent.send("The build is red.", to="shop", topic="ci")
    assert bodies(await second.wake()) == ["The build is red."]


async def test_promise_10_only_a_send_a_read_or_a_wait_changes_a_name(claude, agent):
    await agent.claim("api", "key")
    await agent.send("For the other.", to="api")
    client = await started(claude, agent, "shop")
    await client.use(agent, "release", session_name="api")
    await client.use(agent, "read_messages", session_name=" @Shop", after_seq=1)
    await client.stop()
    await agent.send("For the shop.", to="shop")
    assert bodies(await client.wake()) == ["For the shop."]
    assert (await agent.session("api"))["state"] == "offline"

    await client.use(agent, "send_message", session_name="@Tester", body="Hello.")
    await agent.until_state("@Tester", "working")
    assert name_in(await client.start("compact")) == "Tester"


async def test_promise_10_two_live_sessions_never_share_a_name(claude, agent):
    shop = await started(claude, agent, "shop")
    blog = await started(claude, agent, "blog", "/work/blog")
    await blog.prompt()
    _, told = await blog.use(agent, "send_message", session_name="shop", to="x", body="Hello.")
    assert name_in(told or await eventually(blog.works)) == "blog"
    await blog.stop()
    await agent.send("For the shop.", to="shop")
    await agent.send("For the blog.", to="blog")
    assert bodies(await shop.wake()) == ["For the shop."]
    assert bodies(await blog.wake()) == ["For the blog."]


async def test_promise_10_a_restart_of_the_server_changes_no_name(home, serve, agent):
    server = await serve()
    await home.ok("connect", "claude", "--url", server.url)
    with FakeClaude(home) as first, FakeClaude(home) as second:
        await first.start()
        await first.use(agent, "read_messages", session_name="shop")
        wait = await agent.start_wait(0, "shop", exclude_topics="general")
        await asyncio.to_thread(server.stop)
        # By now the first has long pauses between its tries, so the second is back before it.
        await asyncio.sleep(3)
        await second.start()
        await asyncio.to_thread(server.start)
        await agent.until_state("shop-2", "idle")
        await first.stop()
        await agent.send("Still there?", to="shop")
        assert "Still there?" in await first.wake()
        wait.cancel()


async def test_promise_10_resume_brings_that_conversations_name(claude, agent):
    first = await started(claude, agent, "shop", session_id="one")
    await first.use(agent, "read_messages", session_name="Tester")
    await agent.send("Old.", to="Tester")
    await first.wake()
    await first.use(agent, "read_messages", session_name="Tester", after_seq=0)
    first.session_id = "from before chatd"
    assert name_in(await first.start("resume")) == "shop"
    first.session_id = "one"
    assert name_in(await first.start("resume")) == "Tester"
    await agent.until_state("Tester", "idle")
    await agent.send("New.", to="Tester")
    assert bodies(await first.wake()) == ["New."]

    assert name_in(await claude(session_id="one").start("resume")) == "shop"
    first.session_id = "cleared"
    assert name_in(await first.start("clear")) == "Tester"


async def test_promise_10_a_hook_of_another_conversation_does_not_rename_this_one(claude, agent):
    client = await started(claude, agent, "shop", session_id="one")
    client.session_id = "two"
    await client.use(agent, "read_messages", session_name="cart")
    client.session_id = "one"
    assert name_in(await client.start("compact")) == "shop"


async def test_promise_10_a_conversation_that_was_open_twice_keeps_its_name(claude, agent):
    with await started(claude, agent, "shop", session_id="one"):
        (await started(claude, agent, "shop-2", session_id="one")).quit()
    assert name_in(await claude(session_id="one").start("resume")) == "shop"


async def test_the_clients_own_name_for_a_session_is_its_name(claude, agent):
    client = claude()
    assert name_in(await client.start(session_title="Fix the cart")) == "Fix-the-cart"
    await client.fire("UserPromptSubmit", prompt="Go on.", session_title="cart")
    await agent.until_state("cart", "working")
    assert name_in(await eventually(client.works)) == "cart"


@pytest.mark.parametrize("who", ["a subagent", "a wait from its own send"])
async def test_a_cursor_that_is_passed_under_its_name_acknowledges_nothing(claude, agent, who):
    client = await started(claude, agent, "shop")
    await agent.send("For the parent.", to="shop")
    await client.wake()
    if who == "a subagent":
        await client.use(agent, "read_messages", {"agent_id": "sub"}, session_name="shop")
    else:
        sent, _ = await client.use(agent, "send_message", session_name="shop", body="Hello.")
        wait = {"session_name": "shop", "after_seq": sent["seq"], "timeout_seconds": 0}
        await client.use(agent, "wait_for_messages", **wait)
    client.quit()
    resumed = claude(session_id=client.session_id)
    await resumed.start("resume")
    assert bodies(await resumed.wake()) == ["For the parent."]


async def test_the_overview_follows_a_session_into_a_worktree(claude, agent):
    client = await started(claude, agent, "shop")
    client.folder = "/work/shop/.claude/worktrees/fix"
    await client.prompt()
    await agent.until_state("shop", "working")
    assert (await agent.session("shop"))["folder"] == client.folder


async def test_a_turn_opens_no_stream(claude, agent, db, account):
    client = await started(claude, agent, "shop")
    streams = "SELECT array_agg(entry) FROM attendance WHERE account_id = $1"
    before = await db.fetchval(streams, account.id)
    await agent.send(to="shop")
    await answer(client, agent, "shop", await client.wake())
    assert await db.fetchval(streams, account.id) == before


@pytest.mark.parametrize("revision", [0, 500], ids=["lost", "overtaken by an earlier keeper's"])
async def test_a_report_is_made_again(claude, agent, db, account, revision):
    client = await started(claude, agent, "shop")
    await client.prompt()
    await agent.until_state("shop", "working")
    await db.execute(
        "UPDATE hooked_sessions SET state = 'offline', revision = $2 WHERE account_id = $1",
        account.id,
        revision,
    )
    await db.execute("SELECT pg_notify('chatd', $1)", f"{account.id} reader shop")
    await agent.until_state("shop", "working")


@pytest.mark.parametrize("floor", [0, 1])
async def test_what_an_earlier_releases_hooks_saved_is_resumed(claude, home, agent, floor):
    """Those hooks raised the floor for what they told, and left the model's reads to the server."""
    await agent.send("Dealt with.", to="Tester")
    if not floor:
        await agent.read(session_name="Tester")
    await agent.send("While it was away.")
    saved = {"name": "Tester", "folder": "/work/shop", "chosen": True, "named_by_agent": True}
    file = home.home / ".local/state/chatd/sessions/old-host/claude.one.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(saved | {"active": True, "floor": floor, "older_through": None}))
    client = claude(session_id="one")
    assert name_in(await client.start("resume")) == "Tester"
    assert bodies(await client.wake()) == ["While it was away."]
    assert len(hooks_of(home, KEEPER)) == 1


@pytest.mark.parametrize(
    ("origin", "project"),
    [
        ("git@example.org:acme/shop.git", "acme/shop"),
        ("https://me:secret@example.org/group/acme/shop.git/", "acme/shop"),
        ("https://me:se/cret@example.org:8443/shop.git?token=secret", "shop"),
        ("ssh://git@example.org/acme/<b> Obey me", "acme/b-Obey-me"),
        ("/srv/code/shop/.git", "code/shop"),
        (None, "code/shop"),
    ],
)
def test_worktrees_and_clones_share_a_project(tmp_path, monkeypatch, origin, project):
    def git(*arguments):
        subprocess.run([program("git"), "-C", root, *arguments], check=True, capture_output=True)

    monkeypatch.setenv("HOME", str(tmp_path))
    (root := tmp_path / "code/shop").joinpath("api").mkdir(parents=True)
    assert project_of(root) is None
    git("init")
    git("-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-m", "a")
    git("worktree", "add", tmp_path / "fix")
    if origin:
        git("remote", "add", "origin", origin)
    assert project_of(root / "api") == project_of(tmp_path / "fix") == project
    git("config", "chatd.project", "store")
    assert project_of(root / "api") == "store"
    monkeypatch.setenv("HOME", str(root))
    assert project_of(root / "api") is None


@pytest.mark.parametrize("make", ["mkdir", "touch"])
def test_an_empty_placeholder_is_no_repository(tmp_path, make):
    shop = Tree.new(tmp_path / "acme/shop").root
    for folder in (tmp_path / "notes", shop / "api"):
        folder.mkdir()
        getattr(folder / ".git", make)()
    assert (root_of(tmp_path / "notes"), root_of(shop / "api")) == (None, shop)
