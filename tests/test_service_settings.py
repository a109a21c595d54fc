"""Which settings and variables an installation takes, keeps and forgets."""

import os
import stat
import tomllib

import pytest

from chatd import config
from chatd.db import urls
from chatd.errors import CommandError
from chatd.installation import saved, variables
from tests.support.processes import environment
from tests.test_service import SETTINGS, UNIT


@pytest.fixture
def own_file(folder, monkeypatch):
    """The settings of a user as whom this process acts, on a host with a server of its own."""
    monkeypatch.setattr(os, "environ", environment(folder))
    monkeypatch.setattr(config, "SYSTEM_FILE", folder / "host.toml")
    config.SYSTEM_FILE.write_text('database_url = "postgresql://chatd:secret@/chatd"')
    config.user_file().parent.mkdir(parents=True)
    return config.user_file()


def test_the_hosts_settings_and_data_are_not_taken(own_file, folder, monkeypatch):
    assert b"secret" not in saved.with_this_shells({"data_dir": str(folder)}, None).text
    with pytest.raises(CommandError, match="whole machine's"):
        saved.with_this_shells({}, config.SYSTEM_FILE)
    # As root, whose default folder is the host's.
    monkeypatch.setattr(config, "SYSTEM_DATA", folder / "host")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(CommandError, match="whole machine's"):
        saved.with_this_shells({}, None)


@pytest.mark.parametrize(("name", "value"), [("data_dir", "/b"), ("database_url", "postgres:///b")])
def test_only_a_flag_leads_away_from_the_saved_data(own_file, name, value):
    own_file.write_text('data_dir = "/a"')
    os.environ[variable := f"CHATD_{name.upper()}"] = value
    with pytest.raises(CommandError, match=f"{variable} gives another {name}"):
        saved.with_this_shells({name: None}, None)
    assert saved.with_this_shells({name: value}, None).changed == [name]


def test_a_value_that_the_file_cannot_hold_is_refused(own_file, folder):
    with pytest.raises(CommandError, match="data_dir is not UTF-8"):
        saved.with_this_shells({"data_dir": str(folder / os.fsdecode(b"caf\xe9"))}, None)


def test_a_later_install_keeps_the_services_folder_of_postgresql(folder, monkeypatch):
    (folder / "postgres").touch(0o755)
    monkeypatch.setattr(os, "environ", {"PATH": str(folder)})
    settings = config.Settings()
    first = variables.of_this_shell(settings)
    for path in (str(folder), str(folder / "elsewhere")):
        os.environ["PATH"] = path
        variables.adopt(first, print)
        assert variables.of_this_shell(settings) == first


def test_an_empty_flag_unsets_a_setting(own_file):
    own_file.write_text('data_dir = "/a"\nlisten = "0.0.0.0:1"\npublic_url = "http://a"\n')
    chosen = saved.with_this_shells({"listen": "", "public_url": ""}, None)
    assert tomllib.loads(chosen.text.decode()) == {"data_dir": "/a"}
    assert chosen.settings.url == "http://127.0.0.1:8737"
    assert chosen.removed == ["listen", "public_url"]


@pytest.mark.parametrize(
    ("manager", "name"),
    [("systemctl", UNIT), ("launchctl", "Library/LaunchAgents/local.chatd.service.plist")],
)
async def test_the_service_keeps_its_way_to_the_database_and_to_itself(
    user, postgres, manager, name
):
    user.add_manager(manager)
    parts, other = (urls.parameters(postgres.new_database()) for _ in range(2))
    own, odd = parts.pop("dbname"), """100% "a" o'b \\x41 $$ é"""
    user.env["CHATD_DATABASE_URL"] = urls.as_url("postgresql", parts)
    await user.ok("service", "install", PGDATABASE=own, PGPASSWORD=odd, PGP_PASSPHRASE="secret")
    files = [user.home / name, user.home / SETTINGS]
    before = files[0].read_text()
    assert "PGP_PASSPHRASE" not in before

    for file in files:
        file.chmod(0o644)
    said = await user.ok("service", "install", "--retention-days=9", PGDATABASE=other["dbname"])
    assert "Ignored this shell's PGDATABASE" in said
    assert files[0].read_text() == before
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600, 0o600]

    for command in (["service", "install"], ["uninstall", "--purge"]):
        assert "XDG_CONFIG_HOME" in await user.fails(*command, XDG_CONFIG_HOME=str(user.data))
    result = await user("service", "status", XDG_CONFIG_HOME=str(user.data))
    assert (result.status, "XDG_CONFIG_HOME" in result.out) == (1, True)


async def test_a_server_needs_no_home(serve, chatd, database_url):
    await serve(env={"HOME": os.devnull})
    result = await chatd("doctor", "--database-url", database_url, HOME=os.devnull)
    assert ("ok    database" in result.out, result.err) == (True, "")
