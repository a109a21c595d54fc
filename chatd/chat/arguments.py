"""Reads a call's arguments leniently, by declared type, as models really write them."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from chatd.errors import InvalidArgument

# PostgreSQL's bigint. A larger number is read as this one, which is as far past any end.
MAX_NUMBER = 2**63 - 1

# PostgreSQL's text cannot hold NUL, and UTF-8 cannot hold a lone surrogate.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")
NUMERAL = re.compile(r"\s*[-+]?[0-9]+(\.[0-9]*)?\s*", re.ASCII)


def quoted(value: str) -> str:
    """Repeat a caller's text in an error: short, and with nothing unprintable."""
    return repr(value if len(value) <= 60 else value[:60] + "…")


def check_length(name: str, text: str, longest: int) -> str:
    if len(text) > longest:
        raise InvalidArgument(f"{name} has {len(text)} characters. Use at most {longest}.")
    return text


def check_line(name: str, text: str, longest: int) -> str:
    if CONTROL.search(check_length(name, text, longest)):
        raise InvalidArgument(f"{name} holds a control character. Use plain text on one line.")
    return text


class Arguments:
    """Each reader gives None for an argument that is missing, null or the empty string."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, object], valid: Sequence[str]) -> None:
        for name in values:
            if name not in valid:
                advice = f"The valid ones are {', '.join(valid)}." if valid else "Pass none."
                raise InvalidArgument(f"Unknown argument {quoted(name)}. {advice}")
        self._values = values

    def verbatim(self, name: str) -> str | None:
        return _verbatim(name, self._values.get(name))

    def text(self, name: str) -> str | None:
        return _text(name, self._values.get(name))

    def line(self, name: str, longest: int) -> str | None:
        text = self.text(name)
        return text and check_line(name, text, longest)

    def flag(self, name: str) -> bool:
        value = self._values.get(name)
        if value not in (None, "", True, False, "true", "false"):
            raise InvalidArgument(f"{name} must be true or false.")
        return value in (True, "true")

    def choice(self, name: str, choices: Sequence[str]) -> str | None:
        if (text := self.text(name)) and text not in choices:
            raise InvalidArgument(f"{name} must be one of {', '.join(choices)}.")
        return text

    def integers(self, name: str, most: int) -> list[int]:
        entries = (Arguments({name: text}, [name]) for text in self.texts(name, most))
        return [entry.integer(name) or 0 for entry in entries]

    def texts(self, name: str, most: int, *, skip_empty: bool = True) -> list[str]:
        """Keep empty entries where an empty list means "all", so that they can be refused."""
        value = self._values.get(name)
        if isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        items = value if isinstance(value, list) else [value]
        if not all(item is None or type(item) in (str, int) for item in items):
            raise InvalidArgument(f'{name} must be a list of strings, such as ["a","b"].')
        texts = [text for item in items if (text := _text(name, item))]
        if isinstance(value, list) and not skip_empty:
            texts += [""] * (len(items) - len(texts))
        if len(texts) > most:
            raise InvalidArgument(f"{name} has {len(texts)} entries. Use at most {most}.")
        return texts

    def number(self, name: str) -> float | None:
        value = self._values.get(name)
        if value is None or value == "":
            return None
        if isinstance(value, str) and NUMERAL.fullmatch(value):
            value = float(value) if "." in value or len(value) > 20 else int(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InvalidArgument(f"{name} must be a number, such as 12.")
        if value < 0 or math.isnan(value := min(value, MAX_NUMBER)):
            raise InvalidArgument(f"{name} must be zero or more.")
        return value

    def integer(self, name: str) -> int | None:
        value = self.number(name)
        if value is None:
            return None
        if value != int(value):
            raise InvalidArgument(f"{name} must be a whole number, such as 12.")
        return int(value)


def _text(name: str, value: object) -> str | None:
    return str(value) if type(value) is int else _verbatim(name, value)


def _verbatim(name: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InvalidArgument(f"{name} must be a string. Put it in quotes.")
    if UNSTORABLE.search(value):
        raise InvalidArgument(
            f"{name} holds a NUL or half of a surrogate pair, which is not text. Remove it."
        )
    return value or None
