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
    cleanup_state clients connections device_codes edit_overlaps ended_connections hooked_sessions
    known_names leases live_attendance live_credentials live_overlaps messages named_sessions
    named_trees numbering presence push_key push_subscriptions questions refresh_tokens setup_links
    sign_ins trees
    alerts(bigint,doubleprecision,integer) answer_questions(bigint,bigint,text,bigint,text[])
    append_messages(bigint,json,text[]) claimants_of(bigint,text,text)
    count_unread(known_names,bigint,bigint,integer) covers(text,text)
    current_names(bigint,text[]) database_origin() first_position(known_names,bigint)
    first_reply(bigint,bigint,text) give_name(bigint,text,text,boolean,bigint)
    has_hooks(bigint,text) hide_if_nameless(bigint,text)
    inbox_of(known_names,bigint,bigint,integer,boolean,boolean) is_alone_in(bigint,text,text)
    is_among_everyone(known_names,messages) is_excluded(known_names,messages) is_for_owner(messages)
    is_hooked(bigint,text) is_kept(known_names) is_wanted(known_names)
    keep_in_inbox(bigint,text,bigint[]) keep_label()
    mail_after(bigint,text,bigint,bigint,text[],text[],integer,boolean) mark_for_owner()
    messages_for(known_names,int8multirange,integer,boolean,boolean) move_numbering()
    move_questions(bigint,text,text,bigint) names_given_in(bigint,text,integer)
    names_in_folder(bigint,text) note_calls(json) note_pages(known_names,json)
    note_use(bigint,text,text,bigint) open_question(bigint,bigint,text,text[],boolean,boolean)
    questions_owed(known_names,bigint,integer) read_position(known_names,bigint)
    receive_messages(bigint,text,bigint[],boolean) record_of(bigint,text)
    reply_audience(text,text[],text) reply_recipients(messages,text)
    resume_position(known_names,bigint) same_project(text,text) seqs_among(bigint[])
    seqs_between(bigint,bigint) standing_of(bigint,text) state_of(bigint,text)
    take_claims(bigint,text,text,text,text[],text[],text,text,doubleprecision,integer)
    untold_overlaps(bigint,text,integer)
    uses_of_names(bigint,text[],text,text,text,text[],doubleprecision)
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
