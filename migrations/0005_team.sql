-- Whom a message is for, what each name has seen, who is listening, and claims.
-- depends: 0004_name_keys

-- A name's key is the name without case, padding and a leading @. chatd computes it.

ALTER TABLE messages
    ADD COLUMN sender text COLLATE "C",
    -- `to`, as the sender wrote it.
    ADD COLUMN recipients text[],
    -- The keys of the names that the message is for, or null for everyone.
    ADD COLUMN audience text[];
UPDATE messages SET sender = coalesce(
    (SELECT name_key FROM name_keys WHERE session_name = messages.session_name), session_name
);
ALTER TABLE messages ALTER COLUMN sender SET NOT NULL;

-- These two find the messages for a name without a look at those for others.
CREATE INDEX messages_for_everyone ON messages (account_id, seq) WHERE audience IS NULL;
CREATE TABLE addressed (
    account_id bigint NOT NULL,
    seq bigint NOT NULL,
    name_key text COLLATE "C" NOT NULL,
    PRIMARY KEY (account_id, seq, name_key),
    FOREIGN KEY (account_id, seq) REFERENCES messages ON DELETE CASCADE
);
CREATE INDEX addressed_by_name ON addressed (account_id, name_key, seq);

-- How far each name has come, on whichever connection.
CREATE TABLE readers (
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
    name_key text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    touched_at timestamptz NOT NULL,
    -- It has itself sent, read or waited, so a message for everyone is for it.
    active boolean NOT NULL,
    -- The latest seq when it first appeared.
    appeared_after bigint,
    -- Handed out. Whatever lies between seen_through and this is unconfirmed.
    read_through bigint,
    seen_through bigint,
    -- Of its last read or wait.
    read_at timestamptz,
    exclude_topics text[],
    exclude_sessions text[],
    PRIMARY KEY (account_id, name_key)
) WITH (fillfactor = 50);

DROP VIEW sessions;
ALTER TABLE presence RENAME TO spelled_presence;
ALTER INDEX presence_pkey RENAME TO spelled_presence_pkey;
ALTER TABLE spelled_presence ADD COLUMN name_key text;
UPDATE spelled_presence SET name_key = coalesce(
    (SELECT name_key FROM name_keys WHERE session_name = spelled_presence.session_name),
    session_name
);

INSERT INTO readers
SELECT DISTINCT ON (account_id, name_key)
    account_id, name_key, session_name, max(last_seen) OVER same_name, true,
    coalesce(first_sent.seq - 1, latest_seq),
    max(read_through) OVER same_name, max(read_through) OVER same_name,
    read_at, exclude_topics, exclude_sessions
FROM spelled_presence
LEFT JOIN (
    SELECT account_id, sender AS name_key, min(seq) AS seq FROM messages GROUP BY 1, 2
) AS first_sent USING (account_id, name_key)
JOIN (SELECT id, latest_seq FROM accounts) AS account ON id = account_id
WINDOW same_name AS (PARTITION BY account_id, name_key)
ORDER BY account_id, name_key, read_at DESC NULLS LAST, last_seen DESC;

-- When each name was last used on each connection, and how it was spelled.
CREATE TABLE presence (
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
    name_key text COLLATE "C" NOT NULL,
    connection_id text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    last_seen timestamptz NOT NULL,
    PRIMARY KEY (account_id, name_key, connection_id)
) WITH (fillfactor = 50);
INSERT INTO presence
SELECT DISTINCT ON (account_id, name_key, connection_id)
    account_id, name_key, connection_id, session_name, last_seen
FROM spelled_presence ORDER BY account_id, name_key, connection_id, last_seen DESC;

DROP TABLE spelled_presence, name_keys, leases;

-- Each server process lists its open waits and listeners under one lease, so a crash ends them.
CREATE TABLE leases (
    id uuid PRIMARY KEY,
    -- Counts the process's writes, so that it notices when one is lost.
    version bigint NOT NULL,
    expires_at timestamptz NOT NULL
);

-- A name's state is the least of those of its entries.
CREATE TYPE session_state AS ENUM ('waiting', 'working', 'idle', 'offline');

CREATE TABLE attendance (
    lease uuid NOT NULL REFERENCES leases ON DELETE CASCADE,
    entry bigint NOT NULL,
    account_id bigint NOT NULL,
    name_key text COLLATE "C" NOT NULL,
    connection_id text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    state session_state NOT NULL,
    -- These four come from a hook. The holder tells its session from others.
    holder text,
    client text,
    host text,
    folder text,
    -- Where a session that has not used the chat yet joined it.
    joined_after bigint,
    PRIMARY KEY (lease, entry)
);
CREATE INDEX ON attendance (account_id, name_key);

CREATE VIEW live_attendance AS
    SELECT attendance.* FROM attendance JOIN leases ON id = lease WHERE expires_at > now();

