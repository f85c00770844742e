package journal

import (
	"context"
	"time"

	"chela/internal/store"
)

// Erased is the title of a conversation with no words left, until it has some again.
const Erased = "(erased)"

// Span is the events from one number to another, with both.
type Span struct{ From, To int64 }

// Erase removes payloads and their salts, as part of tx. Their digests stay, and so the chain holds.
func Erase(tx *store.Tx, id string, spans []Span) error {
	for _, s := range spans {
		if _, err := tx.Exec(`UPDATE events SET data = NULL, salt = NULL WHERE conversation = $1 AND seq BETWEEN $2 AND $3 AND data IS NOT NULL`, id, s.From, s.To); err != nil {
			return err
		}
	}
	return nil
}

// Aged returns the conversations in which the first event that is not erased came before a time.
func Aged(ctx context.Context, db *store.DB, before time.Time) ([]Conversation, error) {
	return store.All(ctx, db, scanConversation, selectConversations+`c WHERE (SELECT at FROM events WHERE conversation = c.id AND seq = c.erased + 1) < $1`, before.UnixMilli())
}

// Owned returns all of an owner's conversations, oldest first.
func Owned(ctx context.Context, db *store.DB, owner string) ([]Conversation, error) {
	return store.All(ctx, db, scanConversation, selectConversations+`WHERE owner = $1 ORDER BY created_at, id`, owner)
}

// Naming returns the conversations of others, changed since a time, in which a message, an action or a notice holds a person's ID.
func Naming(ctx context.Context, db *store.DB, person string, since time.Time) ([]Conversation, error) {
	return store.All(ctx, db, scanConversation, selectConversations+`c WHERE owner <> $1 AND (updated_at >= $3 OR due IS NOT NULL) AND EXISTS
		(SELECT 1 FROM events WHERE conversation = c.id AND kind IN ('message', 'action', 'notice') AND data LIKE $2 ESCAPE '!')`, person, like(person), max(since.UnixMilli(), 0))
}
