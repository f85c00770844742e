package server

import (
	"context"
	"fmt"
	"mime"
	"net/http"
	"os"
	"path/filepath"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"chela/internal/journal"
	"chela/internal/textfile"
)

func (s *server) fileRoutes(api huma.API) {
	Register(api, huma.Operation{
		Method: http.MethodGet, Path: "/api/conversations/{id}/file", OperationID: "get-file", Summary: "Download a file of a conversation's workspace",
		Responses: map[string]*huma.Response{"200": {Description: "The file", Content: map[string]*huma.MediaType{"application/octet-stream": {}}}},
	}, func(ctx context.Context, in *struct {
		InConversation
		Path string `query:"path" required:"true"`
	}) (*huma.StreamResponse, error) {
		root, err := s.workspace(ctx, in.ID)
		if err != nil {
			return nil, answerFor(ctx, err)
		}
		defer root.Close()
		name := filepath.FromSlash(in.Path)
		if inside, err := filepath.Rel(root.Name(), name); err == nil && filepath.IsAbs(name) {
			name = inside
		}
		file, info, err := textfile.Open(root, name)
		if err != nil {
			return nil, huma.Error404NotFound(fmt.Sprintf("The workspace has no file %.200q.", in.Path))
		}
		return &huma.StreamResponse{Body: func(exchange huma.Context) {
			defer file.Close()
			r, w := humago.Unwrap(exchange)
			// A model may have written it, so no browser is to run it as one of this server's pages.
			w.Header().Set("Content-Type", "application/octet-stream")
			w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": info.Name()}))
			http.ServeContent(w, r, "", info.ModTime(), file)
		}}, nil
	})
}

func (s *server) workspace(ctx context.Context, id string) (*os.Root, error) {
	c, err := journal.Get(ctx, s.Runner.DB, id)
	if err != nil {
		return nil, fmt.Errorf("conversation %s: %w", id, err)
	}
	settings, err := s.Runner.Settings(ctx, id)
	if err != nil {
		return nil, err
	}
	place, err := s.Runner.Agents.Place(c.Agent, c.Owner, settings.Dir)
	if err != nil {
		return nil, err
	}
	return os.OpenRoot(place.Dir)
}
