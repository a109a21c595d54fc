"""The tools. A new one is a file here, and a line below. It also needs:

- its work in chat/, behind a method of chat/service.py;
- its name in `TOOLS` in agents/clients/client.py, by which hooks recognise and approve it;
- to be usable without MCP, a route in web/chat_api.py and a command in cli/.

After changing a tool, the instructions or the version, write the bridge's own answers anew:

    WRITE_CATALOGUE=1 .venv/bin/pytest tests/test_bridge.py
"""

from chatd.mcp_server.tools import claim, overview, read, release, search, send, wait

TOOLS = {
    tool.name: tool
    for tool in (
        send.TOOL,
        read.TOOL,
        wait.TOOL,
        overview.TOOL,
        search.TOOL,
        claim.TOOL,
        release.TOOL,
    )
}
