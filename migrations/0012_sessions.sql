-- Sessions of hooks, the names that stay with their places, and whom a message is for.
-- depends: 0011_claims

-- The project of the sender's session, if it has one.
ALTER TABLE messages ADD COLUMN project text;

DROP TABLE reservations;
DROP VIEW live_attendance;
ALTER TYPE session_state ADD VALUE 'blocked' BEFORE 'offline';
ALTER TYPE session_state ADD VALUE 'ended';
ALTER TABLE attendance DROP COLUMN joined_after, ADD COLUMN reason text,
    ADD COLUMN since timestamptz;

-- As `read_through` and `seen_through`, but only of the messages that are for the name.
ALTER TABLE readers ADD COLUMN mail_read_through bigint, ADD COLUMN mail_seen_through bigint;

CREATE TABLE hooked_sessions (
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
    holder text NOT NULL,
    name_key text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    -- Its place, from when it first joined. Both are null for a hook that follows a name alone.
    machine text,
    home text,
    project text,
    client text,
    host text,
    -- Where it is now.
    folder text,
    -- `home` and `folder`, folded as names are and spelled backwards, to find them by their ends.
    home_key text COLLATE "C",
    folder_key text COLLATE "C",
    state session_state NOT NULL DEFAULT 'offline',
    -- Why it is blocked. One that works may be `paused` too.
    reason text,
    -- When those two last changed.
    since timestamptz NOT NULL DEFAULT now(),
    -- Its turn has not been seen to end, whatever its state suggests.
    in_turn boolean NOT NULL DEFAULT false,
    -- The messages whose text its client has, and its model has yet to answer.
    shown bigint[] NOT NULL DEFAULT '{}',
    -- Its model has yet to be greeted.
    greets boolean NOT NULL DEFAULT false,
    -- Numbers its keeper's reports since it last joined.
    revision bigint NOT NULL DEFAULT 0,
    -- No message up to this one wakes it.
    began_after bigint NOT NULL,
    began_at timestamptz NOT NULL DEFAULT now(),
    -- Messages for everyone are for it after this one. Null until it has used the chat.
    hears_after bigint,
    exclude_topics text[] NOT NULL DEFAULT '{}',
    exclude_sessions text[] NOT NULL DEFAULT '{}',
    -- Messages that were for it under its last name, and that it has yet to get.
    carried bigint[] NOT NULL DEFAULT '{}',
    -- When it last listed the sessions that run on its machine, by that machine's clock.
    listed_at float,
    -- It counts as live until then without a stream, since it has only just joined.
    reserved_until timestamptz,
    touched_at timestamptz NOT NULL,
    PRIMARY KEY (account_id, holder)
) WITH (fillfactor = 50);
CREATE INDEX ON hooked_sessions (home_key);
CREATE INDEX ON hooked_sessions (folder_key);

