package journal

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"time"

	"chela/internal/store"
)

// Key names a conversation.
type Key struct {
	Agent string `json:"agent"`
	// Owner is the person or room that it belongs to, and so its audience.
	Owner string `json:"owner"`
	Name  string `json:"name"`
}

// ID follows from the key, so that every process agrees on it without asking.
func (k Key) ID() string {
	sum := sha256.Sum256([]byte(k.Agent + "\x00" + k.Owner + "\x00" + k.Name))
	return hex.EncodeToString(sum[:12])
}

// Conversation is the head of one chain of events.
type Conversation struct {
	ID string `json:"id"`
	Key
	Title   string    `json:"title"`
	Updated time.Time `json:"updated"`
	// Head is the number of the last event, and Hash its link in the chain.
	Head int64  `json:"head"`
	Hash []byte `json:"-"`
	// Base is the event after which a fold may start.
	Base int64 `json:"base"`
	// Busy says that a turn was open when the conversation was read.
	Busy  bool  `json:"busy"`
	Lease Lease `json:"-"`
}

// Lease says who runs the open turn. It changes hands only with an append, and an append
// succeeds only at the head that its writer last saw, so the head is the fencing number.
type Lease struct {
	// Holder is a process, or empty when none runs the turn.
	Holder string
	// Due is when recovery must look at the conversation. It is zero with no work open.
	Due time.Time
}

const selectConversations = `SELECT id, agent, owner, name, title, updated_at, head, hash, base, holder, due FROM conversations `

func scanConversation(row store.Row) (c Conversation, err error) {
	var updated int64
	var due sql.NullInt64
	err = row.Scan(&c.ID, &c.Agent, &c.Owner, &c.Name, &c.Title, &updated, &c.Head, &c.Hash, &c.Base, &c.Lease.Holder, &due)
	if c.Updated = time.UnixMilli(updated); due.Valid {
		c.Busy, c.Lease.Due = true, time.UnixMilli(due.Int64)
	}
	return c, err
}

// Get returns a conversation, or store.ErrNotFound.
func Get(ctx context.Context, db *store.DB, id string) (Conversation, error) {
	return store.One(ctx, db, scanConversation, selectConversations+`WHERE id = $1`, id)
}

// Ensure returns the conversation with this key, creating it if need be.
func Ensure(ctx context.Context, db *store.DB, key Key) (Conversation, error) {
	c, err := Get(ctx, db, key.ID())
	if !errors.Is(err, store.ErrNotFound) {
		return c, err
	}
	if _, err := db.Exec(`INSERT INTO conversations (id, agent, owner, name, created_at, updated_at)
		VALUES ($1, $2, $3, $4, $5, $5) ON CONFLICT DO NOTHING`, key.ID(), key.Agent, key.Owner, key.Name, db.Now().UnixMilli()); err != nil {
		return c, err
	}
	return Get(ctx, db, key.ID())
}

// Recent returns an owner's conversations that have a title, the latest first. One that a person cannot go on with has none.
func Recent(ctx context.Context, db *store.DB, owner string, limit, offset int) ([]Conversation, error) {
	return store.All(ctx, db, scanConversation,
		selectConversations+`WHERE owner = $1 AND title <> '' ORDER BY updated_at DESC LIMIT $2 OFFSET $3`, owner, limit, offset)
}

// Unfinished returns every conversation with work open.
func Unfinished(ctx context.Context, db *store.DB) ([]Conversation, error) {
	return store.All(ctx, db, scanConversation, selectConversations+`WHERE due IS NOT NULL ORDER BY due`)
}

// Renew extends a lease if its holder still has it.
func Renew(db *store.DB, id string, lease Lease) error {
	_, err := db.Exec(`UPDATE conversations SET due = $3 WHERE id = $1 AND holder = $2`, id, lease.Holder, lease.Due.UnixMilli())
	return err
}

// Retitle replaces a conversation's title, which is no part of its chain, unless the words that it came from are erased.
func Retitle(db *store.DB, id, title string) error {
	_, err := db.Exec(`UPDATE conversations SET title = $2 WHERE id = $1 AND erased = 0`, id, title)
	return err
}

// AddressedSince reports whether a person has written to an agent since a time.
func AddressedSince(ctx context.Context, db *store.DB, agent string, since time.Time) (bool, error) {
	return store.One(ctx, db, store.Value[bool], `SELECT EXISTS (SELECT 1 FROM conversations c JOIN events e ON e.conversation = c.id AND e.seq > c.head - 2000
		WHERE c.agent = $1 AND c.updated_at >= $2 AND c.title <> '' AND e.kind = 'message' AND e.at >= $2)`, agent, since.UnixMilli())
}

// WroteSince reports whether an owner has written in any conversation since a time.
func WroteSince(ctx context.Context, db *store.DB, owner string, since time.Time) (bool, error) {
	return store.One(ctx, db, store.Value[bool], `SELECT EXISTS (SELECT 1 FROM conversations c JOIN events e ON e.conversation = c.id AND e.seq > c.head - 2000
		WHERE c.owner = $1 AND c.updated_at >= $2 AND c.title <> '' AND e.kind = 'message' AND e.at >= $2)`, owner, since.UnixMilli())
}
