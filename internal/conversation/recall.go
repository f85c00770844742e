package conversation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"chela/internal/compact"
	"chela/internal/cost"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/stack"
)

// Memory is what a turn asks of long-term memory. Each answer holds only what the key's audience may see.
type Memory interface {
	// Standing is memory's part of the system prompt, without the facts that were added after asOf.
	Standing(ctx context.Context, key journal.Key, asOf time.Time) (string, error)
	// Recall is quick, and gives nothing rather than fail.
	Recall(ctx context.Context, key journal.Key, cue Cue) Recall
	// Reread gives the text of an earlier Recall.
	Reread(ctx context.Context, key journal.Key, r Recall) (string, error)
}

// Cue is a message, and what the model has in view already.
type Cue struct {
	Text, LastAnswer string
	// AsOf is that of the standing prompt.
	AsOf time.Time
	// ViewFrom is the first event in view. All of the conversation since ViewSince is.
	ViewFrom  int64
	ViewSince time.Time
	Recalled  []string
}

// Recall is what memory brought to a turn. It is stored by reference, so that what is forgotten is gone from here too.
type Recall struct {
	Entries   []string `json:"entries"`
	Untrusted string   `json:"untrusted,omitempty"`
	Text      string   `json:"-"`
}

// cue has no text unless the open turn has only just begun.
func (s *state) cue() (cue Cue) {
	t := s.turn
	if cue.AsOf = s.prompt.AsOf; cue.AsOf.IsZero() || time.Since(s.gauge.At) > cacheLife {
		cue.AsOf = time.Now()
	}
	if t.first.Retry || t.first.Drill || t.steps > 0 || t.recalled || len(s.history) == 0 {
		return cue
	}
	cue = Cue{Text: t.first.Text, AsOf: cue.AsOf, ViewFrom: s.history[0].Event, ViewSince: cmp.Or(s.viewSince, time.Unix(1, 0)), Recalled: s.recalled}
	for _, m := range slices.Backward(s.history) {
		if m.Role == llm.Assistant {
			cue.LastAnswer = m.Text()
			break
		}
	}
	return cue
}

// recollection is a Recall under way. It begins beside the commit that opens a turn, since it only reads.
type recollection struct {
	asOf time.Time // of the memory in the turn's prompt
	done chan Recall
}

func (t *thread) recollect(c *change) recollection {
	cue, key := c.cue(), c.row.Key
	r := recollection{cue.AsOf, make(chan Recall, 1)}
	if t.Memory == nil || cue.Text == "" {
		close(r.done)
	} else {
		go func() {
			stack.Reserve()
			r.done <- t.Memory.Recall(t.life, key, cue)
		}()
	}
	return r
}

func (run *turn) recall() {
	if r := <-run.recollection.done; len(r.Entries) > 0 {
		r.Text = run.gate.Redactor.Redact(r.Text)
		run.hold(Body{Recall: &r})
	}
}

// applyRecall puts it before the turn's messages, so that the person has the last word.
func (s *state) applyRecall(e Event) {
	m, at := llm.Message{Role: llm.User, Event: e.Seq}, len(s.history)
	if text := e.Recall.Text; text != "" {
		m.Blocks = llm.Say(llm.User, compact.FromMemory+"\n"+strings.ReplaceAll(text, "</recalled", "< /recalled")+"\n</recalled>").Blocks
	}
	for at > 0 && slices.Contains(s.turn.messages, s.history[at-1].Event) {
		at--
	}
	s.history, s.historySize = slices.Concat(s.history[:at], []llm.Message{m}, s.history[at:]), s.historySize+m.Tokens()
	s.recalled, s.turn.recalled = append(s.recalled, e.Recall.Entries...), true
	s.exposure.Source = cmp.Or(s.exposure.Source, e.Recall.Untrusted)
}

// reread fills in the text of a stored Recall.
func (r *Runner) reread(ctx context.Context, key journal.Key, e Event) (err error) {
	if e.Recall != nil && r.Memory != nil {
		e.Recall.Text, err = r.Memory.Reread(ctx, key, *e.Recall)
		e.Recall.Text = r.Guard.LastRedactor().Redact(e.Recall.Text)
	}
	return err
}

// Refold makes every conversation in any node's memory read its journal again, and so lose what was forgotten.
func (r *Runner) Refold() {
	r.Cluster.Tell("refold", struct{}{})
	r.refold()
}

func (r *Runner) refold() {
	r.mu.Lock()
	threads := slices.Collect(maps.Values(r.threads))
	r.mu.Unlock()
	for _, t := range threads {
		t.mu.Lock()
		t.loaded = t.loaded && len(t.state.recalled) == 0
		t.mu.Unlock()
	}
}

// Aside returns the cheap model for work that belongs to no conversation, given the model that a person chose, if any.
// Its calls count as a job named for their purpose.
func (r *Runner) Aside(ctx context.Context, agent, person, model, purpose string) (_ llm.Model, window int, err error) {
	chain, err := journal.Ensure(ctx, r.DB, sideKey(agent))
	if err != nil {
		return nil, 0, err
	}
	return r.sideModel(ctx, chain.ID, sideWork{Account: cost.Account{Agent: agent, Person: person, Job: purpose, Unattended: true}, purpose: purpose, model: model})
}

func sideKey(agent string) journal.Key {
	return journal.Key{Agent: agent, Owner: System, Name: "side work"}
}
