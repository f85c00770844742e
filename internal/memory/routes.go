package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
)

// API is the memory as people reach it over HTTP.
type API struct {
	*Store
	DefaultAgent string
	CheckAgent   func(name string) error
	// Sync, if set, brings a scope up to date before it is read.
	Sync func(context.Context, Scope) error
	// Imported, if set, hears of stored entries.
	Imported func()
}

// Imported is the Source of a page until its wiki has given it a file.
const Imported = "import"

// SearchRequest is a search in the scope of a person and an agent.
type SearchRequest struct {
	server.Holder
	Query string    `json:"query"`
	Limit int       `json:"limit,omitempty" minimum:"1" maximum:"1000"`
	Kinds []Kind    `json:"kinds,omitempty" enum:"fact,note,turn,options,page,source"`
	At    time.Time `json:"at,omitzero" required:"false" doc:"Find what was valid then"`
	Past  bool      `json:"past,omitempty" doc:"Also find what is superseded or archived"`
}

// SearchResult is a query with its hits, the best first.
type SearchResult struct {
	Query string `json:"query"`
	Hits  []Hit  `json:"hits"`
}

// ImportRequest is entries to store together or not at all.
type ImportRequest struct {
	Entries []Entry `json:"entries" maxItems:"1000"`
	Check   bool    `json:"check,omitempty" doc:"Store nothing, and only say whether they would be refused"`
	Replace bool    `json:"replace,omitempty" doc:"Replace entries whose IDs are taken"`
}

// ImportResult counts what was stored, or says why nothing was.
type ImportResult struct {
	Stored  int    `json:"stored"`
	Known   int    `json:"known" doc:"Those that were there already"`
	Problem string `json:"problem,omitempty"`
	Index   int    `json:"index,omitempty" doc:"Which entry has the problem"`
}

// ExportPage is a part of all that a scope sees.
type ExportPage struct {
	Entries []Entry `json:"entries"`
	Next    int64   `json:"next,omitempty" doc:"The value of after for the next page, if there may be one"`
}

// Scope fills in the defaults, and refuses an agent or a person that does not exist.
func (a API) Scope(ctx context.Context, h server.Holder) (Scope, error) {
	scope := Scope{cmp.Or(h.Agent, a.DefaultAgent), cmp.Or(h.Owner, people.OwnerID)}
	if scope.Audience != Shared && scope.Audience != people.OwnerID && !people.IsRoom(scope.Audience) {
		if _, err := people.Get(ctx, a.db, scope.Audience); err != nil {
			return Scope{}, fmt.Errorf("person %.40q: %w", scope.Audience, err)
		}
	}
	if err := a.CheckAgent(scope.Agent); err != nil || a.Sync == nil {
		return scope, err
	}
	return scope, a.Sync(ctx, scope)
}

