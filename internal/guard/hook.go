package guard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"chela/internal/tool"
)

const hookOutput = 4 << 10

// hookTime is a variable for the tests' sake.
var hookTime = 30 * time.Second

// Hook is a command of the owner's that runs around tool calls, outside the sandbox.
type Hook struct {
	When string `toml:"when"`
	// Tools lists tools and toolsets. Without it, the hook runs for all.
	Tools   []string `toml:"tools"`
	Command string   `toml:"command"`
}

// Check names the key that is wrong, if any.
func (h Hook) Check() (key string, err error) {
	if h.When != "before" && h.When != "after" {
		return "when", errors.New(`must be "before" or "after"`)
	}
	if strings.TrimSpace(h.Command) == "" {
		return "command", errors.New("a hook needs a command")
	}
	return "", nil
}

// hookInput is what a hook reads. Nothing that the model wrote is put in its command line.
type hookInput struct {
	When         string          `json:"when"`
	Agent        string          `json:"agent"`
	Conversation string          `json:"conversation"`
	Person       string          `json:"person"`
	Workspace    string          `json:"workspace"`
	Tool         string          `json:"tool"`
	Arguments    json.RawMessage `json:"arguments"`
	Effect       tool.Effect     `json:"effect"`
	Result       *tool.Result    `json:"result,omitempty"`
}

// runHooks runs the hooks that apply, in order, up to the first that fails.
func (g *Gate) runHooks(ctx context.Context, when, name, args string, effect tool.Effect, result *tool.Result) error {
	var fields map[string]any
	if name == "python" && json.Unmarshal([]byte(args), &fields) == nil && fields != nil { // a hook for shell looks for a command
		fields["command"] = effect.Command
		text, _ := json.Marshal(fields) // it was JSON
		args = string(text)
	}
	for _, b := range g.bounds {
		for _, hook := range b.Hooks {
			if hook.When != when || len(hook.Tools) > 0 && !b.binds(hook.Tools, name, effect) {
				continue
			}
			input, err := json.Marshal(hookInput{when, g.Agent, g.Conversation, g.Person.ID, g.Dir, name, json.RawMessage(cmp.Or(strings.TrimSpace(args), "{}")), effect, result})
			if err == nil {
				err = hook.run(ctx, b.folder, input)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (h Hook) run(ctx context.Context, dir string, input []byte) error {
	output, err := runOwn(ctx, h.Command, dir, input, hookTime, hookOutput)
	if err == nil || output == "" || errors.Is(err, errSlow) {
		return err
	}
	return errors.New(output)
}

var errSlow = errors.New("it did not finish")

// runOwn runs a command of the owner's. dir is the agent's folder, not the workspace, where the agent could have put a program of the same name.
func runOwn(ctx context.Context, command, dir string, input []byte, limit time.Duration, room int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	if runtime.GOOS == "windows" {
		cmd = exec.CommandContext(ctx, "powershell", "-NoProfile", "-Command", command)
	}
	output := make(firstBytes, 0, room)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, bytes.NewReader(input), &output, &output, time.Second
	endChildrenToo(cmd)
	err := cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	} else if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%w in %s", errSlow, limit)
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(output), "")), err
}

// firstBytes keeps what fits its capacity.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), cap(*b)-len(*b))]...)
	return len(p), nil
}
