-- What the owner is alerted to.

-- An agent's message is for the owner if it names the owner or replies to the owner, whoever else
-- it is for.
CREATE OR REPLACE FUNCTION is_for_owner(m messages) RETURNS boolean LANGUAGE plpgsql STABLE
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

-- Marks a new message that is for the owner. One that the owner answers has been seen.
CREATE OR REPLACE FUNCTION mark_for_owner() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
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

-- The one rule of alerts: the newest `most` messages for the owner that the owner has not seen,
-- and the sessions that have been blocked for `stuck_seconds`. A tag is one alert's for good.
CREATE OR REPLACE FUNCTION alerts(account bigint, stuck_seconds float, most int)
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
