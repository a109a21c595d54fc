-- Who has been asked what. Earlier releases did not record which messages were questions.
-- depends: 0015_inboxes
-- functions: 005f329ac49ebcf8

CREATE TABLE questions (
    account_id bigint NOT NULL,
    seq bigint NOT NULL,
    -- The name that it was put to, and the one that it was asked under.
    name_key text COLLATE "C" NOT NULL,
    asked_as text COLLATE "C" NOT NULL,
    -- While it is open, these two follow their sessions to new names.
    addressee text COLLATE "C" NOT NULL,
    asker text COLLATE "C" NOT NULL,
    -- The number of the answer, or 0 if it was closed without one. While this is null, it is open.
    answer bigint,
    may_remind boolean NOT NULL,
    PRIMARY KEY (account_id, seq, name_key),
    FOREIGN KEY (account_id, seq) REFERENCES messages ON DELETE CASCADE
);
CREATE INDEX questions_open ON questions (account_id, seq) WHERE answer IS NULL;
CREATE INDEX questions_owed ON questions (addressee, account_id, seq) WHERE answer IS NULL;
CREATE INDEX questions_awaited ON questions (asker, account_id, seq) WHERE answer IS NULL;
