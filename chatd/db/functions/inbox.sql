-- What is for a name, and what it has received.

-- The numbers after one, up to and including another. Without that one, they have no end.
CREATE OR REPLACE FUNCTION seqs_between(after bigint, through bigint) RETURNS int8multirange
LANGUAGE sql IMMUTABLE AS $$
    SELECT int8multirange(int8range(least(after, through), through, '(]'))
$$;

CREATE OR REPLACE FUNCTION seqs_among(seqs bigint[]) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN coalesce((SELECT range_agg(int8range(seq, seq, '[]')) FROM unnest(seqs) AS seq), '{}');
END
$$;

-- A name's record. One that has never appeared still has what was addressed to it.
CREATE OR REPLACE FUNCTION record_of(account bigint, name text) RETURNS known_names
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    who known_names;
BEGIN
    SELECT * INTO who FROM known_names WHERE account_id = account AND name_key = name;
    IF NOT FOUND THEN
        SELECT account, name, name, seqs_between(0, NULL), '{}', '{}', '{}'
        INTO who.account_id, who.name_key, who.session_name, who.inbox, who.handed,
            who.exclude_topics, who.exclude_sessions;
    END IF;
    RETURN who;
END
$$;

-- Whether this is a message for everyone, and the name is among them.
CREATE OR REPLACE FUNCTION is_among_everyone(who known_names, m messages) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT m.audience IS NULL AND m.seq > who.appeared_after
        AND who.name_key NOT IN (m.sender, 'owner')
        -- It has recipients only if `all` is among them.
        AND (m.recipients IS NOT NULL OR same_project(m.project, who.project) IS NOT FALSE)
$$;

CREATE OR REPLACE FUNCTION is_excluded(who known_names, m messages) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT m.topic = ANY (who.exclude_topics) OR m.session_name = ANY (who.exclude_sessions)
$$;

-- The one rule of whom a message is for. It gives the oldest or the newest `most` of a name's
-- messages that have these numbers. An exclusion only holds an addressed message back, and
-- `held_back` adds those.
CREATE OR REPLACE FUNCTION messages_for(
    who known_names, seqs int8multirange, most int,
    newest boolean DEFAULT false, held_back boolean DEFAULT false
) RETURNS TABLE (seq bigint, session_name text, size int) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    low bigint;
    high bigint;
    taken int;
BEGIN
    FOR low, high IN
        SELECT lower(run), upper(run) FROM unnest(seqs) AS run
        ORDER BY CASE WHEN newest THEN -lower(run) ELSE lower(run) END
    LOOP
        EXIT WHEN most <= 0;
        -- The two differ only in their direction, which a plan must know.
        IF newest THEN
            RETURN QUERY
            (SELECT seq, session_name, octet_length(body)
            FROM addressed JOIN messages AS m USING (account_id, seq)
            WHERE account_id = who.account_id AND name_key = who.name_key
                AND seq >= low AND seq < high AND (held_back OR NOT is_excluded(who, m))
            ORDER BY seq DESC LIMIT most)
            UNION
            (SELECT seq, session_name, octet_length(body) FROM messages AS m
            WHERE account_id = who.account_id AND seq >= low AND seq < high
                AND is_among_everyone(who, m) AND NOT is_excluded(who, m)
            ORDER BY seq DESC LIMIT most)
            ORDER BY 1 DESC LIMIT most;
        ELSE
            RETURN QUERY
            (SELECT seq, session_name, octet_length(body)
            FROM addressed JOIN messages AS m USING (account_id, seq)
            WHERE account_id = who.account_id AND name_key = who.name_key
                AND seq >= low AND seq < high AND (held_back OR NOT is_excluded(who, m))
            ORDER BY seq LIMIT most)
            UNION
            (SELECT seq, session_name, octet_length(body) FROM messages AS m
            WHERE account_id = who.account_id AND seq >= low AND seq < high
                AND is_among_everyone(who, m) AND NOT is_excluded(who, m)
            ORDER BY seq LIMIT most)
            ORDER BY 1 LIMIT most;
        END IF;
        GET DIAGNOSTICS taken = ROW_COUNT;
        most := most - taken;
    END LOOP;
END
$$;

-- Those of them that it has yet to receive.
CREATE OR REPLACE FUNCTION inbox_of(
    who known_names, after bigint, through bigint, most int,
    newest boolean DEFAULT false, held_back boolean DEFAULT false
) RETURNS TABLE (seq bigint, session_name text, size int) LANGUAGE sql STABLE AS $$
    SELECT * FROM messages_for(who, who.inbox * seqs_between(after, through), most, newest, held_back)
