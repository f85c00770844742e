package server

import (
	"context"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

func (s *server) routes(api huma.API) {
	s.conversationRoutes(api)
	s.fileRoutes(api)
	s.peopleRoutes(api)
	s.statusRoutes(api)
	s.usageRoutes(api)
	s.guardRoutes(api)
	s.secretRoutes(api)
	s.auditRoutes(api)
	s.activityRoutes(api)
	for _, routes := range s.Routes {
		routes(api)
	}
}

func (s *server) emptyAPI() (huma.API, http.Handler) {
	config := huma.DefaultConfig("Chela", s.Version)
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil // its docs page loads from a CDN
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	mux := http.NewServeMux()
	api := humago.New(mux, config)
	api.UseMiddleware(s.gate)
	return api, mux
}

// whole describes every route, for /openapi.json.
func (s *server) whole() http.Handler {
	api, handler := s.emptyAPI()
	s.routes(api)
	describeOpenAI(api)
	return handler
}

// piecemeal serves the routes, and describes each when it is first called. All of them would take a command longer than its work.
func (s *server) piecemeal() http.Handler {
	later := &pieces{server: s}
	s.routes(later)
	return &later.mux
}

// pieces stands in for an API, to Register alone. Each route gets an API of its own, so none is changed while it serves.
type pieces struct {
	huma.API
	server *server
	mux    http.ServeMux
}

func onDemand(build func() http.Handler) http.HandlerFunc {
	built := sync.OnceValue(build)
	return func(w http.ResponseWriter, r *http.Request) { built().ServeHTTP(w, r) }
}

// Register adds an operation under /api/. Route does so for one that answers with JSON.
func Register[In, Out any](api huma.API, op huma.Operation, handler func(context.Context, *In) (*Out, error)) {
	later, ok := api.(*pieces)
	if !ok {
		huma.Register(api, op, handler)
		return
	}
	later.mux.Handle(op.Method+" "+op.Path, onDemand(func() http.Handler {
		own, served := later.server.emptyAPI()
		huma.Register(own, op, handler)
		return served
	}))
}

func described[T any](api huma.API, description, mediaType string) *huma.Response {
	content := &huma.MediaType{}
	if _, later := api.(*pieces); !later {
		content.Schema = api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
	}
	return &huma.Response{Description: description, Content: map[string]*huma.MediaType{mediaType: content}}
}

// schemaName keeps apart types of one name in different packages: llm.Message becomes LlmMessage.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, from := huma.DefaultSchemaNamer(t, hint), path.Base(t.PkgPath())
	if slices.Contains([]string{"llm", "tool", "sandbox", "guard", "secret", "people", "journal", "when", "crew"}, from) {
		return strings.ToUpper(from[:1]) + from[1:] + name
	}
	return name
}

// Route registers a JSON operation whose handler's errors get their status from their kind.
func Route[In, Out any](api huma.API, method, path, id, summary string, handler func(context.Context, *In) (Out, error)) {
	type response struct{ Body Out }
	Register(api, huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary, MaxBodyBytes: MaxBody, BodyReadTimeout: -1},
		func(ctx context.Context, in *In) (*response, error) {
			out, err := handler(ctx, in)
			if err != nil {
				return nil, answerFor(ctx, err)
			}
			return &response{out}, nil
		})
}
