-- Today's schema, for reading. tests/test_schema.py writes it from the migrations.

TABLE access_tokens (
    hash text NOT NULL,
    connection_id text NOT NULL,
    expires_at timestamp with time zone,
    FOREIGN KEY (connection_id) REFERENCES connections(id) ON DELETE CASCADE,
    PRIMARY KEY (hash),
    INDEX (connection_id)
);

TABLE accounts (
    id bigint NOT NULL,
    name text NOT NULL,
    name_key text NOT NULL,
    password_hash text NOT NULL,
    chat_enabled boolean NOT NULL,
    latest_seq bigint NOT NULL,
    expired_through bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    password_set_at timestamp with time zone NOT NULL,
    PRIMARY KEY (id),
    UNIQUE (name_key)
);

TABLE addressed (
    account_id bigint NOT NULL,
    seq bigint NOT NULL,
    name_key text NOT NULL,
    FOREIGN KEY (account_id, seq) REFERENCES messages(account_id, seq) ON DELETE CASCADE,
    PRIMARY KEY (account_id, seq, name_key),
    INDEX (account_id, name_key, seq)
);

TABLE attendance (
    lease uuid NOT NULL,
    entry bigint NOT NULL,
    account_id bigint NOT NULL,
    name_key text NOT NULL,
    connection_id text NOT NULL,
    session_name text NOT NULL,
    state session_state NOT NULL,
    holder text,
    client text,
    host text,
    folder text,
    reason text,
    since timestamp with time zone,
    FOREIGN KEY (lease) REFERENCES leases(id) ON DELETE CASCADE,
    PRIMARY KEY (lease, entry),
    INDEX (account_id, name_key)
);

TABLE authorization_codes (
    hash text NOT NULL,
    client_id text NOT NULL,
    account_id bigint NOT NULL,
    redirect_uri text NOT NULL,
    code_challenge text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    connection_id text,
    label text,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    FOREIGN KEY (client_id) REFERENCES clients(id) ON DELETE CASCADE,
    PRIMARY KEY (hash)
);

TABLE claims (
    account_id bigint NOT NULL,
    key text NOT NULL,
    project text NOT NULL,
    name_key text NOT NULL,
    session_name text NOT NULL,
    note text,
    expires_at timestamp with time zone NOT NULL,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    PRIMARY KEY (account_id, key, project, name_key),
    INDEX (account_id, expires_at),
    INDEX (account_id, name_key)
);

TABLE cleanup_state (
    only_row boolean NOT NULL,
    retention_days double precision,
    finished_at timestamp with time zone,
    CHECK (only_row),
    PRIMARY KEY (only_row)
);

TABLE clients (
    id text NOT NULL,
    name text NOT NULL,
    redirect_uris text[] NOT NULL,
    secret_hash text,
    approved boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    grant_types text[] NOT NULL,
    PRIMARY KEY (id)
);

TABLE connections (
    id text NOT NULL,
    account_id bigint NOT NULL,
    label text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    last_used_at timestamp with time zone,
    client_id text,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    FOREIGN KEY (client_id) REFERENCES clients(id),
    PRIMARY KEY (id),
    INDEX (account_id, id),
    INDEX (client_id)
);

TABLE device_codes (
    hash text NOT NULL,
    user_code_hash text NOT NULL,
    client_id text NOT NULL,
    account_id bigint,
    allowed boolean,
    expires_at timestamp with time zone NOT NULL,
    label text,
    connection_id text,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    FOREIGN KEY (client_id) REFERENCES clients(id) ON DELETE CASCADE,
    PRIMARY KEY (hash),
    UNIQUE (user_code_hash)
);

TABLE ended_connections (
    account_id bigint NOT NULL,
    id text NOT NULL,
    label text NOT NULL,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    PRIMARY KEY (account_id, id)
);

TABLE given_names (
    account_id bigint NOT NULL,
    name_key text NOT NULL,
    session_name text NOT NULL,
    holder text NOT NULL,
    acknowledged bigint NOT NULL,
    skipped bigint[] NOT NULL,
    is_former boolean NOT NULL,
    FOREIGN KEY (account_id, holder) REFERENCES hooked_sessions(account_id, holder) ON DELETE CASCADE,
    PRIMARY KEY (account_id, name_key),
    INDEX (holder)
);

