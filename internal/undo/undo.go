// Package undo records what each turn changes in its workspace, and takes it back on request.
package undo

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/tool"
)

// ErrNothing means that no turn with changed files is left to undo.
var ErrNothing = errors.New("there is nothing to undo")

const (
	// pulse is how often a process with a running call shows that it lives, which dates a crash.
	pulse = 250 * time.Millisecond
	// idle is the least time for which an unused workspace keeps its watches and memory.
	idle = 5 * time.Minute
)

// Undo keeps its data under the home's undo folder, which several processes can share.
type Undo struct {
	dir   string
	id    string
	watch bool

	mu             sync.Mutex
	workspaces     map[string]*workspace // by the folder of their data
	names          map[string]string     // that folder, by the workspace's
	calls, running int64
	// sign is a file that is locked while this process lives.
	sign             *os.File
	beating, sweeper *time.Timer
	// chores is held by a sweep, so that Close can wait for it.
	chores sync.Mutex
}

// New does no work.
func New(home string) *Undo {
	return &Undo{dir: filepath.Join(home, "undo"), id: rand.Text(), watch: true,
		workspaces: map[string]*workspace{}, names: map[string]string{}}
}

// Close lets go of files and watches, and prunes if that is due. No call may be running.
func (u *Undo) Close() {
	u.sweep(true)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.sign != nil {
		u.sign.Close()
		if u.running == 0 {
			_ = os.Remove(u.sign.Name()) // pruning removes what stays
		}
		u.sign = nil
	}
}

// Wrap records what the calls of t change. A call does not run if what it may change cannot be saved.
func (u *Undo) Wrap(t tool.Tool) tool.Tool {
	prepare := t.Prepare
	t.Prepare = func(args string) (tool.Action, error) {
		action, err := prepare(args)
		if err != nil || action.Effect.Kind != tool.Write && action.Effect.Kind != tool.Run {
			return action, err
		}
		return tool.Action{Effect: action.Effect, Run: func(ctx context.Context, env tool.Env) (tool.Result, error) {
			if env.Access.ReadOnly || env.Scratch || env.Dir == "" {
				return action.Run(ctx, env)
			}
			return u.run(ctx, env, action)
		}}, nil
	}
	return t
}

func (u *Undo) run(ctx context.Context, env tool.Env, action tool.Action) (result tool.Result, err error) {
	call := &record{Conversation: cmp.Or(env.For, env.Conversation), Turn: cmp.Or(env.ForTurn, env.Turn), Process: u.id, Time: time.Now().UnixNano()}
	w, err := u.start(call, env.Dir)
	defer u.release(w, 1)
	if err == nil {
		err = w.locked(func() error {
			w.dir = env.Dir
			return w.begin(ctx, call, action.Effect)
		})
	}
	if err != nil {
		return result, fmt.Errorf("this did not run, because the files that it may change could not be saved for undo: %w", err)
	}
	defer func() {
		var lost []string
		var losses []*loss
		var swollen bool
		failure := w.locked(func() (err error) {
			if i := slices.IndexFunc(w.calls, call.sameCall); i >= 0 {
				call = w.calls[i] // another process may have marked or moved it
			}
			lost, err = w.end(context.WithoutCancel(ctx), call)
			losses = w.losses(call)
			swollen, w.pack.swollen = w.pack.swollen, false
			return err
		})
		if swollen {
			u.pruneSoon()
		}
		w.mu.Lock()
		delete(w.running, call.Call)
		w.mu.Unlock()
		var note string
		for _, l := range losses {
			lost = slices.DeleteFunc(lost, func(path string) bool { return path == l.Path })
			kept := "Undo has a copy from before this call"
			if l.Partial {
				kept = "Undo has only part of it, as the rest was too large to copy or unreadable"
			}
			note += fmt.Sprintf("[This destroyed git history in %s, or moved it away. %s: tell the user, who can run /undo.]\n", code(l.Path), kept)
		}
		switch {
		case failure != nil:
			note += fmt.Sprintf("[What this changed could not be recorded for undo yet: %v]", failure)
		case len(lost) > 0:
			note += "[Undo has no copy of what was here, and cannot bring it back: " + names(lost) + "]"
		case note == "":
			return
		}
		if result.Text = strings.Trim(result.Text+"\n"+note, "\n"); err != nil {
			err = fmt.Errorf("%w\n%s", err, note)
		}
	}()
	return action.Run(ctx, env)
}

// start numbers a call, and returns its workspace, to be released even with an error.
func (u *Undo) start(call *record, dir string) (*workspace, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.calls++
	u.running++
	call.Call = u.calls
	if u.names[dir] == "" {
		sum := digestOf([]byte(dir))
		u.names[dir] = filepath.Join(u.dir, "workspaces", hex.EncodeToString(sum[:12]))
	}
	w := u.use(u.names[dir])
	if u.sign == nil {
		folder := filepath.Join(u.dir, "processes")
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return w, err
		}
		sign, err := openData(folder, u.id)
		if err != nil {
			return w, err
		}
		if err := lockFile(sign, true); err != nil {
			return w, errors.Join(err, sign.Close())
		}
		u.sign = sign
	}
	if u.beating == nil {
		u.beating = time.AfterFunc(pulse, u.beat)
	}
	return w, nil
}

