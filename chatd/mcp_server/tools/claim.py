from chatd.chat.claims.keys import DEFAULT_HOLD_SECONDS, ClaimRequest
from chatd.chat.paging import fit_lists
from chatd.chat.service import Chat
from chatd.common.formats import Json
from chatd.mcp_server.call import Call
from chatd.mcp_server.tool import SESSION_NAME, Tool, Values, argument


async def run(chat: Chat, call: Call, values: Values) -> Json:
    verdict = (await chat.claim(call.caller, ClaimRequest.parse(values), call.attend)).as_dict()
    return verdict if verdict["granted"] else verdict | fit_lists({"held": verdict["held"]})


TOOL = Tool(
    "claim",
    "Take a task or files before you start, so that no other agent does. You get all keys or "
    "none: if granted is false, held says who has them, even if offline. Claim again to renew. "
    "changed_by lists others' unmerged work on these files: merge that branch first.",
    run,
    {
        "session_name": SESSION_NAME,
        "keys": argument(
            "array",
            "Such as task-4 or src/api.py, from the repository's root. src/ covers a folder.",
        ),
        "project": argument("string", "For files. Without it, a key is held in every project."),
        "note": argument("string", "What for."),
        "hold_seconds": argument("number", f"Default {DEFAULT_HOLD_SECONDS}."),
        "timeout_seconds": argument("number", "How long to wait for held keys. Default 0."),
    },
    required=["session_name", "keys"],
    writes=True,
    always_load=True,
)
