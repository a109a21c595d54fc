"""Adding a setting to a document, with a receipt by which exactly that can be taken back."""

from typing import Any

from chatd.common.formats import Json
from chatd.connect import by_hand
from chatd.connect.client import Setting
from chatd.connect.documents import Document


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
    found = _follow(document.content, setting.keys)
    if setting.in_list:
        return isinstance(found, list) and setting.value in found
    return bool(found == setting.value)


def add(document: Document, setting: Setting) -> Json:
    """The receipt also says how many of the keys were there, and what was `replaced`."""
    receipt, parent = receipt_for(setting) | {"existing_keys": 0}, document.content
    for depth, key in enumerate(setting.keys, 1):
        is_last = depth == len(setting.keys)
        receipt["existing_keys"] += key in parent
        if is_last and not setting.in_list:
            if key in parent:
                receipt["replaced"] = parent[key]
            parent[key] = setting.value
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
    parent = _follow(document.content, path)
    if not isinstance(parent, dict) or key not in parent:
        return
    if receipt["in_list"]:
        if isinstance(parent[key], list) and receipt["value"] in parent[key]:
            parent[key].remove(receipt["value"])
    elif "replaced" in receipt:
        parent[key] = receipt["replaced"]
    else:
        del parent[key]
    for depth in range(len(keys), receipt["existing_keys"], -1):
        if _follow(document.content, keys[:depth]) in ({}, []):
            del _follow(document.content, keys[: depth - 1])[keys[depth - 1]]


def remove_hooks_by_hand(document: Document) -> bool:
    """Return whether there were any. The user's own hooks may stand in the same groups."""
    events, found = document.content.get("hooks"), False
    for event, groups in list(events.items()) if isinstance(events, dict) else ():
        for group in list(groups) if isinstance(groups, list) else ():
            hooks = _follow(group, ["hooks"])
            for hook in list(hooks) if isinstance(hooks, list) else ():
                if by_hand.COMMAND.search(str(_follow(hook, ["command"]))):
                    found = True
                    hooks.remove(hook)
                    if not hooks:
                        groups.remove(group)
                    if not groups:
                        del document.content["hooks"][event]
    return found


def _follow(value: Any, keys: Any) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
