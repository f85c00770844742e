-- +goose Up
CREATE TABLE passwords (
    person TEXT PRIMARY KEY REFERENCES people (id) ON DELETE CASCADE,
    login  TEXT NOT NULL UNIQUE,
    hash   TEXT NOT NULL -- Argon2id, in the PHC string format
);

-- 1 for an account that came from the directory, and goes when it leaves there.
ALTER TABLE accounts ADD COLUMN listed BIGINT NOT NULL DEFAULT 0;
CREATE INDEX accounts_person ON accounts (person);
