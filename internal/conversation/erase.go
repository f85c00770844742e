package conversation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"chela/internal/journal"
	"chela/internal/store"
)

// Erasure records that earlier events lost their contents, and carries what of them still binds the conversation.
type Erasure struct {
	Settings Settings `json:"settings,omitzero"`
	Exposed  string   `json:"exposed,omitempty"`
	SignedIn bool     `json:"signed_in,omitempty"`
	// Since is the last /new, behind which the model may not look.
	Since int64 `json:"since,omitempty"`
}

func (s *state) applyErasure(e Event) {
	s.settings, s.since, s.epoch = e.Erasure.Settings, e.Erasure.Since, e.Seq
	s.exposure.Source, s.exposure.SignedIn = e.Erasure.Exposed, e.Erasure.SignedIn
}

// ErrBusy refuses an erasure in a conversation that has work open, or has moved on since its spans were chosen.
var ErrBusy = errors.New("the conversation is in use")

// Erase empties spans of events, which are in order and split no turn. The conversation goes on from what is left, in every process.
func (r *Runner) Erase(ctx context.Context, was journal.Conversation, spans []journal.Span) error {
	t := r.acquire(was.ID)
	defer t.release()
	if err := r.inspect(ctx, was.ID, func(*state) {}); err != nil {
		return err
	}
	r.mu.Lock()
	for work, waiting := range r.untitled {
		r.untitled[work] = slices.DeleteFunc(waiting, func(u untitled) bool { return u.id == was.ID })
	}
	r.mu.Unlock()
	return t.update(ctx, func(c *change) error {
		if c.busy() || c.row.Head != was.Head {
			return ErrBusy
		}
		erasure, through := &Erasure{c.settings, c.exposure.Source, c.exposure.SignedIn, c.since}, int64(0)
		if spans[0].From == 1 {
			through = spans[0].To
		}
		if c.row.Base = max(c.row.Base, through); through == was.Head { // nothing is left to distrust, or to erase later
			erasure, through = &Erasure{Settings: c.settings}, through+1
		}
		c.add(Body{Erasure: erasure})
		t.loaded = false
		c.with = func(tx *store.Tx) error {
			if err := journal.Erase(tx, was.ID, spans); err != nil {
				return err
			}
			title, err := titleLeft(tx, was, through)
			if err == nil { // it keeps its place in the list
				_, err = tx.Exec(`UPDATE conversations SET title = $2, updated_at = $3, erased = CASE WHEN erased > $4 THEN erased ELSE $4 END WHERE id = $1`,
					was.ID, title, was.Updated.UnixMilli(), through)
			}
			return err
		}
		return nil
	})
}

// titleLeft names a conversation after its first words that are not erased.
func titleLeft(tx *store.Tx, c journal.Conversation, after int64) (string, error) {
	if c.Title == "" {
		return "", nil
	}
	var first journal.Record
	err := tx.Scan(`SELECT data FROM events WHERE conversation = $1 AND seq > $2 AND kind = 'message' AND data IS NOT NULL ORDER BY seq LIMIT 1`, []any{c.ID, after}, &first.Data)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	e, err := FromRecord(first)
	return cmp.Or(titleOf(cmp.Or(e.Message, &Message{}).Text), journal.Erased), err
}

// Quiet returns once a conversation has no work open. It stops one person's turns at once, and others' after ten seconds.
func (r *Runner) Quiet(ctx context.Context, id, person string) error {
	t := r.acquire(id)
	defer t.release()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		busy := false
		err := t.poke(ctx)
		if err == nil {
			err = t.update(ctx, func(c *change) error {
				if busy = c.busy(); c.turn != nil && !c.turn.stopped && (c.turn.first.From.ID == person || time.Since(began) > 10*time.Second) {
					c.add(Body{Stop: &Stop{By: person}})
				}
				return nil
			})
		}
		if err != nil || !busy {
			return err
		} else if time.Since(began) > time.Minute {
			return ErrBusy
		}
	}
}
