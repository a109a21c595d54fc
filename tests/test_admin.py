"""The account and token commands, `doctor` and the metrics."""

import getpass
import os
import subprocess

from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from chatd.auth.connections import id_for
from chatd.db import urls
from chatd.db.pool import Database
from tests.support.agents import Agent
from tests.support.processes import eventually, free_port, program


async def test_an_accounts_life_on_the_command_line(admin, http, server, visitor):
    await admin.ok("account", "add", "Zoë", "--password-stdin", stdin="\ufeffsaved on Windows\r\n")
    owner = await (await visitor()).sign_in("Zoë", "saved on Windows")
    assert "exists already" in await admin.fails(
        "account", "add", "ZOË", "--password-stdin", stdin="x" * 8
    )
    assert "--password-stdin" in await admin.fails("account", "add", "other")
    assert "Zoë" in await admin.ok("account", "list")

    [token] = (
        await admin.ok("token", "create", "--account", "zoë", "--label", "laptop")
    ).splitlines()
    agent = Agent(http, server.url, token)
    wait = await agent.start_wait()
    [row] = (await admin.ok("token", "list", "--account", "Zoë")).splitlines()[1:]
    assert (row.split()[0], row.split()[-1]) == (id_for(token), "laptop")
    await admin.ok("token", "revoke", id_for(token))
    assert (await wait)["error"] == "invalid_token"
    assert "no such connection" in await admin.fails("token", "revoke", id_for(token))

    await admin.ok("account", "passwd", "Zoë", "--password-stdin", stdin="a new password\n")
    assert (await owner.get("/settings")).status == 303
    assert "--yes" in await admin.fails("account", "delete", "Zoë")
    await admin.ok("account", "delete", "Zoë", "--yes")
    line = await admin.fails("token", "list", "--account", "Zoë")
    assert "no account" in line
    assert admin.env["CHATD_DATABASE_URL"] in line


def failures(result):
    found = {
        line[6:].partition(":")[0]: line
        for line in result.out.splitlines()
        if line.startswith("FAIL")
    }
    assert result.status == bool(found), result
    return found


async def test_doctor_leads_from_an_empty_database_to_a_healthy_one(chatd, postgres, serve):
    url = chatd.env["CHATD_DATABASE_URL"] = postgres.new_database()
    assert "chatd migrate" in failures(await chatd("doctor"))["migrations"]
    await chatd.ok("migrate")
    assert "chatd cleanup" in failures(await chatd("doctor"))["cleanup"]
    await chatd.ok("cleanup")
    address = f"127.0.0.1:{free_port()}"
    chatd.env["CHATD_PUBLIC_URL"] = f"http://{address}"
    assert list(failures(await chatd("doctor"))) == ["public_url"]
    await serve(database_url=url, listen=address, public_url=f"http://{address}")
    assert failures(await chatd("doctor")) == {}

    async with Database(url) as db:
        await db.execute("UPDATE cleanup_state SET finished_at = now() - interval '3 hours'")
    assert list(failures(await chatd("doctor"))) == ["cleanup"]
    assert list(failures(await chatd("doctor", "--listen=x"))) == ["configuration"]


async def test_doctor_notices_settings_that_are_not_durable(chatd, folder):
    await chatd.ok("migrate", "--data-dir", folder / "data")
    with (folder / "data/postgres/postgresql.conf").open("a") as file:
        file.write("full_page_writes = off\n")
    assert (
        "full_page_writes"
        in failures(await chatd("doctor", "--data-dir", folder / "data"))["durability"]
    )


async def test_doctor_notices_a_transaction_pooler(chatd, proxy, folder):
    behind, port = URL(proxy.url), free_port()
    (folder / "users").write_text('"chatd" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={behind.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {folder}/users\npool_mode = transaction\n"
        f"server_tls_sslmode = disable\nlogfile = /dev/null\n"
    )
    user = "nobody" if os.geteuid() == 0 else getpass.getuser()
    command = [program("pgbouncer"), folder / "pgbouncer.ini"]
    with subprocess.Popen(command, user=user, stderr=subprocess.PIPE) as pooler:
        try:
            assert any(b"process up" in line for line in pooler.stderr)
            result = await chatd("doctor", "--database-url", behind.with_port(port))
        finally:
            pooler.kill()
    assert "session mode" in failures(result)["notifications"]


async def test_metrics_count_what_happens_and_hold_no_users_text(
    serve, proxy, agent, admin, account
):
    address = f"127.0.0.1:{free_port()}"
    agent = agent.at(await serve(database_url=proxy.url, metrics_listen=address))

    async def scrape():
        text = (await Agent(agent.http, f"http://{address}", "").get("/metrics")).json
        assert "zebra" not in text
        assert account.name not in text
        families = text_string_to_metric_families(text)
        return {
            (s.name, *s.labels.values()): s.value for family in families for s in family.samples
        }

    wait = await agent.start_wait(session_name="zebra")
    assert (await scrape())["chatd_open_waits",] == 1
    await agent.send("zebra", topic="zebra")
    await wait
    await agent.call("send_message", zebra=1)
    await agent.get(after_seq=9)
    await admin.ok("cleanup")
    proxy.cut(only_listeners=True)

    async def reconnected():
        return (await scrape())["chatd_listener_reconnects_total",] == 1

    await eventually(reconnected)
    values = await scrape()
    for name in ("sends_total", "send_seconds_count", "wake_seconds_count"):
        assert values[f"chatd_{name}",] == 1
    assert [
        values["chatd_errors_total", code] for code in ("invalid_argument", "cursor_ahead")
    ] == [1, 1]
    assert values["chatd_last_cleanup_timestamp_seconds",] > 0
    assert (await agent.get("/metrics")).status == 404


async def test_a_read_only_database_is_named_by_the_health_check_and_doctor(
    serve, postgres, db, http, chatd
):
    url = postgres.new_database()
    server = await serve(database_url=url)
    probe, name = Agent(http, server.url, ""), urls.parameters(url)["dbname"]
    await db.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    await db.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", name
    )

    async def says_why():
        return "read-only" in (await probe.get("/healthz")).json.get("message", "")

    await eventually(says_why)
    assert (await probe.get("/healthz")).error == (503, "cannot_write")
    assert "read-only" in failures(await chatd("doctor", "--database-url", url))["writes"]
    await db.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert (await probe.get("/healthz")).status == 200
