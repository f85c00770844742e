// Package server is the HTTP door: the API that every client uses, its event stream,
// and an endpoint in the style of OpenAI's.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/llm/route"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/store"
)

// MaxBody is the largest request accepted, in bytes.
const MaxBody = 10 << 20

// DefaultListen is on loopback: other machines cannot connect.
const DefaultListen = "127.0.0.1:7428"

// Config is the [server] table.
type Config struct {
	Listen string `toml:"listen"`
	// Hosts are the names, besides localhost and IP addresses, by which the server may be called.
	Hosts []string `toml:"hosts"`
}

// Check names the key that is wrong, if any.
func (c Config) Check() (key string, err error) {
	_, port, err := net.SplitHostPort(c.Listen)
	if _, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil {
		return "listen", fmt.Errorf("must be an address and a port, such as %q", DefaultListen)
	}
	for _, host := range c.Hosts {
		if host == "" || strings.ContainsAny(host, ":/*") {
			return "hosts", errors.New(`must list bare names, such as "chela.example.org"`)
		}
	}
	return "", nil
}

// Options is what the server serves.
type Options struct {
	Runner  *conversation.Runner
	Version string
	Ledger  *cost.Ledger
	// Health lists the state of the models' keys and servers.
	Health func() []route.Health
	// Undoable finds the owner's conversation that changed files last, in dir if that is set.
	Undoable func(ctx context.Context, dir string) (string, error)
	// Webhook serves /webhook/{agent}, and checks its own callers.
	Webhook http.HandlerFunc
	// Doors are handlers by their patterns, which check their own callers.
	Doors map[string]http.Handler
	// HasBot reports whether a chat app leads to an agent.
	HasBot func(agent string) bool
	// Routes are those that other packages own.
	Routes []func(huma.API)
}

type server struct{ Options }

// New returns the API, in which a request is the owner's unless As has made it someone else's. See Protect.
func New(options Options) http.Handler {
	s := &server{options}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	mux.HandleFunc("POST /v1/chat/completions", s.asSomeone(s.complete))
	mux.HandleFunc("GET /v1/models", s.models)
	mux.HandleFunc("GET /v1/models/{agent}", s.models)
	if s.Webhook != nil {
		mux.Handle("POST /webhook/{agent}", s.Webhook)
	}
	for pattern, door := range s.Doors {
		mux.Handle(pattern, door)
	}
	mux.Handle("/", onDemand(s.whole))
	mux.Handle("/api/", onDemand(s.piecemeal))
	return http.MaxBytesHandler(mux, MaxBody)
}

// answerFor tells only the owner the words of an unforeseen error, which may name this machine's paths or quote a provider.
func answerFor(ctx context.Context, err error) error {
	status := statusOf(err)
	if status != http.StatusInternalServerError || Owns(ctx) || errors.As(err, new(cost.Exceeded)) {
		return huma.NewError(status, err.Error())
	} else if ctx.Err() == nil {
		slog.Warn("a request failed", "person", By(ctx).ID, "error", err)
	}
	return huma.NewError(status, "That failed. The owner finds the cause in the log.")
}

func statusOf(err error) int {
	if known, ok := errors.AsType[huma.StatusError](err); ok {
		return known.GetStatus()
	}
	_, refused := errors.AsType[conversation.InputError](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, store.ErrNotFound), errors.Is(err, agent.ErrUnknown):
		return http.StatusNotFound
	case errors.As(err, new(conversation.TooFast)):
		return http.StatusTooManyRequests
	case refused, errors.As(err, new(people.Invalid)), errors.Is(err, guard.ErrScope), errors.Is(err, secret.ErrInvalid):
		return http.StatusBadRequest
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, journal.ErrDuplicate):
		return http.StatusConflict
	case errors.Is(err, conversation.ErrClosing), errors.Is(err, store.ErrAway):
		return http.StatusServiceUnavailable
	case errors.Is(err, store.ErrFull):
		return http.StatusInsufficientStorage
	}
	return http.StatusInternalServerError
}
