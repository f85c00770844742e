package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/llm"
	"chela/internal/llm/route"
	"chela/internal/sandbox"
)

// Overview is what a client needs to know before it starts.
type Overview struct {
	Version string `json:"version"`
	// Model is the default model's ID. If it is empty, Problem says why.
	Model   string         `json:"model"`
	Problem string         `json:"problem,omitempty"`
	Sandbox sandbox.Status `json:"sandbox"`
	// Models has an entry for each key of each model.
	Models []route.Health `json:"models,omitempty"`
}

func (s *server) statusRoutes(api huma.API) {
	Route(api, http.MethodGet, "/api/status", "get-status", "Say which model is in use, how its keys fare and whether commands are confined",
		func(ctx context.Context, _ *struct{}) (Overview, error) {
			overview := Overview{Version: s.Version, Sandbox: s.Runner.Guard.Sandbox()}
			if model, err := s.Runner.Models.Pick(ctx, llm.Need{}); err != nil {
				overview.Problem = err.Error()
			} else {
				overview.Model = model.ID()
			}
			if !Owns(ctx) {
				return Overview{Version: s.Version, Model: overview.Model}, nil
			} else if s.Health != nil {
				overview.Models = s.Health()
			}
			return overview, nil
		})
}
