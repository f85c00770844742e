-- +goose Up
-- The evidence on each turn. It holds no one's words: those stay in the journal.
CREATE TABLE learn_turns (
    conversation TEXT NOT NULL,
    seq          BIGINT NOT NULL, -- of its end
    agent        TEXT NOT NULL,
    owner        TEXT NOT NULL,
    at           BIGINT NOT NULL,
    experience   BIGINT NOT NULL,
    data         TEXT NOT NULL,
    PRIMARY KEY (conversation, seq)
);
CREATE INDEX learn_turns_recent ON learn_turns (agent, at);

-- Up to when an idle-time pass has looked at each audience's turns.
CREATE TABLE learn_passes (
    agent TEXT NOT NULL,
    owner TEXT NOT NULL,
    at    BIGINT NOT NULL,
    PRIMARY KEY (agent, owner)
);

CREATE TABLE learn_proposals (
    id    TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    owner TEXT NOT NULL,
    state TEXT NOT NULL,
    at    BIGINT NOT NULL,
    data  TEXT NOT NULL
);
