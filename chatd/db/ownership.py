"""Which objects are chatd's. Its schema may hold another program's too, which it must not touch."""

from collections.abc import Collection

# yoyo makes these before any migration.
BOOKKEEPING = frozenset({"_yoyo_log", "_yoyo_migration", "_yoyo_version", "yoyo_lock"})
# What each release has added, and with a `-` removed, under the number of its last migration.
# A function has the types of its arguments, as PostgreSQL spells them but without spaces.
CHANGES = {
    # A restore gives this release the numbering, too.
    "0003": """
        access_tokens accounts accounts_id_seq authorization_codes cleanup_state clients connections
        device_codes leases live_credentials messages presence refresh_tokens sessions setup_links
        sign_ins append_messages(bigint,json,text[]) numbering database_origin() move_numbering()
    """,
    "0008": """
        addressed attendance claims ended_connections live_attendance readers reservations
        session_state count_unread(bigint,text,bigint,bigint,text[],text[],integer) keep_label()
        place_of(bigint,text) reply_audience(text,text[],text) state_of(bigint,text)
        take_claims(bigint,text,text,text,text[],text[],text,text,doubleprecision,integer) -sessions
    """,
    "0014": """
        given_names hooked_sessions named_sessions push_key push_subscriptions recipient
        acknowledge(bigint,text,bigint[],boolean) alerts(bigint,doubleprecision,integer)
        as_caller(bigint,text) as_reader(bigint,text,bigint,boolean) as_session(bigint,text)
        bearing(recipient,messages) current_names(bigint,text[]) is_for_owner(messages)
        is_kept(bigint,text) mail_after(bigint,text,bigint,bigint,text[],text[],integer)
        mark_for_owner() names_in_folder(bigint,text) past(recipient,bigint)
        pending(bigint,recipient,bigint,integer,boolean) recipient_of(bigint,text)
        reply_recipients(messages,text) same_project(text,text) standing_of(bigint,text)
        -reservations
    """,
    "0018": """
        edit_overlaps known_names live_overlaps named_trees questions trees
        answer_questions(bigint,bigint,text,bigint,text[]) claimants_of(bigint,text,text)
        count_unread(known_names,bigint,bigint,integer) covers(text,text)
        first_position(known_names,bigint) first_reply(bigint,bigint,text)
        give_name(bigint,text,text,boolean) has_hooks(bigint,text)
        hide_if_nameless(bigint,text) inbox_of(known_names,bigint,bigint,integer,boolean,boolean)
        is_alone_in(bigint,text,text) is_among_everyone(known_names,messages)
        is_excluded(known_names,messages) is_hooked(bigint,text) is_kept(known_names)
        is_wanted(known_names) keep_in_inbox(bigint,text,bigint[])
        mail_after(bigint,text,bigint,bigint,text[],text[],integer,boolean)
        messages_for(known_names,int8multirange,integer,boolean,boolean)
        move_questions(bigint,text,text,bigint) names_given_in(bigint,text,integer) note_calls(json)
        note_pages(known_names,json) note_use(bigint,text,text,bigint)
        open_question(bigint,bigint,text,text[],boolean,boolean)
        questions_owed(known_names,bigint,integer) read_position(known_names,bigint)
        receive_messages(bigint,text,bigint[],boolean) record_of(bigint,text)
        resume_position(known_names,bigint) seqs_among(bigint[]) seqs_between(bigint,bigint)
        untold_overlaps(bigint,text,integer)
        uses_of_names(bigint,text[],text,text,text,text[],doubleprecision) -given_names -readers
        -recipient -acknowledge(bigint,text,bigint[],boolean) -as_caller(bigint,text)
        -as_reader(bigint,text,bigint,boolean) -as_session(bigint,text) -bearing(recipient,messages)
        -count_unread(bigint,text,bigint,bigint,text[],text[],integer) -is_kept(bigint,text)
        -mail_after(bigint,text,bigint,bigint,text[],text[],integer) -past(recipient,bigint)
        -pending(bigint,recipient,bigint,integer,boolean) -place_of(bigint,text)
        -recipient_of(bigint,text)
    """,
}

FUNCTION_NAME = "format('%s(%s)', proname, replace(oidvectortypes(proargtypes), ' ', ''))"
# The relations, routines and types in chatd's schema, whoever made them.
IN_SCHEMA = f"""
    SELECT *, (pg_identify_object(class, id, 0)).identity AS target FROM (
        SELECT tableoid, oid,
            CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END,
            relname::text, relowner, relnamespace
        FROM pg_class WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S')
        UNION ALL
        SELECT tableoid, oid, 'ROUTINE', {FUNCTION_NAME}, proowner, pronamespace FROM pg_proc
        UNION ALL
        SELECT tableoid, oid, 'TYPE', typname, typowner, typnamespace FROM pg_type
        WHERE typtype IN ('e', 'd') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c')
    ) AS objects (class, id, kind, name, owner, namespace)
    WHERE namespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema)
"""


def names_after(migrations: Collection[str]) -> frozenset[str]:
    """A name is chatd's only in the releases that have it. Between two, it has those of both."""
    last = max(migrations, default="0000")[:4]
    names, previous = set(BOOKKEEPING), "0000"
    for release, changes in CHANGES.items():
        if last > previous:
            names.update(each for each in changes.split() if each[0] != "-")
        if last >= release:
            names.difference_update(each[1:] for each in changes.split() if each[0] == "-")
        previous = release
    return frozenset(names)


NAMES = names_after(CHANGES)


def is_among(names: Collection[str]) -> str:
    """A condition on `name`. These are chatd's own, so none needs quoting."""
    return f"name = ANY (string_to_array('{' '.join(names)}', ' '))"


def objects(names: Collection[str]) -> str:
    return f"SELECT * FROM ({IN_SCHEMA}) AS objects WHERE {is_among(names)}"


def ties(names: Collection[str]) -> str:
    """Each dependence between these objects, with their indexes and the like, and another's."""
    return f"""
        WITH RECURSIVE ours AS (
            SELECT class, id FROM ({objects(names)}) AS objects
            UNION
            SELECT classid, objid FROM pg_depend JOIN ours ON (refclassid, refobjid) = (class, id)
            WHERE deptype IN ('a', 'i')
                AND classid NOT IN ('pg_publication_rel'::regclass, 'pg_statistic_ext'::regclass)
        )
        SELECT format(
            '%s depends on %s',
            pg_describe_object(classid, objid, objsubid),
            pg_describe_object(refclassid, refobjid, 0)
        ) AS tie,
        -- A restore leaves out another's trigger.
        (classid, objid) IN (TABLE ours) AND classid <> 'pg_trigger'::regclass AS spoils_backups
        FROM pg_depend
        -- A lower id is built in.
        WHERE deptype IN ('n', 'a') AND refobjid >= 16384
            AND refclassid NOT IN ('pg_namespace'::regclass, 'pg_language'::regclass)
            AND ((classid, objid) IN (TABLE ours)) <> ((refclassid, refobjid) IN (TABLE ours))
    """
