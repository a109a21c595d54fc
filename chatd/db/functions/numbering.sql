-- Keeps a number from being used twice after a failover or a restore.

-- Differs between a database and any copy of it that can take writes: a promoted standby, a
-- recovery to a point in time, a branch, or a loaded dump.
CREATE OR REPLACE FUNCTION database_origin() RETURNS text LANGUAGE plpgsql AS $$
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

-- In a copy, moves every counter past the numbers that the original or another copy may have
-- given out, and returns true. Every pooled connection calls this before anything else.
CREATE OR REPLACE FUNCTION move_numbering() RETURNS boolean LANGUAGE plpgsql AS $$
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
