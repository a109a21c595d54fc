-- Who may use an account.

CREATE OR REPLACE VIEW live_credentials AS
    SELECT account_id, id FROM connections
    UNION ALL
    SELECT account_id, hash FROM sign_ins WHERE expires_at > now();

CREATE OR REPLACE FUNCTION keep_label() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Selects nothing when the connection goes with its account.
    INSERT INTO ended_connections SELECT id, OLD.id, OLD.label FROM accounts WHERE id = OLD.account_id
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;
