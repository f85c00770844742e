package crew

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"chela/internal/compact"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/tool"
)

// What is kept of a report and of a problem, in tokens. The step's conversation has all of it.
const reportRoom, problemRoom = 6000, 1000

// busyIn is the conversation that a step waits for.
func (s Step) busyIn() string {
	if s.State == Checking {
		return s.Checker
	}
	return s.Conversation
}

// move takes a step one transition on, if it can go. Each is conditional on the state that it began from.
func (c *Crew) move(ctx context.Context, p *record, s Step) (moved bool, err error) {
	save := func(change func(*record, *Step)) (bool, error) {
		if ctx.Err() != nil { // what failed was cut short, and is no fault of the step's
			return false, ctx.Err()
		}
		return true, c.db.Write(c.editStep(p.ID, s, change))
	}
	giveUp := func(state State, why error) (bool, error) {
		return save(func(_ *record, s *Step) { s.State, s.Problems = state, append(s.Problems, c.discreet(p, why.Error())) })
	}
	switch s.State {
	case Waiting:
		if s.Base, err = c.isolate(ctx, p, s); err != nil {
			return giveUp(Failed, err)
		}
		return save(func(_ *record, now *Step) { now.State, now.Attempt, now.Base = Working, 1, s.Base })
	case Merging:
		if err = c.merge(ctx, p, s); err != nil {
			return giveUp(Conflict, err)
		}
		return save(func(_ *record, s *Step) { s.State = Done })
	}
	key, kind := journal.Key{Agent: s.Worker, Owner: p.Parent.Owner, Name: fmt.Sprintf("plan:%s:%s:%d", p.ID, s.ID, s.Attempt)}, s.Agent
	if s.State == Checking {
		key.Agent, key.Name, kind = p.Evaluator, fmt.Sprint(key.Name, ":check:", s.Checks), evaluator
	}
	if s.busyIn() != key.ID() {
		if err = c.begin(ctx, p, s, key, kind); errors.As(err, new(conversation.InputError)) {
			return giveUp(Failed, err)
		}
		return true, err
	}
	now, err := c.Runner.Tend(ctx, key.ID(), false)
	if err != nil || now.End == nil && now.Asking == s.Asking {
		return false, err
	} else if now.End == nil {
		return save(func(_ *record, s *Step) { s.Asking = now.Asking })
	}
	c.leave(key.ID()) // no one could reach what it left running
	then, retries := c.weigh(ctx, p, s, *now.End), c.limits(p, s).Retries
	return save(func(p *record, s *Step) {
		p.Exposed, p.Usage, s.Usage, s.Asking = cmp.Or(p.Exposed, now.End.Exposed), p.Usage.Plus(now.End.Usage), s.Usage.Plus(now.End.Usage), false
		if problem := then(p, s); problem != "" {
			s.fail(compact.Excerpt(problem, problemRoom), retries)
		}
	})
}

// caller is a step's agent of this kind at work: for the plan's person, with the role that they have now.
func (c *Crew) caller(ctx context.Context, p *record, s Step, key journal.Key, kind string) (conversation.Caller, error) {
	from, err := people.Get(ctx, c.db, p.Person)
	if errors.Is(err, store.ErrNotFound) {
		err = conversation.Refuse("the person who asked for this was removed")
	}
	part, settings := p.Part, conversation.Settings{Dir: p.Dir}
	if part.Kind, part.Steps = kind, c.limits(p, s).Steps; s.Base != "" {
		settings.Dir, part.Scratch = c.copyOf(p, s).work(), true
	}
	if key.Agent == p.Parent.Agent {
		settings.Model, settings.Mode = p.Model, part.Above[len(part.Above)-1].Mode
	}
	if part.Only = toolsOf(kind); part.Only != nil {
		settings.Mode = guard.ReadOnly
	}
	return conversation.Caller{Key: key, From: from, Job: p.ID, Settings: settings, Exposed: p.Exposed, Attended: p.Attended, Part: &part}, err
}

