-- Who has a name, and how a session gets one. chat/sessions/naming.py chooses it.

-- Whether a name has anything that must stay with its place.
CREATE OR REPLACE FUNCTION is_kept(who known_names) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    IF who.is_used THEN
        RETURN true;
    END IF;
    RETURN is_wanted(who) OR EXISTS (
        SELECT FROM accounts, inbox_of(who, 0, latest_seq, 1) WHERE id = who.account_id
    );
END
$$;

-- Whether it has claims, or messages that are addressed to it.
CREATE OR REPLACE FUNCTION is_wanted(who known_names) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM addressed WHERE (account_id, name_key) = (who.account_id, who.name_key))
        OR EXISTS (SELECT FROM claims WHERE (account_id, name_key) = (who.account_id, who.name_key));
END
$$;

-- Some of the names that were given in a folder, which is spelled as in `home_key`.
CREATE OR REPLACE FUNCTION names_given_in(account bigint, folder text, most int) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT name_key::text COLLATE "default"
    FROM (
        -- Spelled so that no plan goes through all of the account's sessions.
        SELECT holder FROM hooked_sessions
        WHERE home_key = $2 AND account_id BETWEEN account AND account
        ORDER BY home_key, account_id OFFSET 0
    ) AS own, LATERAL (
        SELECT account_id, name_key FROM known_names WHERE holder = own.holder OFFSET 0
    ) AS given
    WHERE account_id = account LIMIT most;
END
$$;

-- Who has these names, as a session that is joining sees it.
--
-- A machine knows which of its sessions are `running`, even while the server has no stream of
-- theirs. But an open stream outranks that, unless the machine has looked at that keeper's locks.
CREATE OR REPLACE FUNCTION uses_of_names(
    account bigint, names text[], its_machine text, its_host text, its_locks text, running text[],
    its_listed_at float
) RETURNS TABLE (
    key text, session_name text, holder text, machine text, home text, client text,
    is_live boolean, is_kept boolean, has_claims boolean, is_followed boolean
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT name, coalesce(session_name, name), holder, machine, home, client,
        coalesce(is_live, false), coalesce(is_live OR is_kept(who), false),
        EXISTS (
            SELECT FROM claims
            WHERE account_id = account AND name_key = name AND expires_at > now() OFFSET 0
        ),
        EXISTS (
            SELECT FROM attendance WHERE account_id = account AND name_key = name AND holder IS NULL
                AND (SELECT expires_at FROM leases WHERE id = lease) > now() OFFSET 0
        )
    FROM unnest(names) AS name LEFT JOIN LATERAL (
        SELECT who, who.session_name, holder, own.*
        FROM known_names AS who, LATERAL (
            SELECT machine, home, client, name_key = name AND (
                holder = ANY (running)
                -- One that started after the list was made cannot be in it.
                OR reserved_until > now()
                    AND ((machine, host) <> (its_machine, its_host) OR listed_at > its_listed_at)
                OR (locks = its_locks) IS NOT TRUE AND is_hooked(account, name)
            ) IS TRUE AS is_live
            FROM hooked_sessions WHERE account_id = account AND holder = who.holder OFFSET 0
        ) AS own
        WHERE account_id = account AND name_key = name OFFSET 0
    ) AS given ON true;
END
$$;

-- Gives a stored session the name that its row has. `former` is the name that it had before.
CREATE OR REPLACE FUNCTION give_name(account bigint, its_holder text, former text, is_renamed boolean)
RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- So that a join stays quick. Older messages stay with the former name.
    most_moved CONSTANT int := 10000;
    own hooked_sessions;
    who known_names;
    latest bigint;
    lacking bigint[];
BEGIN
    SELECT * INTO own FROM hooked_sessions WHERE account_id = account AND holder = its_holder;
    -- This locks both, in the order that every writer of several names keeps.
    INSERT INTO known_names (account_id, name_key, session_name, project, appeared_after)
    SELECT account, key, own.session_name, own.project, own.began_after FROM (
        SELECT own.name_key
        UNION SELECT name_key FROM known_names WHERE account_id = account AND name_key = former
    ) AS keys (key) ORDER BY key
    ON CONFLICT (account_id, name_key) DO UPDATE SET touched_at = now();
    -- A new session excludes nothing.
    UPDATE known_names SET exclude_topics = '{}', exclude_sessions = '{}'
    WHERE account_id = account AND name_key = own.name_key AND holder IS DISTINCT FROM its_holder;
    PERFORM receive_messages(account, own.name_key, '{}', true);
    who := record_of(account, own.name_key);

    UPDATE known_names SET
        session_name = own.session_name, holder = its_holder, is_former = false,
        project = own.project
    WHERE account_id = account AND name_key = own.name_key;
    latest := (SELECT latest_seq FROM accounts WHERE id = account);
    -- What was in its inbox stays there, whichever project it is in now.
    IF who.project IS DISTINCT FROM own.project THEN
        PERFORM keep_in_inbox(account, own.name_key, ARRAY(
            SELECT seq FROM inbox_of(who, 0, latest, NULL)
            EXCEPT SELECT seq FROM inbox_of(record_of(account, own.name_key), 0, latest, NULL)
        ));
    END IF;
    IF who.holder <> its_holder THEN
        PERFORM hide_if_nameless(account, who.holder);
    END IF;

    who := record_of(account, former);
    IF former <> own.name_key AND who.holder = its_holder THEN
        lacking := ARRAY(SELECT seq FROM inbox_of(
            who, CASE WHEN is_renamed THEN 0 ELSE own.began_after END, latest, most_moved, true, true
        ));
        -- The session goes on from where it was. It has what it received or sent under any name,
        -- even before `former` appeared.
        who.appeared_after := own.began_after;
        PERFORM receive_messages(account, own.name_key, ARRAY(
            SELECT seq
            FROM messages_for(who, seqs_between(own.began_after, latest) - who.inbox, NULL)
            UNION ALL SELECT seq FROM messages
            WHERE account_id = account AND seq > own.began_after AND sender = former
        ), true);
        PERFORM keep_in_inbox(account, own.name_key, lacking);
        PERFORM receive_messages(account, former, lacking, true);
        UPDATE known_names SET is_former = is_renamed
        WHERE account_id = account AND name_key = former;
        DELETE FROM known_names AS left_behind
        WHERE account_id = account AND name_key = former AND NOT is_former
            AND NOT is_kept(left_behind);
    END IF;
    -- This ends the stream of a session that had the name, should that still be open.
    PERFORM pg_notify('chatd', account || ' reader ' || own.name_key);
END
$$;

-- A session with no name left is not found by its folder, so ended runs slow no look-up.
CREATE OR REPLACE FUNCTION hide_if_nameless(account bigint, its_holder text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE hooked_sessions SET home_key = NULL, folder_key = NULL WHERE ctid = (
        SELECT ctid FROM hooked_sessions WHERE account_id = account AND holder = its_holder
        -- A report of its own may hold this, and be waiting for the name.
        FOR NO KEY UPDATE SKIP LOCKED
    ) AND NOT EXISTS (SELECT FROM known_names WHERE account_id = account AND holder = its_holder);
END
$$;
