// Package memory is the one store, index and ranker of facts, notes, pages and past conversations.
// Every read takes a Scope, and returns nothing outside it.
package memory

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"chela/internal/store"
)

// Shared is an Owner that every audience sees.
const Shared = "shared"

// Kind says what an entry is.
type Kind string

// The kinds. A Source is a piece of an ingested document.
const (
	Fact    Kind = "fact"
	Note    Kind = "note"
	Turn    Kind = "turn"
	Options Kind = "options"
	Page    Kind = "page"
	Source  Kind = "source"
)

// Entry is one thing remembered. Its times are kept to the microsecond.
type Entry struct {
	ID         string          `json:"id,omitempty" doc:"Unique for its owner"`
	Kind       Kind            `json:"kind,omitempty" enum:"fact,note,turn,options,page,source"`
	Agent      string          `json:"agent,omitempty" doc:"The only agent that sees it"`
	Owner      string          `json:"owner,omitempty" doc:"A person, a room, or shared"`
	Text       string          `json:"text"`
	Title      string          `json:"title,omitempty"`
	Bucket     string          `json:"bucket,omitempty"`
	Speaker    string          `json:"speaker,omitempty"`
	Thread     string          `json:"thread,omitempty" doc:"Entries of one thread and kind are neighbours, in the order stored"`
	Time       time.Time       `json:"time,omitzero" required:"false" doc:"When it was said, or became true"`
	Until      time.Time       `json:"until,omitzero" required:"false" doc:"When it stopped being true"`
	Source     string          `json:"source,omitempty"`
	Author     string          `json:"author,omitempty"`
	Untrusted  string          `json:"untrusted,omitempty" doc:"The untrusted content that it came from"`
	Confidence float64         `json:"confidence,omitempty" doc:"From 0 to 1; also its trust weight. Zero is not stated"`
	Pinned     bool            `json:"pinned,omitempty"`
	Archived   bool            `json:"archived,omitempty"`
	Used       time.Time       `json:"used,omitzero" required:"false"`
	Data       json.RawMessage `json:"data,omitempty" doc:"The kind's own"`
}

// Scope sees the entries of Audience and Shared that are for Agent or for all agents. Without an Audience it sees nothing.
type Scope struct{ Agent, Audience string }

// Store is the memory. It keeps no entry between calls, so several processes may share one.
type Store struct {
	db *store.DB
	embedding
}

// New returns the memory in db.
func New(db *store.DB) *Store { return &Store{db: db} }

// NewID returns a random ID that is short enough for a model to repeat.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }

type shelf struct {
	id, slots, entries, terms int64
	kind                      Kind
}

const slotBits = 32

// inScope is the one definition of what a Scope sees, with $1 its audience and $2 its agent.
const inScope = `$1 <> '' AND owner IN ($1, '` + Shared + `') AND agent IN ($2, '')`

// shelves returns those in scope that hold anything of these kinds, or of any.
func (s *Store) shelves(ctx context.Context, scope Scope, kinds []Kind) ([]shelf, error) {
	all, err := store.All(ctx, s.db, func(row store.Row) (f shelf, err error) {
		err = row.Scan(&f.id, &f.slots, &f.entries, &f.terms, &f.kind)
		return f, err
	}, `SELECT id, slots, entries, terms, kind FROM memory_shelves WHERE entries > 0 AND `+inScope, scope.Audience, scope.Agent)
	slices.SortFunc(all, func(a, b shelf) int { return int(a.id - b.id) })
	return slices.DeleteFunc(all, func(f shelf) bool { return len(kinds) > 0 && !slices.Contains(kinds, f.kind) }), err
}

// row is an entry with its place in the store.
type row struct {
	Entry
	seq, pos, size int64
}

const columns = `seq, pos, size, since, zone, until, used, confidence, pinned, archived, owner, id, agent, kind, bucket, speaker, thread, source, author, untrusted, title, data, text`

func scanRow(from store.Row) (r row, err error) {
	var since, zone, until, used int64
	var data string
	err = from.Scan(&r.seq, &r.pos, &r.size, &since, &zone, &until, &used, &r.Confidence, &r.Pinned, &r.Archived,
		&r.Owner, &r.ID, &r.Agent, (*string)(&r.Kind), &r.Bucket, &r.Speaker, &r.Thread, &r.Source, &r.Author, &r.Untrusted, &r.Title, &data, &r.Text)
	r.Time, r.Until, r.Used = time.UnixMicro(since).UTC(), time.UnixMicro(until).UTC(), time.UnixMicro(used).UTC()
	if zone != 0 {
		r.Time = r.Time.In(time.FixedZone("", int(zone)))
	}
	if data != "" {
		r.Data = json.RawMessage(data)
	}
	return r, err
}

func scanEntry(from store.Row) (Entry, error) {
	r, err := scanRow(from)
	return r.Entry, err
}

