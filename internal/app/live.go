package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"chela/internal/brain"
	"chela/internal/config"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/llm/provider"
	"chela/internal/llm/route"
	"chela/internal/schedule"
)

// DefaultModel is the name under [models] that a conversation uses until /model picks another.
const DefaultModel = route.Default

var errNoModel = errors.New("No model is set up. Run `chela setup`, set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or start Ollama or llama.cpp.")

// live is the settings that follow edits in a running daemon: all but those that needsRestart names.
type live struct {
	home   string
	brains *brain.Brains
	// listening is the daemon's address, and edited tells it that the settings were read anew.
	listening *net.TCPAddr
	edited    chan struct{}
	// retained, if set, is told that [retention] has changed.
	retained func()

	mu       sync.Mutex
	stamp    stamp
	looked   time.Time
	emptied  time.Time
	settings Config
	secrets  []string
	getenv   func(string) string
	// broken is why the files are not the settings in use.
	broken error
	// router is nil while there is no model.
	router *route.Router
}

// stamp changes when a settings file does.
type stamp [2]struct{ size, modified int64 }

func stampOf(home string) (s stamp) {
	for i, name := range []string{config.File, config.EnvFile} {
		if info, err := os.Stat(filepath.Join(home, name)); err == nil {
			s[i].size, s[i].modified = info.Size(), info.ModTime().UnixNano()
		}
	}
	return s
}

func (m *live) use(settings Config, getenv func(string) string) {
	if settings.Retention != m.settings.Retention && m.retained != nil {
		m.retained()
	}
	m.settings, m.getenv, m.router = settings, getenv, nil
	if len(settings.Models) > 0 {
		m.router = route.New(settings.Models, settings.Routing, m.open)
	}
	// A key that was replaced may still be good, so none is forgotten.
	for _, value := range settings.secrets(getenv) {
		if !slices.Contains(m.secrets, value) {
			m.secrets = append(m.secrets, value)
		}
	}
}

func (m *live) policy(agent string) guard.Policy { return m.current().Agents[agent] }

func (m *live) knownSecrets() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.secrets
}

func (m *live) refresh() {
	if time.Since(m.looked) < time.Millisecond { // a turn asks several times at once
		return
	}
	now := stampOf(m.home)
	if m.looked = time.Now(); now == m.stamp {
		m.emptied = time.Time{}
		return
	}
	// An editor empties a file, or moves it away, before it writes. For that instant there would be no model and no rules.
	if m.stamp[0].size > 0 && now[0].size == 0 || m.stamp[0].size >= 0 && m.stamp[1].size > 0 && now[1].size == 0 {
		if m.emptied = cmp.Or(m.emptied, m.looked); m.looked.Sub(m.emptied) < time.Second {
			return
		}
	}
	m.stamp, m.emptied = now, time.Time{}
	settings, getenv, err := LoadConfig(m.home)
	if m.broken = err; err != nil {
		slog.Error("the settings are broken, so the last good ones stay in use", "error", err)
	} else {
		m.use(settings, getenv)
		select {
		case m.edited <- struct{}{}:
		default:
		}
	}
}

// reload reads the files now, as a change may leave their sizes and times as they were.
func (m *live) reload() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.looked, m.stamp[0].size = time.Time{}, -1
	m.refresh()
}

// current returns the last good settings.
func (m *live) current() Config {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	return m.settings
}

func (m *live) budgets() cost.Config { return m.current().Budget }

func (m *live) schedule() schedule.Config { return m.current().Schedule }

// open is how the router reaches a model.
func (m *live) open(c llm.Config) (llm.Model, error) {
	if c.Speaks() == llm.Agent {
		return llm.Reliable(m.brains.Open(c)), nil
	}
	return provider.Open(c)
}

// routes returns the router. With no model in the settings, it looks for one until it has found one.
func (m *live) routes(ctx context.Context) (*route.Router, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refresh(); m.router == nil {
		found, ok := provider.Detect(ctx, m.getenv)
		if !ok {
			return nil, errNoModel
		}
		if _, err := found.Check(); err != nil {
			return nil, err
		}
		m.router = route.New(map[string]route.Config{DefaultModel: {Config: found}}, route.Routing{}, m.open)
	}
	return m.router, nil
}

// configured is routes, without the search.
func (m *live) configured() *route.Router {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	return cmp.Or(m.router, new(route.Router))
}

func (m *live) health() []route.Health { return m.configured().Health() }

// Names implements conversation.Models.
func (m *live) Names() []string { return m.configured().Names() }

// Pick implements conversation.Models.
func (m *live) Pick(ctx context.Context, need llm.Need) (llm.Choice, error) {
	router, err := m.routes(ctx)
	if err != nil {
		return nil, err
	}
	return router.Pick(need)
}