-- Keeps a name for a session that has joined, until its hook listens.
CREATE TABLE reservations (
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
    name_key text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    holder text NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (account_id, name_key)
);

CREATE TABLE claims (
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
    key text COLLATE "C" NOT NULL,
    -- Empty where none was named.
    project text NOT NULL,
    name_key text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    note text,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (account_id, key, project)
);
CREATE INDEX ON claims (account_id, expires_at);
CREATE INDEX ON claims (account_id, name_key);

-- The functions below that run for every send or claim turn sequential and bitmap scans off. A
-- connection keeps a function's plans, and one made while a table was nearly empty would go on
-- scanning all of it through a burst, until the next ANALYZE.

-- Where a name stands, even one that has never appeared. It has seen all through `seen`, and
-- nothing through `handed` counts as unread.
CREATE FUNCTION place_of(account bigint, name text) RETURNS TABLE (
    active boolean, read_through bigint, seen bigint, handed bigint, read_at timestamptz,
    exclude_topics text[], exclude_sessions text[]
) LANGUAGE sql STABLE AS $$
    SELECT active, read_through, seen, greatest(seen, read_through, expired_through), read_at,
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
CREATE FUNCTION count_unread(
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

CREATE FUNCTION state_of(account bigint, name text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT min(state)::text FROM live_attendance
            WHERE account_id = account AND name_key = name),
        (SELECT 'offline' FROM readers WHERE account_id = account AND name_key = name AND active),
        (SELECT 'offline' FROM presence WHERE account_id = account AND name_key = name LIMIT 1),
        CASE name WHEN 'owner' THEN 'offline' ELSE 'unknown' END
    );
END
$$;