// Get returns those of the entries that the scope sees, in the order asked for.
func (s *Store) Get(ctx context.Context, scope Scope, ids ...string) ([]Entry, error) {
	entries := []Entry{}
	for _, id := range ids {
		found, err := store.All(ctx, s.db, scanEntry, `SELECT `+columns+` FROM memories WHERE `+inScope+` AND id = $3 ORDER BY owner <> $1`, scope.Audience, scope.Agent, store.Text(id))
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

// Filter narrows a List. Its zero value is all that is valid and not archived.
// Only Kinds and Thread spare it reading entries, so give Kinds with the others.
type Filter struct {
	Kinds                    []Kind
	Bucket, Thread, IDPrefix string
	Past                     bool // also what is superseded or archived
	Newest                   bool // in reverse
	Limit, Offset            int
}

// Leading returns the valid facts whose rank, an SQL expression, is below zero, and of each shelf's others those with the
// lowest, and then the surest and latest. The index memories_leading holds the expression that the prompt's facts are chosen by.
func (s *Store) Leading(ctx context.Context, scope Scope, rank string, limit int) (entries []Entry, err error) {
	valid := `SELECT seq FROM memories WHERE shelf = $1 AND kind = 'fact' AND NOT archived AND (until = $2 OR until > $3) AND ` + rank
	shelves, err := s.shelves(ctx, scope, []Kind{Fact})
	for i := 0; i < len(shelves) && err == nil; i++ {
		var found []Entry
		found, err = store.All(ctx, s.db, scanEntry, `SELECT `+columns+` FROM memories WHERE seq IN (`+valid+` < 0 UNION ALL
			SELECT seq FROM (`+valid+` >= 0 ORDER BY `+rank+`, confidence DESC, since DESC, id LIMIT $4) AS best) ORDER BY seq`,
			shelves[i].id, int64(never), time.Now().UnixMicro(), limit)
		entries = append(entries, found...)
	}
	return entries, err
}

// List returns entries grouped by owner, agent and kind, and within those in the order first put.
func (s *Store) List(ctx context.Context, scope Scope, f Filter) ([]Entry, error) {
	shelves, err := s.shelves(ctx, scope, f.Kinds)
	if err != nil {
		return nil, err
	}
	// An index answers each form. The other conditions are tried on each entry of the kinds asked for.
	where, order := `seq BETWEEN $1 AND $2`, `seq`
	if f.Thread != "" {
		where, order = `seq + 0 BETWEEN $1 AND $2 AND shelf = $1 / 4294967296 AND thread = $3`, `pos`
	} else if f.IDPrefix != "" && !s.db.Shared() { // PostgreSQL's collations keep no prefix together
		where, order = `seq + 0 BETWEEN $1 AND $2 AND owner = (SELECT owner FROM memory_shelves WHERE id = $1 / 4294967296) AND id BETWEEN $5 AND $5 || char(1114111)`, `seq + 0`
	}
	if f.Newest {
		slices.Reverse(shelves)
		slices.SortStableFunc(shelves, func(a, b shelf) int { // turns and passages are many, and would bury the rest
			return int(flag(a.kind == Turn || a.kind == Source) - flag(b.kind == Turn || b.kind == Source))
		})
		order += ` DESC`
	}
	where = ` FROM memories WHERE ` + where + ` AND $3 IN (thread, '') AND $4 IN (bucket, '') AND ($5 = '' OR substr(id, 1, length($5)) = $5)
		AND ($6 OR NOT archived AND (until = ` + strconv.FormatInt(never, 10) + ` OR until > $7))`
	entries, left, skip := []Entry{}, int64(f.Limit), int64(max(f.Offset, 0))
	if left <= 0 {
		left = math.MaxInt64
	}
	for _, on := range shelves {
		args := []any{on.id << slotBits, on.id<<slotBits + on.slots, store.Text(f.Thread), store.Text(f.Bucket), store.Text(f.IDPrefix), f.Past, time.Now().UnixMicro()}
		found, err := store.All(ctx, s.db, scanEntry, `SELECT `+columns+where+` ORDER BY `+order+` LIMIT $8 OFFSET $9`, append(args, left, skip)...)
		skipped := skip
		if err == nil && len(found) == 0 && skip > 0 {
			skipped, err = store.One(ctx, s.db, store.Value[int64], `SELECT COUNT(*)`+where, args...)
		}
		if err != nil {
			return nil, err
		}
		entries, left, skip = append(entries, found...), left-int64(len(found)), max(skip-skipped, 0)
		if left == 0 {
			break
		}
	}
	return entries, nil
}

// never is the zero time as stored.
const never = -62135596800_000000

// set passes numbers to a query as one parameter, which both engines read with setOf.
func set(numbers []int64) string {
	object := []byte{'{'}
	for i, n := range numbers {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(strconv.AppendInt(append(object, '"'), n, 10), `":0`...)
	}
	return string(append(object, '}'))
}

func setOf(parameter string) string {
	return `(SELECT CAST(key AS BIGINT) FROM json_each(` + parameter + `))`
}
