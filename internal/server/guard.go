package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
)

// AnswerRequest decides a request for approval.
type AnswerRequest struct {
	Allow bool              `json:"allow"`
	For   conversation.Term `json:"for,omitempty" enum:"once,conversation,always"`
}

// GrantRequest grants something by name.
type GrantRequest struct {
	Holder
	Want string `json:"want" doc:"A host, an absolute path to read, write: and such a path, or $ and a secret's name"`
}

// SecretRequest stores a secret.
type SecretRequest struct {
	Holder
	Value string `json:"value"`
}

// Undoable names the conversation whose changes a bare undo restores.
type Undoable struct {
	Conversation string `json:"conversation"`
}

// check fills in the defaults, and refuses an agent or a person that does not exist.
func (s *server) check(ctx context.Context, h *Holder) error {
	h.Agent, h.Owner = cmp.Or(h.Agent, agent.Default), cmp.Or(h.Owner, people.OwnerID)
	var err error
	if !people.IsRoom(h.Owner) {
		_, err = s.person(ctx, h.Owner)
	}
	return errors.Join(err, s.Runner.Agents.Check(h.Agent))
}

// note adds a change that succeeded to the audit trail.
func (s *server) note(ctx context.Context, failed error, kind, agent, detail string) (Done, error) {
	if failed != nil {
		return Done{}, failed
	}
	return Done{}, s.Runner.Record(guard.Action{Kind: kind, Agent: agent, By: By(ctx).ID, Detail: detail})
}

// only leaves all as it is, since that may be a cache's.
func only[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, all...), func(each T) bool { return !keep(each) })
}

// untitled keeps from an admin what another's conversation is about.
func untitled(ctx context.Context, p conversation.Pending) conversation.Pending {
	if !Owns(ctx) && p.Conversation.Owner != By(ctx).ID {
		p.Conversation.Title, p.Conversation.Name = "", ""
	}
	return p
}

func (s *server) guardRoutes(api huma.API) {
	r, g := s.Runner, s.Runner.Guard
	Route(api, http.MethodGet, "/api/approvals", "list-approvals", "List the requests that wait for approval",
		func(ctx context.Context, _ *struct{}) ([]conversation.Pending, error) {
			all, err := r.Approvals(ctx)
			for i, p := range all {
				all[i] = untitled(ctx, p)
			}
			return only(all, func(p conversation.Pending) bool { return By(ctx).Oversees(p.Conversation.Owner) }), err
		})
	Route(api, http.MethodPost, "/api/approvals/{code}", "answer-approval", "Allow or deny a request; its turn then goes on",
		func(ctx context.Context, in *struct {
			Code string `path:"code"`
			Body AnswerRequest
		}) (conversation.Pending, error) {
			p, err := r.Answer(ctx, By(ctx), in.Code, in.Body.Allow, in.Body.For)
			return untitled(ctx, p), err
		})

	Route(api, http.MethodGet, "/api/grants", "list-grants", "List what agents may do without asking",
		func(ctx context.Context, _ *struct{}) ([]guard.Grant, error) {
			all, err := g.Grants()
			return only(all, func(g guard.Grant) bool { return By(ctx).Oversees(g.Owner) }), err
		})
	Route(api, http.MethodPost, "/api/grants", "add-grant", "Grant a host, a path or a secret by name",
		func(ctx context.Context, in *struct{ Body GrantRequest }) (guard.Grant, error) {
			if err := s.check(ctx, &in.Body.Holder); err != nil {
				return guard.Grant{}, err
			}
			return g.Allow(guard.Grant{Agent: in.Body.Agent, Owner: in.Body.Owner, By: people.OwnerID}, in.Body.Want)
		})
	Route(api, http.MethodDelete, "/api/grants/{id}", "revoke-grant", "Revoke a grant",
		func(ctx context.Context, in *struct {
			ID string `path:"id"`
		}) (guard.Grant, error) {
			return g.Revoke(in.ID, By(ctx))
		})

	Route(api, http.MethodGet, "/api/threats", "list-threats", "Give the threat level of each agent that has had blocks",
		func(context.Context, *struct{}) ([]guard.Threat, error) { return g.Threats() })
	Route(api, http.MethodDelete, "/api/threats/{agent}", "reset-threat", "Set an agent's threat level back to green",
		func(ctx context.Context, in *struct {
			Agent string `path:"agent"`
		}) (Done, error) {
			if err := r.Agents.Check(in.Agent); err != nil {
				return Done{}, err
			}
			return Done{}, g.Calm(in.Agent, By(ctx).ID)
		})

	Route(api, http.MethodGet, "/api/undo", "find-undoable", "Find the owner's conversation that changed files last; send it /undo",
		func(ctx context.Context, in *struct {
			Dir string `query:"dir" doc:"Only changes in this workspace"`
		}) (Undoable, error) {
			id, err := s.Undoable(ctx, in.Dir)
			return Undoable{id}, err
		})
}

// maxSecrets is for each person but the owner, since everyone's turns read the whole vault.
const maxSecrets = 100

func (s *server) secretRoutes(api huma.API) {
	vault := s.Runner.Guard.Vault
	Route(api, http.MethodGet, "/api/secrets", "list-secrets", "List the secrets' names; no route gives a value",
		func(ctx context.Context, _ *struct{}) ([]secret.Entry, error) {
			all, err := vault.All()
			return only(all, func(e secret.Entry) bool { return Owns(ctx) || e.Owner == By(ctx).ID }), err
		})
	Route(api, http.MethodPut, "/api/secrets/{name}", "set-secret", "Store or replace a secret",
		func(ctx context.Context, in *struct {
			Name string `path:"name"`
			Body SecretRequest
		}) (Done, error) {
			h := in.Body.Holder
			all, _ := vault.All() // Set says what is wrong with the vault
			if err := s.check(ctx, &h); err != nil {
				return Done{}, err
			} else if others := only(all, func(e secret.Entry) bool { return e.Owner == h.Owner && (e.Name != in.Name || e.Agent != h.Agent) }); !Owns(ctx) && len(others) >= maxSecrets {
				return Done{}, conversation.Refuse("you have %d secrets already; remove one first", maxSecrets)
			}
			return s.note(ctx, vault.Set(secret.Slot{Agent: h.Agent, Owner: h.Owner, Name: in.Name}, in.Body.Value), "secret", h.Agent, "set "+in.Name+" for "+h.Owner)
		})
	Route(api, http.MethodDelete, "/api/secrets/{name}", "remove-secret", "Delete a secret",
		func(ctx context.Context, in *struct {
			Name string `path:"name"`
			Holder
		}) (Done, error) {
			slot := secret.Slot{Agent: cmp.Or(in.Agent, agent.Default), Owner: cmp.Or(in.Owner, people.OwnerID), Name: in.Name}
			return s.note(ctx, vault.Remove(slot), "secret", slot.Agent, "removed "+in.Name+" for "+slot.Owner)
		})
}