-- Whom a reply without `to` is for.
CREATE FUNCTION reply_audience(parent_sender text, parent_audience text[], sender text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN parent_sender <> sender THEN ARRAY[parent_sender] ELSE parent_audience END
$$;

DROP FUNCTION append_messages;

-- Stores the drafts in order, under the account's row lock, and reports on each. A draft that is
-- refused or repeated takes no number and does not disturb the others.
--
-- `live` is the part of `credentials` that is valid at this commit. Whatever withdraws access
-- takes the same lock, so the answer holds until the messages are visible.
CREATE FUNCTION append_messages(
    account bigint,
    drafts json,
    credentials text[],
    OUT enabled boolean,
    OUT live text[],
    OUT latest bigint,
    OUT expired bigint,
    OUT stored_at timestamptz,
    OUT results json
) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    draft record;
    other record;
    outcome text;
    its_seq bigint;
    its_thread bigint;
    its_topic text;
    its_audience text[];
    reports json[];
    newcomers boolean := false;
    wanted int := json_array_length(drafts);
    earlier bigint;
BEGIN
    -- Take the lock and a number for every draft in one step. Unused numbers go back below.
    UPDATE accounts SET latest_seq = latest_seq + wanted WHERE id = account
    RETURNING chat_enabled, latest_seq - wanted, expired_through INTO enabled, earlier, expired;
    latest := earlier;
    live := ARRAY(
        SELECT id FROM live_credentials WHERE account_id = account AND id = ANY (credentials)
    );
    stored_at := clock_timestamp();

    FOR draft IN SELECT * FROM json_to_recordset(drafts) AS (
        credential text, connection_id text, session_name text, sender text, topic text,
        reply_to bigint, recipients text[], audience text[], idempotency_key text, body text,
        folded_body text
    ) LOOP
        outcome := 'stored';
        its_seq := latest + 1;
        its_thread := its_seq;
        its_topic := draft.topic;
        its_audience := draft.audience;

        IF enabled IS NOT TRUE OR draft.credential <> ALL (live) THEN
            outcome := 'denied';
        ELSIF draft.idempotency_key IS NOT NULL THEN
            SELECT seq, topic, reply_to, recipients, audience, body INTO other FROM messages
            WHERE account_id = account AND session_name = draft.session_name
                AND idempotency_key = draft.idempotency_key;
            IF FOUND THEN
                its_seq := other.seq;
                its_topic := other.topic;
                its_audience := other.audience;
                outcome := 'conflict';
                IF other.body = draft.body AND other.reply_to IS NOT DISTINCT FROM draft.reply_to
                    AND other.recipients IS NOT DISTINCT FROM draft.recipients
                    AND (draft.reply_to IS NOT NULL OR other.topic = draft.topic) THEN
                    outcome := 'duplicate';
                END IF;
            END IF;
        END IF;

        IF outcome = 'stored' AND draft.reply_to IS NOT NULL THEN
            SELECT topic, thread, sender, audience INTO other FROM messages
            WHERE account_id = account AND seq = draft.reply_to;
            IF NOT FOUND THEN
                outcome := 'no_parent';
            ELSE
                its_topic := other.topic;
                its_thread := other.thread;
                IF draft.recipients IS NULL THEN
                    its_audience := reply_audience(other.sender, other.audience, draft.sender);
                END IF;
            END IF;
        END IF;

        IF outcome = 'stored' THEN
            latest := its_seq;
            INSERT INTO messages VALUES (
                account, its_seq, draft.reply_to, its_thread, stored_at, its_topic,
                draft.session_name, draft.connection_id, draft.idempotency_key, draft.body,
                draft.folded_body, draft.sender, draft.recipients, its_audience
            );
            IF its_audience IS NOT NULL THEN
                INSERT INTO addressed SELECT account, its_seq, unnest(its_audience);
            END IF;
            newcomers := newcomers OR draft.sender <> 'owner' AND NOT EXISTS (
                SELECT FROM readers
                WHERE account_id = account AND name_key = draft.sender AND active
            );
        END IF;

        reports := reports || json_build_object(
            'outcome', outcome, 'seq', its_seq, 'thread', its_thread, 'topic', its_topic,
            'audience', its_audience
        );
    END LOOP;
    results := array_to_json(reports);

    -- In this commit, so that the very next message for everyone is for a new sender too.
    IF newcomers THEN
        FOR other IN
            SELECT sender, min(session_name) AS session_name, min(seq) - 1 AS after FROM messages
            WHERE account_id = account AND seq > earlier AND sender <> 'owner'
            -- Every writer of readers goes in this order, so none can deadlock with another.
            GROUP BY sender ORDER BY sender
        LOOP
            INSERT INTO readers AS old VALUES (
                account, other.sender, other.session_name, stored_at, true, least(other.after, (
                    SELECT min(joined_after) FROM live_attendance
                    WHERE account_id = account AND name_key = other.sender
                ))
            ) ON CONFLICT (account_id, name_key) DO UPDATE SET
                active = true, appeared_after = least(old.appeared_after, excluded.appeared_after);
            PERFORM pg_notify('chatd', account || ' reader ' || other.sender);
        END LOOP;
    END IF;
    IF latest < earlier + wanted THEN
        UPDATE accounts SET latest_seq = latest WHERE id = account;
    END IF;
    IF latest > earlier THEN
        PERFORM pg_notify('chatd', account || ' message ' || latest);
    END IF;
END
$$;

-- Gives a name all of `keys` or none, under the account's row lock. `covering` holds the keys
-- and every folder above them. If the caller is `allowed`, and there is neither `granted_until` nor
-- `held`, the account has too many.
CREATE FUNCTION take_claims(
    account bigint, credential text, name text, spelling text, keys text[], covering text[],
    its_project text, its_note text, seconds float, most int,
    OUT allowed boolean,
    OUT granted_until timestamptz,
    OUT held claims[]
) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    moment timestamptz;
    renewed int;
BEGIN
    PERFORM FROM accounts WHERE id = account AND chat_enabled FOR NO KEY UPDATE;
    allowed := FOUND AND EXISTS (
        SELECT FROM live_credentials WHERE account_id = account AND id = credential
    );
    IF NOT allowed THEN
        RETURN;
    END IF;
    moment := clock_timestamp();
    DELETE FROM claims WHERE account_id = account AND expires_at <= moment;

    SELECT array_agg(claim ORDER BY (claim).key) INTO held FROM (
        SELECT claims AS claim FROM claims WHERE account_id = account AND key = ANY (covering)
        UNION
        -- All that starts with "a/" sorts from there to just before "a0".
        SELECT claims FROM unnest(keys) AS folder JOIN claims
            ON account_id = account AND key > folder AND key < left(folder, -1) || '0'
        WHERE right(folder, 1) = '/'
    ) AS overlapping
    WHERE (claim).name_key <> name
        AND (its_project = '' OR (claim).project IN ('', its_project));
    IF held IS NOT NULL THEN
        RETURN;
    END IF;

    SELECT count(*) INTO renewed FROM claims
    WHERE account_id = account AND key = ANY (keys) AND project = its_project;
    IF (SELECT count(*) FROM claims WHERE account_id = account) + cardinality(keys) - renewed > most
    THEN
        RETURN;
    END IF;

    granted_until := moment + make_interval(secs => seconds);
    INSERT INTO claims AS old
    SELECT account, unnest(keys), its_project, name, spelling, its_note, granted_until
    ON CONFLICT (account_id, key, project) DO UPDATE SET
        session_name = spelling, note = coalesce(its_note, old.note), expires_at = granted_until;
    -- A renewal can bring an expiry forward, which those who wait for it must learn.
    IF renewed > 0 THEN
        PERFORM pg_notify('chatd', account || ' claims');
    END IF;
END
$$;
