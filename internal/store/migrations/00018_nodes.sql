-- These tables describe running processes, and are used only on PostgreSQL. A copy of a store needs none of their rows.

-- +goose Up
CREATE TABLE nodes (
    id       TEXT PRIMARY KEY,   -- of one run of a daemon
    place    TEXT NOT NULL,      -- the same for the daemon that follows it under its lock
    name     TEXT NOT NULL,
    version  TEXT NOT NULL,
    draining BIGINT NOT NULL,
    seen_at  BIGINT NOT NULL     -- by the server's clock
);

-- Work that belongs to one node at a time, for as long as that node is seen.
CREATE TABLE node_holds (
    name TEXT PRIMARY KEY,
    node TEXT NOT NULL
);

-- Each process's last commit, by which it learns the outcome of one whose answer was lost.
CREATE TABLE writers (
    id     TEXT PRIMARY KEY,
    serial BIGINT NOT NULL,
    at     BIGINT NOT NULL
);
