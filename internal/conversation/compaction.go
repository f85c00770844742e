package conversation

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/dustin/go-humanize"

	"chela/internal/compact"
	"chela/internal/llm"
	"chela/internal/people"
)

// Between turns, a conversation of many turns is compacted long before it fills a large window,
// since each turn pays, in time and money, for all that is in view.
const (
	manyTurns, manyTokens = 100, 10_000
	keptTurns             = 30
	// smallWindow is the largest that gets the short prompt.
	smallWindow = 6144
	// carriedTexts bounds, in bytes, the texts whose links can still be followed without asking.
	carriedTexts = 32 << 10
)

// usable is how many tokens of a window a request may take. The rest is for the answer.
func usable(window int) int { return window - min(window/5, 32_000) }

// compaction is one that was planned on the history of one epoch. What is added meanwhile is kept.
type compaction struct {
	compact.Plan
	goal    compact.Goal
	epoch   int64
	history []llm.Message
	digest  compact.Digest
	problem string // why no model wrote the summary
	slack   int    // tokens by which what is kept may pass the goal
}

// plan decides what to cut so that the history takes about half of limit tokens.
func (s *state) plan(limit, turns int) *compaction {
	// A server that counts far more than we can see in the text is still believed.
	scale := max(s.gauge.scale(), float64(s.size())/float64(max(s.estimate(), 1)))
	goal := compact.Goal{Room: max(int(float64(limit)/scale)-s.promptSize, 400), Turns: turns}
	p := &compaction{Plan: compact.Choose(s.history, goal), goal: goal, epoch: s.epoch, history: s.history}
	if p.digest = s.digest; p.Cut > 0 || s.digestSize > goal.Room/3 {
		p.digest = s.digest.Pin(s.history, p.Plan, s.work, goal)
	}
	return p
}

// summarise completes a plan. It cannot fail: without a model, the summary is an outline.
func (t *thread) summarise(ctx context.Context, p *compaction, work sideWork, focus string) {
	s := compact.Summariser{Goal: p.goal, Window: 2 * p.goal.Room, Focus: focus}
	if p.Cut > 0 {
		work.purpose = "summary"
		if model, window, err := t.sideModel(ctx, t.id, work); err == nil {
			s.Model, s.Window = model, window
		}
	}
	if p.Cut > 0 || p.digest.Summary != "" {
		var err error
		if p.digest.Summary, err = s.Summarise(ctx, p.digest.Summary, p.history[:p.Cut]); err != nil && p.Cut > 0 && ctx.Err() == nil {
			p.problem = t.Guard.LastRedactor().Redact(err.Error())
			slog.Warn("a conversation was outlined, as its summary failed", "conversation", t.id, "error", err)
		}
	}
}

// compact adds the event for a plan, unless the history has been replaced since.
func (c *change) compact(p *compaction) *Compaction {
	if p == nil || p.epoch != c.epoch {
		return nil
	}
	preface := llm.Request{Messages: p.digest.Message()}.Tokens()
	kept, squeezed := p.Keep(c.history, max(p.goal.Room-preface, p.goal.Room/2)+p.slack)
	texts, size := c.exposure.Texts, 0
	for i, text := range slices.Backward(texts) {
		if size += len(text); size > carriedTexts {
			texts = texts[i+1:]
			break
		}
	}
	event := &Compaction{Digest: p.digest, Kept: kept, Squeezed: squeezed, Problem: p.problem, Before: c.size(),
		After: int(c.gauge.scale() * float64(c.promptSize+preface+llm.Request{Messages: kept}.Tokens())),
		Carried: Carried{Settings: c.settings, Work: c.work, Exposed: c.exposure.Source, Texts: texts, SignedIn: c.exposure.SignedIn, Since: c.since,
			Rewind: max(c.rewind-p.Cut, 0), Last: c.last, Used: c.used, Turns: c.turns, Gauge: c.gauge}}
	// The event holds all that earlier ones add up to, but for messages that are not yet answered.
	start := c.add(Body{Compaction: event})
	if c.turn != nil {
		start = c.turn.number()
	}
	if len(c.mailbox) > 0 {
		start = min(start, c.mailbox[0].seq)
	}
	if start > c.ended && !c.passing {
		c.row.Base = start - 1
	}
	return event
}

