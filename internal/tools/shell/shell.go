// Package shell gives the model the tools that run commands and look after background processes.
package shell

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"chela/internal/sandbox"
	"chela/internal/tool"
)

const (
	defaultTimeout = 2 * time.Minute
	maxTimeout     = time.Hour
	// startupWait lets a background command that fails at once say so without a poll.
	startupWait = 200 * time.Millisecond
	// killWait bounds the wait for a process that even SIGKILL does not end, as on a dead NFS mount.
	killWait = 2 * time.Second
)

// Shell runs commands in a sandbox and remembers those that outlive their call.
type Shell struct {
	sandbox *sandbox.Sandbox

	mu   sync.Mutex
	jobs map[string][]*job // by conversation, oldest first
}

// New returns a Shell that runs its commands in box.
func New(box *sandbox.Sandbox) *Shell { return &Shell{sandbox: box, jobs: map[string][]*job{}} }

type shellArgs struct {
	Command    string   `json:"command"`
	Timeout    float64  `json:"timeout,omitempty" jsonschema:"Seconds; default 120"`
	Background bool     `json:"background,omitempty" jsonschema:"Return an id for the process tool at once"`
	Access     []string `json:"access,omitempty" jsonschema:"Only after a denial: hosts, paths to read, write:PATH, ./.env, $SECRET"`
}

// Tools returns shell, process and, where it can run, python.
func (s *Shell) Tools() []tool.Tool {
	about, count := "Run a command in the workspace. Each call is a new shell, with no input.", 3
	if runtime.GOOS == "windows" {
		about, count = "Run PowerShell, not sh, in the workspace. Each call is a new shell, with no input. It may be version 5: use ; not &&, and $env:NAME.", 2
	}
	return []tool.Tool{
		tool.New("shell", about,
			func(in shellArgs) tool.Effect {
				return tool.Effect{Kind: tool.Run, Command: in.Command, Wants: in.Access, Summary: summary(in.Command)}
			}, s.run).As(tool.Core),
		tool.New("process", "Read a background command's new output, end it, or list them.", processEffect, s.process).As(tool.OnDemand),
		tool.New("python", "Run Python in the workspace's sandbox. Variables last from call to call, and the last expression's value is shown. It uses ./.venv if there is one.",
			pythonEffect, s.python).As(tool.OnDemand),
	}[:count]
}

func (s *Shell) run(ctx context.Context, env tool.Env, in shellArgs) (tool.Result, error) {
	if strings.TrimSpace(in.Command) == "" {
		return tool.Result{}, errors.New("the command is empty")
	}
	if env.Access.Outside != nil {
		return env.Access.Outside(ctx), nil
	}
	if in.Background && s.running(env.Conversation) >= maxRunning {
		return tool.Result{}, fmt.Errorf("%d background processes are running already: end one with the process tool first", maxRunning)
	}
	j := &job{command: in.Command, dir: env.Dir, access: env.Access, began: time.Now(), status: s.sandbox.Status}
	var err error
	if j.Process, err = s.sandbox.Start(ctx, env.Dir, in.Command, env.Access, &j.output); err != nil {
		return tool.Result{}, err
	}
	limit := seconds(in.Timeout, defaultTimeout)
	wait := limit
	if in.Background {
		wait = startupWait
	}
	await(ctx, j.Exited(), wait)
	var note string
	switch {
	case closed(j.Done()):
	case ctx.Err() != nil:
		j.end("stopped")
	case in.Background:
		if in.Timeout > 0 {
			go func() {
				if !await(context.Background(), j.Done(), limit-time.Since(j.began)) {
					j.end("timed out after " + limit.String())
				}
			}()
		}
		s.keep(env.Conversation, j)
		note = "running in the background as process " + j.id
	case !closed(j.Exited()):
		j.end(fmt.Sprintf("timed out after %s; give a longer timeout or use background", limit))
	case s.running(env.Conversation) >= maxRunning:
		j.end("ended what it left running, as there are too many background processes")
	default:
		s.keep(env.Conversation, j)
		note = "what it started is still running, as process " + j.id
	}
	return j.report(note, s.jobsOf(env.Conversation)), nil
}

// seconds turns a model's number into a duration. Zero or less asks for the default.
func seconds(n float64, otherwise time.Duration) time.Duration {
	if n <= 0 {
		return otherwise
	}
	return time.Duration(min(n, maxTimeout.Seconds()) * float64(time.Second))
}

// summary returns the start of a command, on one line.
func summary(command string) string {
	const limit = 100
	line, _, more := strings.Cut(strings.TrimSpace(command), "\n")
	if runes := []rune(line); len(runes) > limit {
		line, more = string(runes[:limit]), true
	}
	if line = clean([]byte(strings.TrimSpace(line))); more {
		line += " …"
	}
	return line
}

// await reports whether c was closed within the limit and before ctx ended.
func await(ctx context.Context, c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return closed(c)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
