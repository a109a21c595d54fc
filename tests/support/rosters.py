"""Many names that are gone, written straight into the tables."""


async def add_names(db, account, names, claims):
    """Each had a hook, in one of twenty projects. The first `claims` of them hold a claim."""
    await db.execute(
        """
        WITH names AS (
            SELECT n, 'old-' || n AS name, now() - make_interval(hours => 2, mins => n) AS seen
            FROM generate_series(1, $2) AS n
        ), used AS (
            INSERT INTO presence
            SELECT $1, name, (SELECT min(id) FROM connections WHERE account_id = $1), name, seen
            FROM names
        ), hooked AS (
            INSERT INTO hooked_sessions (
                account_id, holder, name_key, session_name, machine, home, folder, project, client,
                host, state, since, began_after, touched_at
            ) SELECT $1, name, name, name, 'laptop', '/home/' || name, '/home/' || name,
                'acme/' || n % 20, 'codex', 'laptop', 'ended', seen, 0, seen FROM names
        ), given AS (
            INSERT INTO known_names (
                account_id, name_key, session_name, touched_at, is_used, holder, project,
                appeared_after
            ) SELECT $1, name, name, seen, true, name, 'acme/' || n % 20, 0 FROM names
        )
        INSERT INTO claims
        SELECT $1, 'src/' || n, '', name, name, 'a note', now() + interval '1 day'
        FROM names WHERE n <= $3
        """,
        account.id,
        names,
        claims,
    )
