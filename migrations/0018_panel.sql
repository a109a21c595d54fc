-- What the owner's panel says of a session and of a claim.
-- depends: 0017_edits
-- functions: ee55beca4d266ccc

ALTER TABLE hooked_sessions
    -- Its client's word for what made its last turn fail.
    ADD error text,
    -- It is in a turn, and no hook has run since.
    ADD silent_since timestamptz,
    -- How many count against its hourly cap.
    ADD tellings int NOT NULL DEFAULT 0;

-- By name, until when each waits for it.
ALTER TABLE claims ADD awaited_by jsonb NOT NULL DEFAULT '{}';
