-- What each session's working tree has changed, and whose work that meets.
-- depends: 0016_questions

-- chatd/common/edits.py explains the fields.
CREATE TABLE trees (
    account_id bigint NOT NULL,
    holder text NOT NULL,
    -- Its keeper's id for this report of it.
    tree_id text,
    -- Null once the session has ended.
    place text,
    root text NOT NULL,
    project text,
    branch text,
    commits text[] NOT NULL,
    folder text NOT NULL,
    entries text[] NOT NULL,
    -- Its own changed files, the latest first, those that its calls wrote, and the uncommitted ones.
    paths text[] NOT NULL,
    written text[] NOT NULL,
    dirty text[] NOT NULL,
    -- All of its changed files, by path.
    files jsonb NOT NULL,
    -- The latest change that any report has held, by its machine's clock.
    changed_at bigint NOT NULL,
    PRIMARY KEY (account_id, holder),
    FOREIGN KEY (account_id, holder) REFERENCES hooked_sessions ON DELETE CASCADE
);
CREATE INDEX trees_in_use ON trees (account_id, place) WHERE place IS NOT NULL;

CREATE TABLE edit_overlaps (
    account_id bigint NOT NULL,
    holder text NOT NULL,
    -- Another session's id, or for a claim the name that holds it.
    other text NOT NULL,
    path text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('claim', 'tree', 'lines')),
    -- When it was found. A sequence would show accounts each other's counts.
    id bigint NOT NULL DEFAULT extract(epoch FROM clock_timestamp()) * 1000000,
    -- This side is to build on the other's work.
    yields boolean NOT NULL DEFAULT false,
    -- Whether each side would own the file in a shared tree.
    is_written boolean NOT NULL DEFAULT true,
    is_written_by_other boolean NOT NULL DEFAULT true,
    is_told boolean NOT NULL DEFAULT false,
    -- One that is over goes on as it was if both files are as they were again, as after a stash.
    is_over boolean NOT NULL DEFAULT false,
    contents text NOT NULL DEFAULT '',
    PRIMARY KEY (account_id, holder, other, path, kind),
    FOREIGN KEY (account_id, holder) REFERENCES trees ON DELETE CASCADE
);
CREATE INDEX edit_overlaps_by_other ON edit_overlaps (account_id, other);
