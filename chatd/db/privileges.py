"""Keeps chatd's tables and functions to their owner.

A database's default privileges can hand each new table to other roles, as Supabase's do to the
roles of its public API, and PostgreSQL lets everyone run a new function.
"""

from chatd.db.connecting import Direct

# Every table, view, sequence and function that the migrations leave. They are named because the
# schema may also hold another program's, whose privileges must stay. A test keeps this complete.
# A function has the types of its arguments, as PostgreSQL spells them but without spaces.
NAMES = """
    _yoyo_log _yoyo_migration _yoyo_version yoyo_lock
    access_tokens accounts accounts_id_seq addressed attendance authorization_codes claims
    cleanup_state clients connections device_codes ended_connections given_names hooked_sessions
    leases live_attendance live_credentials messages named_sessions numbering presence readers
    push_key push_subscriptions refresh_tokens setup_links sign_ins
    alerts(bigint,doubleprecision,integer) is_for_owner(messages) mark_for_owner()
    acknowledge(bigint,text,bigint[],boolean) append_messages(bigint,json,text[])
    as_caller(bigint,text) as_reader(bigint,text,bigint,boolean) as_session(bigint,text)
    bearing(recipient,messages) count_unread(bigint,text,bigint,bigint,text[],text[],integer)
    current_names(bigint,text[]) database_origin() is_kept(bigint,text) keep_label()
    mail_after(bigint,text,bigint,bigint,text[],text[],integer) move_numbering()
    names_in_folder(bigint,text) past(recipient,bigint)
    pending(bigint,recipient,bigint,integer,boolean) place_of(bigint,text) recipient_of(bigint,text)
    reply_audience(text,text[],text) reply_recipients(messages,text) same_project(text,text)
    standing_of(bigint,text) state_of(bigint,text)
    take_claims(bigint,text,text,text,text[],text[],text,text,doubleprecision,integer)
"""
_NAMED = f"name = ANY (string_to_array('{' '.join(NAMES.split())}', ' '))"


def _grants(condition: str) -> str:
    return f"""
    SELECT DISTINCT kind, target, owner,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS holder
    FROM (
        SELECT 'TABLE', oid, relname::text, oid::regclass::text, relnamespace, relowner, relacl
        FROM pg_class
        UNION ALL
        SELECT 'TABLE', oid, relname, oid::regclass::text, relnamespace, relowner, attacl
        FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE NOT attisdropped
        UNION ALL
        SELECT 'ROUTINE', oid,
            format('%s(%s)', proname, replace(oidvectortypes(proargtypes), ' ', '')),
            oid::regprocedure::text, pronamespace, proowner,
            coalesce(proacl, acldefault('f', proowner))
        FROM pg_proc
    ) AS objects (kind, id, name, target, namespace, owner, acl), aclexplode(acl)
    WHERE grantee <> owner AND {condition}
        AND namespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('accounts'))
    """


def _revoke(condition: str) -> str:
    return f"""
    DO $$
    DECLARE
        given record;
    BEGIN
        FOR given IN
            SELECT * FROM ({_grants(condition)}) AS grants WHERE pg_has_role(owner, 'USAGE')
        LOOP
            EXECUTE format(
                'REVOKE ALL ON %s %s FROM %s CASCADE', given.kind, given.target, given.holder
            );
        END LOOP;
    END $$;
    """


# Run this in the transaction that makes the objects, so that they are never open.
REVOKE = _revoke(_NAMED)

# A restore makes an earlier release's objects and another program's too, without their grants.
# It runs the first of these before it makes anything, and the second before it commits.
NOTE_EXISTING = """
CREATE TEMPORARY TABLE existing AS
SELECT 'TABLE' AS kind, oid FROM pg_class UNION ALL SELECT 'ROUTINE', oid FROM pg_proc;
"""
REVOKE_ON_NEW = _revoke("(kind, id) NOT IN (TABLE pg_temp.existing)")


async def holders(connection: Direct) -> list[str]:
    """The other roles that have a privilege on anything of chatd's."""
    return sorted({row["holder"] for row in await connection.fetch(_grants(_NAMED))})
