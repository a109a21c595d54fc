"""chatd's edits leave the rest of a settings file as its user saved it, to the byte."""

import json
import os
import re
import tempfile
import tomllib
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chatd.agents.clients.client import client_named
from chatd.agents.install import installing, jsonc
from chatd.agents.install.documents import Document
from chatd.agents.record import Options
from chatd.errors import CommandError
from tests.support.settings_files import MINE, jsonc_files, toml_files

# It only ends a hang.
pytestmark = pytest.mark.timeout(120)
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
CODEX, GEMINI = ".codex/config.toml", ".gemini/settings.json"
JSON_FILES = [GEMINI, ".claude/settings.json", ".codex/hooks.json", ".copilot/mcp-config.json"]
# A server that chatd replaces, an inline table of servers, or brackets around nothing but space.
RESPELLED = re.compile(r"chatd|mcp_servers['\"]?\s*=|[{[](\s+|/\*.*?\*/)[]}]")
any_file = st.tuples(st.just(CODEX), toml_files()) | st.tuples(
    st.sampled_from(JSON_FILES), jsonc_files()
)


class Home:
    """An empty home with one settings file, and no client on PATH."""

    def __init__(self, path, text):
        self._folder = tempfile.TemporaryDirectory()
        variables = {"HOME": self._folder.name, "PATH": self._folder.name}
        self._environment = mock.patch.dict(os.environ, variables, clear=True)
        self._client = client_named(path[1 : path.index("/")])
        self.file = Path(self._folder.name, path)
        self.file.parent.mkdir()
        self.text = text

    def __enter__(self):
        self._environment.start()
        return self

    def __exit__(self, *_):
        self._environment.stop()
        self._folder.cleanup()

    @property
    def text(self):
        return self.file.read_bytes().decode(errors="surrogateescape")

    @text.setter
    def text(self, text):
        self.file.write_bytes(text.encode(errors="surrogateescape"))

    def connect(self, url="http://127.0.0.1:8737"):
        changes = installing.connect(self._client, Options(url))
        for setting in self._client.settings(installing.launcher_file()):
            assert installing.edits.holds(Document(setting.file), setting)
        return changes

    def disconnect(self):
        installing.disconnect(self._client)
        return self.text


