// Package browser drives Chromium: a context for each conversation, the tool that acts in it, people's
// saved logins, and the live view in which a person takes over.
package browser

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"chela/internal/conversation"
	"chela/internal/egress"
	"chela/internal/secret"
	"chela/internal/textfile"
	"chela/internal/when"
)

const (
	maxSessions, maxTabs = 8, 12
	width, height        = 1280, 800
)

// Config is the [browser] table.
type Config struct {
	Disabled bool `toml:"disabled"`
	// Program replaces the first Chromium, Chrome or Edge that is found.
	Program string `toml:"program"`
	// Idle is how long a conversation's pages stay open unused.
	Idle string `toml:"idle"`
	// Attach is the debugging address of the owner's own browser.
	Attach string `toml:"attach"`
}

// Check names the key that is wrong, if any.
func (c Config) Check() (key string, err error) {
	if c.idle() <= 0 {
		return "idle", errors.New(`must be a length of time, such as "15m"`)
	}
	if u, err := url.Parse(c.Attach); c.Attach != "" && (err != nil || u.Scheme != "http" && u.Scheme != "ws" || !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname())) {
		return "attach", errors.New(`must be the debugging address of a browser on this machine, such as "http://127.0.0.1:9222"`)
	}
	return "", nil
}

func (c Config) idle() time.Duration {
	if c.Idle == "" {
		return 15 * time.Minute
	}
	span, _ := when.Duration(c.Idle) // zero is no length of time
	return span
}

// Browser is all of a home's browsing. It starts nothing until a page is opened, and keeps nothing running once the last is closed.
type Browser struct {
	Runner   *conversation.Runner
	Settings func() Config
	// Dir is where a running browser keeps its files.
	Dir string
	// Link returns the address of a conversation's live view, if a daemon serves one.
	Link func(conversation string) string

	// starting is held while a session is made or ended. mu guards the rest, and all that sessions, tabs and worlds hold.
	starting sync.Mutex
	mu       sync.Mutex
	running  map[bool]*chromium // by whether it is the owner's own
	sessions map[string]*session
	// crashed holds the conversations whose pages were lost, until they are told.
	crashed map[string]bool
}

// session is one conversation's context: its own cookies, cache, proxy and tabs.
type session struct {
	*chromium
	b           *Browser
	id, context string
	// holder is the agent and the audience, and since the point at which the conversation last started afresh.
	holder secret.Slot
	since  int64
	own    bool
	files  string
	proxy  *proxy
	// busy is held for a step, and interrupt ends that step's waiting.
	busy      chan struct{}
	interrupt context.CancelCauseFunc
	used      time.Time
	expiry    *time.Timer

	// tabs has the current one last.
	tabs            []*tab
	lastTab, newRef int
	refs            map[int]*world
	downloads       []*download
	// notes are for the next result.
	notes, console, network []string
	// signed holds the sites to which a person's login is in use, with that login as it was last stored.
	signed map[string]string
	// held is until when a person has the controls, and typed what they typed.
	held  time.Time
	typed []string
}

// with runs f with the state locked.
func (b *Browser) with(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *Browser) session(id string) (s *session) {
	b.with(func() { s = b.sessions[id] })
	return s
}