func (s *state) applyCompaction(e Event) {
	c := e.Compaction
	s.usePrompt(Prompt{}) // so the next request takes a snapshot, and no fold needs an earlier one
	s.useDigest(c.Digest)
	s.replace(c.Kept, e.Seq)
	s.viewSince, s.recalled = e.Time, nil
	k := c.Carried
	s.settings, s.work, s.since, s.rewind, s.last, s.used, s.turns = k.Settings, k.Work, k.Since, k.Rewind, k.Last, k.Used, k.Turns
	s.exposure.Source, s.exposure.Texts, s.exposure.SignedIn = k.Exposed, slices.Clip(k.Texts), k.SignedIn
	// Only the gauge's scale still holds.
	s.gauge, s.turnsInView = k.Gauge, 0
	s.gauge.Reported = int(k.Gauge.scale() * float64(k.Gauge.Estimated))
	for _, m := range c.Kept {
		if m.Role == llm.User {
			s.turnsInView++
		}
	}
	if s.turn != nil && c.Squeezed {
		s.turn.addNotes("A message was too long for this model, which was shown its start and its end, and a way to read the rest.")
	}
}

// makeRoom compacts before a request that would not fit in limit tokens.
func (run *turn) makeRoom(limit int) error {
	t := run.thread
	t.mu.Lock()
	ahead := t.ahead
	t.mu.Unlock()
	run.announce(Body{Status: &Status{Text: "Compacting the conversation."}})
	if ahead != nil {
		select {
		case <-ahead:
		case <-run.ctx.Done():
		}
	}
	var p *compaction
	err := run.commit(func(c *change) {
		if p = nil; c.compact(t.planned) != nil {
			c.add(Body{Prompt: new(run.prompt)})
		}
		if t.planned = nil; c.size() > limit {
			// Models count an image very differently, so only a refusal keeps a new one from the model.
			if p = c.plan(limit, 0); run.overflows == 0 {
				for _, last := range c.history[max(len(c.history)-1, 0):] {
					if last.HasPicture() {
						p.slack = last.Tokens() - llm.Tokens(last.Text())
					}
				}
			}
		}
	})
	if err != nil || p == nil {
		return err
	}
	if t.summarise(run.ctx, p, run.side, ""); run.ctx.Err() != nil {
		return context.Cause(run.ctx)
	}
	return run.commit(func(c *change) { c.compact(p) })
}

// compactAhead runs after a turn, off the path of any reply, so that the next seldom has to wait for a summary.
func (run *turn) compactAhead() {
	t, limit := run.thread, usable(run.window)
	t.mu.Lock()
	s, turns := &t.state, 0
	if s.turnsInView >= manyTurns && s.size() > manyTokens {
		turns = keptTurns
	}
	if !t.loaded || limit == 0 || t.ahead != nil || t.planned != nil || s.passing || t.closing.Load() || turns == 0 && s.size() < limit*4/5 {
		t.mu.Unlock()
		return
	}
	p, done := s.plan(limit, turns), make(chan struct{})
	t.ahead = done
	t.mu.Unlock()
	defer close(done)

	t.summarise(t.idle, p, run.side, "")
	err := t.update(context.Background(), func(c *change) error {
		// An open turn takes it up before its next request, so that the journal shows what each request held.
		if t.ahead = nil; t.idle.Err() == nil && c.turn != nil {
			t.planned = p
		} else if t.idle.Err() == nil {
			c.compact(p)
		}
		return nil
	})
	if err != nil {
		slog.Warn("a compaction was not stored", "conversation", t.id, "error", err)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.ahead = nil
	}
}

func (v invocation) compactNow() int64 {
	switch {
	case v.room && !v.in.From.Role.AtLeast(people.Member):
		return v.refuse("Guests cannot compact a group's conversation.")
	case v.busy():
		return v.refuse(stillBusy)
	}
	id, work, need := v.row.ID, v.sideWork(v.in.From.ID, &Message{Attended: v.in.Attended}), v.need()
	return v.elsewhere("compact", func(ctx context.Context) (Notice, error) {
		t := v.runner.acquire(id)
		defer t.release()
		model, err := t.Models.Pick(ctx, need)
		if err != nil {
			return Notice{Text: "No model is set up.", Failed: true}, nil //nolint:nilerr // its text is the owner's alone
		}
		var p *compaction
		limit := usable(model.Window(ctx))
		if err := t.view(ctx, func(s *state) { p = s.plan(min(limit, s.size()+8000), 2) }); err != nil {
			return Notice{}, err
		} else if p.Trim == 0 {
			return Notice{Text: "There is nothing to compact yet."}, nil
		}
		t.summarise(ctx, p, work, v.arg)
		var done *Compaction
		err = t.update(ctx, func(c *change) error {
			if done = nil; c.turn == nil {
				done = c.compact(p)
			} else {
				t.planned = p
			}
			return nil
		})
		if done == nil {
			return Notice{Text: "The conversation has moved on; it is compacted before the model is next asked."}, err
		}
		return Notice{Text: done.String()}, err
	})
}

// String says what a compaction did, for people.
func (c Compaction) String() string {
	text := fmt.Sprintf("Compacted from about %s to %s tokens.", humanize.Comma(int64(c.Before)), humanize.Comma(int64(c.After)))
	if c.Problem != "" {
		text += " No model could write a summary, so an outline stands in."
	}
	return text
}
