-- Whose edits and claims meet. chat/overlaps/ compares the lines.

-- Whether a claim's key is that path, or a folder above it.
CREATE OR REPLACE FUNCTION covers(key text, path text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT starts_with(path || '/', rtrim(key, '/') || '/') OR key IN ('.', './')
$$;

-- The names whose claims cover a file. One that names no project is for its holder's own.
CREATE OR REPLACE FUNCTION claimants_of(account bigint, its_project text, path text)
RETURNS SETOF text LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    parts text[] := string_to_array(path, '/');
    covering text[] := '{.,./}' || ARRAY(
        SELECT array_to_string(parts[:depth], '/') || ending
        FROM generate_series(1, cardinality(parts)) AS depth, unnest('{"",/}'::text[]) AS ending
    );
BEGIN
    RETURN QUERY SELECT DISTINCT name_key::text COLLATE "default" FROM claims
    WHERE account_id = account AND key = ANY (covering) AND expires_at > now() AND same_project(
        its_project, coalesce(nullif(project, ''), (record_of(account, name_key)).project)
    ) IS NOT FALSE;
END
$$;

-- Whether no other session works in that tree. One that is only reconnecting still does.
CREATE OR REPLACE FUNCTION is_alone_in(account bigint, its_place text, its_holder text)
RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM named_trees
        WHERE account_id = account AND place = its_place AND holder <> its_holder
            AND has_hooks(account, name_key)
    );
END
$$;

-- The trees of the sessions that have their name. One that is alone there owns every change.
CREATE OR REPLACE VIEW named_trees AS
    SELECT tree.account_id, tree.holder, place, tree.project, branch, commits, paths, written, dirty,
        files, own.*, is_alone_in(tree.account_id, place, tree.holder) AS is_alone,
        CASE WHEN is_alone_in(tree.account_id, place, tree.holder) THEN paths ELSE written END
            AS owned
    FROM trees AS tree, LATERAL (
        SELECT name_key, session_name, live AND state::text <> 'ended' AS live
        FROM named_sessions
        WHERE account_id = tree.account_id AND holder = tree.holder AND name_key = (
            SELECT name_key FROM hooked_sessions
            WHERE account_id = tree.account_id AND holder = tree.holder
        ) OFFSET 0
    ) AS own;

-- The overlaps that hold now, once for each session that is to know of them.
CREATE OR REPLACE VIEW live_overlaps AS
    SELECT found.account_id, found.holder, other, id, kind, path, yields, is_told, own.session_name,
        coalesce(its.session_name, claimant.session_name) AS other_name, its.branch,
        CASE WHEN path <> ALL (its.dirty) THEN its.commits[1] END AS commit
    FROM edit_overlaps AS found
    CROSS JOIN LATERAL (
        SELECT name_key, session_name, project FROM named_trees
        WHERE account_id = found.account_id AND holder = found.holder AND live
            AND (is_written OR is_alone) OFFSET 0
    ) AS own
    LEFT JOIN LATERAL (
        SELECT session_name, holder FROM record_of(found.account_id, other)
        WHERE kind = 'claim' AND other <> own.name_key
            AND other IN (SELECT claimants_of(found.account_id, own.project, path))
        OFFSET 0
    ) AS claimant ON true
    LEFT JOIN LATERAL (
        SELECT session_name, branch, commits, dirty FROM named_trees
        WHERE account_id = found.account_id AND holder = coalesce(claimant.holder, other)
            AND (kind = 'claim' OR live AND (is_written_by_other OR is_alone)) OFFSET 0
    ) AS its ON true
    WHERE NOT is_over AND coalesce(its.session_name, claimant.session_name) IS NOT NULL;

-- Those that a session has yet to be told of, for some of the other names, as JSON.
CREATE OR REPLACE FUNCTION untold_overlaps(account bigint, its_holder text, most int) RETURNS text
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM edit_overlaps
        WHERE account_id = account AND holder = its_holder AND NOT (is_told OR is_over)
    ) THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT json_agg(grouped) FROM (
        -- One name at a time, so that those past the limit are never looked up.
        SELECT told.* FROM (
            SELECT kind, other, min(id) AS first FROM edit_overlaps
            WHERE account_id = account AND holder = its_holder AND NOT (is_told OR is_over)
            GROUP BY kind, other ORDER BY first
        ) AS untold, LATERAL (
            SELECT kind, other_name AS name, branch, bool_or(yields) AS yields,
                CASE WHEN every(commit IS NOT NULL) THEN min(commit) END AS commit,
                array_agg(path ORDER BY path) AS paths, array_agg(id ORDER BY id) AS ids
            FROM live_overlaps WHERE account_id = account AND holder = its_holder
                AND other = untold.other AND kind = untold.kind AND NOT is_told
            GROUP BY kind, other_name, branch
        ) AS told ORDER BY first LIMIT most
    ) AS grouped);
END
$$;
