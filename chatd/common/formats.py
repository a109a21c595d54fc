"""The one spelling of JSON, of time and of the setup link that chatd writes."""

import json
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def json_size(value: object) -> int:
    return len(to_json(value).encode())


def to_bytes(json_text: str) -> bytes:
    """Encode JSON for the wire. A lone surrogate, as in an echoed id, becomes its JSON escape."""
    return json_text.encode("utf-8", "backslashreplace")


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def setup_invitation(url: str, token: str) -> str:
    return f"Create your account at {url}/setup?token={token}"