// begin makes a session, and a browser for it if none runs.
func (b *Browser) begin(ctx context.Context, id string, holder secret.Slot, since int64, own bool) (s *session, err error) {
	b.starting.Lock()
	defer b.starting.Unlock()
	s = &session{b: b, id: id, holder: holder, since: since, own: own, busy: make(chan struct{}, 1), interrupt: func(error) {}, used: time.Now(),
		newRef: 1, refs: map[int]*world{}, signed: map[string]string{}}
	b.with(func() { s.chromium = b.running[own] })
	if s.chromium == nil {
		if s.chromium, err = b.connect(ctx, own); err != nil {
			return nil, err
		}
	}
	b.with(func() {
		if b.sessions == nil {
			b.running, b.sessions, b.crashed = map[bool]*chromium{}, map[string]*session{}, map[string]bool{}
		}
		b.running[own], b.sessions[id], s.expiry = s.chromium, s, time.AfterFunc(b.Settings().idle(), s.close)
		s.users++
		delete(b.crashed, id)
	})
	if err := s.isolate(ctx); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// makeRoom closes the session that has rested longest, if there are too many.
func (b *Browser) makeRoom() error {
	var oldest *session
	var count int
	b.with(func() {
		for _, s := range b.sessions {
			if s.renders() {
				continue
			}
			if count++; len(s.busy) == 0 && !s.isHeld() && (oldest == nil || s.used.Before(oldest.used)) {
				oldest = s
			}
		}
	})
	if full := count >= maxSessions; full && oldest == nil {
		return fmt.Errorf("%d conversations are using the browser at this moment; try again shortly", maxSessions)
	} else if full {
		oldest.close()
	}
	return nil
}

func (s *session) isolate(ctx context.Context) (err error) {
	if s.files, err = os.MkdirTemp(s.dir, "files-"); err != nil {
		return err
	}
	if s.proxy, err = newProxy(func(err error) { s.b.with(func() { s.unreached(err) }) }); err != nil {
		return err
	}
	var made struct{ BrowserContextID string }
	err = s.call(ctx, "", "Target.createBrowserContext", params{"disposeOnDetach": true, "proxyServer": "socks5://" + s.proxy.Addr().String(), "proxyBypassList": "<-loopback>"}, &made)
	if err != nil {
		return err
	}
	s.b.with(func() { s.context = made.BrowserContextID })
	return s.call(ctx, "", "Browser.setDownloadBehavior", params{"behavior": "allowAndName", "browserContextId": s.context, "downloadPath": s.files, "eventsEnabled": true}, nil)
}

func (s *session) unreached(err error) {
	if private, ok := errors.AsType[*egress.PrivateError](err); ok {
		s.note("A request was stopped: %v.", private)
	}
	s.network = keep(s.network, line(err.Error(), 300))
}

// touch puts off the session's end.
func (s *session) touch() {
	idle := s.b.Settings().idle()
	s.b.with(func() { s.used = time.Now(); s.expiry.Reset(idle) })
}

func (s *session) close() {
	s.b.starting.Lock()
	defer s.b.starting.Unlock()
	s.release()
}

// release ends the session, and its browser if that has no other. The caller holds starting.
func (s *session) release() {
	var open, last bool
	s.b.with(func() {
		if open = s.b.sessions[s.id] == s; open {
			delete(s.b.sessions, s.id)
			s.expiry.Stop()
			s.users--
		}
		if last = open && s.users == 0; last {
			delete(s.b.running, s.own)
		}
	})
	if !open {
		return
	}
	if s.proxy != nil {
		s.proxy.close()
	}
	if s.send("", "Target.disposeBrowserContext", params{"browserContextId": s.context}); last {
		s.end()
	}
	_ = os.RemoveAll(s.files) // or it goes with the browser's folder
}

// closeIf closes the sessions that match, which is asked with the state locked.
func (b *Browser) closeIf(match func(*session) bool) {
	b.starting.Lock()
	defer b.starting.Unlock()
	var all []*session
	b.with(func() {
		all = slices.DeleteFunc(slices.Collect(maps.Values(b.sessions)), func(s *session) bool { return !match(s) })
	})
	for _, s := range all {
		s.release()
	}
}

// lost clears up after a browser that has gone, by our wish or not.
func (b *Browser) lost(c *chromium) {
	b.closeIf(func(s *session) bool {
		if s.chromium == c {
			b.crashed[s.id] = true
		}
		return s.chromium == c
	})
}

// Close ends every session.
func (b *Browser) Close() { b.closeIf(func(*session) bool { return true }) }

// Forget closes the pages of one person or room.
func (b *Browser) Forget(owner string) {
	b.closeIf(func(s *session) bool { return s.holder.Owner == owner })
}

// line makes a page's text one line of about n bytes at most.
func line(text string, n int) string {
	if text = textfile.OneLine(text); len(text) > n {
		return textfile.Cut(text, n) + "…"
	}
	return text
}

// keep adds to a log, which holds the last 200 lines.
func keep(log []string, text string) []string { return append(log[max(0, len(log)-199):], text) }
