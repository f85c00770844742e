-- +goose Up
-- Work that a conversation has handed down. Each of its steps is a conversation of its own.
CREATE TABLE plans (
    id           TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    owner        TEXT NOT NULL,
    kind         TEXT NOT NULL,
    open         BIGINT NOT NULL, -- 1 until it has ended, been cleaned up and reported
    at           BIGINT NOT NULL,
    data         TEXT NOT NULL
);
CREATE INDEX plans_open ON plans (conversation) WHERE open = 1;
CREATE INDEX plans_recent ON plans (at);

-- One budget for a tree of conversations. A limit of 0 is none.
CREATE TABLE purses (
    id              TEXT PRIMARY KEY,
    max_nanodollars BIGINT NOT NULL,
    max_tokens      BIGINT NOT NULL,
    nanodollars     BIGINT NOT NULL,
    tokens          BIGINT NOT NULL
);

-- What is set aside in a purse for a request that is under way.
CREATE TABLE holds (
    holder            TEXT PRIMARY KEY,
    purse             TEXT NOT NULL,
    nanodollars       BIGINT NOT NULL,
    tokens            BIGINT NOT NULL,
    input_nanodollars BIGINT NOT NULL,
    input_tokens      BIGINT NOT NULL
);
