-- What the owner's panel says of a session and of a claim, and the views that it leads to.
-- depends: 0017_edits
-- functions: e23c38986c7a69b2

ALTER TABLE hooked_sessions
    -- Its client's word for what made its last turn fail.
    ADD error text,
    -- It is in a turn, and no hook has run since.
    ADD silent_since timestamptz,
    -- How many count against its hourly cap.
    ADD tellings int NOT NULL DEFAULT 0;

-- By name, until when each waits for it.
ALTER TABLE claims ADD awaited_by jsonb NOT NULL DEFAULT '{}';

-- Neither begins with the account, so no plan takes it in place of the primary key.
CREATE INDEX messages_by_sender ON messages (session_name COLLATE "C", account_id, seq);
CREATE INDEX messages_by_project
    ON messages (lower(split_part(project, '/', -1) COLLATE "C"), account_id, seq)
    WHERE project IS NOT NULL;
