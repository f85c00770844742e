// Package wiki keeps documents as they came, and linked pages about them. The files are the truth, and the
// memory is their index. A model only ever adds to what a person has written.
package wiki

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"chela/internal/conversation"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
)

const (
	maxPage = 4 << 20
	// standingTokens is the most that one wiki adds to the prompt.
	standingTokens = 1000
	// A model's page starts with modelTrust, and a person's edit gives personTrust.
	modelTrust, personTrust = 0.6, 0.9
)

// Config is the [wiki] table.
type Config struct {
	// SharedWriters are the agents that may write the shared wiki when an admin asks.
	SharedWriters []string `toml:"shared_writers"`
}

// Wiki is the wikis of one home. It does nothing until it is used.
type Wiki struct {
	Runner *conversation.Runner
	Store  *memory.Store
	Config func() Config
	// Changed is called after any change to a page.
	Changed func()

	seen sync.Map // of a folder to a sighting
}

// space is one wiki: an agent's for one audience, or the shared one.
type space struct {
	*Wiki
	memory.Scope
	dir string
}

func (w *Wiki) space(scope memory.Scope, shared bool) space {
	switch folder := w.Runner.Agents.Folder(scope.Agent); {
	case shared || scope.Audience == memory.Shared:
		return space{w, memory.Scope{Audience: memory.Shared}, filepath.Join(w.Runner.Agents.Home, "wiki")}
	case scope.Audience == people.OwnerID:
		return space{w, scope, filepath.Join(folder, "wiki")}
	default:
		return space{w, scope, filepath.Join(folder, "wikis", url.QueryEscape(scope.Audience))}
	}
}

func (w *Wiki) both(scope memory.Scope) []space {
	return []space{w.space(scope, false), w.space(scope, true)}
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))[:10]
}

func (s space) id(kind, name string) string { return kind + digest(s.Agent, s.Audience, name) }

// list leaves out the shared entries that the scope also sees.
func (s space) list(ctx context.Context, kind memory.Kind, thread string) ([]memory.Entry, error) {
	all, err := s.Store.List(ctx, s.Scope, memory.Filter{Kinds: []memory.Kind{kind}, Thread: thread, Past: true})
	return slices.DeleteFunc(all, func(e memory.Entry) bool { return e.Owner != s.Audience }), err
}

func (s space) index(gone []string, entries ...memory.Entry) error {
	if len(gone)+len(entries) == 0 {
		return nil
	}
	defer s.Changed()
	s.seen.Delete(s.dir)
	return s.put(gone, entries...)
}

// Imported says that pages may have been stored with no files.
func (w *Wiki) Imported() { w.seen.Clear(); w.Changed() }

// put is index, for what shows in no prompt.
func (s space) put(gone []string, entries ...memory.Entry) error {
	return s.Runner.DB.Write(func(tx *store.Tx) error {
		if err := s.Store.Delete(tx, s.Audience, gone...); err != nil {
			return err
		}
		return s.Store.Put(tx, entries...)
	})
}
