"""Keeps chatd's tables and functions to their owner.

A database's default privileges can hand each new table to other roles, as Supabase's do to the
roles of its public API, and PostgreSQL lets everyone run a new function.
"""

from collections.abc import Collection

from chatd.db import ownership
from chatd.db.connecting import Direct


def _grants(names: Collection[str]) -> str:
    return f"""
    SELECT DISTINCT kind, target, owner,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS holder
    FROM (
        SELECT 'TABLE', relname::text, oid::regclass::text, relnamespace, relowner, relacl
        FROM pg_class
        UNION ALL
        SELECT 'TABLE', relname, oid::regclass::text, relnamespace, relowner, attacl
        FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE NOT attisdropped
        UNION ALL
        SELECT 'ROUTINE', {ownership.FUNCTION_NAME},
            oid::regprocedure::text, pronamespace, proowner,
            coalesce(proacl, acldefault('f', proowner))
        FROM pg_proc
    ) AS objects (kind, name, target, namespace, owner, acl), aclexplode(acl)
    WHERE grantee <> owner AND {ownership.is_among(names)}
        AND namespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('accounts'))
    """


def revoke(names: Collection[str] = ownership.NAMES) -> str:
    """Run this in the transaction that makes the objects, so that they are never open."""
    return f"""
    DO $$
    DECLARE
        given record;
    BEGIN
        FOR given IN
            SELECT * FROM ({_grants(names)}) AS grants WHERE pg_has_role(owner, 'USAGE')
        LOOP
            EXECUTE format(
                'REVOKE ALL ON %s %s FROM %s CASCADE', given.kind, given.target, given.holder
            );
        END LOOP;
    END $$;
    """


async def holders(connection: Direct) -> list[str]:
    """The other roles that have a privilege on anything of chatd's."""
    return sorted({row["holder"] for row in await connection.fetch(_grants(ownership.NAMES))})
