package conversation

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"chela/internal/agent"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/tool"
)

// Part makes a turn a sub-agent's: a part of another conversation's work.
type Part struct {
	// Kind, Above and Only are as in guard.Turn.
	Kind  string           `json:"kind"`
	Above []guard.Superior `json:"above"`
	Only  []string         `json:"only,omitempty"`
	// Steps, if set, limits the turn's model calls.
	Steps int `json:"steps,omitempty"`
	// Purse pays for the whole tree, and Account is the job, if any, whose spending that is.
	Purse   string `json:"purse"`
	Account string `json:"account,omitempty"`
	// Turn and To are the top conversation's: the turn whose undo takes back this one's changes, and where requests for approval go.
	Turn int64   `json:"turn"`
	To   Address `json:"to,omitzero"`
	// Scratch is as in tool.Env.
	Scratch bool `json:"scratch,omitempty"`
	// Links are those in the message that no model made up.
	Links string `json:"links,omitempty"`
	// SignedIn is as in guard.Exposure.
	SignedIn bool `json:"signed_in,omitempty"`
}

func (p *Part) bind(turn guard.Turn) guard.Turn {
	if p != nil {
		turn.Kind, turn.Above, turn.Only = p.Kind, p.Above, p.Only
	}
	return turn
}

func (p *Part) place(env tool.Env) tool.Env {
	if p != nil {
		env.For, env.ForTurn, env.Scratch = p.Above[0].Conversation, p.Turn, p.Scratch
	}
	return env
}

func (p *Part) steps() int {
	if p == nil {
		return 0
	}
	return p.Steps
}

// handed is what a sub-agent's conversation has come to.
type handed struct {
	part     *Part
	decision Decision // on its last request for approval
	end      *End
}

func (s *state) purse() string {
	if s.turn == nil || s.turn.first.Part == nil {
		return ""
	}
	return s.turn.first.Part.Purse
}

// delegating reports whether the open turn waits for the work that a call handed down, or with no ID that any did.
func (s *state) delegating(call string) bool {
	return s.turn != nil && !s.turn.stopped && slices.ContainsFunc(s.turn.open, func(c openCall) bool {
		return (call == "" || c.ID == call) && c.begun != nil && c.begun.Effect.Delegates
	})
}

// atWork refuses a message to an agent that is paused, or that was removed and so has no rules.
func (r *Runner) atWork(name string) error {
	if r.Guard.Policy(name).Paused {
		return Refuse("The agent %s is paused. Its owner can wake it with `chela agent resume %[1]s`.", name)
	} else if name == agent.Default {
		return nil
	} else if _, err := os.Stat(r.Agents.Folder(name)); errors.Is(err, fs.ErrNotExist) {
		return Refuse("The agent %s was removed.", name)
	}
	return nil
}

// Delegator is an open turn that hands work down.
type Delegator struct {
	Caller
	Errand Errand
	// Turn is the number of its first message, and Reply that of the reply whose calls are running.
	Turn, Reply int64
	Used        llm.Usage
	Exposure    guard.Exposure
	// Passing says that its client cannot come back for a report.
	Passing bool
}

// Delegator describes the turn that waits on a call which delegates. If it no longer does, waits is false.
func (r *Runner) Delegator(ctx context.Context, id, call string) (d Delegator, waits bool, err error) {
	t := r.acquire(id)
	defer t.release()
	err = r.inspect(ctx, id, func(s *state) {
		if waits = s.delegating(call); waits {
			d = Delegator{s.asker(t.row.Key), s.turn.first.Errand, s.turn.number(), s.turn.replied, s.turn.usage, s.exposure, s.passing}
			d.Settings.Planning = s.turn.first.Plan
		}
	})
	return d, waits, err
}

// Announce tells those who watch a conversation what its turn is waiting for.
func (r *Runner) Announce(id, text string) {
	t := r.acquire(id)
	defer t.release()
	t.publish(&Event{Kind: "status", Body: Body{Status: &Status{Text: text}}})
}

// Progress is how far a sub-agent has got.
type Progress struct {
	Begun, Asking bool
	End           *End
}

// Tend takes up a sub-agent's turn if its process has gone, or with stop ends it. It also keeps the top conversation's
// copy of its request for approval up to date. That shows one request at a time, so that every door can.
func (r *Runner) Tend(ctx context.Context, id string, stop bool) (p Progress, err error) {
	t := r.acquire(id)
	defer t.release()
	var now handed
	var request Approval
	if err = r.inspect(ctx, id, func(*state) {}); err == nil {
		err = t.update(ctx, func(c *change) error {
			if stop && c.turn != nil && !c.turn.stopped {
				c.add(Body{Stop: &Stop{By: c.turn.first.From.ID}})
			}
			if p, now = (Progress{c.row.Head > 0, c.turn != nil && c.turn.approval != nil, c.handed.end}), c.handed; p.Asking {
				request = *c.turn.approval.Approval
			}
			return nil
		})
	}
	if err != nil || now.part == nil {
		return p, err
	}
	top := r.acquire(now.part.Above[0].Conversation)
	defer top.release()
	return p, top.update(ctx, func(c *change) error {
		if c.relayed != nil && c.relayed.Asker == id && (!p.Asking || c.relayed.Code != request.Code) {
			now.decision.Relayed = true
			c.add(Body{Decision: new(now.decision)})
		}
		if c.relayed == nil && p.Asking {
			request.Asker, request.To, request.Delegated = id, now.part.To, false
			c.add(Body{Approval: new(request)})
		}
		return nil
	})
}
