"""One PostgreSQL and one chatd serve most tests. Each test has an account of its own."""

import asyncio
import compileall
import signal
import sys
from contextlib import AsyncExitStack, ExitStack, suppress

import aiohttp
import argon2
import psutil
import pytest

from chatd.auth import passwords
from chatd.db.migrate import migrate
from chatd.db.pool import Database
from tests.support.forks import Forks
from tests.support.hooks import FakeClaude, hooks_of, set_hook_timers
from tests.support.keepers import Keepers
from tests.support.owners import OAuthClient, Owner, new_account, new_agent
from tests.support.play import Plays
from tests.support.processes import ROOT, Daemon, Postgres, Shell, environment, open_folder
from tests.support.proxy import Proxy
from tests.support.push import pushing_site
from tests.support.users import User

SHARED = {"send_rate_per_minute": 0, "trusted_proxies": "127.0.0.1", "cleanup_interval_seconds": 0}
# With the safety poll off, only a notification carries a wake or a refusal to another instance.
NO_POLL = {"chatd.chat.waiting.rooms.POLL_SECONDS": 86_400}


def pytest_sessionstart():
    # Under PYTHONDONTWRITEBYTECODE, each of the tests' processes would compile chatd anew.
    compileall.compile_dir(ROOT / "chatd", quiet=2)
    # A script's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def cheap_passwords():
    """A hash names its cost, so it is cheap to check too. chatd's own processes pay in full."""
    hasher = argon2.PasswordHasher.from_parameters(argon2.profiles.CHEAPEST)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passwords, "_hasher", hasher)
        yield


@pytest.fixture(scope="session")
def postgres():
    with open_folder() as folder, Postgres(folder) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def database_url(postgres):
    url = postgres.new_database()
    asyncio.run(migrate(url))
    return url


def shared_server(database_url):
    with (
        open_folder() as folder,
        Daemon(folder, database_url=database_url, timers=NO_POLL, **SHARED) as daemon,
    ):
        yield daemon


@pytest.fixture(scope="session")
def server(database_url):
    yield from shared_server(database_url)


@pytest.fixture(scope="session")
def other_server(database_url):
    """A second instance on the same database."""
    yield from shared_server(database_url)


@pytest.fixture
def folder():
    with open_folder() as path:
        yield path


@pytest.fixture(scope="session")
def forks():
    # On macOS, the system's libraries are not safe to use after a fork.
    if sys.platform != "linux":
        yield None
        return
    with open_folder() as home, Forks(environment(home)) as started:
        yield started


@pytest.fixture
async def serve(folder, database_url, forks):
    """Starts a server of the test's own, on the shared database unless it is told otherwise."""
    stack = ExitStack()

    async def start(**settings):
        if "data_dir" not in settings:
            settings = {"database_url": database_url, **settings}
        # Libraries read some variables as they are imported. The default setup also starts afresh.
        if not settings.keys() & {"command", "env", "data_dir"}:
            settings = {"forks": forks, **settings}
        return await asyncio.to_thread(
            stack.enter_context, Daemon(folder, **{**SHARED, **settings})
        )

    yield start
    await asyncio.to_thread(stack.close)


@pytest.fixture
async def proxy(database_url):
    async with Proxy(database_url) as running:
        yield running


@pytest.fixture
async def db(database_url):
    async with Database(database_url) as pool:
        yield pool


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield session


@pytest.fixture
async def account(db):
    return await new_account(db)


@pytest.fixture
async def agent(http, db, server, account):
    return await new_agent(http, db, server, account)


@pytest.fixture
async def keepers(agent):
    async with Keepers(agent) as started:
        yield started


@pytest.fixture
def new_play(database_url):
    with Plays(database_url) as plays:
        yield plays


@pytest.fixture
async def visitor(server):
    """Makes browsers that have not signed in."""
    async with AsyncExitStack() as stack:
        yield lambda url=server.url, **options: stack.enter_async_context(Owner(url, **options))


@pytest.fixture
async def owner(visitor, account):
    return await (await visitor()).sign_in(account.name)


@pytest.fixture
async def pushing(serve, postgres, folder, http, visitor):
    """Starts a server that pushes to a service on loopback, and to no other."""
    async with AsyncExitStack() as stack:
        yield lambda **options: stack.enter_async_context(
            pushing_site(serve, postgres, folder, http, visitor, **options)
        )


@pytest.fixture
async def oauth(http, server):
    client = OAuthClient(http, server.url)
    await client.register(client_name="Test client")
    return client


@pytest.fixture
async def chatd(folder):
    shell = Shell(folder)
    yield shell
    await shell.close()


@pytest.fixture
async def user(folder):
    shell = User(folder / "ana %h")
    yield shell
    await shell.close()


@pytest.fixture
def admin(chatd, database_url):
    chatd.env["CHATD_DATABASE_URL"] = database_url
    return chatd


@pytest.fixture
def reader(chatd, agent):
    chatd.env |= {"CHATD_URL": agent.url, "CHATD_TOKEN": agent.token}
    return chatd


@pytest.fixture
async def home(reader):
    """A user's home, in which hooks may run."""
    yield reader.without_clients()
    for process in hooks_of(reader):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert not [text for log in reader.home.rglob("keepers.log") if (text := log.read_text())]


@pytest.fixture
async def plain_claude(home):
    """Starts stand-ins for Claude Code, in a home where it is connected."""
    await home.ok("connect", "claude")
    home.env |= {"CHATD_URL": "http://127.0.0.1:1", "CHATD_TOKEN": "another-servers"}
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            FakeClaude(home, *arguments, **options)
        )


@pytest.fixture
def claude(plain_claude, home):
    """The same, with hooks that wait for a slow machine."""
    set_hook_timers(home)
    return plain_claude


@pytest.fixture
def expire(db, account, admin):
    """Ages the account's messages up to a number, and runs the real cleanup."""

    async def through(seq):
        await db.execute(
            "UPDATE messages SET created_at = created_at - interval '15 days' "
            "WHERE account_id = $1 AND seq <= $2",
            account.id,
            seq,
        )
        await admin.ok("cleanup", "--retention-days=14")

    return through
