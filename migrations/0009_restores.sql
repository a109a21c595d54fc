-- Lets chatd tell which of two copies of a database knows better, and notice a restore on Neon.
-- depends: 0006_numbering 0007_pages

-- A restore keeps the password that was set later, so one of unknown age is as old as it can be.
-- The restore of an earlier release's backup has already added the column, with the dates it knew.
ALTER TABLE accounts ADD COLUMN IF NOT EXISTS password_set_at timestamptz;
UPDATE accounts SET password_set_at = created_at WHERE password_set_at IS NULL;
ALTER TABLE accounts ALTER password_set_at SET NOT NULL, ALTER password_set_at SET DEFAULT now();

-- Neon restores to a new branch, which has PostgreSQL's old timeline and a new one of Neon's.
UPDATE numbering
SET origin = concat(origin, ', branch ' || current_setting('neon.timeline_id', true))
WHERE origin = database_origin();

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