def read_by_another_parser(path, text):
    """Numbers and dates stay text, since nan equals nothing."""
    text = text.removeprefix("\ufeff")
    if path == CODEX:
        return tomllib.loads(text, parse_float=lambda number: str(float(number)))
    for dropped in (r"//[^\r\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
        text = re.sub(rf'(?s)("(?:\\.|[^"\\])*")|{dropped}', r"\1", text)
    return json.loads(text, parse_constant=pytest.fail)


def is_within(old, new):
    """Whether `new` only adds to `old`, or replaces a server named chatd."""
    if isinstance(old, dict):
        return all(key == "chatd" or is_within(old[key], new[key]) for key in old)
    return old == (new[: len(old)] if isinstance(old, list) else new)


@seeded
@given(any_file, st.booleans())
def test_promise_11_connecting_and_disconnecting_gives_back_the_same_bytes(file, moves):
    path, text = file
    with Home(path, text) as home:
        home.connect()
        assert is_within(*(read_by_another_parser(path, each) for each in (text, home.text)))
        assert home.connect() == []
        if moves:
            home.connect("https://chat.example")
        assert home.disconnect() == text


@seeded
@given(any_file, st.sampled_from(["a value", "a first line", "a last line"]))
def test_promise_11_what_the_user_edits_in_between_is_all_that_differs(file, change):
    path, text = file
    addition = "# Theirs.\n[theirs]\nx = 1\n" if path == CODEX else "// Theirs.\n"

    def edit(text):
        if change == "a value":
            return text.replace(MINE, '"after"')
        if change == "a first line":
            return re.sub("^\ufeff?", lambda mark: mark[0] + addition.split("[")[0], text)
        return f"{text}\n{addition}"

    with Home(path, text) as home:
        home.connect()
        home.text = edit(home.text)
        after, expected = home.disconnect(), edit(text)
    assert read_by_another_parser(path, after) == read_by_another_parser(path, expected)
    if path == CODEX:
        assert set(re.findall(r"note \d+", after)) == set(re.findall(r"note \d+", text))
    # What chatd had to respell is found again by the lines around it, which the user may change.
    if not RESPELLED.search(text):
        assert after == expected


@seeded
@given(any_file, st.data())
def test_promise_11_a_comment_survives_on_whichever_line_the_user_adds_it(file, data):
    path, text = file
    with Home(path, text) as home:
        home.connect()
        lines = home.text.split("\n")
        # Inside an entry of chatd's, a comment in JSON goes with the entry.
        places = [n for n in range(1, len(lines)) if path == CODEX or lines[n] in text.split("\n")]
        places = [n for n in places if re.match(r'\s*(\[|\w|"(mine|größe|other))', lines[n])]
        comment = "# Theirs." if path == CODEX else "// Theirs."
        lines.insert(data.draw(st.sampled_from([*places, len(lines)])), comment)
        home.text = "\n".join(lines)
        if "Theirs" not in str(read_by_another_parser(path, home.text)):
            after = home.disconnect()
            assert comment in after
            assert read_by_another_parser(path, after) == read_by_another_parser(path, text)


@seeded
@given(
    st.tuples(st.just(CODEX), toml_files(), toml_files())
    | st.tuples(st.just(GEMINI), jsonc_files(), jsonc_files())
)
def test_any_settings_can_be_edited_into_any_others(files):
    path, text, other = files

    def filled(value):
        """TOML has no need to name a table that holds nothing."""
        if path != CODEX or not isinstance(value, dict):
            return value
        return {key: kept for key, item in value.items() if (kept := filled(item)) != {}}

    with Home(path, other) as home:
        wanted = Document(home.file).content
        home.text = text
        document = Document(home.file)
        document.content = wanted
        document.save()
        edited, expected = (read_by_another_parser(path, each) for each in (home.text, other))
        assert filled(edited) == filled(expected)


@pytest.mark.parametrize("gap", ["", "\n"])
def test_promise_11_a_comment_above_the_next_table_is_kept(gap):
    theirs = f"{gap}# Never on Fridays.\n[profiles.deploy]\nmodel = 'o9'\n"
    with Home(CODEX, "model = 'o8'\n") as home:
        home.connect()
        home.text += theirs
        assert home.disconnect() == f"model = 'o8'\n{theirs}"


def test_promise_11_a_replaced_server_comes_back_as_written_after_codex_has_added_to_the_file():
    text = (
        "[mcp_servers.chatd]  # Old.\nurl='old'\ntool_timeout_sec = 1_000 # Slow.\n"
        "[mcp_servers.chatd.env_http_headers]\n# Mine.\nA = 'B'\n\n[tui]\nx = 1\n"
    )
    with Home(CODEX, text) as home:
        home.connect()
        home.text += (added := "\n[notice]\nseen = true\n")
        assert home.disconnect() == text + added


def test_promise_11_a_spelling_that_only_half_fits_costs_no_setting():
    text = "a = 1\n[mcp_servers.chatd.c]\n[x]\n[y]\n[z]\n[mcp_servers.chatd]\nurl = 'old'\n"
    with Home(CODEX, text) as home:
        home.connect()
        home.text = home.text.replace("a = 1", "a = 2")
        assert tomllib.loads(home.disconnect()) == tomllib.loads(text) | {"a": 2}


SAVED = {
    "CR": (GEMINI, '{\r  "theme": "dark" // Mine.\r}\r'),
    "CR in a list": (GEMINI, '{"hooks": {"AfterTool": [\r{} // Mine.\r]}}'),
    "1e999": (GEMINI, '{"mcpServers": {"chatd": {"timeout": 1e999, "a": "Infinity"}}}'),
    "half an emoji": (GEMINI, r'{"mcpServers": {"chatd": {"description": "\ud83d"}}}'),
    "a name twice": (GEMINI, '{"hooks": {"Mine": []}, "hooks": {}}'),
    "a bracket that hugs": (GEMINI, '{"hooks": {"AfterTool": [{\n  "hooks": []\n}]}}'),
    "an emptied group": (GEMINI, '{\n  "mcpServers": {\n  }\n}\n'),
    "an empty file": (GEMINI, ""),
    "only a comment": (GEMINI, "// Later."),
    "mixed line ends": (CODEX, "a = 1\r\nb = '''\nx\r\ny\n'''\n"),
    "a date": (CODEX, "[mcp_servers.chatd]\nurl = 'old' # Mine.\nsince = 2027-01-01 # Why.\n"),
    "a time zone": (CODEX, "since = 2027-01-01T07:32:00+02:00\n"),
    "nan": (CODEX, "x = nan\n"),
    "only blank lines": (CODEX, "\n\n"),
}


@pytest.mark.parametrize("case", SAVED)
def test_promise_11_an_unusual_file_comes_back_as_it_was(case):
    path, text = SAVED[case]
    with Home(path, text) as home:
        home.connect()
        assert "chatd" in str(read_by_another_parser(path, home.text))
        assert home.disconnect() == text


@pytest.mark.parametrize(("path", "text"), [(GEMINI, '{\n  "a": 1\n}\n'), (CODEX, "a = 1\n")])
def test_new_lines_end_as_the_files_own_do(path, text):
    for end in ["\n", "\r\n"] + ["\r"] * (path != CODEX):
        with Home(path, text.replace("\n", end)) as home:
            home.connect()
            assert set(re.findall(r"\r\n?|\n", home.text)) == {end}


def test_promise_11_a_change_in_a_list_leaves_the_other_items_as_they_are_spelled():
    text = '[\n  {"a": [1, 2]},\n  // Mine.\n  {"b": 1e999, "c": "\\u00e9"} // Too.\n]'
    first, second = jsonc.loads(text)
    assert jsonc.rewrite(text, [{"a": [1]}, second]) == text.replace(", 2", "")
    assert jsonc.rewrite(text, [first, 0, second]) == text.replace("]},", "]},\n  0,")


REFUSED = {
    "deep JSON": (GEMINI, '{"a": %s}' % ("[" * 600 + "]" * 600), "nested too deeply"),
    "deeper JSON": (GEMINI, "[" * 100_000, "nested too deeply"),
    "deep TOML": (CODEX, "a = " + "[" * 2000 + "]" * 2000, "nesting"),
    "NaN": (GEMINI, '{"a": NaN}', "NaN"),
    "an open comment": (GEMINI, '{"a": 1 /* ', "line 1"),
    "Latin-1": (CODEX, "# Gr\udcf6\udcdfe\n", "not in UTF-8"),
    "UTF-16": (GEMINI, "\udcff\udcfe{\0}\0", "not in UTF-8"),
    "TOML with CR": (CODEX, "a = 1\rb = 2\r", "line 1, column 6"),
    "a table twice": (CODEX, "[a]\n[a]\n", "redefinition"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_promise_11_a_file_that_cannot_be_edited_is_refused_with_the_cause(case):
    path, text, cause = REFUSED[case]
    with Home(path, text) as home:
        with pytest.raises(CommandError, match=rf"{home.file} \(.*{cause}.*untouched"):
            home.connect()
        assert home.text == text


def test_promise_11_a_spelling_that_only_half_fits_costs_no_comment():
    text = "[mcp_servers.chatd]\nurl = 'old' # Mine.\n[x]\na = 1\nb = 2\nc = 3\nd = 4\n"
    with Home(CODEX, text) as home:
        home.connect()
        home.text = home.text.replace("[x]", "[y]")
        assert "# Mine." in home.disconnect()


def test_read_only_settings_get_the_advice_to_print(monkeypatch):
    with Home(GEMINI, "{}") as home:
        # Root may write to any file.
        monkeypatch.setattr(os, "access", lambda path, _: path != home.file.resolve())
        with pytest.raises(CommandError, match="chatd connect --print"):
            home.connect()
