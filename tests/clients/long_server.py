"""Another MCP server on stdio, whose one tool gives more than any client passes on."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "other", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": "dump", "description": "Much", "inputSchema": {"type": "object"}}]
    },
    "tools/call": {"content": [{"type": "text", "text": "Nothing much.\n" * 20_000}]},
}

for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        answer = {"error": {"code": -32601, "message": "No such method."}}
        if request["method"] in RESULTS:
            answer = {"result": RESULTS[request["method"]]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