TABLE hooked_sessions (
    account_id bigint NOT NULL,
    holder text NOT NULL,
    name_key text NOT NULL,
    session_name text NOT NULL,
    machine text,
    home text,
    project text,
    client text,
    host text,
    folder text,
    home_key text,
    folder_key text,
    state session_state NOT NULL,
    reason text,
    since timestamp with time zone NOT NULL,
    in_turn boolean NOT NULL,
    shown bigint[] NOT NULL,
    greets boolean NOT NULL,
    revision bigint NOT NULL,
    began_after bigint NOT NULL,
    began_at timestamp with time zone NOT NULL,
    hears_after bigint,
    exclude_topics text[] NOT NULL,
    exclude_sessions text[] NOT NULL,
    carried bigint[] NOT NULL,
    listed_at double precision,
    reserved_until timestamp with time zone,
    touched_at timestamp with time zone NOT NULL,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    PRIMARY KEY (account_id, holder),
    INDEX (folder_key),
    INDEX (home_key)
);

TABLE leases (
    id uuid NOT NULL,
    version bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    PRIMARY KEY (id)
);

TABLE messages (
    account_id bigint NOT NULL,
    seq bigint NOT NULL,
    reply_to bigint,
    thread bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    topic text NOT NULL,
    session_name text NOT NULL,
    connection_id text NOT NULL,
    idempotency_key text,
    body text NOT NULL,
    folded_body text,
    sender text NOT NULL,
    recipients text[],
    audience text[],
    project text,
    owner_has_seen boolean,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    PRIMARY KEY (account_id, seq),
    INDEX (account_id, seq) WHERE (NOT owner_has_seen),
    INDEX (account_id, seq) WHERE (audience IS NULL),
    INDEX (account_id, topic, seq) WHERE (topic <> ''::text),
    INDEX (thread, account_id, seq) WHERE (reply_to IS NOT NULL),
    UNIQUE INDEX (idempotency_key, session_name, account_id) WHERE (idempotency_key IS NOT NULL)
);

TABLE numbering (
    only_row boolean NOT NULL,
    origin text NOT NULL,
    moved_at timestamp with time zone,
    CHECK (only_row),
    PRIMARY KEY (only_row)
);

TABLE presence (
    account_id bigint NOT NULL,
    name_key text NOT NULL,
    connection_id text NOT NULL,
    session_name text NOT NULL,
    last_seen timestamp with time zone NOT NULL,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    PRIMARY KEY (account_id, name_key, connection_id)
);

TABLE push_key (
    only_row boolean NOT NULL,
    private_key bytea NOT NULL,
    CHECK (only_row),
    PRIMARY KEY (only_row)
);

TABLE push_subscriptions (
    sign_in text NOT NULL,
    endpoint text NOT NULL,
    public_key bytea NOT NULL,
    auth_secret bytea NOT NULL,
    told_through bigint NOT NULL,
    told_tags text[] NOT NULL,
    due_at timestamp with time zone NOT NULL,
    failures integer NOT NULL,
    failure text,
    FOREIGN KEY (sign_in) REFERENCES sign_ins(hash) ON DELETE CASCADE,
    PRIMARY KEY (sign_in)
);

TABLE readers (
    account_id bigint NOT NULL,
    name_key text NOT NULL,
    session_name text NOT NULL,
    touched_at timestamp with time zone NOT NULL,
    active boolean NOT NULL,
    appeared_after bigint,
    read_through bigint,
    seen_through bigint,
    read_at timestamp with time zone,
    exclude_topics text[],
    exclude_sessions text[],
    mail_read_through bigint,
    mail_seen_through bigint,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    PRIMARY KEY (account_id, name_key)
);

TABLE refresh_tokens (
    hash text NOT NULL,
    connection_id text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    spent_at timestamp with time zone,
    FOREIGN KEY (connection_id) REFERENCES connections(id) ON DELETE CASCADE,
    PRIMARY KEY (hash),
    INDEX (connection_id)
);

TABLE setup_links (
    hash text NOT NULL,
    PRIMARY KEY (hash)
);

TABLE sign_ins (
    hash text NOT NULL,
    account_id bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    FOREIGN KEY (account_id) REFERENCES accounts(id) ON DELETE CASCADE,
    PRIMARY KEY (hash),
    INDEX (account_id)
);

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

