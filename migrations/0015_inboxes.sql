-- One record for each name, in place of `readers` and `given_names`. From here on, functions and
-- views are defined in chatd/db/functions/.
-- depends: 0014_follow_ups
-- functions: abedae77e84cf401

CREATE TABLE known_names (
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
    name_key text COLLATE "C" NOT NULL,
    session_name text NOT NULL,
    touched_at timestamptz NOT NULL DEFAULT now(),
    -- Someone has called under it.
    is_used boolean NOT NULL DEFAULT false,
    -- The hooked session that last had it, if any. That session's place is the name's.
    holder text,
    -- The user has given that session another name.
    is_former boolean NOT NULL DEFAULT false,
    -- That session's.
    project text,
    -- No message for everyone up to this one is for it.
    appeared_after bigint NOT NULL,
    -- Its inbox is the messages that are for it among these numbers. The last range has no end.
    inbox int8multirange NOT NULL DEFAULT '{[1,)}',
    -- How far it has read the whole chat. Null until it has.
    read_through bigint,
    -- The messages of a page that came after a wait and may have reached nobody, and its cursor.
    handed bigint[] NOT NULL DEFAULT '{}',
    handed_through bigint,
    exclude_topics text[] NOT NULL DEFAULT '{}',
    exclude_sessions text[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (account_id, name_key),
    FOREIGN KEY (account_id, holder) REFERENCES hooked_sessions ON DELETE CASCADE
) WITH (fillfactor = 50);
CREATE INDEX ON known_names (holder) WHERE holder IS NOT NULL;

-- What a session had taken along from its former name is addressed to its new one.
INSERT INTO addressed
SELECT account_id, seq, name_key FROM named_sessions JOIN messages USING (account_id)
WHERE seq = ANY (carried) ON CONFLICT DO NOTHING;
-- A message was never for its sender. From here on, a send leaves that row out.
DELETE FROM addressed AS a USING messages AS m
WHERE (m.account_id, m.seq, m.sender) = (a.account_id, a.seq, a.name_key);

-- Where hooks and reads disagree, the inbox starts at the lower of their positions. They agree
-- that an addressed message is received once a hook has acknowledged it.
INSERT INTO known_names
SELECT account_id, name_key, coalesce(given.session_name, readers.session_name),
    greatest(readers.touched_at, own.touched_at), readers.active IS NOT NULL,
    holder, coalesce(is_former, false), own.project,
    least(
        coalesce(appeared_after, CASE WHEN place.read_through IS NOT NULL THEN 0 END),
        own.began_after,
        place.seen
    ),
    (
        SELECT range_agg(run) FROM unnest(
            int8multirange(int8range(lowest, NULL, '(]')) - coalesce((
                SELECT range_agg(int8range(seq, seq, '[]')) FROM addressed AS a
                WHERE a.account_id = given.account_id AND a.name_key = given.name_key
                    AND seq <= acknowledged AND seq <> ALL (lacking)
            ), '{}')
        ) AS run
        WHERE upper_inf(run) OR EXISTS (SELECT FROM unnest(lacking) AS seq WHERE seq <@ run)
            OR EXISTS (
                SELECT FROM messages AS m WHERE m.account_id = given.account_id
                    AND audience IS NULL AND seq >= lower(run) AND seq < upper(run)
            )
    ),
    place.read_through,
    ARRAY(
        SELECT seq FROM messages AS m
        WHERE m.account_id = readers.account_id AND seq > place.seen AND seq <= place.read_through
            AND topic <> ALL (place.exclude_topics)
            AND m.session_name <> ALL (place.exclude_sessions)
        ORDER BY seq LIMIT 1000
    ),
    place.read_through,
    CASE WHEN is_its_own THEN own.exclude_topics ELSE place.exclude_topics END,
    CASE WHEN is_its_own THEN own.exclude_sessions ELSE place.exclude_sessions END
FROM readers FULL JOIN given_names AS given USING (account_id, name_key)
LEFT JOIN LATERAL (
    SELECT project, began_after, touched_at, exclude_topics, exclude_sessions,
        s.name_key = given.name_key AND state::text <> 'ended' AS is_its_own,
        skipped || CASE WHEN s.name_key = given.name_key THEN carried END AS lacking
    FROM hooked_sessions AS s WHERE s.account_id = given.account_id AND s.holder = given.holder
) AS own ON true
CROSS JOIN place_of(account_id, name_key) AS place
CROSS JOIN least(
    CASE WHEN holder IS NULL OR readers.active THEN place.mail_seen END,
    acknowledged,
    (SELECT min(seq) - 1 FROM unnest(lacking) AS seq)
) AS lowest;

-- Until now, no message for everyone was for a name that had not sent, read or waited.
UPDATE known_names AS known SET inbox = inbox * (
    SELECT range_agg(run) FROM (
        SELECT int8range(seq, seq, '[]') FROM addressed AS a
        WHERE (a.account_id, a.name_key) = (known.account_id, known.name_key)
        UNION ALL SELECT int8range(latest_seq, NULL, '(]') FROM accounts WHERE id = known.account_id
    ) AS runs (run)
) FROM readers
WHERE (readers.account_id, readers.name_key) = (known.account_id, known.name_key)
    AND holder IS NULL AND NOT active;

-- What comes back into an inbox so does not wake a session whose hooks had seen it arrive.
UPDATE hooked_sessions AS own SET began_after = least(
    (SELECT min(seq) - 1 FROM unnest(carried) AS seq),
    greatest(began_after, least(acknowledged, (
        SELECT min(seq) - 1 FROM messages AS m
        WHERE m.account_id = own.account_id AND seq = ANY (skipped) AND seq > began_after AND (
            audience IS NOT NULL OR recipients IS NOT NULL
            OR same_project(m.project, own.project) IS NOT FALSE
        )
    )))
) FROM given_names AS given
WHERE (given.account_id, given.holder, given.name_key) = (own.account_id, own.holder, own.name_key);

UPDATE known_names AS known SET inbox = inbox - (
    int8multirange(int8range(began_after, acknowledged, '(]')) - coalesce(
        (SELECT range_agg(int8range(seq, seq, '[]')) FROM unnest(skipped || carried) AS seq), '{}'
    )
) FROM named_sessions AS own
WHERE (own.account_id, own.name_key) = (known.account_id, known.name_key)
    AND began_after < acknowledged;

DROP VIEW live_attendance, named_sessions;
DROP FUNCTION acknowledge(bigint, text, bigint[], boolean), as_caller(bigint, text),
    as_reader(bigint, text, bigint, boolean), as_session(bigint, text), bearing(recipient, messages),
    count_unread(bigint, text, bigint, bigint, text[], text[], int),
    mail_after(bigint, text, bigint, bigint, text[], text[], int), past(recipient, bigint),
    pending(bigint, recipient, bigint, int, boolean), place_of(bigint, text),
    recipient_of(bigint, text), is_kept(bigint, text);
DROP TYPE recipient;
DROP TABLE readers, given_names;

-- The hooks of 0.2.0 had no place, and held a name only while they ran.
DELETE FROM hooked_sessions AS own WHERE machine IS NULL AND NOT EXISTS (
    SELECT FROM known_names WHERE account_id = own.account_id AND holder = own.holder
);
ALTER TABLE hooked_sessions DROP began_at, DROP hears_after, DROP carried, DROP exclude_topics,
    DROP exclude_sessions,
    -- Stands for the locks by which its keeper knows what runs. A copy of its machine has others.
    ADD locks text;
DROP INDEX hooked_sessions_home_key_idx;
CREATE INDEX ON hooked_sessions (home_key, account_id);
-- A session that has no name left is not found by its folder.
UPDATE hooked_sessions AS own SET home_key = NULL, folder_key = NULL WHERE NOT EXISTS (
    SELECT FROM known_names WHERE account_id = own.account_id AND holder = own.holder
);
