package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"chela/internal/agent"
	"chela/internal/compact"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/loop"
	"chela/internal/people"
	"chela/internal/stack"
	"chela/internal/store"
	"chela/internal/tool"
)

// maxResumes ends a turn that keeps bringing the process down.
const maxResumes = 5

// maxOverflows is how often one request is compacted and sent again.
const maxOverflows = 4

// Why a turn's loop ended without an answer, if it did not simply fail.
var (
	errStopped  = errors.New("stopped")
	errShutdown = errors.New("Chela is shutting down; the turn goes on at the next start")
	errLost     = errors.New("another process took over the turn")
	errParked   = errors.New("waiting for approval")
)

// What the model is told of a call that never gave a result.
const (
	unknownOutcome = "Outcome unknown: Chela was interrupted while this call ran. It may or may not have taken effect. Check before you repeat it."
	stoppedMidway  = "The user stopped the turn while this call ran. It may have taken effect in part."
	neverRan       = "This call did not run."
)

// turn is one process's run of the open turn.
type turn struct {
	thread  *thread
	ctx     context.Context
	cancel  context.CancelCauseFunc
	first   *Message
	private bool // only the owner reads this conversation

	number, since int64 // of its first message, and of the last reset
	key           journal.Key
	recollection  recollection
	side          sideWork
	model         llm.Choice
	place         agent.Place
	gate          *guard.Gate
	tools         []tool.Tool
	offers        []Offer
	extra         string
	prompt        Prompt
	window        int // that the prompt was built for
	// The last request's tokens, and what the next must stay under after an overflow.
	sent, ceiling, overflows int

	unsaid   string    // the end of the reply being written, which may be part of a secret
	heard    int       // messages of the turn, at the last request
	streamed int       // bytes of the reply being written
	approval *Approval // what the turn parks on
	held     held
	readings readings
}

// begin runs the open turn. The caller holds t.mu, and this process has the lease.
func (t *thread) begin(recollection recollection) *turn {
	run := &turn{thread: t, key: t.row.Key, recollection: recollection,
		first: t.state.turn.first, number: t.state.turn.number(), private: t.row.Owner == people.OwnerID, held: held{steps: t.state.turn.steps}}
	run.ctx, run.cancel = context.WithCancelCause(t.life)
	t.Runner.mu.Lock()
	t.refs++
	t.turns++
	t.Runner.mu.Unlock()
	go func() {
		stack.Reserve()
		keeper := run.keepLease()
		run.finish(run.run())
		run.cancel(nil)
		keeper.Stop()
		if run.first.Part == nil { // which has no next turn
			run.compactAhead()
		}
		t.release()
		t.rest()
	}()
	return run
}

func (run *turn) run() error {
	key := run.key
	var settings Settings
	var need llm.Need
	var calls []llm.Block
	var verdict error
	answered := false
	err := run.commit(func(c *change) {
		settings, need, calls, answered = c.settings, c.need(), nil, c.turn.answer != nil
		run.extra, run.since, run.side = c.extra, c.since, c.sideWork(run.first.From.ID, run.first)
		switch {
		case c.turn.stopped:
			verdict = errStopped
		case c.passing && c.turn.resumes > 0:
			verdict = loop.Halt("Chela was interrupted, and the client that asked is gone. It is likely to ask again, so this turn does not go on.")
		case c.turn.resumes > maxResumes:
			verdict = loop.Halt(fmt.Sprintf("Chela was interrupted %d times during this turn, so it gave up. Send /retry to try again.", c.turn.resumes))
		}
		for _, call := range slices.Clone(c.turn.open) {
			if call.hadEffect() {
				c.fail(call, unknownOutcome)
			} else {
				calls = append(calls, call.Block)
			}
		}
	})
	if err != nil || verdict != nil || answered {
		return cmp.Or(err, verdict)
	}

	t := run.thread
	if err := t.stillHolds(run.ctx, run.first.From); err != nil {
		return err
	}
	need.Name = cmp.Or(need.Name, t.Guard.Policy(key.Agent).Model)
	if run.model, err = t.Models.Pick(run.ctx, need); err != nil {
		return err
	}
	if run.place, err = t.Agents.Place(key.Agent, key.Owner, settings.Dir); err != nil {
		return err
	}
	model, review := t.Guard.Disguise(key.Agent, run.model, run.side.superiors()...), run.side
	review.purpose = "review"
	run.gate, err = t.Guard.Open(run.first.Part.bind(guard.Turn{Agent: key.Agent, Conversation: t.id, Audience: key.Owner, Person: run.first.From,
		Folder: run.place.Folder, Dir: run.place.Dir, Mode: settings.Mode, Planning: run.first.Plan, Drill: run.first.Drill,
		Reviewer: metered{model, run.model, t.Runner, t.id, review}}))
	if err != nil {
		return err
	}
	run.gather()
	if err := run.fitPrompt(); err != nil {
		return err
	}
	run.recall()
	return loop.Loop{Model: model, Tools: run.tools, Find: run.find, Turn: run, Steps: run.first.Part.steps()}.Run(run.ctx, calls)
}

