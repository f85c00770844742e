-- +goose Up

-- What keeps one person signed in to one site, in one agent's browser.
CREATE TABLE logins (
    agent  TEXT NOT NULL,
    owner  TEXT NOT NULL,
    site   TEXT NOT NULL,  -- a registrable domain, or an IP address
    sealed TEXT NOT NULL,  -- its cookies and local storage, under the vault's key, in base64
    at     BIGINT NOT NULL,
    PRIMARY KEY (agent, owner, site)
);
