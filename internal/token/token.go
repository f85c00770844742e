// Package token keeps the scoped tokens by which other programs come in at /mcp and /a2a.
package token

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/when"
)

const (
	defaultLife = "90d"
	defaultRate = 120
	platform    = "token"
)

var areas = []string{"memory", "wiki", "tasks", "jobs", "messaging", "agents", "metrics"}

// Token is what a caller may do. The owner's has no name.
type Token struct {
	Name    string    `json:"name"`
	Scopes  []string  `json:"scopes" doc:"Such as memory:read or tasks:write"`
	Rate    int       `json:"rate" doc:"The most requests in a minute"`
	Person  string    `json:"person,omitempty" doc:"The ID of the guest that it is to agents"`
	Expires time.Time `json:"expires"`
	Used    time.Time `json:"used,omitzero" doc:"To the minute"`
}

// Owners reports whether this is the owner's own token.
func (t Token) Owners() bool { return t.Name == "" }

// Allows reports whether the token has a scope, such as "wiki:read". Writing includes reading.
func (t Token) Allows(scope string) bool {
	area, _, _ := strings.Cut(scope, ":")
	return t.Owners() || slices.Contains(t.Scopes, scope) || slices.Contains(t.Scopes, area+":write")
}

// Order asks for a token.
type Order struct {
	Name    string   `json:"name"`
	Scopes  []string `json:"scopes" required:"false" doc:"memory, wiki, tasks, jobs, messaging or agents, each with :read (the default) or :write"`
	Expires string   `json:"expires,omitempty" doc:"A span such as 12h; 90d if absent"`
	Rate    int      `json:"rate,omitempty" minimum:"1" maximum:"1000000" doc:"The most requests in a minute; 120 if absent"`
}

// Made is a new token with its secret, which is kept nowhere.
type Made struct {
	Token
	Secret string `json:"secret"`
}

// Keeper holds a home's tokens.
type Keeper struct {
	Runner *conversation.Runner

	pace   people.Pace // by name
	mu     sync.Mutex
	active map[string]*usage // by name
}

// normalize gives each area once, in order, with the most that was asked for.
func normalize(asked []string) (scopes []string, err error) {
	levels := map[string]string{}
	for _, word := range strings.Fields(strings.ToLower(strings.Join(asked, " "))) {
		area, level, _ := strings.Cut(word, ":")
		if level = cmp.Or(level, "read"); !slices.Contains(areas, area) || level != "read" && level != "write" {
			return nil, conversation.Refuse("%.40q is no scope: name %s, alone to read or with :write", word, strings.Join(areas, ", "))
		}
		levels[area] = max(levels[area], level)
	}
	if levels["memory"] != "" { // its search finds the wiki's pages too
		levels["wiki"] = max(levels["wiki"], "read")
	}
	for _, area := range areas {
		if levels[area] != "" {
			scopes = append(scopes, area+":"+levels[area])
		}
	}
	if scopes == nil {
		return nil, conversation.Refuse("a token needs a scope, as in --scope memory,tasks:write; there are %s", strings.Join(areas, ", "))
	}
	return scopes, nil
}

