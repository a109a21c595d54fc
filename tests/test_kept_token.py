"""The static token that `chatd connect` keeps for the machine's commands."""

import json

import pytest


@pytest.fixture
def file(home):
    (file := home.home / ".config/chatd/sign-ins.json").parent.mkdir(parents=True)
    return file


async def connect(home):
    await home.ok("connect", "pi")
    del home.env["CHATD_TOKEN"]


async def test_it_takes_the_place_of_a_sign_in_that_has_ended(home, agent, file):
    ended = {"client_id": "gone", "access_token": "a", "refresh_token": "r", "fresh_until": 0}
    file.write_text(json.dumps({"last": agent.url, "servers": {agent.url: ended}}))
    await connect(home)
    assert await home.ok("overview")


async def test_it_is_not_among_the_sign_ins_which_an_earlier_release_renews(home, file):
    await connect(home)
    assert not json.loads(file.read_text()).get("servers")


async def test_uninstall_says_that_it_still_works(home, agent, file):
    home.env["CHATD_DATA_DIR"] = str(home.home / "data")
    await connect(home)
    said = await home.ok("uninstall")
    assert ("Signed out" in said, "Forgot the token" in said) == (False, True)
    assert await agent.send() == 1
    assert not file.exists()
