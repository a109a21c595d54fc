-- Questions, which stay open for each addressee until it answers. The account's row is locked
-- while any is opened, answered or moved.

-- The first reply to a question that a name has already sent.
CREATE OR REPLACE FUNCTION first_reply(account bigint, question bigint, name text) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT min(reply.seq) FROM messages AS asked JOIN messages AS reply USING (account_id, thread)
        WHERE account_id = account AND asked.seq = question AND reply.reply_to = question
            AND reply.sender = name
    );
END
$$;

-- Puts a stored message to these names. One that is repeated with a timeout becomes a question late.
CREATE OR REPLACE FUNCTION open_question(
    account bigint, its_seq bigint, its_asker text, names text[], may_remind boolean, is_late boolean
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    -- Only one that is expiring is locked against this.
    PERFORM FROM messages WHERE account_id = account AND seq = its_seq FOR KEY SHARE SKIP LOCKED;
    IF FOUND THEN
        INSERT INTO questions SELECT account, its_seq, name, its_asker, name, its_asker,
            CASE WHEN is_late THEN first_reply(account, its_seq, name) END, may_remind
        FROM unnest(names) AS name WHERE name <> its_asker ON CONFLICT DO NOTHING;
    END IF;
END
$$;

-- The one rule of answers. A reply answers its parent. A message also answers what those whom it
-- names have asked its sender, unless it is a reply to another question or to an older message.
-- The owner may write without having seen a question, so theirs answers only its parent.
-- Returns whether it has answered any.
CREATE OR REPLACE FUNCTION answer_questions(
    account bigint, its_seq bigint, its_sender text, parent bigint, names text[]
) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    owed record;
BEGIN
    FOR owed IN
        SELECT seq, name_key, asker FROM questions
        WHERE addressee = its_sender AND account_id = account AND answer IS NULL AND (
            seq = parent OR its_sender <> 'owner' AND ARRAY[asker, asked_as]::text[] && names AND (
                parent IS NULL OR parent > seq AND NOT EXISTS (
                    SELECT FROM questions AS other WHERE account_id = account AND seq = parent
                        AND its_sender IN (other.name_key, other.addressee)
                )
            )
        )
        -- Cleanup may hold the row, and be waiting for this send.
        FOR KEY SHARE SKIP LOCKED
    LOOP
        UPDATE questions SET answer = its_seq
        WHERE account_id = account AND seq = owed.seq AND name_key = owed.name_key;
        -- An answer is for the asker, even if it names only others, or the asker's former name.
        INSERT INTO addressed SELECT account, its_seq, owed.asker WHERE owed.asker <> its_sender
        ON CONFLICT DO NOTHING;
        IF FOUND THEN
            PERFORM pg_notify('chatd', account || ' reader ' || owed.asker);
        END IF;
    END LOOP;
    RETURN FOUND;
END
$$;

-- The newest `most` questions that a name has yet to answer, less those that an exclusion holds back.
CREATE OR REPLACE FUNCTION questions_owed(who known_names, through bigint, most int)
RETURNS TABLE (seq bigint, is_unread boolean, may_remind boolean) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT seq, seq <@ who.inbox, may_remind FROM questions
    WHERE addressee = who.name_key AND account_id = who.account_id AND answer IS NULL
        AND seq <= through AND NOT (seq <@ who.inbox AND (
            SELECT is_excluded(who, m) FROM messages AS m
            WHERE account_id = who.account_id AND m.seq = questions.seq
        ))
    ORDER BY addressee DESC, account_id DESC, seq DESC LIMIT most;
END
$$;

-- Open questions follow a session to its new name, but for those that are older than `after`.
CREATE OR REPLACE FUNCTION move_questions(account bigint, former text, name text, after bigint)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    WITH moved AS (
        -- A session takes a name that its model has passed only after that call.
        UPDATE questions SET addressee = name, answer = first_reply(account, seq, name)
        WHERE account_id = account AND (seq, name_key) IN (
            SELECT seq, name_key FROM questions
            WHERE addressee = former AND account_id = account AND answer IS NULL AND seq > after
            FOR KEY SHARE SKIP LOCKED
        ) RETURNING seq
    )
    -- So that a read with `for_me` still finds them.
    INSERT INTO addressed SELECT account, seq, name FROM messages
    WHERE account_id = account AND seq IN (TABLE moved) FOR KEY SHARE SKIP LOCKED
    ON CONFLICT DO NOTHING;
    PERFORM pg_notify('chatd', account || ' reader ' || former);
    -- It owes itself no answer to what it had asked of that name.
    UPDATE questions
    SET asker = name, answer = CASE WHEN name_key = name AND addressee = name THEN 0 END
    WHERE account_id = account AND (seq, name_key) IN (
        SELECT seq, name_key FROM questions
        WHERE asker = former AND account_id = account AND answer IS NULL AND seq > after
        FOR KEY SHARE SKIP LOCKED
    );
END
$$;