// Routes adds the memory to the API.
func (a API) Routes(api huma.API) {
	server.Route(api, http.MethodPost, "/api/memory/search", "search-memory", "Search facts, notes, pages and past conversations",
		func(ctx context.Context, in *struct{ Body SearchRequest }) (out SearchResult, err error) {
			q := in.Body
			scope, err := a.Scope(ctx, q.Holder)
			if out.Query = q.Query; err == nil {
				out.Hits, err = a.Search(ctx, scope, Query{Text: q.Query, Limit: q.Limit, Kinds: q.Kinds, At: q.At, Past: q.Past})
			}
			return out, err
		})
	server.Route(api, http.MethodGet, "/api/memory", "list-memory", "List memories by kind, the latest of each first",
		func(ctx context.Context, in *struct {
			server.Holder
			Kinds  []Kind `query:"kinds" enum:"fact,note,turn,options,page,source"`
			Bucket string `query:"bucket"`
			Thread string `query:"thread"`
			Past   bool   `query:"past" doc:"Also list what is superseded or archived"`
			Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"10000"`
			Offset int    `query:"offset" minimum:"0"`
		}) ([]Entry, error) {
			scope, err := a.Scope(ctx, in.Holder)
			if err != nil {
				return nil, err
			}
			return a.List(ctx, scope, Filter{Kinds: in.Kinds, Bucket: in.Bucket, Thread: in.Thread, Past: in.Past, Newest: true, Limit: in.Limit, Offset: in.Offset})
		})
	server.Route(api, http.MethodGet, "/api/memory/unreviewed", "list-unreviewed", "List the latest 200 facts and notes that wait for approval: for the owner, everyone's",
		func(ctx context.Context, _ *struct{}) ([]Entry, error) {
			// The cross join has SQLite start from the shelves, and so read no turns.
			return store.All(ctx, a.db, scanEntry, `SELECT `+columns+` FROM (SELECT id * 4294967296 AS low, slots FROM memory_shelves WHERE kind IN ('fact', 'note') AND $3 IN (owner, 'owner')) AS s
				CROSS JOIN memories WHERE seq BETWEEN low AND low + slots AND untrusted <> '' AND NOT archived AND (until = $1 OR until > $2)
				ORDER BY since DESC LIMIT 200`, int64(never), time.Now().UnixMicro(), server.By(ctx).ID)
		})
	server.Route(api, http.MethodGet, "/api/memory/export", "export-memory", "Read every memory that a person and an agent see, a page at a time",
		func(ctx context.Context, in *struct {
			server.Holder
			After int64 `query:"after"`
		}) (ExportPage, error) {
			scope, err := a.Scope(ctx, in.Holder)
			if err != nil {
				return ExportPage{}, err
			}
			return a.export(ctx, scope, in.After)
		})
	server.Route(api, http.MethodPost, "/api/memory/import", "import-memory", "Store memories, all or none",
		func(ctx context.Context, in *struct{ Body ImportRequest }) (ImportResult, error) {
			return a.receive(ctx, in.Body)
		})
}

func (s *Store) export(ctx context.Context, scope Scope, after int64) (page ExportPage, err error) {
	shelves, err := s.shelves(ctx, scope, nil)
	var rows []row
	for i := 0; i < len(shelves) && len(rows) == 0 && err == nil; i++ {
		first := shelves[i].id << slotBits
		rows, err = store.All(ctx, s.db, scanRow, `SELECT `+columns+` FROM memories WHERE seq BETWEEN $1 AND $2 ORDER BY seq LIMIT 500`, max(first, after+1), first+shelves[i].slots)
	}
	page.Entries = make([]Entry, len(rows))
	for i, r := range rows {
		page.Entries[i], page.Next = r.Entry, r.seq
	}
	return page, err
}

func (a API) receive(ctx context.Context, in ImportRequest) (out ImportResult, err error) {
	a.Sync = nil // nothing is read
	var fresh []Entry
	checked := map[server.Holder]bool{}
	for i, e := range in.Entries {
		e.Owner = cmp.Or(e.Owner, people.OwnerID)
		refused := e.complete()
		if e.Kind == Page {
			e.Source = Imported
		}
		if h := (server.Holder{Agent: e.Agent, Owner: e.Owner}); refused == nil && !checked[h] {
			if _, refused = a.Scope(ctx, h); refused != nil {
				refused = fmt.Errorf("%w; name another with --person or --agent", refused)
			}
			checked[h] = true
		}
		// Without the request's context, which would cost each of these a goroutine.
		text, err := store.One(context.Background(), a.db, store.Value[string], `SELECT text FROM memories WHERE owner = $1 AND id = $2`, e.Owner, store.Text(e.ID))
		switch {
		case refused != nil:
			return ImportResult{Problem: refused.Error(), Index: i}, nil //nolint:nilerr // the answer says which entry
		case errors.Is(err, store.ErrNotFound), err == nil && in.Replace:
			fresh = append(fresh, e)
		case err != nil:
			return out, err
		case text != store.Text(e.Text):
			return ImportResult{Problem: fmt.Sprintf("the id %.60q belongs to another memory; give --replace to overwrite that, or --prefix to keep both", e.ID), Index: i}, nil
		}
	}
	if out.Stored, out.Known = len(fresh), len(in.Entries)-len(fresh); in.Check || len(fresh) == 0 {
		return out, nil
	}
	if a.Imported != nil {
		defer a.Imported()
	}
	return out, a.db.Write(func(tx *store.Tx) error { return a.Put(tx, fresh...) })
}
