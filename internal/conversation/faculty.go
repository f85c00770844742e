package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/tool"
)

// Caller is who is using a faculty, and where.
type Caller struct {
	journal.Key
	From   people.Person
	Origin Address
	// Text is the message that began the turn.
	Text string
	// Job is set if the turn is a job's.
	Job      string
	Settings Settings
	// Exposed names the untrusted content that the conversation has read, if any.
	Exposed string
	// Attended says that someone is there to answer a request for approval.
	Attended bool
	// Part is set if the turn is a sub-agent's.
	Part *Part
}

func (s *state) caller(key journal.Key, in Input, text string) Caller {
	return Caller{Key: key, From: in.From, Origin: in.Origin, Text: text, Job: in.Errand.Job, Settings: s.settings, Exposed: s.exposure.Source, Attended: in.Attended, Part: in.Errand.Part}
}

// asker is the sender of the open turn's first message.
func (s *state) asker(key journal.Key) Caller {
	m := s.turn.first
	return s.caller(key, Input{From: m.From, Origin: m.Origin, Errand: m.Errand, Attended: m.Attended}, m.Text)
}

type trying struct{}

// Caller describes the open turn of a conversation, for a tool that it calls. Under Try, it is the caller given there.
func (r *Runner) Caller(ctx context.Context, id string) (caller Caller, err error) {
	if tried, ok := ctx.Value(trying{}).(Caller); ok && tried.ID() == id {
		return tried, nil
	}
	t := r.acquire(id)
	defer t.release()
	err = t.view(ctx, func(s *state) {
		if s.turn != nil {
			caller = s.asker(t.row.Key)
		}
	})
	return caller, err
}

// Handle gives a slash command to the faculty that answers it, in Markdown. It must be called before the Runner is used.
func (r *Runner) Handle(name string, answer func(ctx context.Context, caller Caller, arg string) (string, error)) {
	r.handlers[name] = answer
}

func handled(name string) func(invocation) int64 {
	return func(v invocation) int64 {
		answer, caller := v.runner.handlers[name], v.caller(v.row.Key, v.in, v.arg)
		caller.Settings.Dir, caller.Settings.Mode = cmp.Or(v.in.Dir, v.settings.Dir), cmp.Or(v.in.Mode, v.settings.Mode)
		if answer == nil {
			return v.refuse("There is no command /%s here.", name)
		}
		return v.elsewhere(name, func(ctx context.Context) (Notice, error) {
			text, err := answer(ctx, caller, v.arg)
			return Notice{Text: text}, err
		})
	}
}

// Post has Chela speak up in a conversation, with no turn. with joins the transaction, and is told the event's number.
func (r *Runner) Post(ctx context.Context, id string, notice Notice, with func(tx *store.Tx, seq int64) error) error {
	redactor, err := r.Guard.Redactor()
	if err != nil {
		return err
	}
	notice.Text = redactor.Redact(notice.Text)
	t := r.acquire(id)
	defer t.release()
	return t.update(ctx, func(c *change) error {
		if c.row.Title == "" { // or no list would lead to it
			c.row.Title = titleOf(notice.Text)
		}
		seq := c.add(Body{Notice: &notice})
		c.with = func(tx *store.Tx) error { return with(tx, seq) }
		return nil
	})
}

// Try runs one call for a caller outside any turn, as that caller's turn would with no one to ask: through the guard, its
// hooks and its screening. t must bear the name of the tool that has such an effect. approve is told what the call
// needs beyond the scopes already approved, and says whether it may have them.
func (r *Runner) Try(ctx context.Context, caller Caller, t tool.Tool, args string, approved []guard.Scope, approve func([]guard.Scope) bool) (tool.Result, error) {
	place, err := r.Agents.Place(caller.Agent, caller.Owner, caller.Settings.Dir)
	if err != nil {
		return tool.Result{}, err
	}
	gate, err := r.Guard.Open(caller.Part.bind(guard.Turn{Agent: caller.Agent, Conversation: caller.ID(), Audience: caller.Owner, Person: caller.From,
		Folder: place.Folder, Dir: place.Dir, Mode: caller.Settings.Mode}))
	if err != nil {
		return tool.Result{}, err
	}
	offered := gate.Tools([]tool.Tool{t})
	if len(offered) == 0 {
		return tool.Result{}, fmt.Errorf("the tool %s is not available here", t.Name)
	}
	action, err := offered[0].Prepare(args)
	if err != nil {
		return tool.Result{}, err
	}
	call := guard.Call{Name: t.Name, Args: args, Effect: action.Effect, Approved: approved}
	if caller.Part != nil {
		call.Exposure.Source = caller.Exposed
	}
	decision := gate.Decide(ctx, call)
	if decision.Verdict == guard.Ask && approve(decision.Scopes) {
		call.Approved = append(call.Approved, decision.Scopes...)
		decision = gate.Decide(ctx, call)
	}
	if decision.Verdict != guard.Allow {
		return tool.Result{}, errors.New("the guard does not allow it: " + decision.Reason + guard.HowToGrant(decision.Scopes))
	}
	result, err := action.Run(context.WithValue(ctx, trying{}, caller), caller.Part.place(tool.Env{Conversation: caller.ID(), Dir: decision.Dir, Access: decision.Access}))
	if err == nil && result.Failed {
		err = errors.New(strings.TrimSpace(result.Text))
	}
	return result, err
}

// Workplace says where, and with what access, a harmless command of a conversation's running turn would run.
func (r *Runner) Workplace(id string) (tool.Env, error) {
	t := r.acquire(id)
	defer t.release()
	t.mu.Lock()
	run := t.running
	t.mu.Unlock()
	if run == nil {
		return tool.Env{}, errLost
	}
	d, _ := run.consult(llm.Block{Name: "shell", Args: "{}"}, tool.Effect{Kind: tool.Run, Command: "pwd"})
	if d.Verdict != guard.Allow || !slices.ContainsFunc(run.tools, func(t tool.Tool) bool { return t.Name == "shell" }) {
		return tool.Env{}, errors.New("This model brings tools of its own, so it can be used only where commands run without approval. " + d.Reason)
	}
	return tool.Env{Conversation: id, Dir: d.Dir, Access: d.Access}, nil
}
