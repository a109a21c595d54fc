"""What a restore keeps of the database that it replaces: its counters, and who has access.

Either side can have the schema of any release, and either can be the later one, as when the wrong
file was restored first. So rows are saved as JSON, and what either side has withdrawn stays so.
"""

from chatd.db.numbering import GAP

# In place of the digest in an Argon2 hash. Every release reads the result, and no password fits it.
NO_PASSWORD = "A" * 43

# Runs before the tables are dropped. A damaged database may lack any of them.
SAVE = """
CREATE TEMPORARY TABLE replaced (source text, fields jsonb);
DO $$
DECLARE
    source text;
BEGIN
    -- Fails in another program's database, which has nothing to say.
    PERFORM latest_seq FROM accounts LIMIT 0;
    FOREACH source IN ARRAY ARRAY[
        '_yoyo_migration', 'cleanup_state', 'accounts', 'accounts_id_seq', 'sign_ins', 'clients',
        'connections', 'ended_connections', 'access_tokens', 'refresh_tokens', 'push_subscriptions'
    ] LOOP
        CONTINUE WHEN to_regclass(source) IS NULL;
        EXECUTE format(
            'INSERT INTO replaced SELECT %L, to_jsonb(saved) FROM (TABLE %1$I) AS saved', source
        );
    END LOOP;
EXCEPTION WHEN undefined_table OR undefined_column THEN
END $$;
ANALYZE replaced;
"""

_HELPERS = """
-- The saved rows of a table in the shape that it has now, as in saved(NULL::accounts).
CREATE FUNCTION pg_temp.saved(shape anyelement) RETURNS SETOF anyelement LANGUAGE sql AS $$
    SELECT jsonb_populate_record(shape, fields) FROM replaced WHERE source = pg_typeof(shape)::text
$$;

-- Adds the saved rows that the backup lacks. A column that they lack gets its default.
CREATE PROCEDURE pg_temp.add_saved(target regclass, condition text) LANGUAGE plpgsql AS $$
DECLARE
    shared text := (
        SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
        WHERE attrelid = target
            AND (SELECT fields FROM replaced WHERE source = target::text LIMIT 1) ? attname
    );
BEGIN
    IF shared IS NOT NULL THEN
        EXECUTE format(
            'INSERT INTO %s (%s) SELECT %2$s FROM pg_temp.saved(NULL::%1$s) WHERE %3$s '
            'ON CONFLICT DO NOTHING', target, shared, condition
        );
    END IF;
END $$;
"""

_COUNTERS = f"""
UPDATE accounts SET latest_seq = greatest(accounts.latest_seq, saved.latest_seq + {GAP})
FROM pg_temp.saved(NULL::accounts) AS saved WHERE saved.name_key = accounts.name_key;
UPDATE cleanup_state SET retention_days = greatest(
    retention_days, (SELECT retention_days FROM pg_temp.saved(NULL::cleanup_state))
);
"""

