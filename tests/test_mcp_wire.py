"""What real MCP clients send, and what they must never be sent."""

import asyncio
import json
from functools import partial

import psutil
import pytest
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from tests.support.agents import MODERN, Agent, seqs
from tests.support.owners import new_agent
from tests.support.processes import eventually, free_port

EVERY_VERSION = [MODERN, *reversed(HANDSHAKE_PROTOCOL_VERSIONS)]
CANCEL_7 = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}


def handshake(version):
    return {
        "protocolVersion": version,
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }


async def modern(agent, method, version=MODERN, **headers):
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": method, **headers}
    return await agent.rpc(method, {"_meta": meta}, headers=headers)


@pytest.fixture
async def tools(agent):
    return {
        tool["name"]: tool for tool in (await modern(agent, "tools/list")).json["result"]["tools"]
    }


@pytest.mark.parametrize("version", HANDSHAKE_PROTOCOL_VERSIONS)
@pytest.mark.parametrize("path", ["/sse", "/mcp", "/mcp/"])
async def test_initialize_is_served_as_streamable_http_on_either_path(agent, path, version):
    answer = await agent.rpc("initialize", handshake(version), path)
    assert answer.json["result"]["protocolVersion"] == version
    listed = await agent.rpc("tools/list", path=path, headers={"MCP-Protocol-Version": version})
    assert len(listed.json["result"]["tools"]) == 7


async def test_a_stale_session_id_is_served_after_a_restart(serve, agent):
    server = await serve()
    agent = agent.at(server)
    await agent.rpc("initialize", handshake("2025-06-18"))
    await server.restart()
    agent.headers["Mcp-Session-Id"] = "from-before"
    assert await agent.send() == 1


@pytest.mark.parametrize("excluded", ['["a"]', "a", ["a"], ["a", None, ""]])
async def test_numbers_and_lists_may_come_as_strings(agent, excluded):
    await agent.send_many(12)
    await agent.send(topic="a")
    await agent.send(topic="b")
    assert seqs(await agent.read(after_seq="12", exclude_topics=excluded)) == [14]


@pytest.mark.parametrize(
    "nothing", [{"topic": ""}, {"reply_to": None}, {"reply_to": 0}, {"reply_to": "0"}]
)
async def test_empty_values_are_absent(agent, nothing):
    await agent.send(**nothing)
    [message] = await agent.history()
    assert message["topic"] == "general"
    assert "reply_to" not in message


@pytest.mark.parametrize("bad", ["\0", "\ud83d"], ids=ascii)
@pytest.mark.parametrize("field", ["body", "session_name", "topic", "idempotency_key"])
async def test_nul_and_lone_surrogates_are_refused_by_name(agent, field, bad):
    refusal = await agent.call(
        "send_message", **{"session_name": "a", "body": "b", field: f"x{bad}"}
    )
    assert refusal["error"] == "invalid_argument"
    assert refusal["message"].startswith(field)


async def test_a_hundred_messages_of_two_kilobytes_come_in_bounded_pages(agent):
    await agent.send_many(100, "{}" + 'ж"' * 680)
    got, cursor, pages = [], 0, 0
    while cursor < 100:
        page = await agent.read(after_seq=cursor, limit=200)
        assert len(json.dumps(page, ensure_ascii=False, separators=(",", ":")).encode()) <= 10_000
        got, cursor, pages = got + seqs(page), page["next_after_seq"], pages + 1
        assert page["has_more"] == (cursor < 100)
    assert got == list(range(1, 101))
    assert 30 < pages < 40


