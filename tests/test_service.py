"""`chatd service`, under a stand-in for systemd or launchd."""

import asyncio
import os
import plistlib
import shutil
import stat
import subprocess
import tomllib

import pytest

from chatd.config import Settings
from chatd.db import migrate
from chatd.errors import CommandError
from chatd.installation import data
from chatd.installation.manager import Job
from chatd.installation.service import job
from chatd.installation.systemd import Systemd
from tests.support.agents import Agent
from tests.support.databases import LAST_BEHIND, load
from tests.support.processes import program

UNIT = ".config/systemd/user/chatd.service"
SETTINGS = ".config/chatd/chatd.toml"


@pytest.fixture
def borrower(user, database_url):
    """A user of the shared database, which is quicker to start on than a new one."""
    user.env |= {"CHATD_DATABASE_URL": database_url, "CHATD_CLEANUP_INTERVAL_SECONDS": "0"}
    return user


async def test_the_service_and_any_terminal_find_the_same_data(user, visitor, http):
    said = await user.ok("service", "install", "--retention-days=30")
    assert f"chatd connect --url {user.url}" in said
    assert "Turned on lingering" in said
    await user.sign_up(said, visitor)
    assert tomllib.loads((user.home / SETTINGS).read_text()) == {
        "data_dir": str(user.data),
        "listen": user.address,
        "retention_days": 30,
    }
    assert stat.S_IMODE((user.home / SETTINGS).stat().st_mode) == 0o600

    user.open_new_terminal()
    assert await (await user.new_agent(http)).send() == 1
    status = await user.ok("service", "status")
    assert f"running at {user.url}" in status
    assert str(user.data) in status
    assert "at boot" in status
    assert "already running as your service" in await user.fails("serve")

    await user.stop_service()
    assert "FAIL  service: not running" in (await user("doctor")).out
    assert "Kept lingering on" in await user.ok("service", "remove")
    assert not (user.home / UNIT).exists()
    assert not (user.data / "postgres/postmaster.pid").exists()
    assert "Run chatd service install" in await user.fails("service", "status")


def test_the_service_finds_a_postgresql_that_only_the_shells_path_leads_to(user, monkeypatch):
    (own := user.home / "pg 17").mkdir()
    shutil.copy("/bin/sh", own / "postgres")
    monkeypatch.setenv("PATH", f"{user.home / 'bin'}:{own}")
    assert job(user.home / "chatd", Settings()).environment == {"PATH": f"{own}:{os.defpath}"}


async def test_settings_that_fail_leave_the_service_running_as_it_was(borrower, agent, server):
    (file := borrower.home / SETTINGS).parent.mkdir(parents=True)
    file.write_text("send_rate_per_minute = 60  # Mine.\n")
    borrower.manager_refuses(f"loginctl --no-ask-password enable-linger {os.getuid()}")
    said = await borrower.ok("service", "install", PGAPPNAME="mine")
    assert "sudo loginctl enable-linger" in said
    assert "Create your account" not in said
    before = {name: (borrower.home / name).read_text() for name in (UNIT, SETTINGS)}
    assert "# Mine." in before[SETTINGS]
    assert "PGAPPNAME=mine" in before[UNIT]

    # Only the server itself finds out that this address is taken.
    taken = server.url.removeprefix("http://")
    result = await borrower("service", "install", f"--metrics-listen={taken}")
    assert (result.status, "running again" in result.out) == (1, True)
    assert "did not start. See journalctl --user -u chatd" in result.err
    assert {name: (borrower.home / name).read_text() for name in before} == before
    assert "running at" in await borrower.ok("service", "status")

    # A mistake in the file itself leaves nothing to go back to, and must not be hidden by that.
    del borrower.env["CHATD_DATABASE_URL"]
    file.write_text(before[SETTINGS].replace("/test_", "/missing_"))
    result = await borrower("service", "install")
    assert ("missing_" in result.err, "The service is stopped" in result.out) == (True, True)


