// Package telemetry reads the journal for operators: as Prometheus metrics, OpenTelemetry traces and lines
// in the log. None of them holds anyone's words, and none can hold up a turn.
package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/store"
)

// The operations, by their names in the GenAI conventions.
const (
	turnStep  = "invoke_agent"
	modelStep = "chat"
	toolStep  = "execute_tool"
)

// step is a finished turn, model call or tool call.
type step struct {
	operation string
	// name is the model's or the tool's, and outcome one of a few words.
	name, outcome string
	start, end    time.Time
	usage         llm.Usage
}

// turn folds a turn's events into steps.
type turn struct {
	// last is the time of the latest event after which a model may be asked.
	start, last time.Time
	calls       map[string]step
}

func (t *turn) read(e conversation.Event) (done step) {
	switch {
	case e.Start != nil:
		*t = turn{start: e.Time}
	case e.Call != nil:
		if t.calls == nil {
			t.calls = map[string]step{}
		}
		t.calls[e.Call.ID] = step{name: e.Call.Name, start: e.Time, outcome: map[bool]string{true: "denied"}[e.Call.Verdict == guard.Deny]}
	case e.Result != nil:
		done = t.calls[e.Result.ID]
		delete(t.calls, e.Result.ID)
		if done.name == "" { // it never reached the guard, so its name may be anything that a model wrote
			done.name = "none"
		}
		done.operation, done.outcome = toolStep, cmp.Or(done.outcome, map[bool]string{false: "ok", true: "failed"}[e.Result.Failed])
	case e.Reply != nil:
		done = step{operation: modelStep, name: e.Reply.Message.Model, outcome: "reply", start: t.last, usage: e.Reply.Usage}
	case e.Spend != nil: // whose start is not journaled
		return step{modelStep, e.Spend.Model, e.Spend.Purpose, e.Time, e.Time, e.Spend.Usage}
	case e.End != nil:
		done = step{operation: turnStep, outcome: string(e.End.Outcome), start: t.start, usage: e.End.Usage}
	case e.Prompt == nil && e.Recall == nil && e.Steer == nil && e.Resume == nil && e.Compaction == nil:
		return done
	}
	if t.last, done.end = e.Time, e.Time; done.start.IsZero() || done.start.After(e.Time) {
		done.start = e.Time
	}
	return done
}

// Reader is a conversation.Reader.
type Reader struct {
	db      *store.DB
	version string
	// settings returns where traces go, and whether this process is the daemon. It may block.
	settings func() (Collector, bool)
	metrics  Metrics
	notes    queue[slog.Record]
	ended    queue[ending]

	mu    sync.Mutex
	turns map[string]*turn
	swept time.Time
	// failing says that the last export failed. Only the queue's goroutine uses it.
	failing bool
}

// New returns a Reader, which starts nothing until an event comes.
func New(db *store.DB, version string, settings func() (_ Collector, daemon bool)) *Reader {
	r := &Reader{db: db, version: version, settings: settings, turns: map[string]*turn{}}
	r.ended.work, r.notes.work = r.export, func(ctx context.Context, notes []slog.Record) {
		if _, daemon := settings(); daemon { // a command's user sees what happens
			for _, n := range notes {
				_ = slog.Default().Handler().Handle(ctx, n) // there is nowhere else to tell
			}
		}
	}
	return r
}

// Record implements conversation.Reader.
func (*Reader) Record(*store.Tx, string, conversation.Event) error { return nil }

