"""What the bridge answers by itself, so that a client has its tools while the server is away.

catalogue.json holds the server's own answers. tests/test_bridge.py keeps it current.
"""

import json
from pathlib import Path

from chatd.agents.bridge_messages import failure
from chatd.agents.install.settings import follow
from chatd.common.formats import Json

METHOD_NOT_FOUND = -32601
# It is read at once, since an upgrade may remove the file.
CATALOGUE = json.loads(Path(__file__).with_name("catalogue.json").read_bytes())


def answer(request: Json) -> Json:
    """To any request but the call of a tool."""
    method = str(request.get("method"))
    if (result := CATALOGUE["results"].get(method)) is None:
        return failure(request["id"], METHOD_NOT_FOUND, "it has no such method. It has only tools.")
    version = follow(request, ("params", "protocolVersion"))
    if method == "initialize" and version in CATALOGUE["handshakes"]:
        result = result | {"protocolVersion": version}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}
