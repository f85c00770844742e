// Package app wires the other packages together. It is the only one that knows them all.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/brain"
	"chela/internal/channel"
	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/crew"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/memory/wiki"
	"chela/internal/people"
	"chela/internal/sandbox"
	"chela/internal/sandbox/proxy"
	"chela/internal/schedule"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/skill"
	"chela/internal/store"
	"chela/internal/tool"
	"chela/internal/tools/basic"
	"chela/internal/tools/files"
	"chela/internal/tools/history"
	"chela/internal/tools/shell"
	"chela/internal/undo"
	"chela/internal/webapp"
)

// App is Chela at work on one home.
type App struct {
	// Handler is the API, which takes any caller for the owner.
	Handler http.Handler

	settings Config
	getenv   func(string) string
	db       *store.DB
	sandbox  *sandbox.Sandbox
	undo     *undo.Undo
	runner   *conversation.Runner
	hub      *channel.Hub
	crew     *crew.Crew
	devices  *webapp.Devices
	push     *webapp.Push
	facts    *facts.Keeper
	jobs     *schedule.Scheduler
	ledger   *cost.Ledger
	memory   *memory.Store
	wiki     *wiki.Wiki
	skills   *skill.Library
	live     *live

	embedders embedders
	// Faculties add their routes, the doors that check their own callers, and what ends their work.
	routes  []func(huma.API)
	doors   map[string]http.Handler
	closers []func()
	// forget ends what they hold open for a person who is being erased.
	forget []func(person string)
	// checks return what `chela doctor` looks at, as the settings stand.
	checks []func() []Check
}

// Open readies a home for use, creating it if need be. It listens to nothing and starts nothing.
func Open(ctx context.Context, home string, log io.Writer) (_ *App, err error) {
	pacing()
	a := &App{undo: undo.New(home), doors: map[string]http.Handler{}}
	live := &live{home: home, stamp: stampOf(home), edited: make(chan struct{}, 1)}
	if a.settings, a.getenv, err = LoadConfig(home); err != nil {
		return nil, err
	}
	live.use(a.settings, a.getenv)
	useZone(a.settings.Schedule)
	a.sandbox = sandbox.New(sandbox.Options{Home: home, Config: a.settings.Sandbox})
	live.brains = &brain.Brains{Home: home, Sandbox: a.sandbox, Workplace: func(id string) (tool.Env, error) { return a.runner.Workplace(id) }}
	a.closers = append(a.closers, live.brains.Close)
	agents := agent.Agents{Home: home}
	if err := agents.Seed(); err != nil {
		return nil, fmt.Errorf("cannot set up the home: %w", err)
	}
	if a.db, err = store.Open(ctx, home, a.settings.Store); err != nil {
		return nil, err
	}
	a.memory = memory.New(a.db)
	a.memory.Use(a.memoryModels)
	gate := &guard.Guard{
		DB: a.db, Home: home, Vault: &secret.Vault{DB: a.db, Home: home, Key: a.getenv("CHELA_VAULT_KEY")},
		Sandbox:      a.sandbox.Status,
		Downloadable: proxy.Downloadable,
		Policy:       live.policy, Secrets: live.knownSecrets, Roles: func() guard.Roles { return live.current().Roles },
	}
	slog.SetDefault(live.logger(log, gate))
	commands := shell.New(a.sandbox)
	tools := slices.Concat(files.Tools(), basic.Tools(), commands.Tools(), live.webTools(), []tool.Tool{history.Tool(a.db), live.brains.Tool()})
	for i := range tools {
		tools[i] = a.undo.Wrap(tools[i])
	}
	ledger := &cost.Ledger{DB: a.db, Budgets: live.budgets}
	a.ledger, a.live = ledger, live
	a.runner, err = conversation.New(conversation.Options{
		DB: a.db, Agents: agents, Models: live, Ledger: ledger, Guard: gate, Tools: tools, RunDir: runDir(home), Stopped: commands.Stop,
		Undo: func(ctx context.Context, id string) (string, error) {
			reports, err := a.undo.RestoreTurn(ctx, id)
			var texts []string
			for _, report := range reports {
				if c, unknown := journal.Get(ctx, a.db, id); unknown != nil || c.Owner != people.OwnerID { // others are not shown this machine's paths
					report.Dir, report.Copies = "the workspace", ""
				}
				texts = append(texts, report.String())
			}
			return strings.Join(texts, "\n\n"), err
		},
	})
	if err != nil {
		return nil, errors.Join(err, a.db.Close())
	}
	a.openChannels()
	a.openMail()
	a.openOdoo()
	board := a.plan()
	a.keepFacts()
	a.openWiki()
	a.openSkills()
	a.openMCP()
	a.openCrew()
	a.openLearning()
	a.openBrowser()
	a.openSenses()
	a.openVoice()
	a.openDoors()
	a.openWeb()
	a.openData()
	a.openDirectory()
	a.routes = append(a.routes, a.nodeRoutes, a.importRoutes)
	a.routes = append(a.routes, a.jobs.Routes, board.Routes, a.memoryAPI().Routes, a.factRoutes, a.embedRoutes, a.wiki.Routes)
	a.Handler = server.New(server.Options{Runner: a.runner, Version: Version(), Ledger: ledger, Health: live.health, Undoable: a.undoable,
		Webhook: a.jobs.Webhook, HasBot: a.hasBot, Doors: a.doors, Routes: a.routes})
	return a, nil
}

// Close interrupts running turns, which the next process takes up, and releases the home.
func (a *App) Close() error {
	err := errors.Join(a.facts.Close(), a.runner.Close())
	for _, end := range a.closers {
		end()
	}
	a.memory.Close()
	a.sandbox.Close()
	a.undo.Close()
	return errors.Join(err, a.runner.Cluster.Close(), a.db.Close())
}

func (a *App) undoable(ctx context.Context, in string) (string, error) {
	if resolved, err := filepath.EvalSymlinks(in); err == nil && in != "" {
		in = resolved
	}
	id, err := a.undo.Latest(func(id, dir string) bool {
		c, err := journal.Get(ctx, a.db, id)
		return err == nil && c.Owner == people.OwnerID && (in == "" || in == dir)
	})
	if errors.Is(err, undo.ErrNothing) {
		return "", huma.Error404NotFound(err.Error())
	}
	return id, err
}

func runDir(home string) string { return config.RunDir(home) }

func makeRunDir(home string) error { return os.MkdirAll(runDir(home), 0o700) }

// version is set by the linker in a release.
var version string

// Version is the release, or else what the Go toolchain stamped on this build.
func Version() string {
	if version != "" {
		return version
	} else if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "dev"
}
