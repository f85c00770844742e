-- +goose Up

-- For the audit trail. It leaves out the kinds that every turn has, which journal.Search names in the same words.
CREATE INDEX events_rare ON events (kind, at) WHERE kind NOT IN ('message', 'start', 'prompt', 'recall', 'reply', 'call', 'result', 'end');

-- An audience's turns are picked from the index alone.
DROP INDEX learn_turns_recent;
CREATE INDEX learn_turns_recent ON learn_turns (agent, at, owner);

-- The sum over that audience's turns.
ALTER TABLE learn_passes ADD COLUMN experience BIGINT NOT NULL DEFAULT 0;
INSERT INTO learn_passes (agent, owner, at, experience) SELECT agent, owner, 0, SUM(experience) FROM learn_turns WHERE true GROUP BY agent, owner
    ON CONFLICT (agent, owner) DO UPDATE SET experience = excluded.experience;

-- The facts in the order in which they earn a place in the prompt. Keeper.candidates has the same expression.
CREATE INDEX memories_leading ON memories (shelf,
    (CASE WHEN pinned OR data LIKE '%"written"%' OR data LIKE '%"lesson"%' THEN -1 WHEN untrusted <> '' OR bucket IN ('other', '') THEN 5
    WHEN bucket = 'identity' THEN 0 WHEN bucket = 'preferences' THEN 1 WHEN bucket = 'values' THEN 2 WHEN bucket = 'rules' THEN 3 ELSE 4 END),
    confidence DESC, since DESC, id) WHERE kind = 'fact' AND NOT archived;
