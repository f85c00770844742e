package conversation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chela/internal/agent"
	"chela/internal/cost"
	"chela/internal/guard/guardtest"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/llm/provider"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/tool"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

var (
	owner = people.TheOwner()
	guest = people.Person{ID: "g", Name: `A "guest"`, Role: people.Guest}
)

// world is one conversation in a real store, with a strict model server and three tools:
// look reads, act has an effect, and hang has one that lasts until it is cancelled.
type world struct {
	*testing.T
	db         *store.DB
	home       string
	key        journal.Key
	model      *llmtest.Server
	unconfined bool
	window     int
	looks      atomic.Int64
	acts       atomic.Int64
	stops      atomic.Int64
	hanging    chan struct{}
}

var (
	worlds   atomic.Int64
	metaTime = regexp.MustCompile(`<meta time=.*`)
)

func newWorld(t *testing.T, db *store.DB, script func(llmtest.Request) llmtest.Reply) *world {
	return &world{T: t, db: db, home: t.TempDir(), model: llmtest.Anthropic(t, script), hanging: make(chan struct{}, 100),
		key: journal.Key{Agent: agent.Default, Owner: people.OwnerID, Name: fmt.Sprint(worlds.Add(1))}}
}

func (w *world) Names() []string { return []string{"default", "other"} }

func (w *world) Pick(_ context.Context, need llm.Need) (llm.Choice, error) {
	config := w.model.Config()
	if need.Name == "other" {
		config.Model = need.Name
	}
	model, err := provider.Open(config)
	return llmtest.Choice{Model: model, Tokens: w.window}, err
}

func (w *world) tools() []tool.Tool {
	define := func(name string, kind tool.Kind, run func(context.Context) error) tool.Tool {
		return tool.New(name, name, func(struct{}) tool.Effect { return tool.Effect{Kind: kind, Command: name} },
			func(ctx context.Context, _ tool.Env, _ struct{}) (tool.Result, error) {
				return tool.Result{Text: name + " done"}, run(ctx)
			})
	}
	return []tool.Tool{
		define("look", tool.Read, func(context.Context) error { w.looks.Add(1); return nil }),
		define("act", tool.Run, func(context.Context) error { w.acts.Add(1); return nil }),
		define("hang", tool.Run, func(ctx context.Context) error { w.hanging <- struct{}{}; <-ctx.Done(); return ctx.Err() }),
	}
}

// process is a Runner that can be made to lose its store, as a killed process does.
type process struct {
	*Runner
	w  *world
	id string
	// events is how many more events can be stored.
	events atomic.Int64
	failed chan struct{}
}

func (w *world) start() *process {
	r, err := New(Options{DB: w.db, Agents: agent.Agents{Home: w.home}, Models: w, Ledger: &cost.Ledger{DB: w.db}, Tools: w.tools(), RunDir: filepath.Join(w.home, "run"),
		Guard: guardtest.New(w.db, w.home, !w.unconfined), Stopped: func(string) { w.stops.Add(1) }})
	w.must(err)
	p := &process{Runner: r, w: w, failed: make(chan struct{}, 1)}
	p.events.Store(1 << 40)
	r.AddReader(p)
	w.Cleanup(p.kill)
	p.id, err = r.Open(w.Context(), w.key)
	w.must(err)
	return p
}

func (p *process) Observe(string, Event) {}

func (p *process) Record(*store.Tx, string, Event) error {
	if p.events.Add(-1) >= 0 {
		return nil
	}
	select {
	case p.failed <- struct{}{}:
	default:
	}
	return store.ErrFull
}

