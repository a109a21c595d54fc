"""docs/schema.sql shows today's schema in one place, which the migrations spread over many.

To write it anew: WRITE_SCHEMA=1 .venv/bin/pytest tests/test_schema.py
"""

import os
import re
from itertools import groupby

from tests.support.processes import ROOT

HEADING = "-- Today's schema, for reading. tests/test_schema.py writes it from the migrations.\n"
# A view, a type or a function with the comment above it. Views and types hold no semicolon.
DEFINITION = re.compile(
    r"(?ms)^(?:--[^\n]*\n)*CREATE (?:OR REPLACE )?"
    r"(?:(?:VIEW|TYPE) (\w+) .*?;|FUNCTION (\w+)\(.*?\$\$.*?\$\$;)"
)
TABLES = """
    SELECT relname, line FROM pg_class AS tables, LATERAL (
        SELECT attnum, concat(
            attname, ' ', format_type(atttypid, atttypmod),
            CASE WHEN attnotnull THEN ' NOT NULL' END
        ) FROM pg_attribute WHERE attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT 1000, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conrelid = tables.oid AND contype <> 'n'
        UNION ALL
        SELECT 1001, regexp_replace(pg_get_indexdef(indexrelid), 'CREATE (.*INDEX).* btree', '\\1')
        FROM pg_index WHERE indrelid = tables.oid
            AND indexrelid NOT IN (SELECT conindid FROM pg_constraint)
    ) AS lines (place, line)
    WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace AND relname !~ 'yoyo'
    ORDER BY relname, place, line COLLATE "C"
"""
DEFINED = """
    SELECT proname FROM pg_proc WHERE pronamespace = current_schema::regnamespace
    UNION SELECT typname FROM pg_type LEFT JOIN pg_class ON pg_class.oid = typrelid
    WHERE typnamespace = current_schema::regnamespace AND (typtype = 'e' OR relkind IN ('v', 'c'))
"""


async def test_the_manual_shows_the_current_schema(db):
    parts = [HEADING]
    for table, rows in groupby(await db.fetch(TABLES), lambda row: row["relname"]):
        lines = ",\n".join(f"    {row['line']}" for row in rows)
        parts.append(f"TABLE {table} (\n{lines}\n);\n")
    latest = {
        match[1] or match[2]: match[0].replace(" OR REPLACE", "", 1)
        for file in sorted((ROOT / "migrations").glob("*.sql"))
        for match in DEFINITION.finditer(file.read_text())
    }
    parts += [f"{latest[name]}\n" for name in sorted(name for (name,) in await db.fetch(DEFINED))]
    file, text = ROOT / "docs/schema.sql", "\n".join(parts)
    if os.environ.get("WRITE_SCHEMA"):
        file.write_text(text)
    assert file.read_text() == text, __doc__
