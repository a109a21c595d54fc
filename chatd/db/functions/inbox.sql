-- What is for a name, and what it has received.

-- Where a name stands, even one that has never appeared. It has seen all through `seen`, and
-- nothing through `handed` counts as unread. Among the messages that are for it, reads with
-- `for_me` may have taken it further, to `mail_seen` and `mail_handed`.
CREATE OR REPLACE FUNCTION place_of(account bigint, name text) RETURNS TABLE (
    active boolean, read_through bigint, seen bigint, handed bigint, mail_seen bigint,
    mail_handed bigint, read_at timestamptz, exclude_topics text[], exclude_sessions text[]
) LANGUAGE sql STABLE AS $$
    SELECT active, read_through, seen, greatest(seen, read_through, expired_through),
        greatest(seen, mail_seen_through),
        greatest(seen, read_through, expired_through, mail_read_through), read_at,
        coalesce(exclude_topics, '{}'), coalesce(exclude_sessions, '{}')
    FROM accounts
    LEFT JOIN readers ON account_id = $1 AND readers.name_key = $2,
    coalesce(seen_through, least(
        (SELECT min(seq) - 1 FROM addressed WHERE account_id = $1 AND name_key = $2),
        appeared_after,
        latest_seq
    )) AS seen
    WHERE id = $1
$$;

-- Counts others' messages in a range of numbers, less the excluded ones, and stops at `most`.
CREATE OR REPLACE FUNCTION count_unread(
    account bigint, name text, after bigint, through bigint, topics text[], names text[], most int
) RETURNS bigint LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT count(*) FROM (
        SELECT FROM messages
        WHERE account_id = account AND seq > after AND seq <= through AND sender <> name
            AND topic <> ALL (topics) AND session_name <> ALL (names)
        LIMIT most
    ) AS unread);
END
$$;

-- The same recipient, once it has got every message up to `through`.
CREATE OR REPLACE FUNCTION past(r recipient, through bigint) RETURNS recipient LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    r.acknowledged := greatest(r.acknowledged, through);
    IF r.hears_after < through THEN
        r.hears_after := through;
    END IF;
    IF r.skipped || r.carried <> '{}' THEN
        r.skipped := ARRAY(SELECT seq FROM unnest(r.skipped) AS seq WHERE seq > through);
        r.carried := ARRAY(SELECT seq FROM unnest(r.carried) AS seq WHERE seq > through);
    END IF;
    RETURN r;
END
$$;

-- A name as its hook follows it. Its exclusions end with its session, and being addressed counts
-- as having used the chat.
CREATE OR REPLACE FUNCTION as_session(account bigint, name text) RETURNS recipient LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT (
            name, true, project, began_after,
            coalesce(hears_after, (
                SELECT min(seq) - 1 FROM addressed
                WHERE account_id = account AND name_key = name AND seq > began_after
            )),
            CASE WHEN live THEN exclude_topics ELSE '{}' END,
            CASE WHEN live THEN exclude_sessions ELSE '{}' END,
            acknowledged, skipped, carried
        )::recipient
        FROM named_sessions WHERE account_id = account AND name_key = name
    );
END
$$;

-- A name as a watcher follows it, by its own reads. Addressed messages that a hook has
-- acknowledged are done with too.
CREATE OR REPLACE FUNCTION as_reader(account bigint, name text, floor bigint, by_name boolean)
RETURNS recipient LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT past((
            name, false, NULL, 0, CASE WHEN active AND NOT by_name THEN 0 END,
            exclude_topics, exclude_sessions, acknowledged, coalesce(skipped, '{}'), '{}'
        )::recipient, greatest(mail_seen, floor))
        FROM place_of(account, name)
        LEFT JOIN given_names ON account_id = account AND name_key = name
    );
END
$$;

-- Whoever calls under this name: its session while that is live, or else someone without hooks.
CREATE OR REPLACE FUNCTION as_caller(account bigint, name text) RETURNS recipient LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF (SELECT live FROM named_sessions WHERE account_id = account AND name_key = name) THEN
        RETURN as_session(account, name);
    END IF;
    RETURN as_reader(account, name, 0, false);
END
$$;

-- Whoever would hear of a message for this name now, or else the next to have the name.
CREATE OR REPLACE FUNCTION recipient_of(account bigint, name text) RETURNS recipient LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF EXISTS (
        SELECT FROM named_sessions WHERE account_id = account AND name_key = name
            AND (live OR state_of(account, name) IN ('offline', 'ended'))
    ) THEN
        RETURN as_session(account, name);
    END IF;
    RETURN as_reader(account, name, 0, name = 'owner');
END
$$;

-- The one rule of whom a message is for. It is null for a message that is not, and otherwise:
--   excluded  it would be, but the recipient has excluded it
--   earlier   it was addressed to the name before the session began
--   quiet     it is for everyone and from another project, so it starts no turn
--   waking    any other
CREATE OR REPLACE FUNCTION bearing(r recipient, m messages) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN m.sender = r.name_key COLLATE "C" OR m.seq <> ALL (r.carried) AND NOT coalesce(
            r.name_key = ANY (m.audience),
            m.seq > r.began_after AND (
                m.seq > r.hears_after
                -- A message for everyone has recipients only if `all` is among them.
                OR r.is_session AND m.sender = 'owner' AND m.recipients IS NOT NULL
            ),
            false
        ) THEN NULL
        WHEN m.topic = ANY (r.exclude_topics) OR m.session_name = ANY (r.exclude_sessions)
            THEN 'excluded'
        WHEN m.seq <= r.began_after AND m.seq <> ALL (r.carried) THEN 'earlier'
        WHEN m.audience IS NULL AND m.recipients IS NULL AND NOT same_project(m.project, r.project)
            THEN 'quiet'
        ELSE 'waking'
    END
