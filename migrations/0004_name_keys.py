"""Folds every stored name, for the next migration. SQL cannot do so alike in every locale."""

import unicodedata
from typing import Any

from yoyo import step

__depends__ = {"0003_presence"}


def name_key(name: str) -> str:
    """A copy of the rule as it stood, since a migration must never change."""
    folded = name.casefold().replace("i\u0307", "i").replace("ı", "i")
    return unicodedata.normalize("NFC", folded).strip().removeprefix("@").lstrip()


def list_name_keys(connection: Any) -> None:
    cursor = connection.cursor()
    cursor.execute("CREATE TABLE name_keys (session_name text PRIMARY KEY, name_key text NOT NULL)")
    cursor.execute("SELECT session_name FROM messages UNION SELECT session_name FROM presence")
    pairs = [(name, name_key(name)) for (name,) in cursor.fetchall()]
    cursor.executemany("INSERT INTO name_keys VALUES (%s, %s)", pairs)


steps = [step(list_name_keys)]
