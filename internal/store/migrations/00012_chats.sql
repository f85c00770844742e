-- +goose Up

-- What a letter holds besides text, as JSON: buttons, a file's name, a reaction or a sticker. data is the file.
ALTER TABLE outbox ADD COLUMN extra TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN data BYTEA;

-- What a bot must remember across a restart, such as its place in a stream.
CREATE TABLE channel_notes (
    channel TEXT NOT NULL,
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    at      BIGINT NOT NULL,
    PRIMARY KEY (channel, key)
);

-- Codes that make a stranger's account one of a known person's.
CREATE TABLE link_codes (
    code       TEXT PRIMARY KEY,
    person     TEXT NOT NULL REFERENCES people (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);