func (k *Keeper) create(in Order) (made Made, err error) {
	name := strings.ToLower(strings.TrimSpace(in.Name))
	if strings.Trim(name, "-_") == "" || len(name) > 40 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return made, conversation.Refuse("a token's name has 1 to 40 letters, digits, - and _")
	}
	life, err := when.Duration(cmp.Or(in.Expires, defaultLife))
	if err != nil || life <= 0 {
		return made, conversation.Refuse("expires must be a span, such as 12h or 30d")
	}
	made = Made{Token{Name: name, Rate: cmp.Or(in.Rate, defaultRate), Expires: time.Now().Add(life).Truncate(time.Second)}, "chela_" + rand.Text()}
	if made.Scopes, err = normalize(in.Scopes); err != nil {
		return made, err
	}
	scopes := strings.Join(made.Scopes, " ")
	err = k.Runner.DB.Write(func(tx *store.Tx) error {
		if made.Allows("agents:write") {
			guest, err := people.Add(tx, name, people.Guest, people.Account{Platform: platform, ID: name + "-" + strings.ToLower(rand.Text()[:6])})
			if made.Person = guest.ID; err != nil {
				return err
			}
		}
		n, err := tx.Exec(`INSERT INTO tokens (name, hash, scopes, rate, person, expires_at) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
			name, secret.Digest(made.Secret), scopes, made.Rate, made.Person, made.Expires.UnixMilli())
		if err == nil && n == 0 {
			return conversation.Refuse("there is a token named %s already; revoke it, or choose another name", name)
		}
		return err
	})
	if err != nil {
		return made, err
	}
	return made, k.record(fmt.Sprintf("%s was made with %s, until %s", name, scopes, made.Expires.Format(time.RFC3339)))
}

func (k *Keeper) record(detail string) error {
	return k.Runner.Record(guard.Action{Kind: "token", By: people.OwnerID, Detail: detail})
}

const selectTokens = `SELECT name, scopes, rate, person, expires_at, used_at FROM tokens `

func scan(row store.Row) (t Token, err error) {
	var scopes string
	var expires, used int64
	err = row.Scan(&t.Name, &scopes, &t.Rate, &t.Person, &expires, &used)
	if t.Scopes, t.Expires = strings.Fields(scopes), time.UnixMilli(expires); used != 0 {
		t.Used = time.UnixMilli(used)
	}
	return t, err
}

func (k *Keeper) revoke(ctx context.Context, name string) (Token, error) {
	t, err := store.One(ctx, k.Runner.DB, scan, selectTokens+`WHERE name = $1`, store.Text(strings.ToLower(name)))
	if err != nil {
		return t, fmt.Errorf("token %.40q: %w", name, err)
	}
	k.mu.Lock()
	if _, err = k.Runner.DB.Exec(`DELETE FROM tokens WHERE name = $1`, t.Name); k.active[t.Name] != nil {
		k.active[t.Name].end()
		delete(k.active, t.Name)
		k.pace.Forget(t.Name)
	}
	k.mu.Unlock()
	if err != nil {
		return t, err
	}
	if err := people.Remove(k.Runner.DB, t.Person); err != nil && !errors.Is(err, store.ErrNotFound) {
		return t, err
	}
	return t, errors.Join(k.record(t.Name+" was revoked"), k.halt(ctx, t))
}

// halt stops the turns that a token has begun or queued, which would go on at the owner's cost.
func (k *Keeper) halt(ctx context.Context, t Token) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		id, err := store.One(ctx, k.Runner.DB, func(row store.Row) (id string, err error) { err = row.Scan(&id); return id, err },
			`SELECT id FROM conversations WHERE owner = $1 AND due IS NOT NULL LIMIT 1`, t.Person)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err == nil {
			_, err = k.Runner.Submit(ctx, id, conversation.Input{From: people.TheOwner(), Text: "/stop"})
		}
		if err != nil {
			return fmt.Errorf("the token is revoked, but its turns may go on: %w", err)
		}
		time.Sleep(10 * time.Millisecond) // for the turn to end, and the next to begin
	}
}

// Routes adds tokens to the API.
func (k *Keeper) Routes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/tokens", "list-tokens", "List the scoped tokens",
		func(ctx context.Context, _ *struct{}) ([]Token, error) {
			all, err := store.All(ctx, k.Runner.DB, scan, selectTokens+`ORDER BY name`)
			return append([]Token{}, all...), err
		})
	server.Route(api, http.MethodPost, "/api/tokens", "create-token", "Make a scoped token for /mcp and /a2a; its secret is shown only here",
		func(_ context.Context, in *struct{ Body Order }) (Made, error) { return k.create(in.Body) })
	server.Route(api, http.MethodDelete, "/api/tokens/{name}", "revoke-token", "End a token, and the requests that it has open",
		func(ctx context.Context, in *struct {
			Name string `path:"name"`
		}) (Token, error) {
			return k.revoke(ctx, in.Name)
		})
}
