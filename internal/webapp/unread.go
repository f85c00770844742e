package webapp

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/conversation"
	"chela/internal/server"
	"chela/internal/store"
)

// unasked reports whether a job spoke, with no chat app to go to.
func unasked(e conversation.Event) bool {
	return e.Notice != nil && e.Notice.Job != "" && e.Notice.To.Channel == ""
}

// Record implements conversation.Reader. Like a preference, the mark of an unread conversation follows a person across devices.
func (*Push) Record(tx *store.Tx, id string, e conversation.Event) (err error) {
	if unasked(e) {
		_, err = tx.Exec(`INSERT INTO preferences (person, name, value) SELECT owner, 'unread:' || id, id FROM conversations
			WHERE id = $1 AND owner IN (SELECT id FROM people) ON CONFLICT DO NOTHING`, id)
	}
	return err
}

func (p *Push) unreadRoutes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/unread", "list-unread", "List the conversations in which a job has spoken since they were read, the latest first",
		func(ctx context.Context, _ *struct{}) ([]string, error) {
			return store.All(ctx, p.Devices.DB, store.Value[string],
				`SELECT c.id FROM preferences p JOIN conversations c ON c.id = p.value WHERE p.person = $1 AND p.name LIKE 'unread:%' ORDER BY c.updated_at DESC`, server.By(ctx).ID)
		})
	server.Route(api, http.MethodDelete, "/api/unread/{id}", "mark-read", "Mark a conversation as read",
		func(ctx context.Context, in *server.InConversation) (server.Done, error) {
			_, err := p.Devices.DB.Exec(`DELETE FROM preferences WHERE person = $1 AND name = $2`, server.By(ctx).ID, "unread:"+in.ID)
			return server.Done{}, err
		})
}
