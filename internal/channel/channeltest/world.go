package channeltest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/channel"
	"chela/internal/client"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/guard/guardtest"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/llm/provider"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/store/storetest"
	"chela/internal/tool"
)

// StandIn is a platform. It refuses what the real one refuses, and fails the test for what that would spoil in silence,
// such as a mention of everyone.
type StandIn interface {
	// Config has good credentials, and allows the Owner.
	Config() channel.Config
	// Say returns at once, with the address that an answer belongs at. It delivers as the platform does: later if the bot
	// is away, and again, soon, until it is acknowledged or the test ends. It passes over what the platform keeps from a bot.
	Say(Said) channel.Address
	// Cut drops the bot's connections.
	Cut()
}

// World is a real runner, hub and store with one bot, and a model that repeats what it is told unless a Script says otherwise.
type World struct {
	*testing.T
	*Board
	StandIn StandIn
	Model   *llmtest.Server
	Home    string
	API     *client.Client
	Stop    func()

	platform channel.Platform
	db       *store.DB
	hub      atomic.Pointer[channel.Hub]
	replies  sync.Map
	slow     time.Duration
	said     int
	// full refuses to store messages, and refused counts them.
	full    atomic.Bool
	refused atomic.Int64
	release chan struct{} // ends the hang tool
}

// Name is the bot's.
const Name = "bot"

// New makes a World that is not yet started. The test runs beside others.
func New(t *testing.T, platform channel.Platform, start func(*Board) StandIn) *World {
	t.Parallel()
	w := &World{T: t, Board: &Board{T: t}, Home: t.TempDir(), platform: platform, db: storetest.SQLite(t), slow: time.Hour, release: make(chan struct{})}
	door := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if hub := w.hub.Load(); hub != nil {
			hub.ServeHTTP(rw, r)
		} else {
			rw.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(door.Close)
	w.Webhook = door.URL + channel.WebhookPath + Name
	w.Model = llmtest.OpenAI(t, func(r llmtest.Request) llmtest.Reply {
		if r.Last().Role == llm.Tool {
			return llmtest.Reply{Text: "Result: " + r.Results()[0].Text}
		}
		_, text, _ := strings.Cut(r.Last().Text(), "/>\n")
		if reply, ok := w.replies.Load(text[strings.LastIndex(text, "\n")+1:]); ok {
			return reply.(llmtest.Reply)
		}
		return llmtest.Reply{Text: "You said " + text}
	})
	w.StandIn = start(w.Board)
	return w
}

// Script sets the model's answer to a message that ends with this line.
func (w *World) Script(line string, reply llmtest.Reply) { w.replies.Store(line, reply) }

// seams is what the runner asks of a World.
type seams struct{ *World }

func (seams) Names() []string                    { return []string{"default"} }
func (seams) Observe(string, conversation.Event) {}

func (w seams) Pick(context.Context, llm.Need) (llm.Choice, error) {
	model, err := provider.Open(w.Model.Config())
	return llmtest.Choice{Model: model}, err
}

func (w seams) Record(_ *store.Tx, _ string, e conversation.Event) error {
	if e.Message != nil && w.full.Load() {
		w.refused.Add(1)
		return store.ErrFull
	}
	return nil
}

// Start runs a new process on the World's store, until Stop, which gives it no time to finish anything.
func (w *World) Start() *World {
	w.Helper()
	type none struct{}
	define := func(name string, effect tool.Effect, run func(context.Context)) tool.Tool {
		return tool.New(name, name, func(none) tool.Effect { return effect }, func(ctx context.Context, _ tool.Env, _ none) (tool.Result, error) {
			run(ctx)
			return tool.Result{Text: "acted"}, ctx.Err()
		})
	}
	runner, err := conversation.New(conversation.Options{DB: w.db, Agents: agent.Agents{Home: w.Home}, Models: seams{w}, Ledger: &cost.Ledger{DB: w.db},
		RunDir: filepath.Join(w.Home, "run"), Guard: guardtest.New(w.db, w.Home, false), Stopped: func(string) {}, Tools: []tool.Tool{
			define("act", tool.Effect{Kind: tool.Run, Command: "make things"}, func(context.Context) {}),
			define("hang", tool.Effect{Kind: tool.Read}, func(ctx context.Context) {
				select {
				case <-w.release:
				case <-ctx.Done():
				}
			}),
		}})
	w.Must(err)
	runner.AddReader(seams{w})
	hub := channel.New(runner)
	hub.Timing = channel.Timing{Sweep: 50 * time.Millisecond, Typing: w.slow, Progress: w.slow, Refresh: 20 * time.Millisecond, Pace: time.Millisecond}
	runner.Tools = append(runner.Tools, hub.Tool().As(tool.Core))
	w.API = client.Local(server.New(server.Options{Runner: runner, Routes: []func(huma.API){hub.Routes}}))
	config, _, err := w.platform.Settle(w.StandIn.Config())
	w.Must(err)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		hub.Run(ctx, channel.Bot{Name: Name, Config: config, Channel: w.platform.New(config, hub.Notes(Name))})
	})
	w.Stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		w.hub.Store(nil)
		w.Must(runner.Close())
	})
	w.Cleanup(w.Stop)
	w.hub.Store(hub)
	w.Await("the bot to connect", func() bool { return w.State().Connected })
	running.Go(func() { runner.Recover(ctx) })
	return w
}

// Notes returns the running bot's.
func (w *World) Notes() channel.Notes { return w.hub.Load().Notes(Name) }

// State is what `chela channel status` shows.
func (w *World) State() channel.State {
	states, err := w.hub.Load().States(context.Background())
	w.Must(err)
	return append(states, channel.State{})[0]
}

// Say fills in N and From where they are not set, and returns what it said and where the answer belongs.
func (w *World) Say(s Said) (Said, channel.Address) {
	if s.N == 0 {
		w.said++
		s.N = w.said
	}
	if s.From == "" {
		s.From = Owner
	}
	return s, w.StandIn.Say(s)
}

// Ask says something, and waits for a new post that holds want. It must be at the right address.
func (w *World) Ask(s Said, want string) Post {
	w.Helper()
	before := len(w.Posts())
	_, at := w.Say(s)
	post := w.Find(before, "a post with "+want, func(p Post) bool { return strings.Contains(p.Text, want) })
	if post.At != at {
		w.Fatalf("%q went to %+v, and belongs at %+v", post.Text, post.At, at)
	}
	return post
}

// Find waits for a post that matches, after the first skip.
func (w *World) Find(skip int, what string, match func(Post) bool) (post Post) {
	w.Helper()
	w.Await(what, func() bool {
		posts := w.Posts()[skip:]
		i := slices.IndexFunc(posts, match)
		if i >= 0 {
			post = posts[i]
		}
		return i >= 0
	})
	return post
}

// Settle waits until every turn has ended and nothing is left to send.
func (w *World) Settle() {
	w.Helper()
	w.Await("all work to end", func() bool {
		return w.Count(`conversations WHERE due IS NOT NULL`) == 0 && w.Count(`outbox WHERE failed_at IS NULL`) == 0
	})
}

// Count counts rows in the store.
func (w *World) Count(rows string) int {
	n, err := store.One(context.Background(), w.db, store.Value[int], `SELECT COUNT(*) FROM `+rows)
	w.Must(err)
	return n
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// Equal fails the test on a difference.
func (w *World) Equal(what string, got, want any) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}
