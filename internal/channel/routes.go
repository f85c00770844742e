package channel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
)

const maxListed = 10

// ApproveRequest lets a stranger in.
type ApproveRequest struct {
	Role people.Role `json:"role,omitempty" enum:"guest,member,admin" doc:"The default is guest."`
}

// Health is how a channel is receiving.
type Health struct {
	// Connected says that the latest attempt to hear from the platform succeeded.
	Connected bool      `json:"connected"`
	LastPoll  time.Time `json:"last_poll,omitzero"`
	// LastError stays after the channel has recovered.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}

// State is the truth about a bot that is in the settings, or that replies are addressed to.
type State struct {
	Name string `json:"name"`
	// Platform is empty for a bot that is no longer in the settings.
	Platform string `json:"platform,omitempty"`
	Agent    string `json:"agent,omitempty"`
	Paused   bool   `json:"paused,omitempty"`
	Running  bool   `json:"running"`
	Health
	// Waiting and GivenUp count replies.
	Waiting int `json:"waiting"`
	GivenUp int `json:"given_up"`
	// Undelivered is the latest ten of them that met a problem.
	Undelivered []Letter `json:"undelivered"`
}

// Letter is a reply that has not reached its chat.
type Letter struct {
	ID      string    `json:"id"`
	To      Address   `json:"to"`
	Written time.Time `json:"written"`
	Problem string    `json:"problem"`
	GivenUp bool      `json:"given_up" doc:"It is a dead letter, and is kept until it is replayed"`
	Text    string    `json:"text"`
	key     letterID
}

// Routes adds pairing, the channels' state and the outbox to the API. They work without Run.
func (h *Hub) Routes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/pairings", "list-pairings", "List the strangers who ask to be let in",
		func(ctx context.Context, _ *struct{}) ([]Pairing, error) { return h.pairings(ctx) })
	server.Route(api, http.MethodPost, "/api/pairings/{code}", "approve-pairing", "Let a stranger in, and tell them",
		func(ctx context.Context, in *struct {
			Code string `path:"code"`
			Body *ApproveRequest
		}) (people.Person, error) {
			role := cmp.Or(in.Body, &ApproveRequest{}).Role
			if err := server.Outrank(ctx, role); err != nil {
				return people.Person{}, err
			}
			p, err := h.approve(in.Code, role)
			if err != nil {
				return p, err
			}
			return p, h.runner.Record(guard.Action{Kind: "person", By: server.By(ctx).ID, Detail: p.ID + " was let in with the role " + string(p.Role)})
		})
	server.Route(api, http.MethodDelete, "/api/pairings/{code}", "deny-pairing", "Refuse a stranger, who then gets no answer for a day",
		func(_ context.Context, in *struct {
			Code string `path:"code"`
		}) (server.Done, error) {
			return server.Done{}, h.deny(in.Code)
		})
	server.Route(api, http.MethodPost, "/api/people/{id}/link", "make-link-code", "Make a code that, sent to a bot after /link, makes that account this person's",
		func(ctx context.Context, in *struct {
			ID string `path:"id"`
		}) (string, error) {
			if _, err := people.Get(ctx, h.db, in.ID); err != nil {
				return "", fmt.Errorf("person %.40q: %w", in.ID, err)
			}
			return h.LinkCode(in.ID)
		})
	server.Route(api, http.MethodGet, "/api/channels", "list-channels", "Say how each channel receives and delivers",
		func(ctx context.Context, _ *struct{}) ([]State, error) { return h.States(ctx) })
	server.Route(api, http.MethodGet, "/api/outbox", "list-outbox", "List the replies that wait, and the dead letters, oldest first",
		func(ctx context.Context, _ *struct{}) ([]Letter, error) { return h.letters(ctx, `TRUE`) })
	server.Route(api, http.MethodPost, "/api/outbox/{id}/replay", "replay-outbox", "Send a dead letter again, and list what was replayed",
		func(ctx context.Context, in *struct {
			ID string `path:"id" doc:"A letter's ID, or all"`
		}) ([]Letter, error) {
			dead, err := h.letters(ctx, `failed_at IS NOT NULL`)
			if err != nil {
				return nil, err
			}
			if in.ID != "all" {
				if dead = slices.DeleteFunc(dead, func(l Letter) bool { return !strings.EqualFold(l.ID, in.ID) }); len(dead) == 0 {
					return nil, huma.Error404NotFound("there is no dead letter " + in.ID + "; `chela outbox` lists them")
				}
			}
			return dead, h.replay(ctx, dead)
		})
}

// letters lists the replies in the outbox that meet an SQL condition, oldest first.
func (h *Hub) letters(ctx context.Context, where string, args ...any) ([]Letter, error) {
	all, err := store.All(ctx, h.db, func(row store.Row) (l Letter, err error) {
		var at int64
		err = row.Scan(&l.key.source, &l.key.seq, &l.To.Channel, &l.To.Chat, &l.To.Thread, &at, &l.Problem, &l.GivenUp, &l.Text)
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", l.key.source, l.key.seq))
		l.ID, l.Written = hex.EncodeToString(sum[:4]), time.UnixMilli(at)
		return l, err
	}, `SELECT source, seq, channel, chat, thread, at, problem, failed_at IS NOT NULL, text FROM outbox WHERE remove = '' AND `+where+` ORDER BY at, seq`, args...)
	return append([]Letter{}, all...), err
}

// Delivery says in a few words what became of the letter for an event that was addressed to a chat.
func (h *Hub) Delivery(ctx context.Context, conversation string, seq int64) (string, error) {
	switch found, err := h.letters(ctx, `source = $1 AND seq = $2`, conversation, seq); {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "delivered", nil
	case found[0].GivenUp:
		return "dead letter " + found[0].ID + ": " + found[0].Problem, nil
	default:
		return strings.TrimSuffix("waiting: "+found[0].Problem, ": "), nil
	}
}

// States says how each channel receives and delivers.
func (h *Hub) States(ctx context.Context) ([]State, error) {
	replies, err := h.letters(ctx, `TRUE`)
	byName := map[string]State{}
	h.mu.Lock()
	for name, d := range h.doors {
		byName[name] = State{Running: true, Health: d.health}
	}
	h.mu.Unlock()
	for name, c := range h.Configured() {
		state, here := byName[name]
		if !here {
			state = h.stateElsewhere(ctx, name)
		}
		state.Platform, state.Agent, state.Paused = strings.ToLower(cmp.Or(c.Platform, name)), cmp.Or(c.Agent, agent.Default), c.Paused
		byName[name] = state
	}
	for _, reply := range slices.Backward(replies) {
		state := byName[reply.To.Channel]
		if reply.GivenUp {
			state.GivenUp++
		} else {
			state.Waiting++
		}
		if reply.Problem != "" && len(state.Undelivered) < maxListed {
			state.Undelivered = append(state.Undelivered, reply)
		}
		byName[reply.To.Channel] = state
	}
	states := []State{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		state := byName[name]
		state.Name, state.Undelivered = name, append([]Letter{}, state.Undelivered...)
		states = append(states, state)
	}
	return states, err
}
