-- +goose Up

-- The event up to which a conversation's contents are erased.
ALTER TABLE conversations ADD COLUMN erased BIGINT NOT NULL DEFAULT 0;

-- People whose erasure has begun and not ended.
CREATE TABLE erasures (person TEXT PRIMARY KEY);
