// Package learn is the one learning loop. Evidence from the journal becomes lessons in memory, and
// proposals with a diff, which are checked, tried, approved, watched, and then kept or rolled back.
package learn

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/conversation"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/skill"
	"chela/internal/store"
)

const (
	day = 24 * time.Hour
	// idleTime is how long after the last turn a pass begins.
	idleTime = 10 * time.Minute
)

// Config is the [learning] table.
type Config struct {
	// Off gathers no evidence, and gives no advice.
	Off bool `toml:"off"`
	// Manual asks a model only on request.
	Manual bool `toml:"manual"`
}

// Options is what a Learner works with.
type Options struct {
	Runner   *conversation.Runner
	Facts    *facts.Keeper
	Skills   *skill.Library
	Settings func() Config
}

// Learner runs the loop for all agents and audiences. Nothing of one audience reaches another.
type Learner struct {
	Options
	db  *store.DB
	now func() time.Time

	// passing is held for a pass, and deciding for a change to a proposal.
	passing, deciding sync.Mutex
	watching          store.Cache[[]Proposal]

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu    sync.Mutex
	timer *time.Timer
	fresh map[memory.Scope]bool
	// inherited keeps each sub-agent's prompt as it began.
	inherited map[string]string
}

// New joins a Learner to the runner's turns. It starts nothing until one ends.
func New(o Options) *Learner {
	l := &Learner{Options: o, db: o.Runner.DB, now: time.Now, fresh: map[memory.Scope]bool{}, inherited: map[string]string{}}
	l.life, l.end = context.WithCancel(context.Background())
	o.Facts.Reap, o.Runner.Advise = l.reap, l.advise
	o.Runner.Extend(l.inherit)
	o.Runner.Handle("karma", l.karma)
	o.Runner.Handle("reflect", l.reflectCommand)
	for i, t := range o.Runner.Tools {
		o.Runner.Tools[i] = l.criticised(t)
	}
	return l
}

// Close ends a pass that is under way.
func (l *Learner) Close() {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.work.Wait()
}

// wantPass puts off the next pass until the turns pause.
func (l *Learner) wantPass(scope memory.Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fresh[scope] = true; l.timer == nil {
		l.timer = time.AfterFunc(idleTime, l.idle)
	}
	l.timer.Reset(idleTime)
}

func (l *Learner) idle() {
	l.mu.Lock()
	if l.life.Err() != nil {
		l.mu.Unlock()
		return
	}
	scopes := l.fresh
	l.fresh = map[memory.Scope]bool{}
	l.work.Add(1)
	l.mu.Unlock()
	defer l.work.Done()
	for scope := range scopes {
		if _, err := l.Pass(l.life, scope, false); err != nil && l.life.Err() == nil {
			slog.Warn("a pass of learning failed", "agent", scope.Agent, "error", err)
		}
	}
}

// tutor is the cheap model at work for one audience, and counts what that costs.
type tutor struct {
	llm.Model
	window int
	tally  *PassReport
}

// tutor takes the model that the turns' conversations chose, so that what was said to a private model goes to no other.
func (l *Learner) tutor(ctx context.Context, scope memory.Scope, model string, tally *PassReport) (t tutor, err error) {
	t.tally = tally
	t.Model, t.window, err = l.Runner.Aside(ctx, scope.Agent, scope.Audience, model, "learning")
	return t, err
}

func (t tutor) Generate(ctx context.Context, req llm.Request, stream func(llm.Delta)) (llm.Response, error) {
	response, err := t.Model.Generate(ctx, req, stream)
	t.tally.Calls, t.tally.Usage = t.tally.Calls+1, t.tally.Usage.Plus(response.Usage)
	return response, err
}

func (t tutor) say(ctx context.Context, system, text string) (string, error) {
	response, err := t.Generate(ctx, llm.Request{System: system, Messages: []llm.Message{llm.Say(llm.User, text)}, MaxTokens: min(4000, t.window/4)}, func(llm.Delta) {})
	return strings.TrimSpace(response.Message.Text()), err
}

var errNoObject = errors.New("the model did not answer in the form that it was asked for")

// ask reads a JSON object from wherever in its answer a model puts it.
func (t tutor) ask(ctx context.Context, system, text string, into any) error {
	answer, err := t.say(ctx, system, text)
	if start := strings.IndexByte(answer, '{'); err == nil && (start < 0 || json.NewDecoder(strings.NewReader(answer[start:])).Decode(into) != nil) {
		return errNoObject
	}
	return err
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

func distinct(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }

// filter returns a new slice of the items that pass.
func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func first[T any](all []T, n int) []T { return all[:min(len(all), n)] }

func each[T, U any](all []T, of func(T) U) []U {
	out := make([]U, len(all))
	for i, item := range all {
		out[i] = of(item)
	}
	return out
}

func holdsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// alike is Dice's share of the terms that two texts have in common.
func alike(a, b string) float64 {
	x, y := distinct(memory.Terms(a)), distinct(memory.Terms(b))
	common := filter(x, func(term string) bool { _, found := slices.BinarySearch(y, term); return found })
	return 2 * float64(len(common)) / float64(max(len(x)+len(y), 1))
}