// Observe implements conversation.Reader.
func (r *Reader) Observe(id string, e conversation.Event) {
	if e.Seq == 0 {
		return
	}
	say := func(level slog.Level, text string, args ...any) {
		if !slog.Default().Enabled(context.Background(), level) {
			return
		}
		note := slog.NewRecord(e.Time, level, text, 0)
		if note.Add(append([]any{"conversation", id}, args...)...); !r.notes.push(note) {
			r.metrics.add(dropped, 1, "signal", "log")
		}
	}
	s, timed := r.fold(id, e)
	took, u, m := s.end.Sub(s.start), s.usage, &r.metrics
	switch s.operation {
	case turnStep:
		if m.add(turns, 1, "outcome", s.outcome); timed {
			m.time(turnTimes, took)
		}
		say(slog.LevelInfo, "a turn ended", "outcome", s.outcome, "ms", took.Milliseconds(), "input_tokens", u.Input, "output_tokens", u.Output, "usd", u.Cost,
			"channel", e.End.To.Channel, "job", e.End.Job != "") // a job's ID starts with one of its words
		if e.End.Outcome == conversation.Failed && e.End.Cause == "" { // the runner logs a cause that it keeps from the audience
			say(slog.LevelWarn, "a turn failed", "error", e.End.Text)
		}
		if len(e.End.Messages) > 0 && !r.ended.push(ending{id, e.End.Messages[0], e.Seq}) {
			m.add(dropped, 1, "signal", "trace")
		}
	case modelStep:
		if m.add(modelCalls, 1, "model", s.name, "purpose", s.outcome); e.Reply != nil {
			m.time(modelTimes, took, "model", s.name)
		}
		m.add(dollars, u.Cost, "model", s.name)
		for kind, n := range map[string]int{"input": u.Input, "output": u.Output, "cache_read": u.CacheRead, "cache_write": u.CacheWrite, "unpriced": u.Unpriced} {
			m.add(tokens, float64(n), "model", s.name, "type", kind)
		}
		say(slog.LevelDebug, "a model was called", "model", s.name, "purpose", s.outcome, "ms", took.Milliseconds(), "input_tokens", u.Input, "output_tokens", u.Output)
	case toolStep:
		m.add(toolCalls, 1, "tool", s.name, "outcome", s.outcome)
		m.add(toolTime, took.Seconds(), "tool", s.name)
		say(slog.LevelDebug, "a tool was called", "tool", s.name, "outcome", s.outcome, "ms", took.Milliseconds())
	}
	switch {
	case e.Call != nil:
		if m.add(decisions, 1, "verdict", string(e.Call.Verdict)); e.Call.Verdict == guard.Deny {
			say(slog.LevelWarn, "a call was denied; `chela audit` says why", "tool", e.Call.Name, "event", e.Seq)
		}
	case e.Approval != nil && e.Approval.Asker == "":
		m.add(decisions, 1, "verdict", string(guard.Ask))
		say(slog.LevelInfo, "a call waits for approval", "tool", e.Approval.Name, "risk", e.Approval.Risk, "code", e.Approval.Code)
	case e.Decision != nil && !e.Decision.Relayed:
		say(slog.LevelInfo, "a request for approval was closed", "allowed", e.Decision.Allow, "by", e.Decision.By)
	case e.Resume != nil:
		say(slog.LevelInfo, "a turn was taken up again")
	case e.Action != nil:
		say(slog.LevelInfo, "an action was added to the audit trail", "kind", e.Action.Kind, "agent", e.Action.Agent, "by", e.Action.By, "event", e.Seq)
	}
}

// fold also reports whether this process saw the turn start.
func (r *Reader) fold(id string, e conversation.Event) (step, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.Time.Sub(r.swept) > time.Hour { // for turns that another process ended
		r.swept = e.Time
		maps.DeleteFunc(r.turns, func(_ string, t *turn) bool { return e.Time.Sub(t.last) > 24*time.Hour })
	}
	t := cmp.Or(r.turns[id], new(turn))
	if e.Start != nil || e.Resume != nil || e.Call != nil {
		r.turns[id] = t
	} else if e.End != nil {
		delete(r.turns, id)
	}
	s := t.read(e)
	return s, !t.start.IsZero()
}

// Close gives the last lines and traces two seconds to leave.
func (r *Reader) Close() {
	deadline := time.Now().Add(2 * time.Second)
	r.notes.close(deadline)
	r.ended.close(deadline)
}