$$;

-- The one operation that takes messages out of an inbox: the name has got their text. While the
-- name has hooks, only they can know that.
CREATE OR REPLACE FUNCTION receive_messages(
    account bigint, name text, got bigint[], by_hooks boolean
) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    who known_names;
    latest bigint;
    expired bigint;
    taken int8multirange;
    touched int8multirange;
    last_got bigint;
    last_read bigint;
BEGIN
    SELECT * INTO who FROM known_names
    WHERE account_id = account AND name_key = name FOR NO KEY UPDATE;
    SELECT latest_seq, expired_through INTO latest, expired FROM accounts WHERE id = account;
    SELECT array_agg(seq), max(seq) INTO got, last_got FROM unnest(got) AS seq WHERE seq <= latest;

    IF by_hooks OR who.holder IS NULL OR NOT has_hooks(account, name) THEN
        taken := seqs_among(got);
        touched := (
            SELECT range_agg(run) FROM unnest(who.inbox) AS run WHERE upper_inf(run) OR run && taken
        );
        -- Each of those shrinks to the messages that it still holds, so no look passes others twice.
        who.inbox := (who.inbox - touched) * seqs_between(expired, NULL) + coalesce((
            SELECT range_agg(int8range(oldest.seq, newest.seq, '[]'))
            FROM unnest(touched * seqs_between(0, latest) - taken) AS run,
                messages_for(who, multirange(run), 1, held_back => true) AS oldest,
                messages_for(who, seqs_between(oldest.seq - 1, upper(run) - 1), 1, true, true)
                    AS newest
        ), '{}') + seqs_between(latest, NULL);
    END IF;
    -- It has read the whole chat up to the first message that it lacks.
    last_read := read_position(who, latest);
    IF last_got > last_read THEN
        who.read_through := coalesce(nullif(least(last_got, (
            SELECT seq - 1 FROM messages AS m
            WHERE account_id = account AND seq > last_read AND seq < last_got AND seq <> ALL (got)
                AND sender <> name AND NOT is_excluded(who, m)
            ORDER BY seq LIMIT 1
        )), last_read), who.read_through);
    END IF;
    UPDATE known_names SET inbox = who.inbox, read_through = who.read_through, touched_at = now(),
        handed = ARRAY(SELECT seq FROM unnest(handed) AS seq WHERE (seq = ANY (got)) IS NOT TRUE)
    WHERE account_id = account AND name_key = name;
END
$$;

-- Puts messages into a name's inbox, as if they were addressed to it.
CREATE OR REPLACE FUNCTION keep_in_inbox(account bigint, name text, seqs bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO addressed SELECT account, seq, name FROM messages
    -- Only one that is expiring is locked against this.
    WHERE account_id = account AND seq = ANY (seqs) FOR KEY SHARE SKIP LOCKED
    ON CONFLICT DO NOTHING;
    UPDATE known_names SET inbox = inbox + seqs_among(seqs)
    WHERE account_id = account AND name_key = name;
END
$$;

-- One step of a read with `for_me`: the first `most` messages for a name after a cursor, or only
-- those in its inbox. It looks no further than `edge`. Where the read excludes nothing, what the
-- name last excluded holds.
CREATE OR REPLACE FUNCTION mail_after(
    account bigint, name text, after bigint, latest bigint, topics text[], names text[], most int,
    only_inbox boolean,
    OUT edge bigint,
    OUT seqs bigint[]
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- More than a page, so that one step is enough unless much is excluded.
    step CONSTANT int := 250;
    who known_names := record_of(account, name);
BEGIN
    IF topics || names <> '{}' THEN
        who.exclude_topics := topics;
        who.exclude_sessions := names;
    END IF;
    IF NOT only_inbox THEN
        who.inbox := seqs_between(0, NULL);
    END IF;
    after := coalesce(lower(who.inbox * seqs_between(after, latest)) - 1, latest);
    edge := least(
        latest,
        (SELECT seq FROM addressed WHERE account_id = account AND name_key = name AND seq > after
            ORDER BY seq OFFSET step LIMIT 1),
        (SELECT seq FROM messages WHERE account_id = account AND audience IS NULL
            AND seq > greatest(after, coalesce(who.appeared_after, latest))
            ORDER BY seq OFFSET step LIMIT 1)
    );
    seqs := ARRAY(SELECT seq FROM inbox_of(who, after, edge, most));
END
$$;
