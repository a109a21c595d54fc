-- What happens on a send.

-- Whom a reply without `to` is for.
CREATE OR REPLACE FUNCTION reply_audience(parent_sender text, parent_audience text[], sender text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN parent_sender <> sender THEN ARRAY[parent_sender] ELSE parent_audience END
$$;

-- The `to` of a reply that gives none. A follow-up to one's own message for `all` is for all too.
CREATE OR REPLACE FUNCTION reply_recipients(parent messages, sender text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN parent.sender = sender AND parent.audience IS NULL THEN parent.recipients END
$$;

-- Stores the drafts in order, under the account's row lock, and reports on each. A draft that is
-- refused or repeated takes no number and does not disturb the others.
--
-- `live` is the part of `credentials` that is valid at this commit. Whatever withdraws access
-- takes the same lock, so the answer holds until the messages are visible.
CREATE OR REPLACE FUNCTION append_messages(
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
