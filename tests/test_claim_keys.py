"""Two spellings of one file or project are one claim."""

import pytest

from tests.test_claims import held, release

SPELLINGS = [
    *("./src/büro.py", "src//büro.py", "src/./büro.py", "lib/../src/büro.py", " src/büro.py "),
    *("src/bu\u0308ro.py", "src", "src/", "./src//", "src/**", "src/*.py", "src/b*/x", ".", "./"),
]


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_promise_9_a_file_has_one_holder_however_it_is_spelled(agent, spelling):
    for first, second in [("src/büro.py", spelling), (spelling, "src/büro.py")]:
        assert (await agent.claim("a", first))["granted"]
        assert not (await agent.claim("b", second))["granted"]
        assert await release(agent, "a", first)


async def test_keys_that_only_look_alike_do_not_conflict(agent):
    await agent.claim("a", "src", "*.py", "task-1")
    keys = ["src2/a.py", "src.py", "Src/a.py", "a.py", "task-10", "docs/src"]
    assert (await agent.claim("b", *keys))["granted"]
    assert await held(agent) == dict.fromkeys(["src", "*.py", "task-1"], "a") | dict.fromkeys(
        keys, "b"
    )


async def test_a_release_is_tidied_too(agent):
    await agent.claim("a", "./src/**", "docs", "lib//a.py", project=" acme/shop")
    released = await release(agent, "a", "src", "docs/", "./lib/a.py ", project="shop")
    assert released == ["docs", "lib/a.py", "src/"]


@pytest.mark.parametrize(
    ("project", "granted"),
    [("shop", False), ("Acme/Shop", False), (None, False), ("other/shop", True), ("hop", True)],
)
async def test_a_project_may_be_named_by_its_last_part(agent, project, granted):
    await agent.claim("a", "src/", project="acme/shop")
    assert (await agent.claim("b", "src/cart.py", project=project))["granted"] == granted
