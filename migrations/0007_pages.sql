-- Names for connections, and what became of a device's code.
-- depends: 0003_presence

-- These had a cookie that browsers sent to every port of the host.
DELETE FROM sign_ins;

-- What the owner called the connection when allowing it. Null leaves it its client's name.
ALTER TABLE authorization_codes ADD COLUMN label text;
ALTER TABLE device_codes ADD COLUMN label text;
-- The connection that the code produced, so that the device page can tell, and Deny can end it.
ALTER TABLE device_codes ADD COLUMN connection_id text;

-- A revoked or lapsed connection's label, which its messages keep.
CREATE TABLE ended_connections (
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
    id text NOT NULL,
    label text NOT NULL,
    PRIMARY KEY (account_id, id)
);

CREATE FUNCTION keep_label() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Selects nothing when the connection goes with its account.
    INSERT INTO ended_connections SELECT id, OLD.id, OLD.label FROM accounts WHERE id = OLD.account_id
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;
CREATE TRIGGER keep_label AFTER DELETE ON connections FOR EACH ROW EXECUTE FUNCTION keep_label();
