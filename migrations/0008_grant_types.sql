-- What each OAuth client registered for.
-- depends: 0003_presence

-- Earlier clients' choices were not recorded, so they keep every grant.
ALTER TABLE clients ADD COLUMN grant_types text[] NOT NULL
    DEFAULT '{authorization_code,refresh_token,urn:ietf:params:oauth:grant-type:device_code}';