-- The one rule of alerts: the newest `most` messages for the owner that the owner has not seen,
-- and the sessions that have been blocked for `stuck_seconds`. A tag is one alert's for good.
CREATE FUNCTION alerts(account bigint, stuck_seconds float, most int)
RETURNS TABLE (tag text, session_name text, reason text, since timestamptz, seq bigint)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    (SELECT 'm' || seq, session_name, 'message', created_at, seq FROM messages
    WHERE account_id = account AND NOT owner_has_seen ORDER BY seq DESC LIMIT most)
    UNION ALL
    SELECT 'b' || left(encode(sha256(
        convert_to(extract(epoch FROM since) || ' ' || name_key, 'UTF8')
    ), 'hex'), 16), session_name, reason, since, NULL
    FROM (
        SELECT name_key, min(session_name) AS session_name FROM attendance AS open
        WHERE account_id = account AND name_key <> 'owner' AND 'blocked' IN (state::text, (
            SELECT state::text FROM hooked_sessions
            WHERE account_id = account AND holder = open.holder
        ))
        GROUP BY name_key
    ) AS suspects, standing_of(account, name_key)
    WHERE since <= now() - make_interval(secs => stuck_seconds);
END
$$;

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
    other messages;
    newcomer record;
    outcome text;
    its_seq bigint;
    its_thread bigint;
    its_topic text;
    its_recipients text[];
    its_audience text[];
    its_name text;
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
        folded_body text, is_ambiguous boolean, beside_all text[]
    ) LOOP
        outcome := 'stored';
        its_seq := latest + 1;
        its_thread := its_seq;
        its_topic := draft.topic;
        its_recipients := draft.recipients;
        its_audience := draft.audience;

        IF enabled IS NOT TRUE OR draft.credential <> ALL (live) THEN
            outcome := 'denied';
        ELSIF draft.idempotency_key IS NOT NULL THEN
            SELECT * INTO other FROM messages
            WHERE account_id = account AND session_name = draft.session_name
                AND idempotency_key = draft.idempotency_key;
            IF FOUND THEN
                its_seq := other.seq;
                its_thread := other.thread;
                its_topic := other.topic;
                its_recipients := other.recipients;
                its_audience := other.audience;
                its_project := other.project;
                outcome := 'conflict';
                IF other.body = draft.body AND other.reply_to IS NOT DISTINCT FROM draft.reply_to
                    AND (
                        other.recipients IS NOT DISTINCT FROM draft.recipients
                        -- A follow-up has taken its parent's.
                        OR draft.recipients IS NULL AND draft.reply_to IS NOT NULL
                            AND other.audience IS NULL
                    )
                    AND (draft.reply_to IS NOT NULL OR other.topic = draft.topic) THEN
                    outcome := 'duplicate';
                END IF;
            END IF;
        END IF;

        IF outcome = 'stored' AND draft.is_ambiguous THEN
            outcome := 'ambiguous';
        ELSIF outcome = 'stored' AND draft.reply_to IS NOT NULL THEN
            SELECT * INTO other FROM messages WHERE account_id = account AND seq = draft.reply_to;
            IF NOT FOUND THEN
                outcome := 'no_parent';
            ELSE
                its_topic := other.topic;
                its_thread := other.thread;
                IF draft.recipients IS NULL THEN
                    IF current_names(account, ARRAY[other.sender]) = ARRAY[draft.sender] THEN
                        other.sender := draft.sender;
                    END IF;
                    its_recipients := reply_recipients(other, draft.sender);
                    its_audience := reply_audience(other.sender, other.audience, draft.sender);
                END IF;
            END IF;
        END IF;

        IF outcome = 'stored' THEN
            latest := its_seq;
            IF its_audience IS NOT NULL THEN
                its_audience := current_names(account, its_audience);
            END IF;
            -- Once a session has ended, whoever sends under its name is someone else.
            its_name := (current_names(account, ARRAY[draft.sender]))[1];
            SELECT holder, project, hears_after INTO its_session FROM named_sessions
            WHERE account_id = account AND name_key = its_name AND state <> 'ended';
            its_project := its_session.project;
            -- No hook sees a send from the command line.
            IF FOUND AND its_session.hears_after IS NULL THEN
                UPDATE hooked_sessions
                SET hears_after = coalesce((as_session(account, name_key)).hears_after, its_seq)
                WHERE account_id = account AND holder = its_session.holder;
                PERFORM pg_notify('chatd', account || ' reader ' || its_name);
            END IF;
            INSERT INTO messages VALUES (
                account, its_seq, draft.reply_to, its_thread, stored_at, its_topic,
                draft.session_name, draft.connection_id, draft.idempotency_key, draft.body,
                draft.folded_body, draft.sender, its_recipients, its_audience, its_project
            );
            IF its_audience || draft.beside_all <> '{}' THEN
                INSERT INTO addressed SELECT account, its_seq,
                    unnest(coalesce(its_audience, current_names(account, draft.beside_all)));
            END IF;
            newcomers := newcomers OR draft.sender <> 'owner' AND NOT EXISTS (
                SELECT FROM readers
                WHERE account_id = account AND name_key = draft.sender AND active
            );
        END IF;

        reports := reports || json_build_object(
            'outcome', outcome, 'seq', its_seq, 'thread', its_thread, 'topic', its_topic,
            'recipients', its_recipients, 'audience', its_audience, 'project', its_project
        );
    END LOOP;
    results := array_to_json(reports);

    -- In this commit, so that the very next message for everyone is for a new sender too.
    IF newcomers THEN
        FOR newcomer IN
            SELECT sender, min(session_name) AS session_name, min(seq) - 1 AS after FROM messages
            WHERE account_id = account AND seq > earlier AND sender <> 'owner'
            -- Every writer of readers goes in this order, so none can deadlock with another.
            GROUP BY sender ORDER BY sender
        LOOP
            INSERT INTO readers AS old VALUES (
                account, newcomer.sender, newcomer.session_name, stored_at, true,
                least(newcomer.after, (
                    SELECT min(began_after)
                    FROM live_attendance JOIN hooked_sessions USING (account_id, name_key, holder)
                    WHERE account_id = account AND name_key = newcomer.sender
                ))
            ) ON CONFLICT (account_id, name_key) DO UPDATE SET
                active = true, appeared_after = least(old.appeared_after, excluded.appeared_after);
            PERFORM pg_notify('chatd', account || ' reader ' || newcomer.sender);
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

