"""The shipped nginx site, with TLS, in front of two instances."""

import asyncio
import re
import ssl
import subprocess
from contextlib import AsyncExitStack

import aiohttp
import pytest

from chatd.config import Settings
from chatd.server.sockets import raise_descriptor_limit
from tests.support.agents import WAYS, Agent, seqs, use
from tests.support.owners import OAuthClient, new_agent
from tests.support.processes import ROOT, eventually, free_port, program


@pytest.fixture
async def site(serve, folder):
    port = free_port()
    url = f"https://localhost:{port}"
    instances = [await serve(public_url=url) for _ in range(2)]
    certificate, key = folder / "fullchain.pem", folder / "privkey.pem"
    request = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )

    shipped = (ROOT / "systemd/nginx.conf").read_text()
    for old, new in {
        "server 127.0.0.1:8737;": "".join(f"server 127.0.0.1:{i.port};" for i in instances),
        "listen 443": f"listen 127.0.0.1:{port}",
        "listen [::]:443 ssl http2;": "",
        "/etc/letsencrypt/live/chat.example.org": str(folder),
        "/var/log/nginx": str(folder),
        "chat.example.org": "localhost",
    }.items():
        assert old in shipped
        shipped = shipped.replace(old, new)
    scratch = "".join(
        f"{kind}_temp_path {folder}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    # Debian's values, as the manual's commands leave them. One worker may get every connection.
    manual = (ROOT / "docs/server.md").read_text()
    connections = re.search(r"s/worker_connections 768;/(.*?)/", manual)[1]
    files = re.search(r"worker_rlimit_nofile \d+;", manual)[0]
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/pid; {files} events {{ {connections} }} "
        f"http {{ {scratch}\n{shipped} }}"
    )
    with subprocess.Popen(
        [program("nginx"), "-e", folder / "error.log", "-c", folder / "nginx.conf"]
    ) as nginx:
        try:
            await eventually((folder / "pid").exists)
            yield url, ssl.create_default_context(cafile=certificate), instances
        finally:
            # Not the graceful kind, which would wait for open streams.
            nginx.terminate()


async def test_oauth_waits_and_a_wake_that_crosses_instances(site, visitor, account, folder):
    url, trust, instances = site
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust)) as http:
        oauth = OAuthClient(http, url)
        await oauth.register()
        owner = await (await visitor(url, ssl=trust)).sign_in(account.name)
        agent = oauth.agent((await oauth.refresh(await oauth.grant(owner))).json)
        direct = [
            Agent(http, i.url, agent.token, Host=url.removeprefix("https://")) for i in instances
        ]

        cursor = 0
        for way in WAYS:
            async with agent.official(*way, verify=trust) as client:
                # The wait is on one instance, so one of these two wakes comes from the other.
                for sender in direct:
                    name = f"waiter {cursor}"
                    wait = asyncio.create_task(
                        use(client, "wait_for_messages", after_seq=cursor, session_name=name)
                    )
                    await agent.until_waiting(name)
                    cursor = await sender.send()
                    assert seqs(await wait) == [cursor]

        poll = asyncio.create_task(agent.get(after_seq=cursor, session_name="poll"))
        await agent.until_waiting("poll")
        async with agent.stream() as events:
            sent = [await sender.send() for sender in direct]
            assert [int((await events.next())["id"]) for _ in sent] == sent
        assert seqs((await poll).json)[0] == sent[0]
        async with agent.stream("/chat/listen", session_name="hooked") as events:
            await events.next()
            await agent.send(to=["hooked"])
            assert (await events.next_json())[1]["for_you"] == 1
        assert (await agent.get("/in/half-a-secret/settings")).status < 500
        assert (await agent.post(session_name="a", body="x" * 300_000)).error == (413, "too_large")

    access_log = (folder / "chatd.log").read_text()
    assert "GET /in/-/oauth/authorize 200" in access_log
    assert "?" not in access_log
    assert set(re.findall(r"/in/([^/ ]*)", access_log)) == {"-"}


async def test_the_install_holds_the_default_number_of_waits(site, db, account):
    url, trust, instances = site
    count = Settings.model_fields["max_waiters_per_account"].default
    raise_descriptor_limit()
    connector = aiohttp.TCPConnector(ssl=trust, limit=0)
    async with aiohttp.ClientSession(connector=connector) as http, AsyncExitStack() as streams:
        agent = Agent(http, url, (await new_agent(http, db, instances[0], account)).token)
        waits = []
        for _ in range(count // 100):
            opening = (streams.enter_async_context(agent.stream(after_seq=0)) for _ in range(100))
            waits += await asyncio.gather(*opening)
        await agent.send()
        assert [(await events.next())["id"] for events in waits] == ["1"] * count