async def test_a_send_whose_answer_is_lost_is_stored_once(agent, db, account):
    values = {"session_name": "a", "body": "once", "idempotency_key": "k"}
    async with db.transaction() as connection:
        # Holds the send up until its client has gone.
        await connection.execute("SELECT FROM accounts WHERE id = $1 FOR NO KEY UPDATE", account.id)
        sending = asyncio.create_task(agent.call("send_message", **values))
        await eventually(lambda: db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        sending.cancel()
        await asyncio.wait([sending])
    await eventually(agent.history)
    assert await agent.call("send_message", **values) == {
        "seq": 1,
        "topic": "general",
        "duplicate": True,
    }
    assert len(await agent.history()) == 1


async def test_an_answer_that_came_before_the_wait_is_returned(agent):
    await agent.send("question", "a")
    await agent.send("answer", "b")
    page = await agent.call(
        "wait_for_messages", after_seq=0, exclude_sessions=["a"], timeout_seconds=86_400
    )
    assert seqs(page) == [2]


async def test_schemas_are_flat(tools):
    for tool in tools.values():
        assert "outputSchema" not in tool
        assert set(tool["inputSchema"]) <= {"type", "properties", "required"}
        for schema in tool["inputSchema"]["properties"].values():
            assert schema["type"] in ("string", "integer", "number", "boolean", "array")
            assert schema.get("items") == (
                {"type": "string"} if schema["type"] == "array" else None
            )
            assert set(schema) <= {"type", "description", "items"}


async def test_every_tool_has_annotations(tools):
    for name in ("wait_for_messages", "claim", "release"):
        assert tools[name]["_meta"] == {"anthropic/alwaysLoad": True}
    hints = ("readOnlyHint", "destructiveHint", "openWorldHint")
    for name in ("send_message", "claim", "release"):
        assert tools.pop(name)["annotations"] == dict.fromkeys(hints, False)
    assert [tool["annotations"]["readOnlyHint"] for tool in tools.values()] == [True] * 4


async def test_a_modern_tool_list_is_complete_and_small(agent):
    answer = await modern(agent, "tools/list")
    result = answer.json["result"]
    assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
    assert result["ttlMs"] > 0
    assert int(answer.headers["Content-Length"]) <= 5800


async def test_dropped_waits_give_back_their_descriptors_and_memory(serve, agent):
    metrics = f"127.0.0.1:{free_port()}"
    # A fork's memory also grows as it first touches its libraries, which would loosen the bound.
    server = await serve(metrics_listen=metrics, forks=None)
    agent, process = agent.at(server), psutil.Process(server.process.pid)

    async def open_waits_are(count):
        async with agent.http.get(f"http://{metrics}/metrics") as response:
            return f"\nchatd_open_waits {count}.0\n" in await response.text()

    async def open_and_drop():
        arguments = {"after_seq": 0, "timeout_seconds": 600}
        waits = []
        # A busy machine cannot open them all at once in time.
        while len(waits) < 2000:
            calls = (agent.call("wait_for_messages", **arguments) for _ in range(200))
            waits += map(asyncio.create_task, calls)
            await eventually(partial(open_waits_are, len(waits)))
        assert (await agent.get(after_seq=0)).error == (429, "rate_limited")
        for wait in waits:
            wait.cancel()
        await asyncio.wait(waits)
        await eventually(lambda: open_waits_are(0))
        return process.memory_info().rss

    descriptors, cold = process.num_fds(), process.memory_info().rss
    # The allocator keeps the first round's pages. What counts is that later rounds reuse them.
    warm = await open_and_drop()
    await open_and_drop()
    assert await open_and_drop() - warm < (warm - cold) / 2
    # The pool has filled meanwhile.
    await eventually(lambda: process.num_fds() <= descriptors + 12)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", -32700),
        (b"\xff\xfe{", -32700),
        (b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b'[{"jsonrpc":"2.0","id":1,"method":"initialize"}]', -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}', -32600),
        (b'{"jsonrpc":"2.0","id":"\\ud83d","method":"\\ud83d"}', -32601),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"nope"}}', -32602),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":7}}', -32602),
    ],
    ids=lambda value: ascii(value)[:60],
)
async def test_a_malformed_message_gets_a_json_rpc_error(agent, body, code):
    answer = await agent.request("POST", "/mcp", data=body)
    assert answer.json["error"]["code"] == code
    assert answer.status == (400 if code in (-32700, -32600) else 200)


async def test_the_modern_revisions_refusals_have_their_statuses(agent):
    future = await modern(agent, "tools/list", "2099-01-01")
    assert (future.status, future.json["error"]["data"]["supported"]) == (400, EVERY_VERSION)
    assert (await modern(agent, "tools/list", **{"Mcp-Method": "ping"})).status == 400
    assert (await modern(agent, "prompts/list")).status == 404
    assert (await agent.get("/mcp")).status == 405


