"""Tidies the keys of stored claims. SQL cannot normalise text in every encoding."""

import posixpath
import re
import unicodedata
from typing import Any

from yoyo import step

__depends__ = {"0005_team"}


def tidy(key: str) -> str:
    """A copy of the rule as it stood, since a migration must never change."""
    key = re.sub("/+", "/", unicodedata.normalize("NFC", key).strip())
    path = posixpath.normpath(key)
    if folder := re.match(r"([^*]*/)[^/*]*\*", path):
        return folder[1]
    return path + "/" * (key.endswith("/") and path != "/")


def tidy_claims(connection: Any) -> None:
    cursor = connection.cursor()
    # Two names may hold spellings that now become one key. Neither loses its claim.
    cursor.execute(
        "ALTER TABLE claims DROP CONSTRAINT claims_pkey, "
        "ADD PRIMARY KEY (account_id, key, project, name_key)"
    )
    cursor.execute("DELETE FROM claims RETURNING *")
    claims = [
        (account, tidy(key), unicodedata.normalize("NFC", project).strip(), *rest)
        for account, key, project, *rest in cursor.fetchall()
    ]
    cursor.executemany(
        "INSERT INTO claims AS old VALUES (%s, %s, %s, %s, %s, %s, %s) "
        "ON CONFLICT (account_id, key, project, name_key) DO UPDATE SET "
        "note = coalesce(old.note, excluded.note), "
        "expires_at = greatest(old.expires_at, excluded.expires_at)",
        claims,
    )


steps = [step(tidy_claims)]