// fitPrompt builds the prompt for the model's window, and again if that turns out to be another.
func (run *turn) fitPrompt() error {
	gate, window, p := run.gate, run.model.Window(run.ctx), Prompt{AsOf: run.recollection.asOf}
	if window == run.window {
		return nil
	}
	soul, err := run.place.Soul()
	if err == nil {
		err = run.thread.noteSoul(gate.Agent, soul, gate.Redactor)
	}
	known := ""
	if err == nil && run.thread.Memory != nil {
		known, err = run.thread.Memory.Standing(run.ctx, run.key, run.recollection.asOf)
	}
	if err != nil {
		return err
	}
	p.System = run.place.Instructions(soul, run.model.ID(), known, func(text string) string { return compact.Excerpt(gate.Screen(text), window/8) })
	rules, err := gate.Instructions()
	if p.System += rules + run.offered(); run.extra != "" {
		p.System += "\n\n" + run.extra
	}
	p.Redact, p.RedactTerms = gate.Disguise()
	floor := tool.Usual
	if window <= smallWindow {
		floor = tool.Core
	}
	p.Tools = loop.Specs(run.tools, floor)
	run.prompt, run.window = p, window
	return err
}

func (c openCall) hadEffect() bool {
	return c.begun != nil && c.begun.Verdict == guard.Allow && c.begun.Effect.Kind != tool.Read
}

func (c *change) fail(call openCall, why string) {
	c.add(Body{Result: &Result{ID: call.ID, Name: call.Name, Result: tool.Result{Text: why, Failed: true}}})
}

// finish gives up the conversation: with the turn ended, parked, or left for another process.
func (run *turn) finish(why error) {
	if why != nil && run.ctx.Err() != nil {
		why = context.Cause(run.ctx)
	}
	var firstAnswer string
	err := run.commit(func(c *change) {
		c.leaving = true
		switch {
		case c.turn.stopped:
			c.end(End{Outcome: Stopped, Text: "Stopped."}, stoppedMidway)
		case c.turn.answer != nil:
			if c.turns == 0 && c.since == 0 {
				firstAnswer = c.turn.answer.Message.Text()
			}
			c.end(End{Outcome: Answered, Text: c.turn.answer.Message.Text(), Truncated: c.turn.answer.Truncated}, "")
		case errors.Is(why, errParked):
			approval := *run.approval
			approval.Code = fmt.Sprint(c.row.ID[:codePrefix], "-", c.row.Head+1)
			c.add(Body{Approval: &approval})
		case !errors.Is(why, errShutdown) && !errors.Is(why, store.ErrAway):
			c.end(run.failure(why), unknownOutcome)
		}
	})
	if err != nil {
		slog.Warn("a turn was left to be taken up again", "conversation", run.thread.id, "reason", err)
		run.thread.mu.Lock()
		run.thread.running = nil
		run.thread.mu.Unlock()
	} else if m := run.first; firstAnswer != "" && m.Attended && m.Part == nil && m.Origin == (Address{}) { // a chat app's one conversation needs no title
		run.thread.wantTitle(run.side, run.thread.id, m.Text, firstAnswer)
	}
}

// failure tells the owner all of the reason. Others are not shown addresses, paths or a provider's words.
func (run *turn) failure(why error) End {
	end := End{Outcome: Failed, Text: why.Error(), Spent: errors.As(why, new(cost.Exceeded))}
	if refusal, ok := errors.AsType[*llm.Error](why); ok {
		end.Unreachable = refusal.Kind == llm.Unreachable
	}
	if redactor, err := run.thread.Guard.Redactor(); err == nil {
		end.Text = redactor.Redact(end.Text)
	}
	if run.private || errors.As(why, new(loop.Halt)) || end.Spent {
		return end
	}
	end.Text, end.Cause = "I could not answer. Send /retry, or tell my owner, who can see why.", end.Text
	if refusal, ok := errors.AsType[*llm.Error](why); ok && (refusal.Kind == llm.Overflow || refusal.Kind == llm.Declined) {
		end.Text = (&llm.Error{Kind: refusal.Kind}).Error()
	}
	slog.Warn("a turn failed", "conversation", run.thread.id, "error", why)
	return end
}

// end gives every open call its result and closes the turn.
func (c *change) end(end End, midway string) {
	for _, call := range slices.Clone(c.turn.open) {
		if call.hadEffect() || call.begun != nil && call.begun.Effect.Delegates {
			c.fail(call, midway)
		} else {
			c.fail(call, neverRan)
		}
	}
	if len(c.turn.doomed) > 0 {
		c.add(Body{Steer: &Steer{Messages: c.turn.doomed}})
	}
	end.Messages, end.Usage, end.Notes, end.To = c.turn.messages, c.turn.usage, c.turn.notes, c.turn.first.Origin
	end.Job, end.Exposed, end.Passing, end.Delegated = c.turn.first.Job, c.exposure.Source, c.passing, c.turn.first.Part != nil
	end.Spoken = c.turn.spoken
	c.add(Body{End: &end})
}

// keepLease renews the lease of a long turn, and looks for a /stop stored by another process.
// A short turn never pays for it.
func (run *turn) keepLease() *time.Timer {
	t := run.thread
	return time.AfterFunc(pollInterval, func() {
		renewed := time.Now()
		for tick := time.Tick(pollInterval); run.ctx.Err() == nil; {
			err := t.poke(run.ctx)
			if time.Since(renewed) > leaseTime/4 {
				renewed = time.Now()
				err = errors.Join(err, journal.Renew(t.DB, t.id, journal.Lease{Holder: t.node.id, Due: t.DB.Now().Add(leaseTime)}))
			}
			if err != nil && run.ctx.Err() == nil && !errors.Is(err, store.ErrAway) {
				slog.Warn("cannot renew a lease", "conversation", t.id, "error", err)
			}
			select {
			case <-tick:
			case <-run.ctx.Done():
			}
		}
	})
}
