package channel

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/people"
	"chela/internal/store"
)

// Chat is a conversation on a chat app, with the last message that came from there.
type Chat struct {
	ID, Name, Owner string
	Last            conversation.Message
}

// chats lists all of them, the latest first, or those with a name.
func chats(ctx context.Context, db *store.DB, name string) ([]Chat, error) {
	all, err := store.All(ctx, db, func(row store.Row) (c Chat, err error) {
		var data string
		if err = row.Scan(&c.ID, &c.Name, &c.Owner, &data); err == nil {
			err = json.Unmarshal([]byte(data), &conversation.Body{Message: &c.Last})
		}
		return c, err
	}, `SELECT id, name, owner, COALESCE((SELECT data FROM events WHERE conversation = c.id AND kind = 'message' AND data LIKE '%"origin":{%' ORDER BY seq DESC LIMIT 1), '{}')
		FROM conversations c WHERE name LIKE '%:%' AND ($1 = '' OR name = $1) ORDER BY updated_at DESC`, store.Text(name))
	return slices.DeleteFunc(all, func(c Chat) bool { return !strings.HasPrefix(c.Name, c.Last.Origin.Channel+":") }), err
}

// FindChat returns the chat that ListChats names so.
func FindChat(ctx context.Context, db *store.DB, name string) (Chat, error) {
	found, err := chats(ctx, db, cmp.Or(name, "?"))
	if err != nil || len(found) == 0 {
		return Chat{}, cmp.Or(err, fmt.Errorf("there is no chat %.60q in the list", name))
	}
	return found[0], nil
}

// Reachable says why nothing may be sent to the chat, if so.
func (c Chat) Reachable(ctx context.Context, db *store.DB) error {
	if _, err := people.Get(ctx, db, c.Owner); err != nil && !people.IsRoom(c.Owner) {
		return fmt.Errorf("that chat's person was removed: %w", err)
	}
	return nil
}

// ListChats describes each chat on a line.
func ListChats(ctx context.Context, db *store.DB) (string, error) {
	all, err := chats(ctx, db, "")
	lines := make([]string, len(all))
	for i, c := range all {
		with := fmt.Sprintf("with %s (%s)", c.Last.From.Name, c.Last.From.Role)
		if people.IsRoom(c.Owner) {
			with = "a group"
		}
		lines[i] = fmt.Sprintf("%s, %s, last heard %s", c.Name, with, c.Last.Sent.Local().Format(time.DateTime))
	}
	return cmp.Or(strings.Join(lines, "\n"), "There is none yet: a chat is known once someone has written in it."), err
}
