"""Seeded property tests: no arguments break the server, and paging loses nothing."""

import http.client
import json
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chatd.chat.claims.keys import tidy
from chatd.chat.message import Message
from chatd.chat.model import Query
from chatd.chat.paging import MAX_RESULT_BYTES
from chatd.chat.snapshot import Snapshot
from chatd.common.caller import Caller
from chatd.common.formats import json_size
from chatd.mcp_server.tools import TOOLS

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
any_text = st.text(st.characters(exclude_categories=[]), max_size=12)
plausible = st.sampled_from(
    [0, 1, 2, "1", "a", "a/b", "", None, ["a"], '["a"]', "[", 2**63, "9" * 5000, "1e3"]
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=2),
    max_leaves=4,
)
CALLERS_FAULTS = {
    "invalid_argument",
    "message_not_found",
    "cursor_ahead",
    "idempotency_conflict",
    "too_large",
}


def arguments_of(tool):
    schema = tool.listing().input_schema
    values = dict.fromkeys(schema["properties"], plausible | any_text | anything)
    required = {name: values.pop(name) for name in schema.get("required", [])}
    if values.pop("timeout_seconds", None) is not None:
        required["timeout_seconds"] = st.sampled_from([0, "0", 0.001, -1, "x", [], float("nan")])
    return st.fixed_dictionaries(required, optional=values)


def request(agent, method, path, body=None):
    connection = http.client.HTTPConnection(agent.url.removeprefix("http://"))
    connection.request(method, path, body, agent.headers)
    with connection.getresponse() as response:
        text = response.read().decode()
    connection.close()
    assert response.status < 500
    return text


@pytest.mark.parametrize("tool", TOOLS.values(), ids=lambda tool: tool.name)
@seeded
@given(data=st.data())
def test_any_arguments_get_a_result_or_a_named_refusal(agent, tool, data):
    arguments = data.draw(
        arguments_of(tool) | st.dictionaries(any_text, anything, min_size=1, max_size=1)
    )
    params = {"name": tool.name, "arguments": arguments}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    result = json.loads(request(agent, "POST", "/mcp", body))["result"]
    content = json.loads(result["content"][0]["text"].encode())
    assert result["isError"] == ("error" in content)
    assert content.get("error", "too_large") in CALLERS_FAULTS


@seeded
@given(
    method=st.sampled_from(["initialize", "ping", "tools/list", "tools/call", "server/discover"])
    | any_text,
    params=st.dictionaries(
        st.sampled_from(["_meta", "name", "arguments", "protocolVersion", "cursor"]),
        anything
        | st.fixed_dictionaries(
            {
                "io.modelcontextprotocol/protocolVersion": st.just("2026-07-28") | anything,
                "io.modelcontextprotocol/clientCapabilities": anything,
                "progressToken": anything,
            }
        ),
    ),
)
def test_any_request_gets_an_answer_that_is_not_an_internal_error(agent, method, params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    assert json.loads(request(agent, "POST", "/mcp", body)).get("error", {}).get("code") != -32603


@seeded
@given(
    path=st.sampled_from(
        ["/chat", "/chat/search", "/chat/unread", "/oauth/authorize", "/setup", "/login", "/device"]
    ),
    query=st.dictionaries(
        st.sampled_from(
            [
                "after_seq",
                "exclude_topic",
                "exclude_sessions",
                "session_name",
                "query",
                "thread",
                "client_id",
                "next",
                "token",
            ]
        ),
        st.binary(max_size=6) | plausible,
        max_size=2,
    ),
)
def test_no_query_string_breaks_a_route(agent, path, query):
    at_once = {} if path == "/chat/search" else {"timeout_seconds": 0}
    assert "Traceback" not in request(agent, "GET", f"{path}?{urlencode({**query, **at_once})}")


@seeded
@given(
    shapes=st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from([1, 900, 2100, 4400, 8192])), max_size=30
    ),
    limit=st.integers(1, 8),
    excluded=st.sets(st.sampled_from("abc")),
)
def test_following_the_cursor_gives_every_wanted_message_once(shapes, limit, excluded):
    messages = [
        Message(seq, topic, "😀" * 100, "0" * 12, None, seq, datetime.now(UTC), "ж" * length, "a")
        for seq, (topic, length) in enumerate(shapes, 1)
    ]
    caller = Caller(1, "𝔞" * 64, "c", "c")
    snapshot = Snapshot(True, ["c"], len(messages), messages=messages)
    got, cursor, more = [], 0, True
    while more:
        page = snapshot.page(caller, Query(cursor, limit, tuple(excluded)), cursor)
        assert json_size(page.as_dict()) <= MAX_RESULT_BYTES or len(page.messages) == 1
        assert len(page.messages) <= limit
        assert page.messages or not cursor
        got, cursor, more = got + page.messages, page.next_after_seq, page.has_more
    assert got == [message for message in messages if message.topic not in excluded]
    assert cursor == len(messages)


claims = st.tuples(
    st.lists(st.text("a0/.%_ж*", min_size=1, max_size=3).map(tidy), min_size=1, max_size=3),
    st.sampled_from([None, "shop", "blog"]),
)


@seeded
@given(first=claims, second=claims)
def test_claims_conflict_exactly_when_their_keys_overlap(agent, first, second):
    def post(path, name, keys=(), project=None):
        body = json.dumps({"session_name": name, "keys": keys, "project": project})
        return json.loads(request(agent, "POST", f"/chat/{path}", body))

    def covers(folder, key):
        top = "" if key.startswith("/") else "./"
        return any(f"{start}{key}/".startswith(folder.rstrip("/") + "/") for start in ("", top))

    in_the_way = {a for a in first[0] for b in second[0] if covers(a, b) or covers(b, a)}
    if first[1] and second[1] and first[1] != second[1]:
        in_the_way = set()
    assert post("claim", "first", *first)["granted"]
    verdict = post("claim", "second", *second)
    released = [post("release", name)["released"] for name in ("first", "second")]
    assert [claim["key"] for claim in verdict.get("held", [])] == sorted(in_the_way)
    assert released == [sorted(set(first[0])), [] if in_the_way else sorted(set(second[0]))]
