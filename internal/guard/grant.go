package guard

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"chela/internal/egress"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/store"
)

// A Scope is one thing that can be granted, as "kind:what".
type Scope string

// The kinds of scope.
const (
	hostScope    = "host"    // send anything to this host
	readScope    = "read"    // read under this path outside the workspace
	writeScope   = "write"   // read and write under it
	secretScope  = "secret"  // get this secret of the vault in a command's environment
	keyScope     = "key"     // read this key file
	rekeyScope   = "rekey"   // read and change it
	keysScope    = "keys"    // have commands open every key file in this workspace and in granted folders
	editScope    = "edit"    // change files of this workspace, in the mode that asks
	commandScope = "command" // run this parsed command in this workspace
	serviceScope = "service" // use a connected service: all of it, or NAME/ACTION
	onceScope    = "once"    // is never kept: it holds for the call that was approved
)

func scope(kind, what string) Scope { return Scope(kind + ":" + what) }

func (s Scope) split() (kind, what string) {
	kind, what, _ = strings.Cut(string(s), ":")
	return kind, what
}

func (s Scope) covers(other Scope) bool {
	kind, what := s.split()
	otherKind, otherWhat := other.split()
	switch {
	case kind == hostScope && otherKind == hostScope:
		return egress.Granted([]string{what}, otherWhat)
	case kind == writeScope && otherKind == writeScope, (kind == writeScope || kind == readScope) && otherKind == readScope:
		return within(otherWhat, what)
	case kind == serviceScope && otherKind == serviceScope && strings.HasPrefix(otherWhat, what+"/") && !strings.Contains(what, "/"):
		return true
	case kind == secretScope && otherKind == secretScope && strings.HasPrefix(otherWhat, what+pushesTo):
		return true
	case kind == rekeyScope && otherKind == keyScope:
		return what == otherWhat
	}
	return s == other
}

// InWords says what the scope allows.
func (s Scope) InWords() string {
	kind, what := s.split()
	if kind == commandScope && strings.HasPrefix(what, outsider) {
		return "this very command, outside the sandbox"
	} else if kind == commandScope {
		return "this very command in this workspace"
	}
	return map[string]string{hostScope: "sending anything to ", readScope: "reading ", writeScope: "changing ", secretScope: "any command's use of the secret ",
		keyScope: "reading ", rekeyScope: "changing ", keysScope: "any command's reading and changing of all key files in granted folders and in ", editScope: "changing any file in ",
		serviceScope: "using "}[kind] + what
}

// Lasting reports whether an approval of these scopes can be kept for later calls.
func Lasting(scopes []Scope) bool {
	return !slices.ContainsFunc(scopes, func(s Scope) bool { kind, _ := s.split(); return kind == onceScope })
}

// HowToGrant returns a clause that offers the command which would allow these scopes beforehand, if there is one.
func HowToGrant(scopes []Scope) string {
	var wants []string
	for _, s := range scopes {
		kind, what := s.split()
		prefix, nameable := map[string]string{hostScope: "", readScope: "", writeScope: "write:", secretScope: "$", serviceScope: "service:"}[kind]
		if !nameable {
			return ""
		}
		what, _, _ = strings.Cut(what, pushesTo)
		quoted, _ := syntax.Quote(prefix+what, syntax.LangBash) // it fails only on a NUL
		wants = append(wants, quoted)
	}
	return "; the user can allow it with `chela grant add " + strings.Join(wants, " ") + "`"
}

// Grant lets an agent do something for one person or room without asking.
type Grant struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	Owner string `json:"owner"`
	// Conversation is the one that it holds in, or empty for all.
	Conversation string    `json:"conversation,omitempty"`
	Scope        Scope     `json:"scope"`
	By           string    `json:"by"`
	At           time.Time `json:"at"`
}

