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
    its_sender text;
    its_named text[];
    known record;
    its_project text;
    reports json[];
    newcomers text[];
    is_answer boolean;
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
        reply_to bigint, recipients text[], is_for_all boolean, idempotency_key text, body text,
        folded_body text, is_refused boolean, named text[], project text, is_ask boolean
    ) LOOP
        outcome := 'stored';
        its_seq := latest + 1;
        its_thread := its_seq;
        its_topic := draft.topic;
        its_recipients := draft.recipients;
        its_audience := CASE WHEN NOT draft.is_for_all THEN draft.named END;
        its_named := draft.named;
        is_answer := false;

        SELECT holder, is_used, is_former INTO known FROM known_names
        WHERE account_id = account AND name_key = draft.sender;
        its_sender := draft.sender;
        its_project := draft.project;
        IF known.is_former THEN
            its_sender := (current_names(account, ARRAY[its_sender]))[1];
        END IF;
        -- Once a session has ended, whoever sends under its name is someone else.
        IF its_project IS NULL AND known.holder IS NOT NULL THEN
            SELECT project INTO its_project FROM named_sessions
            WHERE account_id = account AND name_key = its_sender AND state <> 'ended';
        END IF;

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

        IF outcome = 'stored' AND draft.is_refused THEN
            outcome := 'refused';
        ELSIF outcome = 'stored' AND draft.reply_to IS NOT NULL THEN
            SELECT * INTO other FROM messages WHERE account_id = account AND seq = draft.reply_to;
            IF NOT FOUND THEN
                outcome := 'no_parent';
            ELSE
                its_topic := other.topic;
                its_thread := other.thread;
                IF draft.recipients IS NULL THEN
                    other.sender := (current_names(account, ARRAY[other.sender]))[1];
                    its_recipients := reply_recipients(other, its_sender);
                    its_audience := reply_audience(other.sender, other.audience, its_sender);
                    its_named := its_audience;
                    -- A follow-up to everyone is for those whom the first message was for.
                    IF its_audience IS NULL AND draft.is_ask THEN
                        outcome := 'nobody_asked';
                    ELSIF its_audience IS NULL THEN
                        its_project := other.project;
                        its_named := ARRAY(
                            SELECT name_key FROM addressed
                            WHERE account_id = account AND seq = other.seq
                        );
                    END IF;
                END IF;
            END IF;
        END IF;

        IF outcome = 'stored' THEN
            latest := its_seq;
            IF its_named <> '{}' THEN
                its_named := current_names(account, its_named);
                its_audience := CASE WHEN its_audience IS NOT NULL THEN its_named END;
            END IF;
            INSERT INTO messages VALUES (
                account, its_seq, draft.reply_to, its_thread, stored_at, its_topic,
                draft.session_name, draft.connection_id, draft.idempotency_key, draft.body,
                draft.folded_body, its_sender, its_recipients, its_audience, its_project
            );
            IF its_named <> '{}' THEN
                INSERT INTO addressed
                SELECT account, its_seq, unnest(array_remove(its_named, its_sender));
            END IF;
            IF known.is_used IS NOT TRUE AND its_sender <> 'owner' THEN
                newcomers := newcomers || its_sender;
            END IF;
            IF its_named <> '{}' OR draft.reply_to IS NOT NULL THEN
                is_answer := answer_questions(account, its_seq, its_sender, draft.reply_to, its_named);
            END IF;
        END IF;
        IF draft.is_ask AND outcome IN ('stored', 'duplicate') THEN
            -- If answers were reminded of, models that always pass a timeout would never stop.
            PERFORM open_question(
                account, its_seq, its_sender, its_audience, NOT is_answer, outcome = 'duplicate'
            );
        ELSIF outcome = 'stored' AND 'owner' = ANY (draft.named) THEN
            PERFORM open_question(account, its_seq, its_sender, '{owner}', false, false);
        END IF;

        reports := reports || json_build_object(
            'outcome', outcome, 'seq', its_seq, 'thread', its_thread, 'topic', its_topic,
            'sender', its_sender, 'recipients', its_recipients, 'audience', its_audience,
            'project', its_project
        );
    END LOOP;
    results := array_to_json(reports);

    -- In this commit, so that the very next message for everyone is for a new sender too.
    IF newcomers IS NOT NULL THEN
        FOR newcomer IN
            SELECT sender, min(session_name) AS session_name, min(seq) - 1 AS after FROM messages
            WHERE account_id = account AND seq > earlier AND sender = ANY (newcomers)
            -- Every writer of several names goes in this order, so none can deadlock with another.
            GROUP BY sender ORDER BY sender
        LOOP
            PERFORM note_use(account, newcomer.sender, newcomer.session_name, newcomer.after);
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
