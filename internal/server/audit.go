package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"chela/internal/conversation"
	"chela/internal/journal"
)

// Verification is the state of all the chains.
type Verification struct {
	Conversations int      `json:"conversations"`
	Events        int64    `json:"events"`
	Problems      []string `json:"problems"`
	// Fingerprint covers every chain's head. Kept elsewhere, it shows a store that was rewritten whole.
	Fingerprint string `json:"fingerprint"`
}

func (s *server) auditRoutes(api huma.API) {
	db := s.Runner.DB
	Route(api, http.MethodGet, "/api/audit", "search-events", "Search the events of all conversations, the latest first",
		func(ctx context.Context, in *struct {
			journal.Filter
			Limit int `query:"limit" default:"50" minimum:"1" maximum:"10000"`
		}) ([]journal.Entry, error) {
			return journal.Search(ctx, db, in.Filter, in.Limit)
		})
	Route(api, http.MethodGet, "/api/audit/verify", "verify-journal", "Check every conversation's chain",
		func(ctx context.Context, _ *struct{}) (Verification, error) {
			all, err := journal.Changed(ctx, db, time.Time{})
			v, heads := Verification{Conversations: len(all), Problems: []string{}}, sha256.New()
			for _, c := range all {
				if broken := journal.Verify(ctx, db, c); broken != nil {
					v.Problems = append(v.Problems, fmt.Sprintf("conversation %s (%s): %s", c.Name, c.ID, broken))
				}
				v.Events += c.Head
				heads.Write(c.Hash)
			}
			v.Fingerprint = fmt.Sprintf("%x", heads.Sum(nil))
			return v, err
		})
	Route(api, http.MethodGet, "/api/conversations/{id}/requests/{seq}", "replay-request", "Rebuild the request to which an event is the model's reply",
		func(ctx context.Context, in *struct {
			InConversation
			Seq int64 `path:"seq" minimum:"1"`
		}) (conversation.Seen, error) {
			return s.Runner.Replay(ctx, in.ID, in.Seq)
		})
	Register(api, huma.Operation{
		Method: http.MethodGet, Path: "/api/audit/export", OperationID: "export-events", Summary: "Export events as JSON Lines, or follow new ones",
		Responses: map[string]*huma.Response{"200": described[journal.Entry](api, "One event a line", "application/jsonl")},
	}, func(ctx context.Context, in *struct {
		journal.Filter
		Follow bool `query:"follow" doc:"Send only the events from now on, until the client leaves"`
	}) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(exchange huma.Context) {
			_, w := humago.Unwrap(exchange)
			w.Header().Set("Content-Type", "application/jsonl")
			if err := s.export(ctx, w, in.Filter, in.Follow); err != nil {
				if ctx.Err() == nil {
					slog.Error("an export broke off", "error", err)
				}
				panic(http.ErrAbortHandler) // so that no client takes a part for the whole
			}
		}}, nil
	})
}

func (s *server) export(ctx context.Context, w http.ResponseWriter, filter journal.Filter, follow bool) error {
	encoder, control := json.NewEncoder(w), http.NewResponseController(w)
	encoder.SetEscapeHTML(false) // a payload keeps its bytes, and so its digest
	if follow {
		return journal.Follow(ctx, s.Runner.DB, filter, func() { _ = control.Flush() }, func(e journal.Entry) error {
			return errors.Join(encoder.Encode(e), control.Flush())
		})
	}
	all, err := journal.Changed(ctx, s.Runner.DB, filter.Since)
	for i := 0; i < len(all) && err == nil; i++ {
		err = journal.Each(ctx, s.Runner.DB, filter, all[i], 0, func(e journal.Entry) error { return encoder.Encode(e) })
	}
	return err
}
