package mcp

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	door "chela/internal/server"
)

// errSpent refuses a second start. A lent program runs in the project, outside the sandbox, and would load what a turn has since written there.
var errSpent = errors.New("it has stopped; the user can open the session again to start it")

func (s *server) startsOnce() bool { return s.lentTo != "" && s.config.Command != "" }

// Loan is servers for one conversation, by name. Nothing of them is stored.
type Loan map[string]Config

func (c *Client) loanRoute(api huma.API) {
	door.Register(api, huma.Operation{Method: http.MethodPost, Path: "/api/conversations/{id}/mcp", OperationID: "lend-mcp-servers", MaxBodyBytes: door.MaxBody, BodyReadTimeout: -1,
		Summary: "Lend a conversation MCP servers for as long as this request is kept open"}, func(ctx context.Context, in *struct {
		ID   string `path:"id"`
		Body Loan
	}) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(exchange huma.Context) {
			defer c.lend(in.ID, in.Body)()
			_, w := humago.Unwrap(exchange)
			_ = http.NewResponseController(w).Flush() // if it fails, ctx ends
			<-ctx.Done()
		}}, nil
	})
}

// lend starts the servers, and returns what takes them back.
func (c *Client) lend(conversation string, loan Loan) (recall func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []*server
	for _, name := range slices.Sorted(maps.Keys(loan)) {
		if s := c.newServer(name, loan[name], conversation); !c.closed {
			all = append(all, s)
			s.acquire() // and never released, so that it is never idle
			c.running.Go(func() { _, _ = s.test(s.life) })
		}
	}
	c.lent = append(c.lent, all...)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, s := range all {
			s.end()
		}
		c.lent = slices.DeleteFunc(c.lent, func(s *server) bool { return s.life.Err() != nil })
	}
}

// serversOf returns the servers of the settings, then those lent to a conversation. Of two with one name, the later is used.
func (c *Client) serversOf(conversation string) []*server {
	all := c.servers()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.lent {
		if s.lentTo == conversation {
			all = append(slices.DeleteFunc(all, func(other *server) bool { return other.prefix == s.prefix }), s)
		}
	}
	return all
}