// begin sends a step's message, in the transaction that notes its conversation.
func (c *Crew) begin(ctx context.Context, p *record, s Step, key journal.Key, kind string) error {
	as, err := c.caller(ctx, p, s, key, kind)
	if err != nil {
		return err
	}
	id, err := c.Runner.Open(ctx, key)
	if err != nil {
		return err
	}
	in := conversation.Input{From: as.From, Key: "crew:" + id, Dir: as.Settings.Dir, Mode: as.Settings.Mode, Attended: as.Attended,
		Errand: conversation.Errand{Job: p.ID, Untrusted: p.Exposed, Model: as.Settings.Model, Part: as.Part},
		With: c.editStep(p.ID, s, func(_ *record, s *Step) {
			if s.State == Checking {
				s.Checker = id
			} else {
				s.Conversation = id
			}
		})}
	if in.Text, in.Errand.Context = s.Task, c.briefing(p, s); s.State == Checking {
		in.Text, in.Errand.Context = "Check another agent's work.", s.checking()
	}
	if _, err = c.Runner.Submit(ctx, id, in); errors.Is(err, journal.ErrDuplicate) {
		return errMoved
	}
	return err
}

// outcome changes a step by what its conversation came to. It returns the problem if the attempt has failed.
type outcome func(*record, *Step) (problem string)

// weigh does the slow part of judging how a step's conversation ended, which a transaction cannot.
func (c *Crew) weigh(ctx context.Context, p *record, was Step, end conversation.End) outcome {
	text := compact.Excerpt(strings.TrimSpace(end.Text), reportRoom)
	verdict, reasons := verdictOf(text, "PASS", "FAIL")
	switch {
	case end.Spent || end.Outcome == conversation.Stopped:
		return func(_ *record, s *Step) string {
			s.State, s.Problems = map[bool]State{true: Spent, false: Stopped}[end.Spent], append(s.Problems, text)
			return ""
		}
	case was.State == Checking:
		return func(p *record, s *Step) string {
			switch {
			case end.Outcome == conversation.Answered && verdict == "PASS":
				p.pass(s)
			case end.Outcome == conversation.Answered && verdict == "FAIL":
				return "The evaluator rejected it: " + reasons
			case s.Checks < maxRetries: // the work is not done again for its evaluator's fault
				s.Checks++
			default:
				s.State, s.Problems = Failed, append(s.Problems, "No evaluator gave a verdict: "+compact.Excerpt(text, problemRoom))
			}
			return ""
		}
	case end.Outcome != conversation.Answered:
		return func(*record, *Step) string { return text }
	case was.Duty != "":
		return c.discharge(p, was, end.Text)
	}
	problem := ""
	changes, err := c.changes(ctx, p, was)
	if first, _, _ := strings.Cut(text, "\n"); text == "" || strings.HasPrefix(strings.TrimLeft(first, "*# "), "FAILED") {
		problem = cmp.Or(text, "It gave no report.")
	} else if err != nil {
		problem = c.discreet(p, err.Error())
	} else if was.Test != "" {
		problem, end.Exposed = c.test(ctx, p, was, end.Exposed)
	}
	return func(p *record, s *Step) string {
		s.Result, s.Diff, s.Stat, s.Size, s.Commits = text, changes.diff, changes.stat, changes.size, changes.commits
		p.Exposed = cmp.Or(p.Exposed, end.Exposed)
		if problem == "" && s.Criteria != "" {
			s.State, s.Checks = Checking, 1
		} else if problem == "" {
			p.pass(s)
		}
		return problem
	}
}

func (p *Plan) pass(s *Step) {
	switch {
	case p.Kind == Fork:
		s.State = Ready
	case s.Size > 0:
		s.State = Merging
	default:
		s.State = Done
	}
}

