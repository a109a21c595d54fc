"""Adding a setting to a document, with a receipt by which exactly that can be taken back."""

from chatd.common.formats import Json
from chatd.connect import by_hand
from chatd.connect.client import Setting, follow
from chatd.connect.documents import Document
from chatd.connect.record import launcher_file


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
    """Every entry and hook of chatd's names the launcher."""
    return "/".join(launcher_file().parts[-2:]) in str(value)


def additions(document: Document, receipt: Json) -> Json:
    """What the user has added to an entry of chatd's."""
    found = follow(document.content, receipt["keys"])
    if not (isinstance(found, dict) and is_ours(found)):
        return {}
    return {key: value for key, value in found.items() if key not in receipt["value"]}


def add(document: Document, setting: Setting) -> Json:
    """The receipt also says how many of the keys were there, and what was `replaced`."""
    receipt, parent = receipt_for(setting) | {"existing_keys": 0}, document.content
    for depth, key in enumerate(setting.keys, 1):
        is_last = depth == len(setting.keys)
        receipt["existing_keys"] += key in parent
        if is_last and not setting.in_list:
            if key in parent:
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


def remove_hooks_by_hand(document: Document) -> bool:
    """Return whether there were any. The user's own hooks may stand in the same groups."""
    events, found = document.content.get("hooks"), False
    for event, groups in list(events.items()) if isinstance(events, dict) else ():
        for group in list(groups) if isinstance(groups, list) else ():
            hooks = follow(group, ["hooks"])
            for hook in list(hooks) if isinstance(hooks, list) else ():
                if by_hand.COMMAND.search(str(follow(hook, ["command"]))):
                    found = True
                    hooks.remove(hook)
                    if not hooks:
                        groups.remove(group)
                    if not groups:
                        del document.content["hooks"][event]
    return found
