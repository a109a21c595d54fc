"""scripts/install, from a first try with scripts/run to the removal."""

import asyncio
import os
import shutil
import signal
import sys
import sysconfig
from contextlib import suppress

import pytest

from tests.support.agents import seqs
from tests.support.processes import ROOT, Daemon, eventually, finish, program

# Makes environments that borrow the tests' packages, so that nothing is downloaded.
PYTHON = f"""
[ "$2" = venv ] || exec "{sys.executable}" "$@"
"{sys.executable}" "$@" --without-pip
cd "$4"/lib/*/site-packages && echo "{sysconfig.get_path("purelib")}" >borrowed.pth
"""
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_IGNORE_INSTALLED": "1"}
# pip takes this one the other way round.
OFFLINE |= {"PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_CACHE_DIR": "1"}


@pytest.fixture
def checkout(folder):
    unwanted = shutil.ignore_patterns(".*", "build", "tests", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, folder / "a checkout", ignore=unwanted)


@pytest.fixture
def install(user, checkout):
    user.env |= OFFLINE | {"PYTHON": str(user.add_program("python", PYTHON))}
    # It would put the checkout before what was installed.
    user.env.pop("PYTHONPATH", None)
    return lambda *flags: user(*flags, command=[checkout / "scripts/install"])


async def test_an_install_its_upgrades_and_its_removal(user, install, checkout, visitor, http):
    link, releases = user.home / ".local/bin/chatd", user.home / ".local/lib/chatd"

    # As after scripts/run and .venv/bin/chatd connect.
    earlier = Daemon(user.home.parent, data_dir=user.data, listen=user.address)
    await asyncio.to_thread(earlier.start)
    try:
        await eventually(lambda: "Create your account" in earlier.log)
        await user.connect(await user.sign_up(earlier.log, visitor), "codex")
        agent = await user.new_agent(http)
        await agent.send("Before the install.")
    finally:
        await asyncio.to_thread(earlier.stop)

    result = await install()
    assert result.status == 0, result
    assert "It is not on your PATH" in result.out
    assert '\nchatd="$HOME/.local/bin/chatd"\n' in (user.home / ".config/chatd/hook").read_text()
    assert await agent.send("After the install.") == 2
    first = link.resolve()
    user.open_new_terminal()

    # A release that migrates, and then cannot serve.
    (checkout / "migrations/9999_more.sql").write_text("ALTER TABLE claims ADD more int;")
    daemon = checkout / "chatd/server/daemon.py"
    good = daemon.read_text()
    daemon.write_text("raise SystemExit(1)")
    result = await install()
    assert (result.status, "running again" in result.out) == (1, True), result
    assert (link.resolve(), list(releases.iterdir())) == (first, [first.parents[1]])
    assert seqs(await agent.read(after_seq=0)) == [1, 2]

    daemon.write_text(good)
    (releases / "release-20200101-unused").mkdir()
    user.env["PATH"] += f":{link.parent}"
    result = await install()
    assert (result.status, "PATH" in result.out) == (0, False), result
    assert f"Backed up to {user.data / 'before-upgrade-'}" in result.out
    assert set(releases.iterdir()) == {first.parents[1], link.resolve().parents[1]}
    assert seqs(await agent.read(after_seq=0)) == [1, 2]

    shutil.rmtree(checkout)
    await user.stop_service()
    said = await user.ok("uninstall", "--purge", command=[link])
    assert f"Signed out of {user.url}." in said
    assert not user.files()
    assert not releases.exists()


async def test_with_no_service_manager_it_installs_the_command(user, install):
    user.manager_refuses("systemctl --user show-environment")
    result = await install()
    assert (result.status, "run the server yourself" in result.out) == (0, True), result
    assert "the link" in result.out
    assert "chatd 0." in await user.ok("--version", command=[user.home / ".local/bin/chatd"])


async def test_no_server_installs_only_the_command_and_replaces_no_other(user, install):
    (link := user.home / ".local/bin/chatd").parent.mkdir(parents=True)
    link.write_text("Of pipx.")
    assert "pipx uninstall chatd" in await user.fails(
        "--no-server", command=[sys.executable, "-m", "chatd.cli.install"]
    )
    assert link.read_text() == "Of pipx."

    link.unlink()
    result = await install("--no-server")
    assert (result.status, "chatd connect --url URL" in result.out) == (0, True), result
    assert {name.split("/")[1] for name in user.files()} == {"bin", "lib"}
    assert not (user.home / "manager/calls").exists()


async def test_ctrl_c_again_and_again_does_not_stop_the_way_back(
    user, install, checkout, visitor, http
):
    await user.sign_up((await install()).out, visitor)
    agent = await user.new_agent(http)
    await agent.send("Before.")
    (checkout / "migrations/9999_more.sql").write_text("ALTER TABLE claims ADD more int;")
    started = user.home / "manager/started"
    hang = f"import time; open({str(started)!r}, 'w'); time.sleep(600)"
    (checkout / "chatd/server/daemon.py").write_text(hang)
    # In a group of its own, as a terminal would run it.
    upgrade = await user.start(command=[program("setsid"), checkout / "scripts/install"])
    await eventually(started.exists, 120)
    ending = asyncio.ensure_future(finish(upgrade))
    while not ending.done():
        with suppress(ProcessLookupError):
            os.killpg(upgrade.pid, signal.SIGINT)
        await asyncio.sleep(0.1)
    assert "The service is running again" in ending.result().out, ending.result()
    assert seqs(await agent.read(after_seq=0)) == [1]