// test runs a step's command as its sub-agent would, through the guard.
func (c *Crew) test(ctx context.Context, p *record, s Step, exposed string) (problem, nowExposed string) {
	as, err := c.caller(ctx, p, s, journal.Key{Agent: s.Worker, Owner: p.Parent.Owner, Name: "plan:" + p.ID + ":test"}, s.Agent)
	var result tool.Result
	if as.Exposed = cmp.Or(as.Exposed, exposed); err == nil {
		args, _ := json.Marshal(map[string]any{"command": s.Test, "timeout": 600}) // text and a number
		shell := c.Runner.Tools[slices.IndexFunc(c.Runner.Tools, func(t tool.Tool) bool { return t.Name == "shell" })]
		as.Name += ":" + s.ID
		result, err = c.Runner.Try(ctx, as, shell, string(args), nil, func([]guard.Scope) bool { return false })
		c.Runner.Stopped(as.ID())
	}
	if err != nil {
		problem = fmt.Sprintf("The test `%s` did not pass:\n%s", s.Test, err)
	}
	return problem, cmp.Or(exposed, result.Untrusted)
}

// discharge reads the answer of a step that has a duty.
func (c *Crew) discharge(p *record, was Step, text string) outcome {
	short := compact.Excerpt(strings.TrimSpace(text), problemRoom)
	switch was.Duty {
	case Verifying:
		verdict, reasons := verdictOf(short, "PASS", "FAIL")
		return func(_ *record, s *Step) string {
			switch verdict {
			case "PASS":
				s.State, s.Result = Done, reasons
			case "FAIL":
				s.State, s.Problems = Failed, append(s.Problems, "The goal is not reached: "+reasons)
			default:
				return "The answer did not start with PASS or FAIL."
			}
			return ""
		}
	case Judging:
		_, rest := verdictOf(short, "WINNER")
		name, _, _ := strings.Cut(rest, "\n")
		name = strings.Trim(name, " *`\"'.")
		return func(p *record, s *Step) string {
			if chosen := p.step(name); chosen != nil && chosen.State == Ready {
				p.Winner = name
			} else if !strings.EqualFold(name, "none") {
				return "The answer had no line of WINNER: and a branch's ID."
			}
			s.State, s.Result = Done, short
			return ""
		}
	}
	var answer struct {
		Status, Reason string
		Steps          []Brief
	}
	err := json.NewDecoder(strings.NewReader(text[max(strings.Index(text, "{"), 0):])).Decode(&answer)
	status := strings.ToLower(answer.Status)
	var steps []Step
	if err == nil && status != "done" && status != "stuck" {
		steps, err = c.staff(p.Parent, answer.Steps)
	}
	return func(p *record, s *Step) string {
		id, err := s.ID, err
		if err == nil && status == "done" {
			err = p.add([]Step{p.appoint(Verifying)})
		} else if err == nil && status != "stuck" {
			err = p.add(steps)
		}
		if err != nil {
			return "That plan cannot be used: " + err.Error()
		}
		s = p.step(id) // the steps have moved
		if s.State, s.Result = Done, compact.Excerpt(answer.Reason, problemRoom); status == "stuck" {
			p.end(Stuck, s.Result)
		}
		return ""
	}
}

// verdictOf finds the first line that starts with one of the words, and returns that word and the text after it, or else before it.
func verdictOf(text string, words ...string) (verdict, reasons string) {
	at := 0
	for line := range strings.Lines(text) {
		bare := strings.TrimLeft(line, " \t*#`>-")
		if len(bare) > 8 && strings.EqualFold(bare[:8], "verdict:") {
			bare = strings.TrimLeft(bare[8:], " *")
		}
		first := bare[:len(bare)-len(strings.TrimLeft(bare, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))]
		if i := slices.IndexFunc(words, func(word string) bool { return first == word || first == word+"ED" }); i >= 0 {
			rest := text[at+len(line)-len(bare)+len(first):]
			return words[i], cmp.Or(strings.TrimSpace(strings.TrimLeft(rest, " *`:.—-")), strings.TrimSpace(text[:at]))
		}
		at += len(line)
	}
	return "", text
}

// discreet keeps this machine's paths from anyone but the owner.
func (c *Crew) discreet(p *record, text string) string {
	if p.Parent.Owner != people.OwnerID {
		text = strings.ReplaceAll(text, c.Runner.Agents.Home, "…")
	}
	return c.Runner.Guard.LastRedactor().Redact(text)
}
