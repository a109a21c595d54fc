"""What `chatd connect` and `disconnect` do to a user's files, and what `doctor` says of them."""

import json
import os
import re
import stat
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from chatd.agents.clients.client import NAMES, TOOLS, client_named
from chatd.agents.install import checking, installing, jsonc
from chatd.agents.install.documents import Document
from chatd.agents.record import Options
from chatd.errors import CommandError
from tests.support.agents import MODERN
from tests.support.hooks import FakeClaude, hooks_of, set_hook_timers
from tests.support.processes import eventually

OPTIONS = Options("http://127.0.0.1:8737", "a-secret-token")
JSON = """\
// Mine.
{
    "theme": "dark", /* for now */
    "url": "http://example.com/*x*/",
    "hooks": {
        "AfterTool": [
            {"hooks": [{"type": "command", "command": "say é"}]} // loud
        ]
    },
    "mcpServers": {}
}
"""
TOML = """\
# Mine.
model = "o9"   # for now

[mcp_servers.other]
command = 'other'

[analytics]
enabled = false
"""
SAVED_AS = {
    "plain": str,
    "with a mark": lambda text: "\ufeff" + text,
    "with CRLF": lambda text: text.replace("\n", "\r\n"),
    "with tabs": lambda text: text.replace("    ", "\t"),
    "with no last newline": str.rstrip,
    "with trailing commas": lambda text: text.replace("} //", "}, //").replace("{}\n", "{},\n"),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home, and no client on PATH."""
    for name in os.environ:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def connect(name, options=OPTIONS):
    return installing.connect(client_named(name), options)


def disconnect(name):
    return installing.disconnect(client_named(name))


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("name", "path", "text"),
    [("gemini", ".gemini/settings.json", JSON), ("codex", ".codex/config.toml", TOML)],
    ids=["json", "toml"],
)
def test_a_file_is_kept_as_the_user_saved_it(home, name, path, text, saved_as):
    file = put(home / path, SAVED_AS[saved_as](text))
    before = contents(home)
    connect(name)
    edited = file.read_bytes().decode()
    assert '"chatd"' in edited or "[mcp_servers.chatd]" in edited
    assert all(comment in edited for comment in ("Mine.", "for now"))
    assert edited.count("\r\n") in (0, edited.count("\n"))
    assert connect(name) == []
    disconnect(name)
    assert contents(home) == before


@pytest.mark.parametrize(
    "text",
    [
        "",
        "mcp_servers = { other = { command = 'x' } }\n",
        "mcp_servers.other.command = 'x'\nmodel = 'o9'\n",
        "[mcp_servers.a]\nurl = 'a'\n[tui]\nx = 1\n[mcp_servers.b]\nurl = 'b'\n",
        "[mcp_servers.chatd]\nurl = 'old'\nenabled = true\n[mcp_servers.chatd.env]\nA = 1\n",
    ],
)
def test_toml_may_spell_its_servers_in_any_way(home, text):
    file = put(home / ".codex/config.toml", text)
    connect("codex")
    expected, edited = tomllib.loads(text), tomllib.loads(file.read_text())
    assert set(edited["mcp_servers"].pop("chatd")) == {"command", "args", "env_vars"}
    expected.setdefault("mcp_servers", {}).pop("chatd", None)
    assert edited == expected
    disconnect("codex")
    assert tomllib.loads(file.read_text()) == tomllib.loads(text)


@pytest.mark.parametrize("name", NAMES)
def test_the_token_stays_private_and_nothing_is_left_behind(home, name):
    connect(name)
    [holder] = [path for path, data in contents(home).items() if OPTIONS.token.encode() in data]
    assert (holder.parent.name, stat.S_IMODE(holder.stat().st_mode)) == ("chatd", 0o600)
    disconnect(name)
    assert not contents(home)


def test_links_modes_and_later_changes_survive(home):
    real = put(home / "dotfiles/claude.json", '{"permissions": {"allow": ["mcp__chatd"]}}')
    real.chmod(0o640)
    link = home / ".claude/settings.json"
    link.parent.mkdir()
    link.symlink_to(real)
    connect("claude")
    changed = json.loads(real.read_text())
    changed["hooks"]["Stop"].append(mine := {"hooks": [{"command": "mine"}]})
    real.write_text(json.dumps(changed))
    connect("claude", OPTIONS._replace(url="https://chat.example"))
    assert Options.of("claude").url == "https://chat.example"
    disconnect("claude")
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)
    assert json.loads(real.read_text()) == {
        "permissions": {"allow": ["mcp__chatd"]},
        "hooks": {"Stop": [mine]},
    }


def test_settings_that_came_from_another_machine_can_be_taken_back(home):
    connect("gemini")
    (home / ".config/chatd/connected.json").unlink()
    assert connect("gemini") == []
    disconnect("gemini")
    assert json.loads((home / ".gemini/settings.json").read_text()) == {}


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "copilot"])
def test_promise_11_connect_replaces_a_copy_of_its_own_from_another_home(home, name):
    connect(name)
    fresh = contents(home)
    (home / ".config/chatd/connected.json").unlink()
    for file in [file for file in fresh if file.parent.name != "chatd"]:
        launcher = r'(\\"\$HOME|/tmp/[^ "]*)/\.config/chatd/hook(\\")?'
        file.write_text(re.sub(launcher, "/Users/me/Library/chatd/hook", file.read_text()))
    connect(name)
    assert not [file for file, data in contents(home).items() if b"/Users/me" in data]
    assert sum(data.count(b"chatd/hook") for data in contents(home).values()) == sum(
        data.count(b"chatd/hook") for data in fresh.values()
    )
    disconnect(name)
    assert not [file for file, data in contents(home).items() if b"chatd/hook" in data]


def test_doctor_finds_hooks_of_another_copy(home):
    connect("gemini")
    document = Document(home / ".gemini/settings.json")
    stray = {"hooks": [{"command": "exec /home/me/.config/chatd/hook gemini stop"}]}
    document.content["hooks"]["AfterAgent"].append(stray)
    document.save()
    with pytest.raises(CommandError, match=r"another copy .* Run chatd connect gemini"):
        checking.check_settings(client_named("gemini"))


@pytest.mark.parametrize("in_chatds_group", [False, True])
def test_promise_11_codex_goes_on_trusting_the_users_own_hooks(home, in_chatds_group):
    connect("codex")
    hooks = Document(home / ".codex/hooks.json")
    groups, guard = hooks.content["hooks"]["PostToolUse"], {"type": "command", "command": "guard"}
    if in_chatds_group:
        groups[0]["hooks"].append(guard)
    else:
        groups.append({"hooks": [guard]})
    hooks.save()
    config, place = home / ".codex/config.toml", "0:1" if in_chatds_group else "1:0"
    config.write_text(
        f'{config.read_text()}[hooks.state."{hooks.file}:post_tool_use:0:0"]\ntrusted_hash = "a"\n'
        f'[hooks.state."{hooks.file}:post_tool_use:{place}"]\ntrusted_hash = "b"\n'
        '[hooks.state."/shop/.codex/hooks.json:post_tool_use:1:0"]\ntrusted_hash = "c"\n'
    )
    disconnect("codex")
    assert json.loads(hooks.file.read_text()) == {"hooks": {"PostToolUse": [{"hooks": [guard]}]}}
    assert tomllib.loads(config.read_text())["hooks"]["state"] == {
        f"{hooks.file}:post_tool_use:0:0": {"trusted_hash": "b"},
        "/shop/.codex/hooks.json:post_tool_use:1:0": {"trusted_hash": "c"},
    }


async def test_printed_settings_work_once_they_are_merged(reader):
    shell = reader.without_clients()
    printed = await shell.ok("connect", "--print", "claude", "codex", "opencode")
    assert not [path for path in shell.home.iterdir() if path.name not in ("bin", ".config")]
    assert not (shell.home / ".config/opencode").exists()
    _, *parts = re.split(r"(?m)^==> ~/(.*) <==\n", printed)
    for path, text in zip(parts[::2], parts[1::2], strict=True):
        put(shell.home / path, text.rstrip() + "\n")
    assert (await shell.ok("connect", "claude", "codex", "opencode")).count("already") == 3
    set_hook_timers(shell)
    with FakeClaude(shell) as client:
        assert "is shop." in await client.start()
    await eventually(lambda: not hooks_of(shell))


def test_hooks_that_were_merged_by_hand_are_replaced(home):
    old = {"command": "exec /opt/chatd-releases/1/bin/python -P -m chatd hook --session=me"}
    mine = {"command": "notify-send 'chatd hooked me'"}
    hooks = {"Stop": [{"hooks": [old, mine]}], "SessionEnd": [{"hooks": [old]}]}
    file = put(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    assert "removed the hooks" in connect("claude")[0]
    disconnect("claude")
    assert json.loads(file.read_text()) == {"hooks": {"Stop": [{"hooks": [mine]}]}}


@pytest.mark.parametrize("text", ['{"a": 1', "[]", '{"hooks": []}', '{"hooks": {"Stop": 1}}'])
def test_one_unusable_file_leaves_all_untouched(home, text):
    put(home / ".codex/hooks.json", text)
    before = contents(home)
    with pytest.raises(CommandError, match=r"cannot understand .*hooks\.json .* untouched"):
        connect("codex")
    assert contents(home) == before


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("claude", "CLAUDE_CONFIG_DIR"),
        ("codex", "CODEX_HOME"),
        ("gemini", "GEMINI_CLI_HOME"),
        ("opencode", "OPENCODE_CONFIG_DIR"),
        ("copilot", "COPILOT_HOME"),
    ],
)
def test_a_clients_own_folder_variable_is_honoured(home, monkeypatch, name, variable):
    monkeypatch.setenv(variable, str(home / "elsewhere"))
    connect(name)
    assert {path.name for path in home.iterdir()} == {"elsewhere", ".config"}
    assert [path.name for path in (home / ".config").iterdir()] == ["chatd"]


values = st.recursive(
    st.none() | st.integers() | st.text('a/*"\\\n é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(values, values, st.sampled_from([None, 0, 2]), st.sampled_from(["", " // c\n", "/* c */"]))
def test_any_json_can_be_rewritten_into_any_other(old, new, indent, comment):
    text = json.dumps({"x": old}, indent=indent, separators=("," + comment, ": " + comment))
    assert jsonc.loads(jsonc.rewrite(text, {"x": new})) == {"x": new}


async def test_hooks_outlast_the_release_that_connected_them(reader):
    """As under systemd/install: the command is a link into a release, which an upgrade deletes."""
    link = reader.home / "bin/chatd"
    link.parent.mkdir()
    script = Path(sys.executable).with_name("chatd").read_text()
    put(first := reader.home / "first/chatd", script).chmod(0o755)
    link.symlink_to(first)
    await reader.ok("connect", "gemini", command=[link])
    put(second := reader.home / "second/chatd", script).chmod(0o755)
    for path in (link, first):
        path.unlink()
    link.symlink_to(second)
    launcher = reader.home / ".config/chatd/hook"
    ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    said = await reader.ok("gemini", "bridge", command=[launcher], stdin=ping, PATH="/usr/bin:/bin")
    assert json.loads(said)["id"] == 1


@pytest.mark.parametrize("mode", ["legacy", MODERN])
async def test_the_bridge_carries_the_official_client(reader, agent, mode):
    await reader.ok("connect", "opencode")
    launcher = reader.home / ".config/chatd/hook"
    bridge = StdioServerParameters(
        command=str(launcher), args=["opencode", "bridge"], env={"HOME": str(reader.home)}
    )
    async with Client(bridge, mode=mode) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == set(TOOLS)
        await client.call_tool("send_message", {"session_name": "me", "body": "Grüße"})
    assert [message["body"] for message in await agent.history()] == ["Grüße"]


async def test_doctor_checks_the_clients_on_a_machine_with_no_server(reader, db, account):
    del reader.env["CHATD_CONFIG"]
    reader.env["PATH"] = str(reader.home / "bin")
    assert "none of claude, codex" in await reader.fails("connect")
    put(reader.home / "bin/gemini", "").chmod(0o755)
    assert "Connected Gemini CLI" in await reader.ok("connect")
    assert (await reader.ok("doctor")).splitlines()[1].startswith("ok    Gemini CLI: its tools and")

    await db.execute("DELETE FROM connections WHERE account_id = $1", account.id)
    assert "has ended. Run chatd connect gemini --url " in (await reader("doctor")).out
    assert "CHATD_TOKEN is unknown or revoked" in await reader.fails("connect")
    document = Document(reader.home / ".gemini/settings.json")
    del document.content["hooks"]["AfterTool"]
    document.save()
    result = await reader("doctor")
    assert result.status == 1
    assert "FAIL  Gemini CLI: hooks.AfterTool in" in result.out


@pytest.mark.parametrize("text", [f"{'/' * 80}\n{' ' * 80}{{}}\n", '/* a */ {"x": 1} /* b */'])
def test_comments_around_the_whole_file_are_kept(home, text):
    file = put(home / ".gemini/settings.json", text)
    connect("gemini")
    disconnect("gemini")
    assert file.read_text() == text


def test_what_the_user_adds_to_chatds_entry_stays(home):
    connect("codex")
    file = home / ".codex/config.toml"
    file.write_text(file.read_text() + "tool_timeout_sec = 900 # mine\n")
    assert connect("codex") == []
    connect("codex", OPTIONS._replace(url="http://127.0.0.1:9"))
    server = tomllib.loads(file.read_text())["mcp_servers"]["chatd"]
    assert server["tool_timeout_sec"] == 900


def test_an_entry_that_the_user_has_made_their_own_is_not_removed(home):
    connect("codex")
    file = put(home / ".codex/config.toml", "[mcp_servers.chatd]\nurl = 'mine'\n")
    disconnect("codex")
    assert "mine" in file.read_text()


def test_a_replaced_server_comes_back_without_passing_through_a_command_line(home):
    """This claude removes a server, fails to add one, and notes its arguments."""
    theirs = {"mcpServers": {"chatd": {"headers": {"Authorization": "Bearer SECRET"}}}}
    file = put(home / ".claude.json", json.dumps(theirs))
    script = f"""#!/bin/sh
        echo "$@" >>{home}/calls
        [ "$2" = remove ] && echo '{{"mcpServers": {{}}}}' >{file}
    """
    put(home / "bin/claude", script).chmod(0o755)
    with pytest.raises(CommandError, match="failed"):
        connect("claude")
    disconnect("claude")
    assert json.loads(file.read_text()) == theirs
    assert "SECRET" not in (home / "calls").read_text()


def test_an_entry_with_a_url_becomes_the_bridge_and_keeps_what_still_applies(home):
    entry = 'url = "u"\nhttp_headers_helper = "/h/.config/chatd/hook codex headers u"\n'
    added = "tool_timeout_sec = 900\nhttp_headers = { A = 'b' }\n"
    file = put(home / ".codex/config.toml", f"[mcp_servers.chatd]\n{entry}{added}")
    connect("codex")
    server = tomllib.loads(file.read_text())["mcp_servers"]["chatd"]
    assert set(server) == {"command", "args", "env_vars", "tool_timeout_sec"}


def test_promise_11_the_users_hooks_that_only_mention_chatd_are_kept(home):
    mine = [
        {"command": "~/bin/deny-writes ~/.ssh ~/.config/chatd/hook"},
        {"type": "prompt", "prompt": "Block it if it edits the chatd hook settings"},
        {"command": "~/bin/guard.sh && chatd hook"},
    ]
    put(home / ".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": mine}]}}))
    before = contents(home)
    connect("claude")
    disconnect("claude")
    assert contents(home) == before


def test_one_read_only_file_leaves_all_untouched(home, monkeypatch):
    connect("codex")
    before = contents(home)
    # Root may write to any file.
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != "hooks.json")
    with pytest.raises(CommandError, match=r"cannot write .*hooks\.json"):
        disconnect("codex")
    assert contents(home) == before


def test_two_homes_of_one_client_are_both_disconnected(home, monkeypatch):
    connect("codex")
    monkeypatch.setenv("CODEX_HOME", str(home / "work"))
    connect("codex")
    disconnect("codex")
    assert not contents(home)


def test_a_file_that_connect_made_stays_if_the_user_wrote_a_comment_in_it(home):
    connect("codex")
    file = home / ".codex/config.toml"
    file.write_text('# model = "o9"\n\n' + file.read_text())
    disconnect("codex")
    assert file.read_text().strip() == '# model = "o9"'


def test_printing_changes_no_connection_and_disconnect_says_what_was_printed(home):
    connect("claude")
    before = contents(home)
    with pytest.raises(CommandError, match="connected with other options"):
        installing.settings_to_merge(client_named("claude"), OPTIONS._replace(url="http://other"))
    assert contents(home) == before
    installing.settings_to_merge(client_named("copilot"), OPTIONS)
    assert "~/.copilot/mcp-config.json and ~/.copilot/hooks/chatd.json" in disconnect("copilot")[-1]


def test_doctor_finds_why_hooks_would_be_silent(home, monkeypatch):
    connect("gemini")
    monkeypatch.setenv("CHATD_HOOK", "off")
    with pytest.raises(CommandError, match="CHATD_HOOK"):
        checking.check_settings(client_named("gemini"))
    monkeypatch.delenv("CHATD_HOOK")
    put(broken := home / "chatd", "#!/gone/python\n").chmod(0o755)
    launcher = home / ".config/chatd/hook"
    launcher.write_text(re.sub("(?m)^chatd=.*", f"chatd={broken}", launcher.read_text()))
    with pytest.raises(CommandError, match=r'its "probe" hook failed.*chatd: (not found|/gone)'):
        checking.check_hooks(client_named("gemini"))
