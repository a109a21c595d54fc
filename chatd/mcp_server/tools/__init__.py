"""The tools. A new one is a file here, and a line below."""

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