$$;

-- The messages up to `through` that are for a recipient and that it has yet to get. It looks at
-- no more than the newest `most` of the addressed ones, and of those for everyone. An exclusion
-- only holds an addressed message back, and `held_back` adds those.
CREATE OR REPLACE FUNCTION pending(
    account bigint, r recipient, through bigint, most int, held_back boolean DEFAULT false
) RETURNS TABLE (seq bigint, bearing text, session_name text, size int) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    unless text := CASE WHEN held_back THEN '' ELSE 'excluded' END;
    for_everyone_after bigint := CASE
        WHEN r.is_session THEN greatest(r.acknowledged, r.began_after) ELSE r.hears_after
    END;
BEGIN
    RETURN QUERY
    (SELECT seq, bearing(r, m), session_name, octet_length(body)
    FROM addressed JOIN messages AS m USING (account_id, seq)
    WHERE account_id = account AND name_key = r.name_key
        AND seq > r.acknowledged AND seq <= through AND bearing(r, m) <> unless
    ORDER BY seq DESC LIMIT most)
    UNION
    (SELECT seq, bearing(r, m), session_name, octet_length(body) FROM messages AS m
    WHERE account_id = account AND audience IS NULL
        AND seq > for_everyone_after AND seq <= through AND bearing(r, m) <> 'excluded'
    ORDER BY seq DESC LIMIT most)
    UNION
    SELECT seq, bearing(r, m), session_name, octet_length(body)
    FROM unnest(r.skipped || r.carried) AS listed (number), LATERAL (
        SELECT messages AS m, seq, session_name, body FROM messages
        WHERE account_id = account AND seq = number LIMIT 1
    ) AS found
    WHERE seq <= through AND bearing(r, m) <> unless;
END
$$;

-- One step of a read with `for_me`: the first `most` messages for a name after a cursor, whether
-- or not it has got them. It looks no further than `edge`. Where the read excludes nothing, what
-- the name last excluded holds.
CREATE OR REPLACE FUNCTION mail_after(
    account bigint, name text, after bigint, latest bigint, topics text[], names text[], most int,
    OUT edge bigint,
    OUT seqs bigint[]
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- More than a page, so that one step is enough unless much is excluded.
    step CONSTANT int := 250;
    r recipient := as_caller(account, name);
BEGIN
    -- The same cursor gives the same messages, whenever the name first used the chat.
    r.hears_after := 0;
    IF topics || names <> '{}' THEN
        r.exclude_topics := topics;
        r.exclude_sessions := names;
    END IF;
    r.acknowledged := 0;
    r.skipped := '{}';
    r := past(r, after);
    edge := least(
        latest,
        (SELECT seq FROM addressed WHERE account_id = account AND name_key = name AND seq > after
            ORDER BY seq OFFSET step LIMIT 1),
        (SELECT seq FROM messages
            WHERE account_id = account AND audience IS NULL AND seq > greatest(after, r.began_after)
            ORDER BY seq OFFSET step LIMIT 1)
    );
    seqs := ARRAY(SELECT seq FROM pending(account, r, edge, NULL) ORDER BY seq LIMIT most);
END
$$;

-- Records that the model behind a given name has got these messages, and tells its stream. With
-- `is_use`, its session has used the chat.
CREATE OR REPLACE FUNCTION acknowledge(account bigint, name text, got bigint[], is_use boolean) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- Every look reads the whole list.
    most_skipped CONSTANT int := 1000;
    its_holder text;
    r recipient;
    through bigint;
BEGIN
    -- Whoever changes a given name has locked its session's row first.
    SELECT holder INTO its_holder FROM given_names WHERE account_id = account AND name_key = name;
    PERFORM FROM hooked_sessions
    WHERE account_id = account AND holder = its_holder FOR NO KEY UPDATE;
    PERFORM FROM given_names
    WHERE account_id = account AND name_key = name AND holder = its_holder FOR NO KEY UPDATE;
    r := as_session(account, name);
    IF NOT FOUND OR r.name_key IS NULL THEN
        RETURN;
    END IF;
    r.hears_after := coalesce(r.hears_after, CASE WHEN is_use THEN r.acknowledged END);
    through := (SELECT latest_seq FROM accounts WHERE id = account);
    -- A long backlog stays ahead of the cursor, unless the model has itself read past it.
    IF (SELECT count(*) FROM pending(account, r, through, most_skipped, true)) >= most_skipped THEN
        through := greatest(
            r.acknowledged, (SELECT max(seq) FROM unnest(got) AS seq WHERE seq <= through)
        );
    END IF;
    UPDATE given_names SET acknowledged = through, skipped = ARRAY(
        SELECT seq FROM pending(account, r, through, NULL, true) WHERE seq <> ALL (got)
        ORDER BY bearing IN ('quiet', 'excluded'), seq DESC LIMIT most_skipped
    ) WHERE account_id = account AND name_key = name;
    UPDATE hooked_sessions SET
        hears_after = r.hears_after,
        carried = ARRAY(SELECT unnest(carried) EXCEPT SELECT unnest(got))
    WHERE account_id = account AND holder = its_holder;
    PERFORM pg_notify('chatd', account || ' reader ' || name);
END
$$;
