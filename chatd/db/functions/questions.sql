-- Questions, which stay open for each addressee until it answers. The account's row is locked
-- while any is opened, answered or moved.

-- Puts a stored message to these names. `latest` is the account's newest.
CREATE OR REPLACE FUNCTION open_question(
    account bigint, its_seq bigint, its_asker text, names text[], may_remind boolean, latest bigint
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO questions
    SELECT account, its_seq, name, name, its_asker,
        -- A message becomes a question late if it is repeated with a timeout.
        CASE WHEN latest > its_seq THEN (
            SELECT min(seq) FROM messages WHERE thread = asked.thread AND account_id = account
                AND reply_to = its_seq AND sender = name
        ) END, may_remind
    FROM unnest(names) AS name, (
        SELECT thread FROM messages WHERE account_id = account AND seq = its_seq
        -- Only one that is expiring is locked against this.
        FOR KEY SHARE SKIP LOCKED
    ) AS asked
    WHERE name <> its_asker ON CONFLICT DO NOTHING;
END
$$;

-- The one rule of answers. A reply to a question answers that one. Any other message answers all
-- that those whom it names have asked its sender. Returns whether it has answered any.
CREATE OR REPLACE FUNCTION answer_questions(
    account bigint, its_seq bigint, sender text, reply_to bigint, names text[]
) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    owed record;
BEGIN
    FOR owed IN
        SELECT seq, name_key FROM questions
        WHERE addressee = sender AND account_id = account AND answer IS NULL AND (
            seq = reply_to OR asker = ANY (names) AND NOT EXISTS (
                SELECT FROM questions AS other WHERE account_id = account AND seq = reply_to
                    AND sender IN (other.name_key, other.addressee)
            )
        )
        -- Cleanup may hold the row, and be waiting for this send.
        FOR KEY SHARE SKIP LOCKED
    LOOP
        UPDATE questions SET answer = its_seq
        WHERE account_id = account AND seq = owed.seq AND name_key = owed.name_key;
    END LOOP;
    RETURN FOUND;
END
$$;

-- The newest `most` questions that a name has yet to answer.
CREATE OR REPLACE FUNCTION questions_owed(who known_names, through bigint, most int)
RETURNS TABLE (seq bigint, is_unread boolean, may_remind boolean) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT seq, seq <@ who.inbox, may_remind FROM questions
    WHERE addressee = who.name_key AND account_id = who.account_id AND answer IS NULL
        AND seq <= through
    ORDER BY addressee DESC, account_id DESC, seq DESC LIMIT most;
END
$$;

-- Open questions follow a session to its new name, but for those that are older than `after`.
CREATE OR REPLACE FUNCTION move_questions(account bigint, former text, name text, after bigint)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    WITH moved AS (
        UPDATE questions SET addressee = name WHERE account_id = account AND (seq, name_key) IN (
            SELECT seq, name_key FROM questions
            WHERE addressee = former AND account_id = account AND answer IS NULL AND seq > after
            FOR KEY SHARE SKIP LOCKED
        ) RETURNING seq
    )
    -- So that a read with `for_me` still finds them.
    INSERT INTO addressed SELECT account, seq, name FROM messages
    WHERE account_id = account AND seq IN (TABLE moved) FOR KEY SHARE SKIP LOCKED
    ON CONFLICT DO NOTHING;
    UPDATE questions SET asker = name WHERE account_id = account AND (seq, name_key) IN (
        SELECT seq, name_key FROM questions
        WHERE asker = former AND account_id = account AND answer IS NULL AND seq > after
        FOR KEY SHARE SKIP LOCKED
    );
END
$$;