-- A name that a hook gave, and the session that last had it. That session's place is the name's.
CREATE TABLE given_names (
    account_id bigint NOT NULL,
    name_key text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    holder text NOT NULL,
    -- Its models have got every message for it up to this one, except those in `skipped`.
    acknowledged bigint NOT NULL,
    skipped bigint[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (account_id, name_key),
    FOREIGN KEY (account_id, holder) REFERENCES hooked_sessions ON DELETE CASCADE
) WITH (fillfactor = 50);
CREATE INDEX ON given_names (holder);

-- The next two views run for every send. Their subqueries fix the order of the look-ups, since a
-- join that was planned while the tables were nearly empty would pass every session of an account.

-- The sessions that have their name. One is `live` while its stream is open.
CREATE VIEW named_sessions AS
    SELECT given.account_id, given.name_key, given.session_name, given.holder, acknowledged,
        skipped, own.*, EXISTS (
            SELECT FROM attendance AS open
            WHERE open.account_id = given.account_id AND open.name_key = given.name_key
                AND open.holder = given.holder
                AND (SELECT expires_at FROM leases WHERE id = lease) > now()
            OFFSET 0
        ) AS live
    FROM given_names AS given, LATERAL (
        SELECT machine, home, project, client, host, folder, state, reason, since, shown, greets,
            revision, began_after, began_at, hears_after, exclude_topics, exclude_sessions, carried
        FROM hooked_sessions
        WHERE account_id = given.account_id AND holder = given.holder AND name_key = given.name_key
        OFFSET 0
    ) AS own;

-- What is open now. A session's stream shows what the session last reported.
CREATE VIEW live_attendance AS
    SELECT account_id, name_key, entry, connection_id, session_name, holder,
        coalesce(named.state, open.state) AS state, coalesce(named.client, open.client) AS client,
        coalesce(named.host, open.host) AS host, coalesce(named.folder, open.folder) AS folder,
        project, coalesce(named.reason, open.reason) AS reason,
        coalesce(named.since, open.since) AS since
    FROM attendance AS open LEFT JOIN LATERAL (
        SELECT state, reason, since, client, host, folder, project FROM named_sessions
        WHERE account_id = open.account_id AND name_key = open.name_key AND holder = open.holder
        OFFSET 0
    ) AS named ON true
    WHERE (SELECT expires_at FROM leases WHERE id = lease) > now();

-- The names of the sessions whose folder ends so, given backwards and with a slash at its end.
CREATE FUNCTION names_in_folder(account bigint, ending text) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- All that starts with "a/" sorts from there to just before "a0".
    beyond text := left(ending, -1) || '0';
BEGIN
    RETURN QUERY SELECT DISTINCT name_key::text COLLATE "default" FROM (
        (SELECT account_id, name_key, holder FROM hooked_sessions
        WHERE home_key >= ending AND home_key < beyond OFFSET 0)
        UNION ALL
        (SELECT account_id, name_key, holder FROM hooked_sessions
        WHERE folder_key >= ending AND folder_key < beyond OFFSET 0)
    ) AS own
    WHERE account_id = account AND holder = (
        SELECT holder FROM given_names WHERE account_id = account AND name_key = own.name_key
    );
END
$$;

-- Whether a name has anything that must stay with its place.
CREATE FUNCTION is_kept(account bigint, name text) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM readers WHERE account_id = account AND name_key = name)
        OR EXISTS (SELECT FROM addressed WHERE account_id = account AND name_key = name)
        OR EXISTS (SELECT FROM claims WHERE account_id = account AND name_key = name);
END
$$;

CREATE OR REPLACE FUNCTION state_of(account bigint, name text) RETURNS text
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN coalesce(
        -- A wait in the background helps no session that is stuck at a dialog or an error.
        (SELECT state::text FROM live_attendance AS open
            WHERE account_id = account AND name_key = name
            ORDER BY (holder IS NOT NULL AND reason <> 'paused') IS NOT TRUE, open.state LIMIT 1),
        -- Someone without hooks may have used the name since.
        (SELECT 'ended' FROM named_sessions
            WHERE account_id = account AND name_key = name AND state = 'ended' AND since >= ALL (
                SELECT last_seen FROM presence WHERE account_id = account AND name_key = name
            )),
        (SELECT 'offline' FROM readers WHERE account_id = account AND name_key = name AND active),
        (SELECT 'offline' FROM presence WHERE account_id = account AND name_key = name LIMIT 1),
        (SELECT 'offline' FROM given_names WHERE account_id = account AND name_key = name),
        CASE name WHEN 'owner' THEN 'offline' ELSE 'unknown' END
    );
END
$$;

-- A name's state, and if that is `blocked`, why and since when.
CREATE FUNCTION standing_of(
    account bigint, name text, OUT state text, OUT reason text, OUT since timestamptz
) LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    state := state_of(account, name);
    IF state = 'blocked' THEN
        SELECT open.reason, open.since INTO reason, since FROM live_attendance AS open
        WHERE account_id = account AND name_key = name AND open.state = 'blocked'
        ORDER BY open.since LIMIT 1;
    END IF;
END
$$;

DROP FUNCTION place_of;