_ACCOUNTS = f"""
-- What the replaced database knew of the backup's accounts. A namesake is another account.
CREATE TEMPORARY TABLE known AS
SELECT id, fields->>'password_hash' AS password_hash,
    (fields->>'chat_enabled')::boolean AS chat_enabled,
    -- A release that does not date its passwords counts as the later side.
    CASE WHEN '0009_restores' IN (SELECT migration_id FROM pg_temp.saved(NULL::_yoyo_migration))
        THEN (fields->>'password_set_at')::timestamptz ELSE now()
    END AS password_set_at
FROM accounts JOIN replaced ON source = 'accounts'
    AND id = (fields->>'id')::bigint AND created_at = (fields->>'created_at')::timestamptz;

-- The last account id that it gave out, if it is the backup's own installation. Copies of one
-- share the moment of their first migration.
CREATE TEMPORARY TABLE given_out AS
SELECT (fields->>'last_value')::bigint AS last_id FROM replaced
WHERE source = 'accounts_id_seq' AND (fields->>'is_called')::boolean AND EXISTS (
    SELECT FROM _yoyo_migration
    JOIN pg_temp.saved(NULL::_yoyo_migration) AS saved USING (migration_id, applied_at_utc)
    WHERE migration_id = '0001_chat'
);
-- Kept, so that a second restore can tell too.
SELECT setval('accounts_id_seq', greatest(last_id, last_value)) FROM given_out, accounts_id_seq;

-- An account that was deleted gets its messages back, and nothing that opens them. One that an
-- earlier restore removed looks the same.
INSERT INTO known
SELECT id, regexp_replace(password_hash, '[^$]+$', '{NO_PASSWORD}'), false, now() FROM accounts
WHERE id <= (TABLE given_out) AND id NOT IN (SELECT id FROM known);

UPDATE accounts SET chat_enabled = false FROM known
WHERE known.id = accounts.id AND NOT known.chat_enabled;
-- Earlier releases ignore the column, and the migration that adds it keeps its dates.
ALTER TABLE accounts ADD COLUMN IF NOT EXISTS password_set_at timestamptz;
UPDATE accounts SET password_hash = known.password_hash, password_set_at = known.password_set_at
FROM known WHERE known.id = accounts.id
    AND known.password_set_at >= coalesce(accounts.password_set_at, '-infinity');

DELETE FROM sign_ins WHERE account_id IN (SELECT id FROM known)
    AND hash NOT IN (SELECT hash FROM pg_temp.saved(NULL::sign_ins));
-- 0.2.0 and earlier have no subscriptions.
DO $$ BEGIN
    IF to_regclass('push_subscriptions') IS NOT NULL THEN
        DELETE FROM push_subscriptions USING sign_ins
        WHERE hash = sign_in AND account_id IN (SELECT id FROM known) AND (sign_in, endpoint)
            NOT IN (SELECT sign_in, endpoint FROM pg_temp.saved(NULL::push_subscriptions));
    END IF;
END $$;
"""

_CONNECTIONS = """
-- Since when the replaced database has recorded each connection that ends. 0.1.0 records none.
CREATE TEMPORARY TABLE recording AS
SELECT coalesce(max(applied_at_utc) AT TIME ZONE 'UTC', now()) AS since
FROM pg_temp.saved(NULL::_yoyo_migration) WHERE migration_id = '0007_pages';
-- Kept, so that a second restore can tell too.
UPDATE _yoyo_migration SET applied_at_utc = greatest(applied_at_utc, since AT TIME ZONE 'UTC')
FROM recording WHERE migration_id = '0007_pages' AND EXISTS (SELECT FROM known);

-- If it lacks a connection from before then, or from before its password was set, that has ended.
-- A later one of which it has no record is news to it.
DELETE FROM connections USING known, recording
WHERE known.id = account_id AND created_at <= greatest(since, password_set_at)
    AND connections.id NOT IN (SELECT id FROM pg_temp.saved(NULL::connections));
DELETE FROM connections
WHERE id IN (SELECT fields->>'id' FROM replaced WHERE source = 'ended_connections');

-- Agents hold the newest tokens, and clients keep their id for months.
CALL pg_temp.add_saved('clients', 'true');
UPDATE clients SET approved = true
WHERE id IN (SELECT id FROM pg_temp.saved(NULL::clients) WHERE approved);
CALL pg_temp.add_saved('connections', $$
    account_id IN (SELECT id FROM known)
    AND (client_id IS NULL OR client_id IN (SELECT id FROM clients))
$$);
CALL pg_temp.add_saved('access_tokens', 'connection_id IN (SELECT id FROM connections)');
CALL pg_temp.add_saved('refresh_tokens', 'connection_id IN (SELECT id FROM connections)');
UPDATE refresh_tokens SET spent_at = least(refresh_tokens.spent_at, saved.spent_at)
FROM pg_temp.saved(NULL::refresh_tokens) AS saved WHERE saved.hash = refresh_tokens.hash;

-- 0.1.0 has no such record.
DO $$ BEGIN
    IF to_regclass('ended_connections') IS NOT NULL THEN
        DELETE FROM connections WHERE id IN (SELECT id FROM ended_connections);
        CALL pg_temp.add_saved('ended_connections', 'account_id IN (SELECT id FROM known)');
    END IF;
END $$;
"""

# Each works once, and may have been used or taken back since. A new one is quickly made.
_CODES = """
DELETE FROM setup_links;
UPDATE authorization_codes SET expires_at = least(expires_at, now());
UPDATE device_codes SET expires_at = least(expires_at, now());
"""

# Runs once the backup is loaded, in the same transaction.
CARRY_OVER = _HELPERS + _COUNTERS + _ACCOUNTS + _CONNECTIONS + _CODES
