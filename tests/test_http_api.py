"""GET /chat, its stream, and the guards on every route."""

import asyncio
import io
import json

import pytest

from tests.support.agents import Agent, seqs

BEARER_ROUTES = [
    *[("GET", f"/chat{path}") for path in ("", "/stream", "/overview", "/search", "/unread")],
    *[("POST", path) for path in ("/chat", "/mcp", "/sse", "/messages")],
    ("GET", "/sse"),
    ("GET", "/mcp"),
]


async def test_a_long_poll_takes_repeated_exclusions(agent):
    query = {"exclude_topic": ["a", "b"], "exclude_sessions": '["x"]', "session_name": "poll"}
    poll = asyncio.create_task(agent.get(after_seq=0, **query))
    await agent.until_waiting("poll")
    for name, topic in [("y", "a"), ("y", "b"), ("x", "c"), ("y", "c")]:
        assert (await agent.post(session_name=name, topic=topic, body="hi")).status == 200
    assert seqs((await poll).json) == [4]
    assert seqs((await agent.get(timeout_seconds=0)).json) == [1, 2, 3, 4]
    assert (await agent.get()).error == (400, "invalid_argument")
    assert (await agent.get(after=3)).error == (400, "invalid_argument")


async def test_a_stream_gives_the_backlog_and_then_what_is_new(agent):
    await agent.send_many(120)
    async with agent.stream(
        after_seq=0, headers={"Last-Event-ID": "10"}, exclude_topic="no"
    ) as events:
        await agent.send(topic="no")
        await agent.send("two\r\nlines")
        got = [await events.next() for _ in range(111)]
    assert [int(event["id"]) for event in got] == [*range(11, 121), 122]
    assert got[-1]["event"] == "message"
    assert json.loads(got[-1]["data"]) == (await agent.history(121))[0]


async def test_a_stream_without_a_cursor_starts_at_the_end(agent):
    await agent.send("old")
    async with agent.stream() as events:
        await agent.send("new")
        assert (await events.next())["id"] == "2"
    assert (await agent.get("/chat/stream", after_seq=9)).error == (409, "cursor_ahead")


@pytest.mark.parametrize(("method", "path"), BEARER_ROUTES)
async def test_only_a_token_in_the_header_opens_a_bearer_route(agent, owner, method, path):
    answer = await Agent(agent.http, agent.url, "wrong").request(method, path)
    assert answer.error == (401, "invalid_token")
    assert "resource_metadata=" in answer.headers["WWW-Authenticate"]
    with_cookie = await owner.request(method, f"{path}?access_token={agent.token}")
    assert with_cookie.status == 401


async def test_a_foreign_host_or_origin_is_told_the_expected_one(agent, server):
    for path in ("/", "/login", "/oauth/authorize", "/.well-known/oauth-authorization-server"):
        answer = await agent.request("GET", path, {"Host": "chat.example"})
        assert answer.error == (403, "forbidden")
        assert "127.0.0.1" in answer.json["message"]
    for origin in ("https://chat.example", f"http://127.0.0.1:{server.port + 1}", "null"):
        answer = await agent.request("GET", "/chat/overview", {"Origin": origin})
        assert answer.error == (403, "forbidden")
        assert server.url in answer.json["message"]
    assert (await agent.request("GET", "/chat/overview", {"Origin": server.url})).status == 200
    assert (await agent.request("GET", "/healthz", {"Host": "chat.example"})).status == 200


async def test_a_good_token_without_an_origin_is_served_under_any_host_name(agent, http):
    host = {"Host": "host.docker.internal:8737"}
    contained = Agent(http, agent.url, agent.token, **host)
    assert await contained.send() == 1
    assert (await contained.get("/chat/overview")).json["latest_seq"] == 1

    from_a_page = {"Origin": f"http://{host['Host']}"}
    assert (await contained.rpc("ping", headers=from_a_page)).error == (403, "forbidden")
    wrong = await Agent(http, agent.url, "wrong", **host).rpc("ping")
    assert wrong.error == (401, "invalid_token")
    assert "docker" not in wrong.headers["WWW-Authenticate"]
    async with http.post(f"{agent.url}/mcp", headers=host) as without_a_token:
        assert without_a_token.status == 403


@pytest.mark.parametrize("host", ["127.0.0.1:9", "localhost:8737", "[::1]:2222"])
async def test_on_loopback_the_server_answers_as_it_was_addressed(agent, host):
    answer = await agent.request("GET", "/.well-known/oauth-authorization-server", {"Host": host})
    assert answer.json["issuer"] == f"http://{host}"


async def test_with_a_public_url_the_pages_answer_only_under_that_host(serve, agent):
    agent = agent.at(await serve(public_url="https://Chat.Example:443/"))
    assert await agent.send() == 1
    answer = await agent.get("/login")
    assert answer.error == (403, "forbidden")
    assert "https://chat.example" in answer.json["message"]
    answer = await agent.request("GET", "/login", {"Host": "chat.example"})
    assert answer.status == 200


@pytest.mark.parametrize("path", ["/chat", "/mcp", "/oauth/token"])
@pytest.mark.parametrize("chunked", [None, True])
async def test_a_request_body_stops_at_256_kib(agent, path, chunked):
    async def pieces():
        yield b" " * (256 * 1024 + 1)

    data = pieces() if chunked else io.BytesIO(b" " * (256 * 1024 + 1))
    assert (await agent.request("POST", path, data=data)).error == (413, "too_large")


async def test_a_body_is_one_json_object_with_or_without_a_bom(agent):
    for body in (b"", b"[]", b"{", b"\xff"):
        assert (await agent.request("POST", "/chat", data=body)).error == (400, "invalid_argument")
    saved = b'\xef\xbb\xbf{"session_name": "a",\r\n"body": "b"}\r\n'
    assert (await agent.request("POST", "/chat", data=saved)).json == {"seq": 1, "topic": "general"}


async def test_a_wrong_address_is_told_the_right_ones(agent):
    for path, status in [("/", 405), ("/mcp/v1", 404)]:
        answer = await agent.rpc("ping", path=path)
        assert (answer.status, "/mcp," in answer.json) == (status, True)
    assert (await agent.get(f"/static/{'a' * 300}.css")).status == 404


async def test_malformed_http_gets_a_400_and_no_log_line(server):
    before = server.log
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(b"GET / HTTP/1.1\r\nAuthorization: Bearer \x01secret\r\n\r\n")
    assert b" 400 " in await reader.readline()
    writer.close()
    await writer.wait_closed()
    assert server.log == before