async def test_without_a_session_cancelling_ends_the_connections_waits_with_that_id(
    agent, http, db, server, account
):
    other = await new_agent(http, db, server, account)
    cancelled = [await agent.start_wait(session_name=name, request_id=7) for name in "ab"]
    spared = [
        await agent.start_wait(session_name="c", request_id=8),
        await other.start_wait(request_id=7),
    ]
    assert (await agent.request("POST", "/mcp", json=CANCEL_7)).status == 202
    assert [seqs(await wait) for wait in cancelled] == [[], []]
    await agent.send()
    assert [seqs(await wait) for wait in spared] == [[1], [1]]


async def test_cancelling_ends_only_the_wait_of_the_callers_own_session(agent, other_server):
    async def session():
        answer = await agent.at(other_server).rpc("initialize", handshake("2025-11-25"))
        session_id = {"Mcp-Session-Id": answer.headers["Mcp-Session-Id"]}
        return Agent(agent.http, agent.url, agent.token, **session_id)

    mine, theirs = await session(), await session()
    cancelled = await mine.start_wait(session_name="mine", request_id=7)
    spared = await theirs.start_wait(session_name="theirs", request_id=7)
    await mine.request("POST", "/mcp", json=CANCEL_7)
    assert seqs(await cancelled) == []
    await agent.send()
    assert seqs(await spared) == [1]


async def test_a_batch_is_served_only_under_the_revision_that_has_them(agent):
    def call(request_id, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}

    batch = [
        call(1, "wait_for_messages", after_seq=0),
        CANCEL_7,
        call(2, "send_message", session_name="a", body="b"),
    ]
    refused = await agent.request(
        "POST", "/mcp", {"MCP-Protocol-Version": "2025-06-18"}, json=batch
    )
    assert (refused.status, refused.json["error"]["code"]) == (400, -32600)
    assert (await agent.request("POST", "/mcp", json=[CANCEL_7] * 51)).status == 400
    assert (await agent.request("POST", "/mcp", json=[CANCEL_7])).status == 202
    answer = await agent.request("POST", "/mcp", {"MCP-Protocol-Version": "2025-03-26"}, json=batch)
    results = {r["id"]: json.loads(r["result"]["content"][0]["text"]) for r in answer.json}
    assert (seqs(results[1]), results[2]["seq"]) == ([1], 1)

    async with agent.stream("/sse") as events:
        endpoint = (await events.next())["data"]
        await agent.rpc("initialize", handshake("2025-03-26"), endpoint)
        await events.next()
        await agent.request("POST", endpoint, json=batch)
        assert [reply["id"] for reply in (await events.next_json())[1]] == [1, 2]


async def test_every_served_revision_is_listed_and_no_other_is_taken(agent):
    discovered = (await modern(agent, "server/discover")).json["result"]
    assert discovered["supportedVersions"] == EVERY_VERSION
    answer = await agent.request("POST", "/mcp", {"MCP-Protocol-Version": "1999"}, json=CANCEL_7)
    assert (answer.status, answer.json["error"]["data"]["supported"]) == (400, EVERY_VERSION)
    assert (await agent.rpc("tools/list", {"cursor": "x"})).json["error"]["code"] == -32602


async def test_the_word_bearer_twice_is_named(agent):
    answer = await Agent(agent.http, agent.url, f"Bearer {agent.token}").rpc("ping")
    assert (answer.status, "twice" in answer.json["message"]) == (401, True)


async def test_an_sse_stream_takes_posts_only_from_its_own_connection(
    agent, http, db, server, account
):
    other = await new_agent(http, db, server, account)
    wait = {"name": "wait_for_messages", "arguments": {"after_seq": 0, "session_name": "w"}}
    async with agent.stream("/sse") as events:
        endpoint = (await events.next())["data"]
        assert (await other.rpc("ping", path=endpoint)).status == 404
        assert (await agent.rpc("tools/call", wait, endpoint)).status == 202
        await agent.until_waiting("w")
        assert (await agent.rpc("ping", path=endpoint, request_id=2)).status == 202
        assert await events.next_json() == ("message", {"jsonrpc": "2.0", "id": 2, "result": {}})
    await agent.until_waiting("w", False)
    assert (await agent.rpc("ping", path=endpoint)).status == 404