-- Where a name stands, even one that has never appeared. It has seen all through `seen`, and
-- nothing through `handed` counts as unread. Among the messages that are for it, reads with
-- `for_me` may have taken it further, to `mail_seen` and `mail_handed`.
CREATE FUNCTION place_of(account bigint, name text) RETURNS TABLE (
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

-- All that decides whether a message is for someone. The fields are as in `hooked_sessions` and
-- `given_names`.
CREATE TYPE recipient AS (
    name_key text, is_session boolean, project text, began_after bigint, hears_after bigint,
    exclude_topics text[], exclude_sessions text[], acknowledged bigint, skipped bigint[],
    carried bigint[]
);

-- The same recipient, once it has got every message up to `through`.
CREATE FUNCTION past(r recipient, through bigint) RETURNS recipient LANGUAGE plpgsql IMMUTABLE AS $$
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
CREATE FUNCTION as_session(account bigint, name text) RETURNS recipient LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT (
            name, true, project, began_after,
            coalesce(hears_after, (
                SELECT min(seq) FROM addressed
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
CREATE FUNCTION as_reader(account bigint, name text, floor bigint, by_name boolean)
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
CREATE FUNCTION as_caller(account bigint, name text) RETURNS recipient LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF (SELECT live FROM named_sessions WHERE account_id = account AND name_key = name) THEN
        RETURN as_session(account, name);
    END IF;
    RETURN as_reader(account, name, 0, false);
END
$$;

-- Whoever would hear of a message for this name now, or else the next to have the name.
CREATE FUNCTION recipient_of(account bigint, name text) RETURNS recipient LANGUAGE plpgsql STABLE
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
CREATE FUNCTION bearing(r recipient, m messages) RETURNS text LANGUAGE sql IMMUTABLE AS $$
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
CREATE FUNCTION pending(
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
CREATE FUNCTION mail_after(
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
    IF NOT r.is_session OR r.hears_after IS NULL THEN
        r.hears_after := 0;
    END IF;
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
CREATE FUNCTION acknowledge(account bigint, name text, got bigint[], is_use boolean) RETURNS void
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
    its_session record;
    its_project text;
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
        folded_body text, is_ambiguous boolean
    ) LOOP
        outcome := 'stored';
        its_seq := latest + 1;
        its_thread := its_seq;
        its_topic := draft.topic;
        its_audience := draft.audience;

        IF enabled IS NOT TRUE OR draft.credential <> ALL (live) THEN
            outcome := 'denied';
        ELSIF draft.idempotency_key IS NOT NULL THEN
            SELECT seq, thread, topic, reply_to, recipients, audience, body INTO other FROM messages
            WHERE account_id = account AND session_name = draft.session_name
                AND idempotency_key = draft.idempotency_key;
            IF FOUND THEN
                its_seq := other.seq;
                its_thread := other.thread;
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

        IF outcome = 'stored' AND draft.is_ambiguous THEN
            outcome := 'ambiguous';
        ELSIF outcome = 'stored' AND draft.reply_to IS NOT NULL THEN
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
            SELECT holder, project, hears_after INTO its_session
            FROM named_sessions WHERE account_id = account AND name_key = draft.sender;
            its_project := its_session.project;
            -- No hook sees a send from the command line.
            IF FOUND AND its_session.hears_after IS NULL THEN
                UPDATE hooked_sessions
                SET hears_after = coalesce((as_session(account, name_key)).hears_after, its_seq)
                WHERE account_id = account AND holder = its_session.holder;
                PERFORM pg_notify('chatd', account || ' reader ' || draft.sender);
            END IF;
            INSERT INTO messages VALUES (
                account, its_seq, draft.reply_to, its_thread, stored_at, its_topic,
                draft.session_name, draft.connection_id, draft.idempotency_key, draft.body,
                draft.folded_body, draft.sender, draft.recipients, its_audience, its_project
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
            'audience', its_audience, 'project', its_project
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
                    SELECT min(began_after)
                    FROM live_attendance JOIN hooked_sessions USING (account_id, name_key, holder)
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
