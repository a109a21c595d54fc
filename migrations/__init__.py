"""The tables, as migrations for yoyo. A landed migration is never edited.

- Functions and views are edited in place, in chatd/db/functions/, and applied after all pending
  migrations. So a migration calls none of them, and uses `DROP … IF EXISTS` for one that goes or
  changes its signature.
- List each new or removed table, view, function and type in chatd/db/ownership.py. Backups,
  restores and privileges go by that list.
- A table that grants or withdraws access needs a rule in chatd/db/replaced.py.
- A release that changes the schema adds its dump to tests/fixtures/. Every later one must open
  that whole, so it is never edited either.
"""
