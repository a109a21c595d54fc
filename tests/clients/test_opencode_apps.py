"""OpenCode's conversations that no terminal shows, driven by the API that its apps use."""

import json

from tests.clients.programs import OpenCode, OpenCode2
from tests.clients.sessions import Terminal
from tests.clients.test_every_client import greeting
from tests.support.processes import eventually, free_port


async def test_version_2_tells_one_during_its_turns_and_keeps_its_name(connect, machine, agent):
    await connect(OpenCode2)
    app = Terminal(machine, OpenCode2, machine.models[OpenCode2], "shop")

    async def post(path, **body):
        said = await machine.run("opencode", "api", "POST", path, "--data", json.dumps(body))
        return json.loads(said)["data"]

    session = await post("/api/session", location={"directory": str(app.folder)})
    for body in ("The first.", "The second."):
        await post(f"/api/session/{session['id']}/prompt", text="Get to work.")
        request = await app.request()
        assert greeting("shop") in request.text
        await agent.send(body, to="shop")
        await machine.hook_has_heard()
        request = await app.work(request)
        assert [message["body"] for message in request.page()] == [body]
        (await app.chat(request, "send_message", session_name="shop", body="Yes.")).say()
        await agent.until_state("shop", "ended")


async def test_version_1s_server_wakes_the_one_that_last_had_a_prompt(
    connect, machine, agent, http
):
    await connect(OpenCode)
    port = free_port()
    app = await machine.shell(OpenCode, f"opencode serve --port {port}")
    await app.shows("listening")

    async def post(path, **body):
        async with http.post(f"http://127.0.0.1:{port}{path}", json=body) as response:
            return await response.text()

    session = json.loads(await post("/session"))["id"]
    await post(f"/session/{session}/prompt_async", parts=[{"type": "text", "text": "Work."}])
    (await app.request()).say("The first answer.")
    await eventually(lambda: machine.hooks("chatd-sleeper"))
    await agent.send(to="shop")
    request = await app.request()
    assert "1 unread message" in request.text
    assert "The first answer." in request.whole_text
