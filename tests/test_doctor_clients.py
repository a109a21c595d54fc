"""What `chatd doctor` says of hooks that will not run, and of a machine with no server."""

import os
import pwd

import pytest

from chatd.agents.clients.client import client_named
from chatd.agents.install import checking, installing
from chatd.agents.record import Options
from chatd.errors import CommandError
from tests.support.processes import free_port
from tests.support.switches import CASES, CLAUDE, OFF, merge


@pytest.fixture
def connected(tmp_path, monkeypatch):
    """Connects a client in an empty home, which also holds the machine's managed settings."""

    def connect(name, folder="shop"):
        for variable in os.environ:
            monkeypatch.delenv(variable)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.setattr(
            f"chatd.agents.clients.{name}.MANAGED", tmp_path / "managed", raising=False
        )
        for path in ("shop/.git", folder):
            (tmp_path / path).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        installing.connect(client := client_named(name), Options("http://127.0.0.1:8737"))
        return client

    return connect


def trouble(client):
    try:
        checking.check_settings(client)
    except CommandError as error:
        return str(error)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_switch_that_stops_the_hooks_is_named(connected, tmp_path, monkeypatch, case):
    client = connected(case.client, case.folder)
    case.set_up(tmp_path)
    for name, value in (case.variables or {}).items():
        monkeypatch.setenv(name, value)
    if case.cause:
        assert case.cause.replace("HOME", str(tmp_path)) in str(trouble(client))
    else:
        assert trouble(client) is None


@pytest.mark.parametrize(
    ("login", "probed"), [("/bin/zsh", "/bin/zsh"), ("/usr/sbin/nologin", "/bin/sh")]
)
def test_codexs_hooks_are_tried_in_no_shell_that_it_passes_over(monkeypatch, login, probed):
    entry = pwd.struct_passwd(("bot", "x", 1, 1, "", "/", login))
    monkeypatch.setattr(pwd, "getpwuid", lambda _: entry)
    assert client_named("codex").hook_shell() == probed


def test_each_of_codexs_hooks_must_be_trusted(connected, tmp_path):
    client = connected("codex")
    CASES["codex"].set_up(tmp_path)
    file = tmp_path / ".codex/config.toml"
    file.write_text(file.read_text().replace(":interrupt:0:", ":interrupt:1:"))
    assert "trust chatd's Interrupt hook" in trouble(client)


@pytest.mark.parametrize("text", ["{", "[]", '{"env": 1, "disableAllHooks": []}'])
def test_a_projects_broken_settings_hide_no_cause(connected, tmp_path, text):
    client = connected("claude")
    (tmp_path / "shop/.claude").mkdir()
    (tmp_path / "shop" / CLAUDE).write_text(text)
    assert trouble(client) is None
    merge(tmp_path / CLAUDE, OFF)
    assert "disableAllHooks" in trouble(client)


async def test_the_cause_is_a_failure_of_the_command(reader):
    reader.without_clients()
    (reader.home / "bin/opencode").touch(0o755)
    await reader.ok("connect")
    result = await reader("doctor", OPENCODE_PURE="1")
    assert result.status == 1
    assert "FAIL  OpenCode: its hooks are turned off by the variable OPENCODE_PURE." in result.out


async def test_with_only_a_url_and_a_token_it_checks_that_server_and_no_database(reader, owner):
    url = reader.env["CHATD_URL"]
    assert await reader.ok("doctor") == f"ok    sign-in: CHATD_TOKEN is good for {url}\n"
    await owner.set_chat(False)
    assert "the owner has turned the chat off" in await reader.ok("doctor")
    assert not list(reader.home.iterdir())


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CHATD_TOKEN": "chatd_wrong"}, "CHATD_TOKEN is unknown or revoked"),
        ({"CHATD_TOKEN": ""}, "Run chatd login"),
        ({"CHATD_URL": "http://127.0.0.1:PORT"}, "no answer from"),
        ({"CHATD_URL": "chat"}, "is not a server's URL"),
    ],
)
async def test_a_remote_servers_trouble_is_the_only_finding(reader, variables, cause):
    variables = {name: text.replace("PORT", str(free_port())) for name, text in variables.items()}
    result = await reader("doctor", **variables)
    [line] = result.out.splitlines()
    assert (result.status, line.startswith("FAIL  sign-in: "), cause in line) == (1, True, True)


async def test_with_nothing_at_all_it_names_both_ways_to_begin(chatd):
    result = await chatd("doctor")
    [line] = result.out.splitlines()
    assert (result.status, "chatd serve" in line, "chatd connect --url" in line) == (1, True, True)
    assert not list(chatd.home.iterdir())
