"""Adding a setting to a document, with a receipt by which exactly that can be taken back."""

import re
from collections.abc import Sequence

from chatd.agents.install.documents import Document
from chatd.agents.install.settings import Setting, follow, hooks_in
from chatd.common.formats import Json

WORD = r"""(?:[^\s'";&|]|'[^']*'|"(?:[^"\\]|\\.)*")+"""
LAUNCHER = rf"""{WORD}(?:(?<=/chatd/hook)|(?<=/chatd/hook['"]))"""
# What any release has written, for any home: a call of the launcher, or of `chatd hook` by hand.
OWN_COMMAND = re.compile(
    rf"(test -x {LAUNCHER} && )?(exec )?{LAUNCHER}( {WORD})+(; cat >/dev/null)?"
    rf"""|(\w+={WORD} )*(exec )?({WORD} (-P )?-m chatd|{WORD}(?:(?<=chatd)|(?<=chatd['"])))"""
    rf" hook( {WORD})*"
)
# What an entry with a URL holds, as 0.2.0's did. Beside a command, Codex refuses them.
HTTP_KEYS = {
    *("url", "headersHelper", "headers", "oauth", "oauth_resource", "http_headers_helper"),
    *("http_headers", "env_http_headers", "http_headers_helper_env_vars", "bearer_token_env_var"),
}


def receipt_for(setting: Setting) -> Json:
    return {
        "file": str(setting.file),
        "keys": list(setting.keys),
        "value": setting.value,
        "in_list": setting.in_list,
    }


def is_for(receipt: Json, setting: Setting) -> bool:
    return receipt_for(setting).items() <= receipt.items()


def holds(document: Document, setting: Setting) -> bool:
    found = follow(document.content, setting.keys)
    if setting.in_list:
        return isinstance(found, list) and setting.value in found
    # The user may have added settings of their own to a server's entry.
    return isinstance(found, dict) and setting.value.items() <= found.items()


def is_ours(value: object) -> bool:
    """Whether a hook, a group or a server's entry runs chatd, even if it is another machine's."""
    match value:
        case {"hooks": [*hooks]}:
            return any(map(is_ours, hooks))
        case {"command": str(launcher), "args": [_, "bridge"]}:
            return launcher.endswith("/chatd/hook")
        case {"args": ["-c", line]} | {"command": line} | {"bash": line}:
            return bool(OWN_COMMAND.fullmatch(str(line)))
        case {"headersHelper": line} | {"http_headers_helper": line}:
            return bool(OWN_COMMAND.fullmatch(str(line)))
    return False


def additions(document: Document, setting: Setting) -> Json:
    """What the user has added to an entry of chatd's."""
    found = follow(document.content, setting.keys)
    if not is_ours(found):
        return {}
    return {key: found[key] for key in found if key not in setting.value and key not in HTTP_KEYS}


def add(document: Document, setting: Setting) -> Json:
    """The receipt also says how many of the keys were there, and what was `replaced`."""
    receipt, parent = receipt_for(setting) | {"existing_keys": 0}, document.content
    for depth, key in enumerate(setting.keys, 1):
        is_last = depth == len(setting.keys)
        receipt["existing_keys"] += key in parent
        if is_last and not setting.in_list:
            if is_ours(parent.get(key)):
                receipt["existing_keys"] = 0
            elif key in parent:
                receipt["replaced"] = parent[key]
            parent[key] = dict(setting.value)
            break
        kind = list if is_last else dict
        if not isinstance(child := parent.setdefault(key, kind()), kind):
            raise document.unusable(
                f"{key} is not {'a list' if is_last else 'a group of settings'}"
            )
        if isinstance(child, list):
            child.append(setting.value)
        else:
            parent = child
    return receipt


def take_back(document: Document, receipt: Json) -> None:
    *path, key = keys = receipt["keys"]
    parent = follow(document.content, path)
    if not isinstance(parent, dict):
        return
    if receipt["in_list"]:
        if isinstance(parent.get(key), list) and receipt["value"] in parent[key]:
            parent[key].remove(receipt["value"])
    elif key in parent and not is_ours(parent[key]):
        return
    elif "replaced" in receipt:
        parent[key] = receipt["replaced"]
    else:
        parent.pop(key, None)
    for depth in range(len(keys), receipt["existing_keys"], -1):
        if follow(document.content, keys[:depth]) in ({}, []):
            del follow(document.content, keys[: depth - 1])[keys[depth - 1]]


def remove_stray_hooks(document: Document, wanted: Sequence[Setting] = ()) -> bool:
    """Remove chatd's hooks but for one of each that is wanted. Return whether there were any."""
    spared = [(setting.keys, setting.value) for setting in wanted if setting.file == document.file]
    strays = []
    for event, index, group, number, hook in hooks_in(document.content):
        if (("hooks", event), group) in spared:
            spared.remove((("hooks", event), group))
        elif is_ours(hook):
            strays.append((event, index, number))
    for event, index, number in reversed(strays):
        groups = document.content["hooks"][event]
        # The user's own hooks may stand in the same group.
        del groups[index]["hooks"][number]
        if not groups[index]["hooks"]:
            del groups[index]
        if not groups:
            del document.content["hooks"][event]
    if strays and not document.content["hooks"]:
        del document.content["hooks"]
    return bool(strays)
