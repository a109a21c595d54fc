"""Where settings come from, and how a bad one is reported."""

import os
import tomllib

import pytest

from chatd import config
from chatd.errors import CommandError
from tests.support.processes import ROOT


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("CHATD_")]:
        monkeypatch.delenv(name)

    def from_text(content, **flags):
        file = tmp_path / "chatd.toml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(flags, file)

    return from_text


def test_a_flag_beats_the_environment_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("CHATD_RETENTION_DAYS", "2")
    monkeypatch.setenv("CHATD_SEND_RATE_PER_MINUTE", "2")
    monkeypatch.setenv("CHATD_TOKEN", "belongs to the reader")
    file = "retention_days = 1\nsend_rate_per_minute = 1\nmax_waiters_per_account = 1"
    settings = load(file, retention_days="3.5")
    assert (
        settings.retention_days,
        settings.send_rate_per_minute,
        settings.max_waiters_per_account,
    ) == (3.5, 2, 1)


def test_the_example_file_reads_the_same_with_a_bom_or_crlf(load):
    text = (ROOT / "systemd/chatd.toml").read_text()
    assert load(text).cleanup_interval_seconds == 0
    assert load(text) == load("\ufeff" + text) == load("\ufeff" + text.replace("\n", "\r\n"))


def test_the_example_file_shows_the_true_defaults():
    last_block = (ROOT / "systemd/chatd.toml").read_text().rpartition("\n\n")[2]
    shown = tomllib.loads(last_block.replace("#", ""))
    assert shown == {name: config.Settings.model_fields[name].default for name in shown}


def test_proxies_may_be_a_list_or_one_string(load):
    as_list = load('trusted_proxies = ["127.0.0.1", "fd00::/8"]').trusted_proxies
    assert load("", trusted_proxies="127.0.0.1, fd00::/8").trusted_proxies == as_list
    assert len(as_list) == 2


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("retension_days = 3", "Did you mean retention_days"),
        ("[server]\nlisten = 'x'", "unknown setting 'server'"),
        ("retention_days = 0", "retention_days"),
        ("retention_days = ''", "retention_days"),
        ("retention_days = nan", "retention_days"),
        ("retention_days = true", "retention_days"),
        ("listen = 8737", "HOST:PORT"),
        ("data_dir = '~no-such-user/chatd'", "data_dir"),
        ("public_url = 'https://example.org/chat'", "under a path"),
        ("trusted_proxies = ['nginx']", "trusted_proxies"),
        ("database_url = 'mysql://u:hunter2@h/d'", "database_url"),
        ("listen = 127.0.0.1:1\n", "line 1"),
        (b"\xff\xfe", "UTF-8"),
    ],
)
def test_a_mistake_is_named(load, content, named):
    with pytest.raises(CommandError, match=named) as caught:
        load(content)
    assert "hunter2" not in str(caught.value)
