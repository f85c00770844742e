package journal

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"chela/internal/store"
)

// Entry is an event with all that is needed to check its chain elsewhere.
type Entry struct {
	Conversation string `json:"conversation"`
	Key
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`
	// Data is the payload, byte for byte, or null once erased.
	Data   json.RawMessage `json:"data"`
	Salt   string          `json:"salt"`
	Digest string          `json:"digest"`
	Hash   string          `json:"hash"`
}

// Filter picks events. Each empty field picks all.
type Filter struct {
	Text         string    `query:"text" doc:"Words in the payload, in any letter case"`
	Kind         string    `query:"kind"`
	Agent        string    `query:"agent"`
	Conversation string    `query:"conversation" doc:"A name or an ID"`
	Since        time.Time `query:"since"`
	Until        time.Time `query:"until" doc:"Events of this very moment count too"`
}

// frequent is the kinds that every turn has. The index events_rare holds all the others, and so costs a turn nothing.
const frequent = `('message', 'start', 'prompt', 'recall', 'reply', 'call', 'result', 'end')`

func selectEntries(db *store.DB) string {
	return `SELECT c.id, c.agent, c.owner, c.name, e.seq, e.at, e.kind, e.data, e.salt, e.digest, e.hash
		FROM conversations c JOIN events e ON e.conversation = c.id WHERE ($2 = '' OR e.kind = $2) AND e.at >= $5 AND e.at <= $6
		AND ($3 = '' OR c.agent = $3) AND ($4 = '' OR c.name = $4 OR c.id = $4) AND ($1 = '' OR e.data ` + anyCase(db) + ` $1 ESCAPE '!') `
}

// anyCase is the operator that matches a pattern in any letter case.
func anyCase(db *store.DB) string {
	if db.Shared() {
		return "ILIKE"
	}
	return "LIKE"
}

func (f Filter) until() int64 {
	if f.Until.IsZero() {
		return math.MaxInt64
	}
	return f.Until.UnixMilli()
}

func (f Filter) args(more ...any) []any {
	return append([]any{like(f.Text), f.Kind, f.Agent, f.Conversation, max(f.Since.UnixMilli(), 0), f.until()}, more...)
}

// like returns the pattern for a text as a payload spells it, or nothing for none.
func like(text string) string {
	if text == "" {
		return ""
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return "%" + strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(quoted.String()[1:quoted.Len()-2]) + "%"
}

func scanEntry(row store.Row) (e Entry, err error) {
	var at int64
	var data, salt, digest, hash []byte
	err = row.Scan(&e.Conversation, &e.Agent, &e.Owner, &e.Name, &e.Seq, &at, &e.Kind, &data, &salt, &digest, &hash)
	if e.Data = data; data != nil && !json.Valid(data) { // it was tampered with, and must still be shown
		e.Data, _ = json.Marshal(string(data))
	}
	e.Time, e.Salt, e.Digest, e.Hash = time.UnixMilli(at), hex.EncodeToString(salt), hex.EncodeToString(digest), hex.EncodeToString(hash)
	return e, err
}

// Search returns the latest events that match, the latest first. An index of all events by time would slow every
// append, so it reads the conversations from their ends, until those that are left fell silent too early to count.
func Search(ctx context.Context, db *store.DB, f Filter, limit int) ([]Entry, error) {
	if f.Kind != "" && !strings.Contains(frequent, "'"+f.Kind+"'") {
		return store.All(ctx, db, scanEntry, selectEntries(db)+`AND e.kind = $2 AND e.kind NOT IN `+frequent+` ORDER BY e.at DESC, e.seq DESC LIMIT $7`, f.args(limit)...)
	}
	found, seen, query := []Entry{}, map[string]bool{}, selectEntries(db)+`AND c.id = $7 ORDER BY e.seq DESC LIMIT $8`
	for most := limit + 16; ; most *= 16 {
		all, err := store.All(ctx, db, scanConversation, selectConversations+`WHERE id IN (SELECT id FROM conversations WHERE head > 0 AND ($1 = '' OR agent = $1)
			AND ($2 = '' OR name = $2 OR id = $2) AND created_at <= $3
			ORDER BY due IS NULL, updated_at DESC LIMIT $4) ORDER BY due IS NULL, updated_at DESC`, f.Agent, f.Conversation, f.until(), most)
		for i := 0; i < len(all) && err == nil; i++ {
			if c := all[i]; !c.Busy && (c.Updated.Before(f.Since) || len(found) == limit && c.Updated.Before(found[limit-1].Time)) {
				return found, nil
			} else if seen[c.ID] {
				continue
			}
			var more []Entry
			if more, err = store.All(ctx, db, scanEntry, query, f.args(all[i].ID, limit)...); len(more) > 0 {
				found = append(found, more...)
				slices.SortStableFunc(found, func(a, b Entry) int { return b.Time.Compare(a.Time) })
				found = found[:min(len(found), limit)]
			}
			seen[all[i].ID] = true
		}
		if err != nil || len(all) < most {
			return found, err
		}
	}
}

// Around returns the numbers of the last event of a kind before seq, and of the first from seq on. Zero stands for none.
func Around(ctx context.Context, db *store.DB, id, kind string, seq int64) (before, from int64, err error) {
	const pick = `SELECT seq FROM events WHERE conversation = $1 AND kind = $2 AND `
	_, err = store.One(ctx, db, func(row store.Row) (none struct{}, err error) { return none, row.Scan(&before, &from) },
		`SELECT COALESCE((`+pick+`seq < $3 ORDER BY seq DESC LIMIT 1), 0), COALESCE((`+pick+`seq >= $3 ORDER BY seq LIMIT 1), 0)`, id, kind, seq)
	return before, from, err
}

// Each gives see the matching events of one conversation that follow after, up to its head, a page at a time.
func Each(ctx context.Context, db *store.DB, f Filter, c Conversation, after int64, see func(Entry) error) error {
	const page = 500
	for ; after < c.Head; after += page {
		entries, err := store.All(ctx, db, scanEntry, selectEntries(db)+`AND c.id = $7 AND e.seq > $8 AND e.seq <= $9 ORDER BY e.seq`, f.args(c.ID, after, min(after+page, c.Head))...)
		for i := 0; i < len(entries) && err == nil; i++ {
			err = see(entries[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Changed returns every conversation that may have had an event since a time, oldest first. The zero time gives all.
func Changed(ctx context.Context, db *store.DB, since time.Time) ([]Conversation, error) {
	return store.All(ctx, db, scanConversation, selectConversations+`WHERE updated_at >= $1 OR due IS NOT NULL ORDER BY created_at, id`, max(since.UnixMilli(), 0))
}

// Follow gives see each matching event from now on, whichever process writes it, until ctx ends.
// It goes by each conversation's head, since no order holds across conversations on PostgreSQL,
// and keeps the heads of recent ones only. Any other has been silent so long that time tells its new events.
func Follow(ctx context.Context, db *store.DB, f Filter, ready func(), see func(Entry) error) error {
	const interval, slack = 100 * time.Millisecond, time.Minute // for slow commits, and other machines' clocks
	var heads map[string]int64
	for since, silent, tick := time.Now(), time.Now(), time.Tick(interval); ; {
		now, next := time.Now(), map[string]int64{}
		rows, err := Changed(ctx, db, since.Add(-slack))
		for i := 0; i < len(rows) && err == nil; i++ {
			c := rows[i]
			after, known := heads[c.ID]
			if next[c.ID] = c.Head; heads == nil { // the first look
				continue
			} else if !known {
				after, err = store.One(ctx, db, store.Value[int64], `SELECT COALESCE((SELECT seq FROM events WHERE conversation = $1 AND at < $2 ORDER BY seq DESC LIMIT 1), 0)`, c.ID, silent.UnixMilli())
			}
			if err == nil {
				err = Each(ctx, db, f, c, after, see)
			}
		}
		if err != nil {
			return err
		} else if heads == nil {
			ready()
		}
		heads, silent, since = next, since.Add(-slack/2), now
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
	}
}
