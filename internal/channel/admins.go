package channel

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/store"
)

// callAdmins tells each admin, in their latest private chat, of a request that its own person cannot approve.
// It gives none of the request's words, which would stay in those conversations.
func (h *Hub) callAdmins(code string) {
	ctx := context.Background()
	pending, err := h.runner.Approvals(ctx)
	i := slices.IndexFunc(pending, func(p conversation.Pending) bool {
		return p.Code == code && !guard.MayApprove(p.From.Role) && (p.From.ID != p.Conversation.Owner || !guard.OwnAffair(p.Scopes))
	})
	var all []Chat
	if i >= 0 {
		all, err = chats(ctx, h.db, "")
	}
	told := map[string]bool{}
	for _, c := range all {
		if told[c.Owner] || people.IsRoom(c.Owner) {
			continue
		}
		told[c.Owner] = true
		if p, unknown := people.Get(ctx, h.db, c.Owner); unknown == nil && guard.MayApprove(p.Role) && p.Oversees(pending[i].Conversation.Owner) {
			err = errors.Join(err, h.runner.Post(ctx, c.ID, conversation.Notice{Text: "A member's request waits for an admin. Send /approvals to see it.", To: c.Last.Origin},
				func(*store.Tx, int64) error { return nil }))
		}
	}
	if err != nil {
		slog.Warn("the admins could not be told of a request", "error", err)
	}
}