// kill stops the process with nothing more stored, and its lease left in place.
func (p *process) kill() {
	if p.life.Err() != nil {
		return
	}
	p.events.Store(0)
	row, err := journal.Get(context.Background(), p.DB, p.id)
	p.w.must(errors.Join(err, p.Close()))
	if row.Lease.Holder == p.node.id { // Close gives the lease up, which a killed process cannot
		_, err = p.DB.Exec(`UPDATE conversations SET holder = $2, due = $3 WHERE id = $1 AND head = $4`, p.id, p.node.id, time.Now().Add(time.Hour).UnixMilli(), row.Head)
		p.w.must(err)
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (p *process) send(from people.Person, text string) int64 {
	p.w.Helper()
	seq, err := p.Submit(p.w.Context(), p.id, Input{From: from, Text: text, Attended: true})
	p.w.must(err)
	return seq
}

// until returns the first event, past or future, that matches.
func (p *process) until(match func(Event) bool) Event {
	p.w.Helper()
	watcher, err := p.Watch(p.w.Context(), p.id, 0)
	p.w.must(err)
	defer watcher.Close()
	for {
		e, err := watcher.Next(p.w.Context())
		if p.w.must(err); match(e) {
			return e
		}
	}
}

// answer returns the text that ends the matter of an input.
func (p *process) answer(seq int64) string {
	p.w.Helper()
	e := p.until(func(e Event) bool { return e.Answers(seq) })
	if e.Notice != nil {
		return e.Notice.Text
	}
	return e.End.Text
}

func (p *process) ask(from people.Person, text string) string { return p.answer(p.send(from, text)) }

func (w *world) expect(got, part string) {
	w.Helper()
	if !strings.Contains(got, part) {
		w.Fatalf("%q lacks %q", got, part)
	}
}

// lastRequest returns what the model last saw, one message a line, without the meta lines.
func (w *world) lastRequest() string {
	requests := w.model.Requests()
	var lines []string
	for _, m := range requests[len(requests)-1].Messages {
		for _, b := range m.Blocks {
			lines = append(lines, b.Name+b.Text)
		}
	}
	return strings.Join(strings.FieldsFunc(metaTime.ReplaceAllString(strings.Join(lines, "\n"), ""), func(r rune) bool { return r == '\n' }), " | ")
}

// audit checks what must hold of any journal at rest.
func (p *process) audit() error {
	ctx := p.w.Context()
	row, err := journal.Get(ctx, p.DB, p.id)
	p.w.must(err)
	events, err := p.Events(ctx, p.id, 0, 1<<30)
	p.w.must(err)
	open, whole := map[string]int{}, state{room: people.IsRoom(row.Owner)}
	for _, e := range events {
		if e.Reply != nil {
			if seen, failed := p.Replay(ctx, p.id, e.Seq); failed != nil || !reflect.DeepEqual(seen, whole.seen(e.Reply.Message.Model)) {
				err = errors.Join(err, failed, fmt.Errorf("event %d is replayed otherwise than from the start", e.Seq))
			}
		}
		switch whole.apply(e); {
		case e.Message != nil:
			open[fmt.Sprint("message ", e.Seq)]++
		case e.Reply != nil:
			for _, call := range e.Reply.Message.Calls() {
				open["call "+call.ID]++
			}
		case e.Result != nil:
			open["call "+e.Result.ID]--
		case e.End != nil:
			for _, seq := range e.End.Messages {
				open[fmt.Sprint("message ", seq)]--
			}
			if e.End.Outcome == Failed && !strings.Contains(e.End.Text, "gave up") {
				err = errors.Join(err, errors.New(e.End.Text))
			}
		}
	}
	for what, n := range open {
		if n != 0 {
			err = errors.Join(err, fmt.Errorf("%s was settled %d times", what, 1-n))
		}
	}
	if row.Lease != (journal.Lease{}) {
		err = errors.Join(err, fmt.Errorf("the lease is still held: %v", row.Lease))
	}
	return errors.Join(err, journal.Verify(ctx, p.DB, row))
}

// steps scripts a model that makes these calls, one a step, and then quotes the last result.
func steps(names ...string) func(llmtest.Request) llmtest.Reply {
	return func(r llmtest.Request) llmtest.Reply {
		done, last := 0, "nothing"
		for _, m := range r.Messages {
			if m.Role == llm.Tool {
				done, last = done+1, m.Blocks[0].Text
			} else if m.Role == llm.Assistant && len(m.Calls()) == 0 {
				done = 0
			}
		}
		if done < len(names) {
			return llmtest.Calling(names[done], "{}")
		}
		return llmtest.Reply{Text: "saw " + last}
	}
}
