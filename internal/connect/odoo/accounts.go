package odoo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/store"
)

// Members stands in place of a person for every member, each in their own conversations.
const Members = "members"

// Connection is an agent's way into Odoo, for a person, a room or Members.
type Connection struct {
	server.Holder
	Login
	Version int    `json:"version"`
	Name    string `json:"name" doc:"The Odoo user whose rights the agent has"`
	Problem string `json:"problem,omitempty"`
	account account
}

// Connecting asks for a Connection.
type Connecting struct {
	server.Holder
	Login
}

// Connections are all that a store holds.
type Connections struct {
	Runner *conversation.Runner
	cache  store.Cache[[]Connection]
}

func slot(h server.Holder) secret.Slot {
	return secret.Slot{Agent: h.Agent, Owner: h.Owner, Name: "odoo"}
}

func (a account) held(h server.Holder) Connection {
	return Connection{Holder: h, Login: Login{URL: a.URL, Database: a.Database, User: a.User}, Version: a.Version, Name: a.Name, account: a}
}

// All returns them without their keys.
func (c *Connections) All() ([]Connection, error) {
	return c.cache.Get(func() ([]Connection, error) {
		return store.All(context.Background(), c.Runner.DB, func(row store.Row) (one Connection, err error) {
			var sealed string
			if err := row.Scan(&one.Agent, &one.Owner, &sealed); err != nil {
				return one, err
			}
			if data, locked := c.Runner.Guard.Vault.Unseal(slot(one.Holder), sealed); locked != nil || json.Unmarshal(data, &one.account) != nil {
				one.Problem = "the vault's key is missing or is another; restore it, or connect again"
			} else {
				one = one.account.held(one.Holder)
			}
			return one, nil
		}, `SELECT agent, owner, sealed FROM odoo ORDER BY agent, owner`)
	})
}

// Test signs in again, and says as whom.
func (c Connection) Test(ctx context.Context) (string, error) {
	if c.Problem != "" {
		return "", errors.New(c.Problem)
	}
	now, err := signIn(ctx, c.account.Login)
	if err == nil && now != c.account {
		err = errors.New("Odoo's version or the user's preferences have changed; connect again")
	}
	return fmt.Sprintf("Odoo %d at %s accepts %s", c.Version, c.URL, c.Name), err
}

// Offer gives a turn the tools if its agent, and each agent above it, has the same login for its audience.
func (c *Connections) Offer(turn guard.Turn) (offer conversation.Offer) {
	all, err := c.All()
	if err != nil {
		slog.Warn("the connections to Odoo cannot be read", "error", err)
	}
	if len(all) == 0 || !turn.Person.Role.AtLeast(people.Member) {
		return offer
	}
	find := func(agent string) (shared account) {
		for _, one := range all {
			if one.Agent == agent && one.Owner == turn.Audience {
				return one.account
			} else if one.Agent == agent && one.Owner == Members && !people.IsRoom(turn.Audience) { // a room may hold guests
				shared = one.account
			}
		}
		return shared
	}
	a := find(turn.Agent)
	if a.Key == "" || slices.ContainsFunc(turn.Chain(), func(agent string) bool { return find(agent).Login != a.Login }) {
		return offer
	}
	return conversation.Offer{Tools: a.tools(), Prompt: prompt}
}

func complete(h server.Holder) server.Holder {
	return server.Holder{Agent: cmp.Or(h.Agent, agent.Default), Owner: cmp.Or(h.Owner, people.OwnerID)}
}

func (c *Connections) connect(ctx context.Context, in *struct{ Body Connecting }) (made Connection, err error) {
	h := complete(in.Body.Holder)
	if !people.IsRoom(h.Owner) && h.Owner != Members && h.Owner != people.OwnerID {
		_, err = people.Get(ctx, c.Runner.DB, h.Owner)
	}
	if err := errors.Join(err, c.Runner.Agents.Check(h.Agent)); err != nil {
		return made, err
	}
	a, err := signIn(ctx, in.Body.Login)
	if err != nil {
		return made, conversation.Refuse("nothing was saved: %w", err)
	}
	data, _ := json.Marshal(a) // of plain values
	sealed, err := c.Runner.Guard.Vault.Seal(slot(h), data)
	if err != nil {
		return made, err
	}
	return a.held(h), c.change(h, "connected Odoo at "+a.URL, `INSERT INTO odoo (agent, owner, sealed) VALUES ($1, $2, $3) ON CONFLICT (agent, owner) DO UPDATE SET sealed = $3`, sealed)
}

func (c *Connections) change(h server.Holder, detail, query string, more ...any) error {
	defer c.cache.Forget()
	if n, err := c.Runner.DB.Exec(query, append([]any{h.Agent, h.Owner}, more...)...); err != nil || n == 0 {
		return cmp.Or(err, fmt.Errorf("a connection of %.60s to Odoo for %.60s: %w", h.Agent, h.Owner, store.ErrNotFound))
	}
	return c.Runner.Record(guard.Action{Kind: "secret", Agent: h.Agent, By: people.OwnerID, Detail: detail + " for " + h.Owner})
}

// Routes adds the connections to the API.
func (c *Connections) Routes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/odoo", "list-odoo", "List the agents' connections to Odoo",
		func(context.Context, *struct{}) ([]Connection, error) { return c.All() })
	server.Route(api, http.MethodPut, "/api/odoo", "connect-odoo", "Test a login to Odoo, and save it only if it works", c.connect)
	server.Route(api, http.MethodDelete, "/api/odoo", "disconnect-odoo", "Delete a connection to Odoo",
		func(_ context.Context, in *server.Holder) (server.Done, error) {
			return server.Done{}, c.change(complete(*in), "disconnected Odoo", `DELETE FROM odoo WHERE agent = $1 AND owner = $2`)
		})
}