-- A name as its hook follows it. Its exclusions end with its session, and being addressed counts
-- as having used the chat.
CREATE FUNCTION as_session(account bigint, name text) RETURNS recipient LANGUAGE plpgsql STABLE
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

-- Whom these names mean now. While a renamed session is live, its former name means it, unless
-- someone else waits or listens under that.
CREATE FUNCTION current_names(account bigint, names text[]) RETURNS text[] LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    renamed record;
BEGIN
    FOR renamed IN
        SELECT name_key, holder FROM given_names
        WHERE account_id = account AND name_key = ANY (names) AND is_former
    LOOP
        names := array_replace(names, renamed.name_key::text, coalesce((
            SELECT name_key FROM named_sessions
            WHERE account_id = account AND holder = renamed.holder AND live AND NOT EXISTS (
                SELECT FROM live_attendance
                WHERE account_id = account AND name_key = renamed.name_key
                    AND holder IS DISTINCT FROM renamed.holder
            )
        ), renamed.name_key)::text);
    END LOOP;
    IF FOUND THEN
        names := ARRAY(
            SELECT name FROM unnest(names) WITH ORDINALITY AS listed (name, number)
            GROUP BY name ORDER BY min(number)
        );
    END IF;
    RETURN names;
END
$$;

-- Differs between a database and any copy of it that can take writes: a promoted standby, a
-- recovery to a point in time, a branch, or a loaded dump.
CREATE FUNCTION database_origin() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    database oid := (SELECT oid FROM pg_database WHERE datname = current_database());
    -- Null anywhere but on Neon, which format() writes as nothing.
    branch text := ', branch ' || current_setting('neon.timeline_id', true);
BEGIN
    -- A WAL file's name starts with the timeline. pg_control's own lags behind a promotion.
    RETURN format(
        'cluster %s, timeline %s, database %s%s',
        (pg_control_system()).system_identifier,
        left(pg_walfile_name(pg_current_wal_insert_lsn()), 8),
        database,
        branch
    );
EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR object_not_in_prerequisite_state THEN
    -- A hosted service may withhold those functions. `chatd doctor` says so.
    RETURN format('database %s%s', database, branch);
END
$$;

