package conversation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"chela/internal/compact"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/loop"
	"chela/internal/people"
	"chela/internal/tool"
)

// cacheLife is how long the last request may be expected in the provider's cache.
const cacheLife = 5 * time.Minute

func (run *turn) announce(body Body) { run.thread.publish(&Event{Kind: body.kind(), Body: body}) }

// Request implements loop.Turn. A model changes nothing by reading a result, so it may read one
// while that is being committed: a crash then is the same as one an instant earlier. Whatever else
// it sees is on disk first, and so is the result before the reply to it is stored or acted on.
func (run *turn) Request() (request llm.Request, err error) {
	if err := run.fitPrompt(); err != nil {
		return request, err
	}
	var size, cached int
	var used llm.Usage
	next := func(c *change) bool {
		before := len(c.events)
		if t := run.thread; t.planned != nil {
			c.compact(t.planned)
			t.planned = nil
		}
		if !c.prompt.equal(run.prompt) {
			c.add(Body{Prompt: new(run.prompt)})
		}
		if seqs := c.joining(run.first); len(seqs) > 0 && !c.turn.stopped {
			c.add(Body{Steer: &Steer{Messages: seqs}})
		}
		request, size, used, run.heard = c.request(), c.size(), c.turn.usage, len(c.turn.messages)
		request.Read, run.readings.stored = run.read, c.readings
		if cached = 0; time.Since(c.gauge.At) < cacheLife {
			cached = min(c.gauge.Reported, size)
		}
		return len(c.events) == before && run.first.Part == nil && !run.thread.Ledger.Counting()
	}
	err = run.commitBeside(next)
	if limit := min(usable(run.window), cmp.Or(run.ceiling, run.window)); err == nil && size > limit {
		if err = run.makeRoom(limit); err == nil {
			err = run.commitBeside(next)
		}
	}
	if run.streamed, run.unsaid, run.sent, request.Thread = 0, "", size, run.thread.id; err == nil {
		err = run.thread.Ledger.Check(run.ctx, run.side.Account, used, run.model.Price(llm.Usage{Input: size, CacheRead: cached}))
	}
	if m := run.first; m.MaxUSD > 0 && used.Cost >= m.MaxUSD || m.MaxTokens > 0 && used.Input+used.Output+size > m.MaxTokens {
		err = cmp.Or[error](err, loop.Halt("The job's budget for one run is spent."))
	}
	if part := run.first.Part; part != nil && err == nil {
		request.MaxTokens, err = run.thread.Ledger.Reserve(run.ctx, part.Purse, run.thread.id, size, run.model.Price)
	}
	return request, cmp.Or(err, context.Cause(run.ctx))
}

// Heard implements loop.Turn.
func (run *turn) Heard() int { return run.heard }

// Failed implements loop.Turn. A request that was too long is made again, smaller each time.
func (run *turn) Failed(spent llm.Response, err error) error {
	if work := run.side; spent.Usage != (llm.Usage{}) {
		work.purpose = "failure"
		run.hold(work.spent(run.model.ID(), spent))
	}
	refusal, ok := errors.AsType[*llm.Error](err)
	if run.overflows++; !ok || refusal.Kind != llm.Overflow || run.overflows > maxOverflows {
		return err
	}
	if own := (llm.Request{System: run.prompt.System, Tools: run.prompt.Tools}).Tokens(); run.window == refusal.Window && own > run.window*5/4 {
		return loop.Halt(fmt.Sprintf("The instructions alone take about %d tokens, and the model's window is %d. Shorten them, or choose a model with a larger window.", own, run.window))
	}
	// The ceiling is in our own count, which the server's may exceed.
	run.ceiling = run.sent * 3 / 4
	if refusal.Window > 0 && refusal.Input > refusal.Window {
		run.ceiling = min(run.sent-1, run.sent*usable(refusal.Window)/refusal.Input)
	}
	return nil
}

func (p Prompt) equal(q Prompt) bool {
	return p.System == q.System && slices.Equal(p.Redact, q.Redact) && slices.Equal(p.RedactTerms, q.RedactTerms) &&
		slices.EqualFunc(p.Tools, q.Tools, func(a, b llm.ToolSpec) bool {
			return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
		})
}

// Stream implements loop.Turn.
func (run *turn) Stream(d llm.Delta) {
	run.held.committing.Lock() // so that the events before this reply are published first
	defer run.held.committing.Unlock()
	if d.Retry != "" {
		if run.streamed, run.unsaid = 0, ""; !run.private {
			d.Retry = "The model did not answer. Trying again."
		}
		run.announce(Body{Status: &Status{Text: d.Retry}})
		return
	}
	if !run.gate.Streams() {
		return
	}
	redactor, text := run.gate.Redactor, run.unsaid+d.Text
	settled := redactor.Settled(text)
	if text, run.unsaid = redactor.Redact(text[:settled]), text[settled:]; text != "" || d.Thinking != "" {
		run.announce(Body{Delta: &Delta{Offset: run.streamed, Text: text, Thinking: redactor.Redact(d.Thinking)}})
		run.streamed += len(text)
	}
}

