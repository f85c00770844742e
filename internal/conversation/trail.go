package conversation

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"chela/internal/agent"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/llm/disguise"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/store"
)

// System owns the chains that record what happens outside conversations. It is no person, and takes no messages.
const System = "system"

// SoulKey names the chain in which each event is a version of an agent's SOUL.md.
func SoulKey(agent string) journal.Key { return journal.Key{Agent: agent, Owner: System, Name: "soul"} }

// Record adds an action to the audit trail.
func (r *Runner) Record(action guard.Action) error {
	return r.record(journal.Key{Agent: agent.Default, Owner: System, Name: "actions"}, action, false)
}

func (r *Runner) record(key journal.Key, action guard.Action, ifChanged bool) error {
	ctx := context.Background()
	row, err := journal.Ensure(ctx, r.DB, key)
	if err != nil {
		return err
	}
	t := r.acquire(row.ID)
	defer t.release()
	return t.update(ctx, func(c *change) error {
		if !ifChanged || c.action == nil || c.action.Detail != action.Detail {
			c.row.Base = c.add(Body{Action: &action}) - 1 // only the last is ever needed again
		}
		return nil
	})
}

// noteSoul records a SOUL.md that differs from the last version, before any model is given it.
func (r *Runner) noteSoul(agent, text string, redactor secret.Redactor) error {
	r.mu.Lock()
	last, seen := r.souls[agent]
	r.mu.Unlock()
	if seen && last == text {
		return nil
	}
	err := r.record(SoulKey(agent), guard.Action{Kind: "soul", Agent: agent, Detail: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Text: redactor.Redact(text)}, true)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.souls[agent] = text
	}
	return err
}

// Settings returns a conversation's present settings.
func (r *Runner) Settings(ctx context.Context, id string) (settings Settings, err error) {
	err = r.inspect(ctx, id, func(s *state) { settings = s.settings })
	return settings, err
}

// Seen is one request as the model got it, but for its protocol's field names.
type Seen struct {
	Model    string         `json:"model"`
	System   string         `json:"system"`
	Tools    []llm.ToolSpec `json:"tools"`
	Messages []llm.Message  `json:"messages"`
}

// Replay rebuilds the request to which the event numbered seq is the reply. For the end
// of a turn that failed, it is the request that got none, as any model would be sent it.
func (r *Runner) Replay(ctx context.Context, id string, seq int64) (Seen, error) {
	row, err := journal.Get(ctx, r.DB, id)
	if err != nil {
		return Seen{}, err
	}
	// The context was last replaced there, so that earlier turns do not count.
	fresh, err := store.One(ctx, r.DB, store.Value[int64], `SELECT COALESCE((SELECT seq FROM events WHERE conversation = $1 AND seq < $2
		AND (kind = 'compaction' AND data IS NOT NULL OR kind = 'settings' AND data LIKE '%"reset":true%') ORDER BY seq DESC LIMIT 1), 0)`, id, seq)
	if err != nil {
		return Seen{}, err
	}
	return r.replay(ctx, row, fresh, seq)
}

// replay folds from the start of the turn that holds the event numbered from.
func (r *Runner) replay(ctx context.Context, row journal.Conversation, from, seq int64) (Seen, error) {
	base, _, err := journal.Around(ctx, r.DB, row.ID, "end", from)
	s := state{room: people.IsRoom(row.Owner)}
	for after := base; err == nil && after < min(seq, row.Head); after += pageSize {
		var events []Event
		events, err = r.Events(ctx, row.ID, after, int(min(seq-after, pageSize)))
		for _, e := range events {
			switch taken := slices.Concat(cmp.Or(e.Start, &Start{}).Messages, cmp.Or(e.Steer, &Steer{}).Messages); {
			case len(taken) > 0 && slices.Min(taken) < base: // a message that waited during an earlier turn
				return r.replay(ctx, row, slices.Min(taken), seq)
			case e.Seq < seq:
				err = cmp.Or(err, r.reread(ctx, row.Key, e))
				s.apply(e)
			case e.Reply != nil:
				return s.seen(e.Reply.Message.Model), nil
			case e.End != nil && e.End.Outcome != Answered:
				return s.seen(""), nil
			default:
				return Seen{}, Refuse("event %d is not a model's reply", seq)
			}
		}
	}
	if err == nil {
		err = fmt.Errorf("event %d: %w", seq, store.ErrNotFound)
	}
	return Seen{}, err
}

func (s *state) seen(model string) Seen {
	request := disguise.Request(s.request(), s.prompt.Redact, s.prompt.RedactTerms)
	return Seen{model, request.System, request.Tools, llm.Fit(request.Messages, model)}
}
