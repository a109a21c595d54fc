"""What differs on a Mac, under a stand-in for one."""

import asyncio
import configparser
import os
import pty
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from packaging.requirements import Requirement

from chatd.agents import processes
from chatd.client import files
from chatd.db import authorities, programs
from chatd.db.cluster import Cluster
from chatd.installation import releases
from tests.support import mac
from tests.support.browser import chromium
from tests.support.hooks import FakeClaude, hooks_of
from tests.support.processes import ROOT, crash, eventually, program
from tests.support.push import push_service


@pytest.fixture
def on_mac(home):
    command = mac.command_in(home.home / "bin")
    return lambda *arguments, **options: home(*arguments, command=[command], **options)


async def test_a_session_is_woken_and_ends_with_its_client(home, on_mac, agent):
    assert (await on_mac("connect", "claude")).status == 0
    assert (home.home / mac.SUPPORT / "connected.json").exists()
    mac.use_its_shell(home.home / ".config/chatd/hook", home.home)
    with FakeClaude(home) as claude:
        await claude.start()
        await agent.until_state("shop", "idle")
        await agent.send("Rebase first.", to="shop")
        assert "Rebase first." in await claude.wake()
        # Its git, and its idea of where the clients' settings are, must be the user's.
        assert {each.environ().get("XDG_CONFIG_HOME") or None for each in hooks_of(home)} == {None}
        claude.quit(as_zombie=True)
        await eventually(lambda: not hooks_of(home))


def test_a_redirected_run_is_told_from_one_in_a_terminal(monkeypatch):
    program("lsof")
    monkeypatch.setattr(processes, "PROC", Path("/no/proc"))
    own, terminal = pty.openpty()
    for output, expected in ((terminal, False), (subprocess.PIPE, True)):
        with subprocess.Popen(["cat"], stdin=terminal, stdout=output) as client:
            is_redirected = processes.is_redirected(client.pid)
            client.kill()
        assert is_redirected == expected
    os.close(own)
    os.close(terminal)


async def test_https_trusts_the_systems_authorities_and_those_that_are_named(home, on_mac):
    async def overview(_):
        return web.json_response({"error": "reached", "message": "Over TLS."}, status=400)

    async with push_service(home.home) as service:
        certificate = service.certificate
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, home.home / "push-key.pem")
    (app := web.Application()).router.add_get("/chat/overview", overview)
    await (server := TestServer(app, host="127.0.0.1")).start_server(ssl=tls)
    home.env["CHATD_URL"] = f"https://127.0.0.1:{server.port}"
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        home.env.pop(name, None)
    try:
        assert "no trusted TLS connection" in (await on_mac("overview")).err
        assert "Over TLS." in (await on_mac("overview", SSL_CERT_FILE=str(certificate))).err
        shutil.copy(certificate, home.home / "keychain.pem")
        assert "Over TLS." in (await on_mac("overview")).err
    finally:
        await server.close()


def test_a_database_is_checked_against_apples_file_where_openssl_has_none(monkeypatch, tmp_path):
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile="/no/cert.pem")
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.delenv(paths.openssl_cafile_env, raising=False)
    assert authorities._system_file() == "/etc/ssl/cert.pem"


def test_an_intel_mac_gets_versions_that_have_wheels():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    needs = [*map(Requirement, setup["options"]["install_requires"].strip().splitlines())]
    for machine, is_allowed in (("x86_64", False), ("arm64", True)):
        system = {"sys_platform": "darwin", "platform_machine": machine}
        its = [each for each in needs if not each.marker or each.marker.evaluate(system)]
        for name, version in (("cryptography", "49.0.0"), ("argon2-cffi-bindings", "26.1.0")):
            assert all(version in each.specifier for each in its if each.name == name) == is_allowed


async def test_postgresql_starts_again_after_brew_has_upgraded_it(folder, monkeypatch):
    real = max(programs.installed("postgres").items())[1]

    def brew_install(version):
        (keg := folder / f"Cellar/{version}").mkdir(parents=True)
        for name in ("postgres", "initdb"):
            (keg / name).write_text(f'#!/bin/sh\nexec "{real.with_name(name)}" "$@"\n')
            (keg / name).chmod(0o755)
        (folder / "opt").unlink(missing_ok=True)
        (folder / "opt").symlink_to(keg)

    brew_install("1")
    monkeypatch.setenv("PATH", f"{folder / 'opt'}:{os.environ['PATH']}")
    with Cluster(folder / "data") as cluster:
        brew_install("2")
        shutil.rmtree(folder / "Cellar/1")
        crash(cluster)
        await eventually(lambda: not cluster.postmaster())
        await cluster.revive()
        assert cluster.postmaster()


async def test_a_renewal_does_not_hold_up_the_database_in_its_folder(folder):
    def start_and_stop():
        with Cluster(folder):
            return True

    with files.editing(folder / "sign-ins.json"):
        assert await asyncio.wait_for(asyncio.to_thread(start_and_stop), 60)


def test_a_release_stays_while_a_framework_python_runs_from_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    used, unused = (releases.folder() / f"release-{os.getpid()}-{each}" for each in "ab")
    for release in (used, unused):
        release.mkdir(parents=True)
    launcher = {"__PYVENV_LAUNCHER__": str(used / "bin/python")}
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env=launcher):
        releases.delete_all_but()
    assert releases.every() == [used]


async def test_the_stock_python_gets_advice(user):
    user.add_program("python3", '[ "$1" = -V ] && echo "Python 3.9.6" || exit 1')
    user.env.pop("PYTHON", None)
    user.env["PATH"] = str(user.home / "bin")
    shutil.copytree(ROOT / "scripts", scripts := user.home.parent / "scripts")
    mac.use_its_shell(scripts / "install", scripts)
    said = (await user(command=[scripts / "install"])).err
    assert ("Python 3.9.6" in said, "brew install python" in said) == (True, True), said


# Like iOS, this registration keeps two notifications of one tag.
RUN_WORKER = """async ([source, userAgent]) => {
  let shown = [];
  const listeners = {};
  const registration = {
    getNotifications: async ({ tag }) => shown.filter((each) => each.tag === tag),
    async showNotification(_, { tag }) {
      const made = { tag, close: () => (shown = shown.filter((each) => each !== made)) };
      shown.push(made);
    },
  };
  const addEventListener = (kind, listener) => (listeners[kind] = listener);
  const navigator = { userAgent, locks: { request: (_, action) => action() } };
  const self = { registration, addEventListener };
  new Function("self", "navigator", "addEventListener", source)(self, navigator, addEventListener);
  for (const tag of ["a", "b", "a"]) {
    const data = { json: () => ({ alerts: [{ text: "Hi", tag }], total: 1 }) };
    await new Promise((done) => listeners.push({ data, waitUntil: (work) => work.then(done) }));
  }
  return shown.map(({ tag }) => tag);
}"""


async def test_an_iphone_keeps_one_notification_of_each_alert():
    source = (ROOT / "static/worker.js").read_text()
    iphone = "Mozilla/5.0 (iPhone) AppleWebKit/605.1.15 Version/26.0 Mobile/15E148 Safari/604.1"
    async with chromium() as page:
        assert await page.evaluate(RUN_WORKER, [source, iphone]) == ["b", "a"]
