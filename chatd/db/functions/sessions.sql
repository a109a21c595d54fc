-- Sessions, and the states of names.
--
-- The subqueries in the views fix the order of the look-ups. A join that was planned while the
-- tables were nearly empty would pass every session of an account.

-- `shop` and `acme/shop` are the same. It is null where either is.
CREATE OR REPLACE FUNCTION same_project(one text, other text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT lower(right('/' || one, length(other) + 1) COLLATE "C") = lower('/' || other COLLATE "C")
        OR lower(right('/' || other, length(one) + 1) COLLATE "C") = lower('/' || one COLLATE "C")
$$;

-- The sessions that have their name. One is `live` while its stream is open.
CREATE OR REPLACE VIEW named_sessions AS
    SELECT given.account_id, given.name_key, given.session_name, given.holder, own.*, EXISTS (
            SELECT FROM attendance AS open
            WHERE open.account_id = given.account_id AND open.name_key = given.name_key
                AND open.holder = given.holder
                AND (SELECT expires_at FROM leases WHERE id = lease) > now()
            OFFSET 0
        ) AS live
    FROM known_names AS given, LATERAL (
        SELECT machine, home, project, client, host, folder, state, reason, since, in_turn, shown,
            greets, revision, began_after, touched_at
        FROM hooked_sessions
        WHERE account_id = given.account_id AND holder = given.holder AND name_key = given.name_key
        OFFSET 0
    ) AS own;

-- Whether a live hooked session has the name.
CREATE OR REPLACE FUNCTION is_hooked(account bigint, name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM named_sessions
        WHERE account_id = account AND name_key = name AND live AND state <> 'ended'
    );
END
$$;

-- The same, or one that was live until a few minutes ago. That may only be reconnecting.
CREATE OR REPLACE FUNCTION has_hooks(account bigint, name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    lately CONSTANT timestamptz := now() - interval '5 minutes';
BEGIN
    RETURN EXISTS (
        SELECT FROM named_sessions AS own
        WHERE account_id = account AND name_key = name AND state <> 'ended' AND lately < greatest(
            touched_at,
            -- An instance that has crashed could not record the end of the stream.
            (SELECT max((SELECT expires_at FROM leases WHERE id = lease)) FROM attendance
                WHERE account_id = account AND name_key = name AND holder = own.holder)
        )
    );
END
$$;

-- What is open now. A session's stream shows what the session last reported.
CREATE OR REPLACE VIEW live_attendance AS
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
CREATE OR REPLACE FUNCTION names_in_folder(account bigint, ending text) RETURNS SETOF text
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
        SELECT holder FROM known_names WHERE account_id = account AND name_key = own.name_key
    );
END
$$;

-- Whom these names mean now. While a renamed session has hooks, its former name means it, unless
-- someone else listens under that. A wait does not count, since it may be that session's own.
CREATE OR REPLACE FUNCTION current_names(account bigint, names text[]) RETURNS text[] LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    renamed record;
BEGIN
    FOR renamed IN
        SELECT name_key, holder FROM known_names
        WHERE account_id = account AND name_key = ANY (names) AND is_former
    LOOP
        names := array_replace(names, renamed.name_key::text, coalesce((
            SELECT name_key FROM named_sessions
            WHERE account_id = account AND holder = renamed.holder AND has_hooks(account, name_key)
                AND NOT EXISTS (
                    SELECT FROM live_attendance
                    WHERE account_id = account AND name_key = renamed.name_key
                        AND holder IS DISTINCT FROM renamed.holder AND state <> 'waiting'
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
        (SELECT 'offline' FROM known_names WHERE account_id = account AND name_key = name),
        CASE name WHEN 'owner' THEN 'offline' ELSE 'unknown' END
    );
END
$$;

-- A name's state, and if that is `blocked`, why and since when.
CREATE OR REPLACE FUNCTION standing_of(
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
