"""What libpq accepts works in every command, or is refused by name."""

import asyncio
import shutil
import socket
import subprocess
from urllib.parse import quote

import psycopg
import pytest

from chatd.db import connecting, urls
from chatd.db.connecting import command_connection
from chatd.errors import CommandError
from tests.support.databases import sql
from tests.support.processes import Postgres, eventually, free_port, open_folder, program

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
        (data / "pg_hba.conf").write_text("hostssl all all all scram-sha-256\n")
        options = f"-c ssl=on -c port={port} -c listen_addresses=127.0.0.1,::1 -k {data}"
        control = [server._choose_program().with_name("pg_ctl"), "--pgdata=.", "--log=log"]
        subprocess.run([*control, "start", "-o", options], **as_owner)
        try:
            yield port, data / "server.crt"
        finally:
            subprocess.run([*control, "stop", "--mode=immediate"], **as_owner)


def url_for(hosts, query):
    return f"postgresql://a%20user:{quote(PASSWORD, safe='')}@{hosts}/my%20chat+%C3%A9?{query}"


async def run_every_command(chatd, serve, url, **variables):
    for command in ("migrate", "cleanup", "backup saved", "restore saved", "doctor"):
        result = await chatd(*command.split(), CHATD_DATABASE_URL=url, **variables)
        assert result.status == 0, result
        assert "w%2Brd" not in result.out + result.err
    server = await serve(database_url=url, env=variables)
    await asyncio.to_thread(server.stop)
    assert "w%2Brd" not in server.log


async def test_a_hosted_services_url_works_in_every_command(hosted, chatd, serve):
    port, root = hosted
    url = url_for(
        f"127.0.0.1:{free_port()},localhost:{port}",
        "sslmode=verify-full&sslrootcert=system&connect_timeout=10&keepalives=1&keepalives_idle=30"
        "&channel_binding=prefer&application_name=mine&options=-c%20work_mem%3D8MB",
    )
    assert "certificate verify failed" in await chatd.fails("migrate", CHATD_DATABASE_URL=url)
    await run_every_command(chatd, serve, url, SSL_CERT_FILE=str(root))


@pytest.mark.parametrize("hosts", ["[::1]:{port}", "[::1]:{closed},[::1]:{port}", "[::1]"])
async def test_an_ipv6_address_works_in_every_command(hosted, chatd, serve, hosts):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    url = url_for(hosts.format(port=hosted[0], closed=free_port()), "sslmode=require")
    await run_every_command(chatd, serve, url, PGPORT=str(hosted[0]))


@pytest.fixture
def authorities(hosted, tmp_path):
    """The variables of a system that has the server's authority in a folder, and no file."""
    for name in ("certificates", "temporary"):
        (tmp_path / name).mkdir()
    shutil.copy(hosted[1], tmp_path / "certificates")
    subprocess.run([program("openssl"), "rehash", tmp_path / "certificates"], check=True)
    return {
        "SSL_CERT_FILE": f"{tmp_path}/missing",
        "SSL_CERT_DIR": f"{tmp_path}/missing:{tmp_path}/certificates",
        "TMPDIR": f"{tmp_path}/temporary",
    }


@pytest.mark.parametrize("beside_a_file", [False, True])
async def test_the_systems_folder_of_authorities_is_trusted(
    hosted, chatd, serve, authorities, tmp_path, beside_a_file
):
    if beside_a_file:
        del authorities["SSL_CERT_FILE"]
    url = url_for(f"localhost:{hosted[0]}", "sslrootcert=system")
    await run_every_command(chatd, serve, url, **authorities)
    assert not list((tmp_path / "temporary").iterdir())


async def test_a_server_outlives_the_cleaning_of_temporary_files(
    hosted, serve, authorities, tmp_path
):
    url = url_for(f"localhost:{hosted[0]}", "sslrootcert=system")
    server = await serve(database_url=url, env=authorities)
    [bundle] = (tmp_path / "temporary").iterdir()
    # Once it is deleted, anyone can put a file in its place.
    bundle.unlink()
    bundle.write_text("not to be trusted")
    plain = url_for(f"localhost:{hosted[0]}", "")
    listener = "FROM pg_stat_activity WHERE application_name = 'chatd listener'"
    await eventually(lambda: sql(plain, f"SELECT pg_terminate_backend(pid) {listener}"))
    await eventually(lambda: "listener reconnected" in server.log)
    assert len(list((tmp_path / "temporary").iterdir())) == 2


async def test_a_system_without_authorities_is_named(hosted, chatd, authorities, tmp_path):
    # OpenSSL trusts only the files of a folder that are named by their hash.
    [link] = (tmp_path / "certificates").glob("*.0")
    link.unlink()
    url = url_for(f"localhost:{hosted[0]}", "sslrootcert=system")
    assert "ca-certificates" in await chatd.fails("migrate", "--database-url", url, **authorities)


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
        # The one that answers may take its time.
        hosts = connecting._hosts(url)
        hosts[1] = hosts[1]._replace(seconds=60)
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
