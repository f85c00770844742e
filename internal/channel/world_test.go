package channel_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/channel"
	"chela/internal/channel/telegram"
	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/client"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/guard/guardtest"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/llm/provider"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/store/storetest"
	"chela/internal/tool"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

const (
	owner, ownersOther, stranger = 1001, 1002, 2001
	group                        = -100500
	mention                      = "@" + telegramtest.Username
)

type (
	message = telegramtest.Message
	fields  = telegramtest.Fields
	fault   = telegramtest.Fault
	call    = telegramtest.Call
	post    = telegramtest.Post
)

// world is a real store, with stand-ins for Telegram and a model.
// The model repeats what it is told, unless replies has an answer to that.
type world struct {
	*testing.T
	db      *store.DB
	home    string
	tg      *telegramtest.Server
	model   *llmtest.Server
	replies map[string]llmtest.Reply

	unconfined, perSender bool
	slow, grace           time.Duration
	// hanging gets a value when the hang tool starts, and release ends that.
	hanging, release chan struct{}
	// refuse, if set, is asked about each event before it is stored.
	refuse atomic.Pointer[func(conversation.Event) error]
}

func newWorld(t *testing.T, db *store.DB) *world {
	w := &world{T: t, db: db, home: t.TempDir(), tg: telegramtest.New(t), replies: map[string]llmtest.Reply{},
		slow: time.Hour, grace: time.Minute, hanging: make(chan struct{}, 10), release: make(chan struct{})}
	w.model = llmtest.OpenAI(t, func(r llmtest.Request) llmtest.Reply {
		if results := r.Results(); len(results) > 0 && r.Last().Role == llm.Tool {
			return llmtest.Reply{Text: "Result: " + results[0].Text}
		}
		if reply, ok := w.replies[said(r)]; ok {
			return reply
		}
		return llmtest.Reply{Text: "You said " + said(r)}
	})
	return w
}

// lite is a world on SQLite, for tests that can run side by side.
func lite(t *testing.T) *world {
	t.Parallel()
	return newWorld(t, storetest.SQLite(t))
}

func eachStore(t *testing.T, test func(*world)) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, db *store.DB) { test(newWorld(t, db)) })
}

// said returns the last message of a request, without its line of metadata.
func said(r llmtest.Request) string {
	_, text, _ := strings.Cut(r.Last().Text(), "/>\n")
	return text
}

func (w *world) lastRequest() llmtest.Request {
	requests := w.model.Requests()
	return requests[len(requests)-1]
}

func (w *world) Names() []string { return []string{"default"} }

func (w *world) Pick(context.Context, llm.Need) (llm.Choice, error) {
	model, err := provider.Open(w.model.Config())
	return llmtest.Choice{Model: model}, err
}

func (w *world) Observe(string, conversation.Event) {}

func (w *world) Record(_ *store.Tx, _ string, e conversation.Event) error {
	if refuse := w.refuse.Load(); refuse != nil {
		return (*refuse)(e)
	}
	return nil
}

func (w *world) tools() []tool.Tool {
	type args struct {
		Command string `json:"command,omitempty"`
	}
	define := func(name string, run func(context.Context) tool.Result) tool.Tool {
		return tool.New(name, name, func(in args) tool.Effect { return tool.Effect{Kind: tool.Run, Command: in.Command} },
			func(ctx context.Context, _ tool.Env, _ args) (tool.Result, error) { return run(ctx), ctx.Err() })
	}
	return []tool.Tool{
		define("act", func(context.Context) tool.Result { return tool.Result{Text: "acted"} }),
		define("plan", func(context.Context) tool.Result { return tool.Result{Text: "[ ] first step", Show: true} }),
		define("hang", func(ctx context.Context) tool.Result {
			w.hanging <- struct{}{}
			select {
			case <-w.release:
			case <-ctx.Done():
			}
			return tool.Result{Text: "released"}
		}),
	}
}

// process is one Chela on the world's store.
type process struct {
	w      *world
	runner *conversation.Runner
	hub    *channel.Hub
	api    *client.Client
	// cancel tells Run to stop, and stop also waits for that.
	cancel, stop func()
}

// open starts a process that is not the daemon.
func (w *world) open() *process {
	runner, err := conversation.New(conversation.Options{DB: w.db, Agents: agent.Agents{Home: w.home}, Models: w, Ledger: &cost.Ledger{DB: w.db}, Tools: w.tools(),
		RunDir: filepath.Join(w.home, "run"), Guard: guardtest.New(w.db, w.home, !w.unconfined), Stopped: func(string) {}})
	w.must(err)
	w.Cleanup(func() { runner.Close() })
	runner.AddReader(w)
	hub := channel.New(runner)
	runner.Tools = append(runner.Tools, hub.Tool().As(tool.Core))
	hub.Timing = channel.Timing{Sweep: 10 * time.Millisecond, Grace: w.grace, Typing: w.slow, Progress: w.slow, Refresh: 10 * time.Millisecond, Pace: pace}
	return &process{w: w, runner: runner, hub: hub, api: client.Local(server.New(server.Options{Runner: runner, Routes: []func(huma.API){hub.Routes}}))}
}

const pace = 20 * time.Millisecond

func (w *world) start() *process { return w.open().serve() }

func (p *process) serve() *process {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		config := channel.Config{Platform: "telegram", Token: telegramtest.Token, APIURL: p.w.tg.URL, Allow: []string{"1001", "1002"}, PerSender: p.w.perSender}
		p.hub.Run(ctx, channel.Bot{Name: "telegram", Config: config, Channel: telegram.New(config)})
	})
	p.cancel, p.stop = cancel, func() {
		cancel()
		running.Wait()
	}
	p.w.Cleanup(p.stop)
	p.w.tg.Await("the channel to run", func() bool { return p.state().Running })
	running.Go(func() { p.runner.Recover(ctx) })
	return p
}

func (p *process) state() channel.State {
	states, err := client.Do[[]channel.State](p.w.Context(), p.api, http.MethodGet, "/api/channels", nil)
	p.w.must(err)
	return append(states, channel.State{})[0]
}

// settle waits until every update is acknowledged, every turn has ended and nothing is left to send.
func (w *world) settle() {
	w.Helper()
	w.tg.Await("all work to end", func() bool {
		return w.tg.Pending() == 0 && w.count(`conversations WHERE due IS NOT NULL`) == 0 && w.count(`outbox WHERE failed_at IS NULL`) == 0
	})
}

func (w *world) count(rows string) int {
	n, err := store.One(w.Context(), w.db, store.Value[int], `SELECT COUNT(*) FROM `+rows)
	w.must(err)
	return n
}

// ask sends a message and returns the next reply in its chat.
func (w *world) ask(m message) post {
	w.Helper()
	if w.tg.Say(m); m.Chat == 0 {
		m.Chat = m.From
	}
	return w.tg.Next(m.Chat)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) expect(got, part string) {
	w.Helper()
	if !strings.Contains(got, part) {
		w.Fatalf("%q lacks %q", got, part)
	}
}

func same[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// admit makes the stranger's account a member's.
func (w *world) admit(p *process) {
	w.must(p.runner.DB.Write(func(tx *store.Tx) error {
		_, err := people.Add(tx, "Member", people.Member, people.Account{Platform: "telegram", ID: fmt.Sprint(stranger)})
		return err
	}))
}
