"""Looking messages up."""

import json

import pytest

from chatd.db.pool import Database
from tests.support.agents import seqs
from tests.support.owners import new_agent

BODIES = [
    "ПРОВЕРКА прошла",
    "See src/Auth/login_form.py at 9f3c2ab7e1",
    "Coverage is 100% now, C:\\temp",
    "Coverage is 1000 lines of loginXform",
    "Die STRASSE nach İzmir, ΟΔΟΣ, cafe\u0301",
]
FINDS = {
    "проверка": [1],
    "auth/LOGIN_form.py": [2],
    "login_form": [2],
    "3c2ab": [2],
    "100%": [3],
    "c:\\temp": [3],
    "is  coverage": [4, 3],
    "coverage проверка": [],
    "straße izmir οδος CAFÉ": [5],
    "' OR 1=1 --": [],
}


async def find(agent, **arguments):
    return seqs(await agent.call("search_messages", **arguments))


@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII"])
async def test_every_word_is_found_literally_in_any_case_in_the_c_locale(
    serve, postgres, http, encoding
):
    url = postgres.new_database(f"TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
    server = await serve(database_url=url)
    async with Database(url) as db:
        agent = await new_agent(http, db, server)
    for body in BODIES:
        await agent.send(body)
    assert {query: await find(agent, query=query) for query in FINDS} == FINDS


async def test_filters_combine(agent):
    for name, topic in [("a", "x"), ("a", "x/y"), ("b", "x"), ("a", "x")]:
        await agent.send(session_name=name, topic=topic)
    assert await find(agent, topic="x", from_session="a") == [4, 1]
    assert await find(agent, before_seq=4, limit=2) == [3, 2]
    assert (await agent.get("/chat/search", query="hello", limit=1)).json["next_before_seq"] == 4
    assert (await agent.call("search_messages", query="w " * 600))["error"] == "invalid_argument"


async def test_a_thread_is_whole_from_any_member_even_after_its_root_expired(agent, expire):
    for parent in (None, 1, None, 2, 3, 1):
        await agent.send(reply_to=parent)
    assert [await find(agent, thread=seq) for seq in (1, 4, 5)] == [
        [6, 4, 2, 1],
        [6, 4, 2, 1],
        [5, 3],
    ]
    await expire(2)
    assert [await find(agent, thread=seq) for seq in (1, 2, 6)] == [[6, 4]] * 3


async def test_results_keep_to_the_page_size_and_give_no_read_cursor(agent):
    await agent.send_many(30, "{} " + "x" * 3000)
    got, found = [], {"has_more": True, "next_before_seq": None}
    while found["has_more"]:
        found = await agent.call("search_messages", query="x", before_seq=found["next_before_seq"])
        assert set(found) == {"messages", "has_more", "next_before_seq"}
        assert len(json.dumps(found, separators=(",", ":"))) <= 10_000
        got += seqs(found)
    assert got == list(range(30, 0, -1))
