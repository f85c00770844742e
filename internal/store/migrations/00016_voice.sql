-- +goose Up

-- Messages from chat apps that wait for a recording to be transcribed: their own, or an earlier one's in the chat.
CREATE TABLE arrivals (
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL,
    thread  TEXT NOT NULL,
    seq     BIGINT NOT NULL,
    key     TEXT NOT NULL,
    data    BYTEA NOT NULL,
    PRIMARY KEY (channel, chat, thread, seq)
);