func (u *Undo) beat() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.running == 0 || u.sign == nil {
		u.beating = nil
		return
	}
	_ = os.Chtimes(u.sign.Name(), time.Time{}, time.Now()) // without it, undo leaves more alone after a crash
	u.beating.Reset(pulse)
}

// lastSign returns when a process was last seen with a running call, and whether it lives.
func (u *Undo) lastSign(process string) (when int64, alive bool) {
	f, err := os.Open(filepath.Join(u.dir, "processes", process))
	if err != nil {
		return 0, !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil {
		when = info.ModTime().UnixNano()
	}
	return when, lockFile(f, false) != nil || unlockFile(f) != nil
}

// use needs u.mu.
func (u *Undo) use(data string) *workspace {
	w := u.workspaces[data]
	if w == nil {
		w = &workspace{undo: u, data: data, running: map[int64]bool{}}
		u.workspaces[data] = w
	}
	w.users++
	if u.sweeper == nil {
		u.sweeper = time.AfterFunc(idle, func() { u.sweep(false) })
	}
	return w
}

// release drops at once a workspace in which this process has run no call lately.
func (u *Undo) release(w *workspace, calls int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.running -= calls
	w.users--
	if w.used = w.used || calls > 0; !w.used && w.users == 0 {
		delete(u.workspaces, w.data)
		w.close()
	}
}

// each runs do on every stored workspace, with its lock.
func (u *Undo) each(do func(*workspace) error) error {
	list, err := os.ReadDir(filepath.Join(u.dir, "workspaces"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, item := range list {
		if item.IsDir() {
			err = errors.Join(err, u.with(filepath.Join(u.dir, "workspaces", item.Name()), do))
		}
	}
	return err
}

func (u *Undo) with(data string, do func(*workspace) error) error {
	u.mu.Lock()
	w := u.use(data)
	u.mu.Unlock()
	defer u.release(w, 0)
	return w.locked(func() error { return do(w) })
}

// sweep prunes, and drops the workspaces that were not used since the last sweep, or all.
func (u *Undo) sweep(all bool) {
	u.chores.Lock()
	defer u.chores.Unlock()
	u.mu.Lock()
	active := u.sweeper != nil
	u.mu.Unlock()
	if !active {
		return
	}
	if err := u.pruneIfDue(); err != nil {
		slog.Warn("old undo data could not be removed", "error", err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	clear(u.names)
	for data, w := range u.workspaces {
		if w.users == 0 && (all || !w.used) {
			delete(u.workspaces, data)
			w.close()
		}
		w.used = false
	}
	if u.sweeper.Stop(); all || len(u.workspaces) == 0 {
		u.sweeper = nil
	} else {
		u.sweeper.Reset(idle)
	}
}

// Latest returns the conversation whose turn changed files last, among those for which
// accept, given a conversation and its workspace, is true. A nil accept takes all.
func (u *Undo) Latest(accept func(conversation, dir string) bool) (string, error) {
	step, _, err := u.latest(context.Background(), accept)
	if err != nil {
		return "", err
	}
	return step.Conversation, nil
}

func (u *Undo) latest(ctx context.Context, accept func(conversation, dir string) bool) (last *record, data string, err error) {
	type candidate struct {
		step      *record
		dir, data string
	}
	var all []candidate
	err = u.each(func(w *workspace) error {
		err := w.settle(ctx)
		for _, step := range w.steps {
			all = append(all, candidate{step, w.dir, w.data})
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	for _, c := range slices.Backward(all) {
		if (last == nil || c.step.Time > last.Time) && (accept == nil || accept(c.step.Conversation, c.dir)) {
			last, data = c.step, c.data
		}
	}
	if last == nil {
		err = ErrNothing
	}
	return last, data, err
}

// RestoreTurn is Restore in every folder that the turn changed, as when it also wrote a skill.
func (u *Undo) RestoreTurn(ctx context.Context, conversation string) (reports []Report, err error) {
	for {
		report, err := u.Restore(ctx, conversation)
		if err != nil {
			return reports, err
		}
		next, _, err := u.latest(ctx, func(c, _ string) bool { return c == conversation })
		again := slices.ContainsFunc(reports, func(r Report) bool { return r.Dir == report.Dir })
		if reports = append(reports, report); err != nil || again || next.Turn != report.Turn {
			return reports, nil //nolint:nilerr // the next undo meets that error
		}
	}
}

// Restore undoes the conversation's latest turn that changed files and is not undone yet.
func (u *Undo) Restore(ctx context.Context, conversation string) (report Report, err error) {
	step, data, err := u.latest(ctx, func(c, _ string) bool { return c == conversation })
	if err == nil {
		err = u.with(data, func(w *workspace) (err error) {
			report, err = w.restore(ctx, step)
			return err
		})
	}
	return report, err
}