async def test_what_stands_in_the_way_is_named_and_nothing_is_changed(user, server):
    taken = server.url.removeprefix("http://")
    assert "Ctrl-C" in await user.fails("service", "install", f"--listen={taken}")
    user.manager_refuses("systemctl --user show-environment")
    assert "run chatd serve" in await user.fails("service", "install")
    assert not user.files()

    user.manager_refuses()
    (file := user.home / UNIT).parent.mkdir(parents=True)
    file.write_text("[Service]\nExecStart=/home/ana/chatd/scripts/run\n")
    assert "did not write" in await user.fails("service", "install")
    assert await user.ok("service", "remove") == "There is no service.\n"
    assert user.files() == {UNIT}


async def test_a_launchd_agent(borrower, agent):
    borrower.add_manager("launchctl")
    file = borrower.home / "Library/LaunchAgents/local.chatd.service.plist"
    log, domain = borrower.home / "Library/Logs/chatd.log", f"gui/{os.getuid()}"
    borrower.manager_refuses(f"launchctl bootstrap {domain} {file}")
    assert "Login Items" in await borrower.fails("service", "install")
    # The log of a start that failed is for the user to read.
    assert borrower.files() == {"Library/Logs/chatd.log"}

    borrower.manager_refuses()
    await borrower.ok("service", "install")
    written = plistlib.loads(file.read_bytes())
    assert written.pop("ProgramArguments")[1:] == [
        "serve",
        "--config",
        str(borrower.home / SETTINGS),
    ]
    del written["EnvironmentVariables"]
    assert written == {
        "Label": file.stem,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": 15,
        "ProcessType": "Interactive",
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    assert "when you log in" in await borrower.ok("service", "status")

    await borrower.ok("service", "remove")
    assert [call for call in borrower.manager_calls() if "launchctl print" not in call][-3:] == [
        f"launchctl enable {domain}/{file.stem}",
        f"launchctl bootstrap {domain} {file}",
        f"launchctl bootout {domain}/{file.stem}",
    ]
    assert borrower.files() == {SETTINGS}


def test_systemd_reads_the_users_text_as_text(tmp_path):
    text = """/a b/100%h/"x"/o'y/back\\slash/é;"""
    (file := tmp_path / "mine.service").write_bytes(
        Systemd().definition(Job([text, "serve"], {"PATH": f"{text}\n$HOME"}))
    )
    command = [program("systemd-analyze"), "verify", file]
    quiet = subprocess.run(command, capture_output=True, text=True)
    assert (quiet.returncode, quiet.stderr) == (0, "")
    read = subprocess.check_output(
        command, env={"SYSTEMD_LOG_LEVEL": "debug"}, stderr=subprocess.DEVNULL, text=True
    )
    assert f"Environment: PATH={text}\n$HOME\n" in read


def test_an_interruption_just_after_the_migration_takes_it_back(postgres, folder, monkeypatch):
    load(LAST_BEHIND, url := postgres.new_database())

    async def interrupted(url, real=migrate.migrate):
        await real(url)
        raise SystemExit(143)

    monkeypatch.setattr(migrate, "migrate", interrupted)
    settings = Settings(database_url=url, data_dir=str(folder))
    with pytest.raises(SystemExit), data.migrated(settings, print, is_upgrade=True):
        pass
    with pytest.raises(CommandError, match="older than this chatd"):
        asyncio.run(migrate.require_current(url))


async def test_with_no_service_manager_the_status_advises_what_can_be_done(user):
    user.manager_refuses("systemctl --user show-environment")
    assert "run chatd serve" in await user.fails("service", "status")


async def test_several_addresses_of_which_one_is_yet_to_come(borrower, agent, http):
    # The last is reserved for documentation, as Docker's bridge is absent at boot.
    port = borrower.address.partition(":")[2]
    listen = f"{borrower.address}, 127.0.0.2:{port},192.0.2.1:{port}"
    assert f"running at {borrower.url}," in await borrower.ok(
        "service", "install", f"--listen={listen}"
    )
    assert await Agent(http, f"http://127.0.0.2:{port}", agent.token).send() == 1
    assert f"192.0.2.1:{port}" in (await borrower("doctor", CHATD_LISTEN=listen)).out
    refusal = await borrower.fails(
        "service", "install", f"--listen=0.0.0.0:{port},{borrower.address}"
    )
    assert "needs public_url" in refusal
