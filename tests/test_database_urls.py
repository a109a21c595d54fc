"""What libpq accepts works in every command, or is refused by name."""

import socket
import subprocess
from urllib.parse import quote

import psycopg
import pytest

from chatd.db import connecting, urls
from chatd.db.connecting import command_connection
from chatd.errors import CommandError
from tests.support.processes import Postgres, free_port, open_folder, program

PASSWORD = "p@ss/w+rd?#%"


@pytest.fixture(scope="module")
def hosted():
    """A server as a hosted service runs it: TCP, TLS and a password. Gives its port and root."""
    port = free_port()
    with open_folder() as folder:
        with Postgres(folder) as server, psycopg.connect(server.url, autocommit=True) as admin:
            admin.execute(f"CREATE ROLE \"a user\" LOGIN PASSWORD '{PASSWORD}'")
            admin.execute('CREATE DATABASE "my chat+é" OWNER "a user"')
        data = folder / "postgres"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        files = ["-keyout", "server.key", "-out", "server.crt"]
        as_owner = {"user": data.stat().st_uid, "cwd": data, "check": True}
        subprocess.run([program("openssl"), *request.split(), *files], **as_owner)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        options = f"-c ssl=on -c port={port} -c listen_addresses=127.0.0.1 -k {data}"
        control = [server._postgres.with_name("pg_ctl"), "--pgdata=.", "--log=log"]
        subprocess.run([*control, "start", "-o", options], **as_owner)
        try:
            yield port, data / "server.crt"
        finally:
            subprocess.run([*control, "stop", "--mode=immediate"], **as_owner)


def url_for(hosts, query):
    return f"postgresql://a%20user:{quote(PASSWORD, safe='')}@{hosts}/my%20chat+%C3%A9?{query}"


async def test_a_hosted_services_url_works_in_every_command(hosted, chatd, serve):
    port, root = hosted
    url = url_for(
        f"127.0.0.1:{free_port()},localhost:{port}",
        "sslmode=verify-full&sslrootcert=system&connect_timeout=10&keepalives=1&keepalives_idle=30"
        "&channel_binding=prefer&application_name=mine&options=-c%20work_mem%3D8MB",
    )
    trust = {"SSL_CERT_FILE": str(root)}
    chatd.env |= {"CHATD_DATABASE_URL": url}
    assert "certificate verify failed" in await chatd.fails("migrate")
    chatd.env |= trust
    for command in ("migrate", "cleanup", "backup saved", "restore saved", "doctor"):
        result = await chatd(*command.split())
        assert result.status == 0, result
        assert "w%2Brd" not in result.out + result.err
    assert "w%2Brd" not in (await serve(database_url=url, env=trust)).log


async def test_a_certificate_for_another_name_is_refused(hosted):
    port, root = hosted
    url = url_for(f"127.0.0.1:{port}", f"sslmode=verify-full&sslrootcert={root}")
    with pytest.raises(CommandError, match="mismatch"):
        async with command_connection(url):
            pass


async def test_a_silent_first_host_is_passed_over_and_then_asked_last(hosted, monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_SECONDS", 1.0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = url_for(f"127.0.0.1:{silent.getsockname()[1]},127.0.0.1:{hosted[0]}", "")
        for _ in range(2):
            async with command_connection(url) as connection:
                assert await connection.fetchval("SELECT current_database()") == "my chat+é"
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ("localhost/d?channel_binding=require", "channel_binding.*verify-full"),
        ("localhost/d?require_auth=scram-sha-256", "require_auth"),
        ("localhost/d?gssencmode=require", "gssencmode"),
        ("localhost/d?service=mine", "service"),
        ("localhost/d?pgbouncer=true", "pgbouncer"),
        ("localhost/d?connect_timeout=soon", "connect_timeout"),
        (
            "localhost/d?sslmode=verify-full",
            r"\.postgresql/root\.crt is missing.*sslrootcert=system",
        ),
        ("localhost/d?sslmode=require&sslrootcert=/no/such.pem", "/no/such.pem is missing"),
        ("localhost/d?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("hunter2@localhost/d", "percent-encode"),
        ("localhost/d?password=hunter2%zz", "percent-encode"),
    ],
)
def test_what_cannot_be_followed_is_named(rest, named, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    url = f"postgresql://me:hunter2@{rest}"
    with pytest.raises(CommandError, match=named) as caught:
        urls.parameters(url)
    assert "hunter2" not in str(caught.value) + urls.describe(url)


def test_a_demand_in_the_environment_is_not_dropped_either(monkeypatch):
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.raises(CommandError, match="channel_binding"):
        urls.parameters("postgresql://localhost/d")
