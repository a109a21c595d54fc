"""Keeps chatd's tables and functions to their owner.

A database's default privileges can hand each new table to other roles, as Supabase's do to the
roles of its public API, and PostgreSQL lets everyone run a new function.
"""

from chatd.db.connecting import Direct

# Every table, view, sequence and function that the migrations leave. They are named because the
# schema may also hold another program's, whose privileges must stay. A test keeps this complete.
NAMES = """
    _yoyo_log _yoyo_migration _yoyo_version yoyo_lock
    access_tokens accounts accounts_id_seq addressed attendance authorization_codes claims
    cleanup_state clients connections device_codes ended_connections given_names hooked_sessions
    leases live_attendance live_credentials messages named_sessions numbering presence readers
    refresh_tokens setup_links sign_ins
    acknowledge append_messages as_reader as_session bearing count_unread database_origin
    is_in_folder is_kept keep_label move_numbering pending place_of recipient_of reply_audience
    same_project state_of take_claims
"""

GRANTS = f"""
    SELECT DISTINCT kind, target, owner,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS holder
    FROM (
        SELECT 'TABLE', relname, oid::regclass::text, relnamespace, relowner, relacl FROM pg_class
        UNION ALL
        SELECT 'TABLE', relname, oid::regclass::text, relnamespace, relowner, attacl
        FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE NOT attisdropped
        UNION ALL
        SELECT 'ROUTINE', proname, oid::regprocedure::text, pronamespace, proowner,
            coalesce(proacl, acldefault('f', proowner))
        FROM pg_proc
    ) AS objects (kind, name, target, namespace, owner, acl), aclexplode(acl)
    WHERE grantee <> owner
        AND namespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('accounts'))
        AND (
            name = ANY (string_to_array('{" ".join(NAMES.split())}', ' '))
            -- Of earlier releases, whose schemas a restore can bring back.
            OR name = 'sessions' AND to_regclass('readers') IS NULL
            OR name = 'reservations' AND to_regclass('given_names') IS NULL
        )
"""

# Run this in the transaction that makes the objects, so that they are never open.
REVOKE = f"""
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT * FROM ({GRANTS}) AS grants WHERE pg_has_role(owner, 'USAGE') LOOP
        EXECUTE format(
            'REVOKE ALL ON %s %s FROM %s CASCADE', given.kind, given.target, given.holder
        );
    END LOOP;
END $$;
"""


async def holders(connection: Direct) -> list[str]:
    """The other roles that have a privilege on anything of chatd's."""
    return sorted({row["holder"] for row in await connection.fetch(GRANTS)})
