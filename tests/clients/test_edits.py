"""Each real client is told when its edits meet another's, however it made them."""

import asyncio

from tests.clients.programs import DELEGATING, Claude, each
from tests.clients.test_every_client import each_client
from tests.support.processes import eventually
from tests.support.repositories import CART, Tree


async def allowed(client, agent, request, call):
    """Make a call, press Enter if the client asks, and return the request with its result."""
    request.call(call[0], **call[1])
    result = asyncio.ensure_future(client.request())
    while not (await asyncio.wait([result], timeout=1))[0]:
        if (await agent.session("shop")).get("state") == "blocked":
            await asyncio.sleep(1)
            await client.press("Enter")
    return result.result()


async def until_reported(agent, field):
    async def has_come():
        return (await agent.session("shop")).get(field)

    return await eventually(has_come)


async def share_tree(keepers, agent, db, account):
    """Another session works in the same tree, and has claimed all of it."""
    await until_reported(agent, "branch")
    query = "SELECT place, root, project FROM trees WHERE account_id = $1"
    [(place, root, project)] = await db.fetch(query, account.id)
    other = await keepers.start("api", project=project)
    await other.report(tree=[place, root, project, "main", [], "", [], [], []])
    await agent.claim("api", ".")


@each_client
async def test_in_a_shared_tree_by_an_edit_tool_and_by_the_shell(
    program, connect, machine, agent, keepers, db, account
):
    tree = Tree.new(machine.home / "shop")
    await connect(program)
    client = await machine.terminal(program)
    request = await client.prompt()
    await share_tree(keepers, agent, db, account)
    tree.change(10)

    request = await allowed(client, agent, request, program.writing(tree.root / "one.txt"))
    # A slow hook may bring the line with the edit's own result.
    if "you have changed one" not in request.text:
        await machine.hook_has_heard()
        request = await client.work(request)
    assert "you have changed one.txt, which api on branch main has claimed" in request.text

    request = await allowed(client, agent, request, program.running("echo New > two.txt"))
    if "you have changed two" not in request.text:
        request.say()
        request = await client.request()
    assert "you have changed two.txt, which api" in request.text
    assert (await agent.session("shop"))["editing"] == ["two.txt", "one.txt"]
    request.say()
    await asyncio.sleep(2)
    assert client.model.requests.empty()


@each(DELEGATING)
async def test_a_subagents_edit_is_told_to_its_parent(
    program, connect, machine, agent, keepers, db, account
):
    tree = Tree.new(machine.home / "shop")
    await connect(program)
    client = await machine.terminal(program)
    request = await client.prompt()
    await share_tree(keepers, agent, db, account)
    parent, child = await client.delegate(request)
    child = await allowed(client, agent, child, program.writing(tree.root / "one.txt"))
    assert await until_reported(agent, "editing") == ["one.txt"]
    await machine.hook_has_heard()
    child = await client.work(child)
    assert "you have changed" not in child.whole_text
    if not parent:
        program.finish_subagent(child)
        parent = await client.request()
    assert "you have changed one.txt" in (await client.work(parent)).whole_text


async def test_two_terminals_in_worktrees(connect, machine, agent):
    main = Tree.new(machine.home / "main")
    for folder in machine.folders:
        (folder / "notes.txt").unlink()
        main.worktree(folder.name)
    await connect(Claude)
    api = await machine.terminal(Claude, "--allowedTools", "Bash", folder="api")
    shop = await machine.terminal(Claude, "--allowedTools", "Bash", model=await machine.new_model())
    for client in (api, shop):
        command = f"sed -i 's/line 10/{client.folder.name}/' {CART} && git status --short"
        (await client.prompt()).call("Bash", command=command)
        (await client.request()).say()
        if client is api:
            await agent.until_state("api", "idle")
    assert f"lines of {CART} as api on branch api" in (await shop.request()).text
    assert api.model.requests.empty()
    request = await api.prompt("Go on.")
    request.call("Bash", command="true")
    assert "You were first" in (await api.request()).text