// Replied implements loop.Turn.
func (run *turn) Replied(response llm.Response) {
	if run.overflows, run.ceiling = 0, 0; !run.private { // notes name models and accounts
		response.Notes = nil
	}
	response.Readings, run.readings.fresh = run.readings.fresh, nil
	written := response.Message.Text()
	if shown := run.gate.Reply(written, len(response.Message.Calls()) == 0); shown != written {
		response.Message.Blocks = slices.Clone(response.Message.Blocks)
		for i := range response.Message.Blocks {
			if block := &response.Message.Blocks[i]; block.Type == llm.Text {
				block.Text, shown = shown, ""
			}
		}
	}
	run.held.committing.Lock() // so that a tool, as it prepares a call, finds the step before in the journal
	defer run.held.committing.Unlock()
	run.hold(Body{Reply: &response})
}

// Finished implements loop.Turn.
func (run *turn) Finished(call llm.Block, result tool.Result) {
	if shown := compact.Output(result.Text, result.Log, run.window); shown != result.Text {
		result.Text, result.Whole = shown, result.Text
	}
	if result.Failed && run.thread.Advise != nil {
		result.Text += run.thread.Advise(run.ctx, run.gate.Turn, call, result)
	}
	run.hold(Body{Result: &Result{ID: call.ID, Name: call.Name, Result: result}})
}

// Begin implements loop.Turn. The commit that records a call's start is also the check of the fence.
func (run *turn) Begin(block llm.Block, effect tool.Effect) (env tool.Env, refusal string, err error) {
	asked, answer := run.consult(block, effect)
	call := Call{ID: block.ID, Name: block.Name, Effect: effect, Decision: run.settle(asked, answer)}
	env = tool.Env{Conversation: run.thread.id, Turn: run.number, Call: block.ID, Dir: asked.Dir, Access: asked.Access, Since: run.since, Room: compact.Share(run.window)}
	if env = run.first.Part.place(env); run.first.From.Role.AtLeast(people.Member) { // no budget counts that work
		env.Hear = run.thread.Hear
	}
	call.Access, call.Effect.Summary = tool.Access{}, run.gate.Redactor.Redact(effect.Summary) // an event stays in memory, and a secret must not
	if effect.Kind == tool.Read && !effect.Delegates && call.Verdict == guard.Allow {
		run.hold(Body{Call: &call})
		return env, "", nil
	}
	var halt error
	blocked, began := false, time.Now()
	err = run.commit(func(c *change) {
		switch refusal, halt, blocked = "", nil, false; {
		case c.turn.stopped:
			halt = errStopped
		case len(c.joining(run.first)) > 0 && !c.delegating(call.ID): // work that is under way is taken up again
			refusal = "Skipped, as the user has sent a new message. Read it, and make this call again if it is still wanted."
		case call.Verdict == guard.Ask:
			run.approval, halt = run.request(call, block.Args), errParked
		case call.Verdict == guard.Deny:
			refusal, blocked = "Denied: "+call.Reason+".", call.Suspect
			fallthrough
		default:
			c.add(Body{Call: &call})
		}
	})
	if err == nil && time.Since(began) > leaseTime/4 { // the process may have been frozen since the commit
		err = cmp.Or(run.thread.poke(run.ctx), context.Cause(run.ctx))
	}
	if err == nil && blocked {
		run.gate.Blocked(call.Reason)
	}
	return env, refusal, cmp.Or(err, halt)
}

// consult asks the guard, and returns also what a person has said of this call.
func (run *turn) consult(block llm.Block, effect tool.Effect) (guard.Decision, *Decision) {
	call := guard.Call{Name: block.Name, Args: block.Args, Effect: effect}
	var answer *Decision
	h := &run.held
	h.committing.Lock()
	err := run.thread.view(run.ctx, func(s *state) {
		if call.Exposure = s.exposure; s.turn != nil {
			open := s.turn.call(block.ID)
			call.Approved, answer = open.approved, open.decision
		}
	})
	h.Lock()
	for _, body := range h.events { // what an earlier call of this step read or fetched is not folded yet
		if call.Exposure.Source = cmp.Or(call.Exposure.Source, untrustedIn(body.Reply)); body.Result != nil {
			call.Exposure.Source = cmp.Or(call.Exposure.Source, body.Result.Untrusted)
		} else if body.Call != nil {
			call.Exposure.Count(body.Call.Effect, body.Call.Verdict)
		}
	}
	h.Unlock()
	h.committing.Unlock()
	if err != nil {
		return guard.Decision{Verdict: guard.Deny, Reason: "the conversation cannot be read: " + err.Error()}, nil
	}
	return run.gate.Decide(run.ctx, call), answer
}

// settle turns the guard's "ask" into an answer, if a person has given one or none can.
func (run *turn) settle(d guard.Decision, answer *Decision) guard.Decision {
	deny := func(why string, suspect bool) guard.Decision {
		return guard.Decision{Verdict: guard.Deny, Risk: d.Risk, Scopes: d.Scopes, Reason: why, Suspect: d.Suspect && suspect}
	}
	switch {
	case d.Verdict == guard.Deny:
	case answer != nil && !answer.Allow && answer.By == "":
		return deny("no one approved it in time", false)
	case answer != nil && !answer.Allow:
		return deny("the user did not approve it", answer.Refused)
	case d.Verdict == guard.Allow && answer != nil:
		d.Reason = "approved by " + answer.By
	case d.Verdict == guard.Ask && !run.first.Attended:
		return deny(d.Reason+", and no one is here to approve it"+guard.HowToGrant(d.Scopes), true)
	}
	return d
}
