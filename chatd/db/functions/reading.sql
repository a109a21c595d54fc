-- How far a name has read the whole chat, and what its calls show.

-- A name starts at the first message addressed to it, or where it appeared if that is earlier.
CREATE OR REPLACE FUNCTION first_position(who known_names, latest bigint) RETURNS bigint
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN least(latest, who.appeared_after, (
        SELECT seq - 1 FROM addressed WHERE account_id = who.account_id AND name_key = who.name_key
        ORDER BY seq LIMIT 1
    ));
END
$$;

-- No message up to this one is unread.
CREATE OR REPLACE FUNCTION read_position(who known_names, latest bigint) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT coalesce(who.read_through, first_position(who, latest))
$$;

-- Where it should go on reading, which is before a page that may have reached nobody.
CREATE OR REPLACE FUNCTION resume_position(who known_names, latest bigint) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT least(read_position(who, latest), who.handed[1] - 1)
$$;

-- Counts others' messages in a range of numbers, less the excluded ones, and stops at `most`.
CREATE OR REPLACE FUNCTION count_unread(who known_names, after bigint, through bigint, most int)
RETURNS bigint LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT count(*) FROM (
        SELECT FROM messages AS m
        WHERE account_id = who.account_id AND seq > after AND seq <= through
            AND sender <> who.name_key AND NOT is_excluded(who, m)
        LIMIT most
    ) AS unread);
END
$$;

-- Someone has called under a name, at a time when `latest` was the newest message.
CREATE OR REPLACE FUNCTION note_use(account bigint, name text, spelling text, latest bigint)
RETURNS known_names LANGUAGE plpgsql AS $$
DECLARE
    who known_names;
BEGIN
    INSERT INTO known_names AS old (account_id, name_key, session_name, appeared_after, is_used)
    VALUES (account, name, spelling, latest, true)
    ON CONFLICT (account_id, name_key) DO UPDATE SET
        session_name = CASE WHEN old.holder IS NULL THEN spelling ELSE old.session_name END,
        appeared_after = least(old.appeared_after, latest), is_used = true, touched_at = now()
    RETURNING * INTO who;
    RETURN who;
END
$$;

-- Takes in the pages that a name was given, in their order. Its record is locked.
CREATE OR REPLACE FUNCTION note_pages(who known_names, pages json) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- The later messages of a stream that nobody confirms just stay in the inbox.
    most_handed CONSTANT int := 1000;
    page record;
    got bigint[] := '{}';
    may_exclude boolean := who.holder IS NULL OR NOT has_hooks(who.account_id, who.name_key);
BEGIN
    FOR page IN SELECT * FROM json_to_recordset(pages) AS (
        after bigint, through bigint, seqs bigint[], after_a_wait boolean, for_me boolean,
        exclude_topics text[], exclude_sessions text[]
    ) LOOP
        IF NOT page.after_a_wait THEN
            -- A cursor from beyond the last page does not show that the page arrived.
            got := got || page.seqs || ARRAY(
                SELECT seq FROM unnest(who.handed) AS seq
                WHERE seq <= page.after AND page.after <= who.handed_through
            );
        ELSIF page.seqs <> '{}' THEN
            who.handed := CASE page.after WHEN who.handed_through THEN who.handed END || page.seqs;
            who.handed := who.handed[:most_handed];
            who.handed_through := page.through;
        END IF;
        IF NOT page.for_me THEN
            who.read_through := greatest(who.read_through, page.through);
        END IF;
        IF may_exclude AND page.exclude_topics IS NOT NULL THEN
            who.exclude_topics := page.exclude_topics;
            who.exclude_sessions := page.exclude_sessions;
        END IF;
    END LOOP;
    UPDATE known_names SET
        read_through = who.read_through, handed = who.handed, handed_through = who.handed_through,
        exclude_topics = who.exclude_topics, exclude_sessions = who.exclude_sessions
    WHERE account_id = who.account_id AND name_key = who.name_key;
    IF got <> '{}' OR who.exclude_topics || who.exclude_sessions <> '{}' THEN
        PERFORM receive_messages(who.account_id, who.name_key, got, false);
    END IF;
    PERFORM pg_notify('chatd', who.account_id || ' reader ' || who.name_key) FROM attendance
    WHERE account_id = who.account_id AND name_key = who.name_key AND state <> 'waiting' LIMIT 1;
END
$$;

-- Stores what a process has gathered of the calls under each name.
CREATE OR REPLACE FUNCTION note_calls(calls json) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    called record;
    who known_names;
BEGIN
    FOR called IN
        SELECT * FROM json_to_recordset(calls) AS (
            account_id bigint, name_key text COLLATE "C", session_name text, latest_seq bigint,
            connections json, pages json
        -- Every writer of several names goes in this order, so none can deadlock with another.
        ) ORDER BY account_id, name_key
    LOOP
        -- Only an account that is being deleted is locked against this.
        PERFORM FROM accounts WHERE id = called.account_id FOR KEY SHARE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        who := note_use(called.account_id, called.name_key, called.session_name, called.latest_seq);
        INSERT INTO presence SELECT called.account_id, called.name_key, key, value, now()
        FROM json_each_text(called.connections)
        ON CONFLICT (account_id, name_key, connection_id) DO UPDATE SET
            session_name = excluded.session_name, last_seen = excluded.last_seen;
        IF json_array_length(called.pages) > 0 THEN
            PERFORM note_pages(who, called.pages);
        END IF;
    END LOOP;
END
$$;
