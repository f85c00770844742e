-- +goose Up

-- An agent's connection to Odoo, for one person or room.
CREATE TABLE odoo (
    agent  TEXT NOT NULL,
    owner  TEXT NOT NULL,
    sealed TEXT NOT NULL,  -- the address, the user and the key, under the vault's key, in base64
    PRIMARY KEY (agent, owner)
);