// Store saves the grant as part of tx. The caller then calls GrantsChanged.
func (g *Grant) Store(tx *store.Tx) error {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", g.Agent, g.Owner, g.Conversation, g.Scope))
	g.ID, g.At = fmt.Sprintf("%x", sum[:8]), time.Now()
	_, err := tx.Exec(`INSERT INTO grants (id, agent, owner, conversation, scope, granted_by, at) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`,
		g.ID, g.Agent, g.Owner, g.Conversation, string(g.Scope), g.By, g.At.UnixMilli())
	return err
}

// EndGrants removes, as part of tx, those that were for one conversation. The caller then calls GrantsChanged.
func EndGrants(tx *store.Tx, conversation string) error {
	_, err := tx.Exec(`DELETE FROM grants WHERE conversation = $1`, conversation)
	return err
}

// GrantsChanged makes a stored change count from the next call on.
func (g *Guard) GrantsChanged() { g.grants.Forget() }

// Grants returns everyone's grants, oldest first.
func (g *Guard) Grants() ([]Grant, error) {
	return g.grants.Get(func() ([]Grant, error) {
		return store.All(context.Background(), g.DB, func(row store.Row) (grant Grant, err error) {
			var at int64
			err = row.Scan(&grant.ID, &grant.Agent, &grant.Owner, &grant.Conversation, &grant.Scope, &grant.By, &at)
			grant.At = time.UnixMilli(at)
			return grant, err
		}, `SELECT id, agent, owner, conversation, scope, granted_by, at FROM grants ORDER BY at, id`)
	})
}

// ErrScope refuses what cannot be granted.
var ErrScope = errors.New("that cannot be granted")

// Allow grants a host, a path or a secret by name, written as in tool.Effect's Wants, or "service:" and a service.
func (g *Guard) Allow(grant Grant, want string) (_ Grant, err error) {
	if name, found := strings.CutPrefix(want, serviceScope+":"); found && name != "" {
		grant.Scope = Scope(want)
	} else if grant.Scope, err = g.parseWant(want, ""); err != nil {
		return grant, fmt.Errorf("%w: %w", ErrScope, err)
	}
	if kind, _ := grant.Scope.split(); grant.Owner != people.OwnerID && (kind == readScope || kind == writeScope) {
		return grant, fmt.Errorf("%w: paths are for the owner's own conversations", ErrScope)
	}
	if kind, name := grant.Scope.split(); kind == secretScope {
		if entries, err := g.Vault.Of(grant.Agent, grant.Owner); !slices.ContainsFunc(entries, func(e secret.Entry) bool { return e.Name == name }) {
			return grant, errors.Join(err, fmt.Errorf("%w: there is no secret %.100q; add it with `chela secret set`", ErrScope, name))
		}
	}
	defer g.GrantsChanged()
	if err := g.DB.Write(grant.Store); err != nil {
		return grant, err
	}
	return grant, g.Record(Action{Kind: "grant", Agent: grant.Agent, By: grant.By, Detail: fmt.Sprintf("%s for %s", grant.Scope, grant.Owner)})
}

// Revoke removes the grant whose ID starts with id.
func (g *Guard) Revoke(id string, by people.Person) (Grant, error) {
	g.GrantsChanged()
	defer g.GrantsChanged()
	all, err := g.Grants()
	if err != nil {
		return Grant{}, err
	}
	found := slices.DeleteFunc(slices.Clone(all), func(grant Grant) bool {
		return len(id) < 4 || !by.Oversees(grant.Owner) || !strings.HasPrefix(grant.ID, strings.ToLower(id))
	})
	if len(found) != 1 {
		return Grant{}, fmt.Errorf("grant %.40q: %w", id, store.ErrNotFound)
	}
	if _, err := g.DB.Exec(`DELETE FROM grants WHERE id = $1`, found[0].ID); err != nil {
		return Grant{}, err
	}
	return found[0], g.Record(Action{Kind: "revoke", Agent: found[0].Agent, By: by.ID, Detail: fmt.Sprintf("%s for %s", found[0].Scope, found[0].Owner)})
}
