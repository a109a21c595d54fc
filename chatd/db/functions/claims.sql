-- Who holds which key.

-- Gives a name all of `keys` or none, under the account's row lock. `covering` holds the keys
-- and every folder above them, with and without a slash. If the caller is `allowed`, and there is
-- neither `granted_until` nor `held`, the account has too many.
CREATE OR REPLACE FUNCTION take_claims(
    account bigint, credential text, name text, spelling text, keys text[], covering text[],
    its_project text, its_note text, seconds float, most int,
    OUT allowed boolean,
    OUT granted_until timestamptz,
    OUT held claims[]
) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    moment timestamptz;
    latest bigint;
    renewed int;
BEGIN
    SELECT latest_seq INTO latest FROM accounts WHERE id = account AND chat_enabled
    FOR NO KEY UPDATE;
    allowed := FOUND AND EXISTS (
        SELECT FROM live_credentials WHERE account_id = account AND id = credential
    );
    IF NOT allowed THEN
        RETURN;
    END IF;
    IF (record_of(account, name)).is_used IS NOT TRUE THEN
        PERFORM note_use(account, name, spelling, latest);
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

    -- What met its earlier claims is over, however they ended, so an edit under these is told anew.
    DELETE FROM edit_overlaps WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM edit_overlaps
        WHERE account_id = account AND other = name AND kind = 'claim' AND NOT EXISTS (
            SELECT FROM claims WHERE account_id = account AND name_key = name AND covers(key, path)
        ) FOR UPDATE SKIP LOCKED
    ));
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