-- An agent's message is for the owner if it names the owner or replies to the owner, whoever else
-- it is for.
CREATE FUNCTION is_for_owner(m messages) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    RETURN m.sender <> 'owner' AND (
        coalesce('owner' = ANY (m.audience), false)
        -- With `all` among its recipients, a message has no audience.
        OR EXISTS (SELECT FROM unnest(m.recipients) AS name WHERE lower(name COLLATE "C") = 'owner')
        OR EXISTS (
            SELECT FROM messages
            WHERE account_id = m.account_id AND seq = m.reply_to AND sender = 'owner'
        )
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

CREATE FUNCTION keep_label() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Selects nothing when the connection goes with its account.
    INSERT INTO ended_connections SELECT id, OLD.id, OLD.label FROM accounts WHERE id = OLD.account_id
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;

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

CREATE VIEW live_credentials AS
    SELECT account_id, id FROM connections
    UNION ALL
    SELECT account_id, hash FROM sign_ins WHERE expires_at > now();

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

-- Marks a new message that is for the owner. One that the owner answers has been seen.
CREATE FUNCTION mark_for_owner() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF NEW.sender = 'owner' THEN
        UPDATE messages SET owner_has_seen = true WHERE account_id = NEW.account_id AND seq = (
            -- Cleanup may hold the row, and be waiting for this send.
            SELECT seq FROM messages
            WHERE account_id = NEW.account_id AND seq = NEW.reply_to AND NOT owner_has_seen
            FOR NO KEY UPDATE SKIP LOCKED
        );
    ELSIF is_for_owner(NEW) THEN
        NEW.owner_has_seen := false;
        PERFORM pg_notify('chatd', NEW.account_id || ' alerts');
    END IF;
    RETURN NEW;
END
$$;

-- In a copy, moves every counter past the numbers that the original or another copy may have
-- given out, and returns true. Every pooled connection calls this before anything else.
CREATE FUNCTION move_numbering() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- More than the original can have stored since the copy was made.
    gap CONSTANT bigint := 1000000;
    -- Copies cannot see each other, but they share a clock, so a later one starts further on.
    -- This is more than an account sends on average, and adds only ten digits in a year.
    per_second CONSTANT bigint := 100;
    here text;
    since timestamptz;
BEGIN
    -- A connection outlives a promotion, and would then send without having come through here.
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction;
    END IF;
    here := database_origin();
    IF EXISTS (SELECT FROM numbering WHERE origin = here) THEN
        RETURN false;
    END IF;
    -- Of several that arrive at once, the others wait here and then find no row.
    SELECT moved_at INTO since FROM numbering WHERE origin <> here FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE accounts SET latest_seq = latest_seq + gap + greatest(
        0, per_second * extract(epoch FROM clock_timestamp() - greatest(created_at, since))
    );
    UPDATE numbering SET origin = here, moved_at = clock_timestamp();
    RETURN true;
END
$$;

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

-- Whom a reply without `to` is for.
CREATE FUNCTION reply_audience(parent_sender text, parent_audience text[], sender text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN parent_sender <> sender THEN ARRAY[parent_sender] ELSE parent_audience END
$$;

-- The `to` of a reply that gives none. A follow-up to one's own message for `all` is for all too.
CREATE FUNCTION reply_recipients(parent messages, sender text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN parent.sender = sender AND parent.audience IS NULL THEN parent.recipients END
$$;

-- `shop` and `acme/shop` are the same. It is null where either is.
CREATE FUNCTION same_project(one text, other text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT lower(right('/' || one, length(other) + 1) COLLATE "C") = lower('/' || other COLLATE "C")
        OR lower(right('/' || other, length(one) + 1) COLLATE "C") = lower('/' || one COLLATE "C")
$$;

-- A name's state is the least of those of its entries.
CREATE TYPE session_state AS ENUM ('waiting', 'working', 'idle', 'offline');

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

CREATE FUNCTION state_of(account bigint, name text) RETURNS text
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

-- Gives a name all of `keys` or none, under the account's row lock. `covering` holds the keys
-- and every folder above them, with and without a slash. If the caller is `allowed`, and there is
-- neither `granted_until` nor `held`, the account has too many.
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
        SELECT claims FROM unnest(keys) AS wanted, rtrim(wanted, '/') AS folder, claims
        WHERE account_id = account AND key > folder || '/' AND key < folder || '0'
        UNION
        SELECT claims FROM claims
        WHERE account_id = account AND keys && '{.,./}' AND left(key, 1) <> '/'
    ) AS overlapping
    WHERE (claim).name_key <> name
        AND ('' IN (its_project, (claim).project) OR same_project(its_project, (claim).project));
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
    ON CONFLICT (account_id, key, project, name_key) DO UPDATE SET
        session_name = spelling, note = coalesce(its_note, old.note), expires_at = granted_until;
    -- A renewal can bring an expiry forward, which those who wait for it must learn.
    IF renewed > 0 THEN
        PERFORM pg_notify('chatd', account || ' claims');
    END IF;
END
$$;
