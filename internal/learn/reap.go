package learn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/people"
	"chela/internal/scan"
	"chela/internal/store"
)

// reaping is one conversation's new events on their way to evidence.
type reaping struct {
	*Learner
	journal.Conversation
	model   string
	planted bool
	// last is the turn that feedback is about, and changed are the turns to store.
	last    *Turn
	changed []*Turn
	lessons []func(context.Context) error
	to      conversation.Address
}

// reap is a part of memory's harvest, so it runs after the answer has gone, and shares its cursor, its commit and its rests.
func (l *Learner) reap(ctx context.Context, c journal.Conversation, model string, events []conversation.Event) (facts.Yield, error) {
	if l.Settings().Off {
		return facts.Yield{}, nil
	}
	r := &reaping{Learner: l, Conversation: c, model: model}
	if events[0].Seq > 1 {
		last, err := store.One(ctx, l.db, scanTurn, turnColumns+`WHERE conversation = $1 ORDER BY seq DESC LIMIT 1`, c.ID)
		if err == nil && !last.Closed {
			r.last, r.planted = &last, last.Planted
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return facts.Yield{}, err
		}
	}
	var ep episode
	waiting := map[int64]*conversation.Message{}
	for _, e := range events {
		if text := outside(e); text != "" && !r.planted {
			r.planted = len(scan.Text(text)) > 0
		}
		switch ep.add(e); {
		case e.Message != nil:
			waiting[e.Seq] = e.Message
		case e.Settings != nil && e.Settings.Reset:
			if r.planted = false; r.last != nil {
				r.last.Closed, r.changed, r.last = true, append(r.changed, r.last), nil
			}
		case e.Action != nil && e.Action.Detail == "/undo":
			r.hear(undone, e.Time)
		case e.Notice != nil && e.Notice.Reaction != "" && !people.IsRoom(c.Owner): // in a group it may be a guest's
			r.hear(reaction(e.Notice.Reaction), e.Time)
		case e.End != nil:
			for _, seq := range e.End.Messages {
				if waiting[seq] == nil { // it came during a turn of an earlier harvest
					earlier, err := l.Runner.Events(ctx, c.ID, seq-1, 1)
					if err != nil || len(earlier) == 0 {
						return facts.Yield{}, err
					}
					waiting[seq] = earlier[0].Message
				}
				ep.said = append(ep.said, cmp.Or(waiting[seq], &conversation.Message{}))
			}
			r.take(ep)
			ep = episode{}
		}
	}
	if r.planted && r.last != nil && !r.last.Planted { // it came between turns, and the next harvest must know
		r.last.Planted, r.changed = true, append(r.changed, r.last)
	}
	if len(r.changed) == 0 {
		return facts.Yield{}, nil
	}
	return facts.Yield{Store: r.store, Then: r.then}, nil
}

func (r *reaping) scope() memory.Scope { return memory.Scope{Agent: r.Agent, Audience: r.Owner} }

// hear notes what a person made of the last turn, and reports whether there was one.
func (r *reaping) hear(feedback string, at time.Time) bool {
	if feedback == "" || r.last == nil || at.Sub(r.last.At) > day {
		return false
	}
	r.last.Feedback, r.changed = feedback, append(r.changed, r.last)
	return true
}

func (r *reaping) take(ep episode) {
	if len(ep.said) == 0 || ep.said[0].Drill || ep.end.End.Passing {
		return
	}
	t, m := weigh(ep), ep.said[0]
	t.Conversation, t.Owner, t.Model, r.to = r.ID, r.Owner, r.model, ep.end.End.To
	if m.Part != nil {
		t.Type, t.Broken = m.Part.Kind, t.Broken || strings.HasPrefix(ep.end.End.Text, "FAILED:")
	}
	t.Planted = r.planted
	if feedback, words := readFeedback(m); !t.Guest && t.Type == "" && r.hear(feedback, t.At) && words != "" && t.teaches() {
		wrong := *r.last
		r.lessons = append(r.lessons, func(ctx context.Context) error { return r.correct(ctx, r.scope(), wrong, words, t.Exposed) })
	}
	if t.Ended == conversation.Failed && t.Steps == 0 { // a model's outage is no evidence
		return
	}
	if t.calls().Failed > 0 && t.teaches() {
		r.lessons = append(r.lessons, func(ctx context.Context) error { return r.repair(ctx, r.scope(), t, ep.steps) })
	}
	r.last, r.changed = &t, append(r.changed, &t)
}

func (r *reaping) store(tx *store.Tx) error {
	for _, t := range slices.Compact(slices.Clone(r.changed)) {
		if err := t.save(tx, r.Agent); err != nil {
			return err
		}
	}
	return nil
}

func (r *reaping) then(ctx context.Context) (err error) {
	for _, teach := range r.lessons {
		err = errors.Join(err, teach(ctx))
	}
	r.wantPass(r.scope())
	news, failed := r.watch(ctx, r.scope(), r.changed)
	for _, text := range news {
		err = errors.Join(err, r.Runner.Post(ctx, r.ID, conversation.Notice{Text: text, To: r.to}, func(*store.Tx, int64) error { return nil }))
	}
	return errors.Join(err, failed)
}
