"""Each way in which an editor or a hosted agent is said to register and connect."""

import base64
import re

import pytest

from tests.support.owners import OAuthClient
from tests.support.processes import ROOT, program

USUAL = {"grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"]}
SHAPES = {
    "claude.ai": {
        "client_name": "Claude",
        "redirect_uris": ["https://claude.ai/api/mcp/auth_callback"],
        "token_endpoint_auth_method": "client_secret_post",
        "scope": "claudeai",
    },
    "ChatGPT": {
        "client_name": "ChatGPT",
        "redirect_uris": ["https://chatgpt.com/connector_platform_oauth_redirect"],
        "token_endpoint_auth_method": "none",
    },
    "ChatGPT with a secret": {
        "client_name": "ChatGPT",
        "redirect_uris": ["https://chatgpt.com/connector/oauth/k3Zx9"],
        "token_endpoint_auth_method": "client_secret_basic",
    },
    "Cursor": {
        "client_name": "Cursor",
        "redirect_uris": [
            "cursor://anysphere.cursor-mcp/oauth/callback",
            "https://www.cursor.com/agents/mcp/oauth/callback",
            "http://localhost:8787/callback",
        ],
        "token_endpoint_auth_method": "none",
    },
    "VS Code": {
        "client_name": "Visual Studio Code",
        "client_uri": "https://code.visualstudio.com",
        "redirect_uris": ["https://vscode.dev/redirect", "http://127.0.0.1:33418/"],
        "grant_types": [*USUAL["grant_types"], "urn:ietf:params:oauth:grant-type:device_code"],
        "token_endpoint_auth_method": "none",
        "application_type": "native",
    },
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
async def test_it_registers_signs_in_sends_and_renews(shape, http, server, owner):
    client = OAuthClient(http, server.url)
    registered = await client.register(**USUAL | shape)
    assert registered.status == 201, registered
    proof, secret = {}, registered.json.get("client_secret")
    match registered.json["token_endpoint_auth_method"]:
        case "client_secret_post":
            proof = {"client_secret": secret}
        case "client_secret_basic":
            pair = base64.b64encode(f"{client.id}:{secret}".encode()).decode()
            proof = {"headers": {"Authorization": f"Basic {pair}"}}

    for callback in shape["redirect_uris"]:
        asked = {"redirect_uri": callback, "resource": f"{server.url}/mcp"}
        code = await client.code(owner, **asked, scope=shape.get("scope"))
        first = (await client.redeem(code, **asked, **proof)).json
        renewed = await client.token("refresh_token", refresh_token=first["refresh_token"], **proof)
        assert await client.agent(renewed.json).send()


async def test_a_sandbox_with_a_token_sends_and_reads_by_the_manuals_commands(reader, agent):
    program("curl")
    await agent.send("Which port?", to="cloud")
    [commands] = re.findall(r"(?s)```sh(.*?)```", (ROOT / "docs/by-hand.md").read_text())
    assert "Which port?" in await reader.ok("-ec", commands, command=["sh"], no_proxy="*")
    assert (await agent.history())[-1]["body"] == "The migration is ready."
