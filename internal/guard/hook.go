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
			if hook.When != when || len(hook.Tools) > 0 && !b.names(hook.Tools, name) {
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

// run works in the agent's folder, not in the workspace, where the agent could have put a program of the same name.
func (h Hook) run(ctx context.Context, dir string, input []byte) error {
	ctx, cancel := context.WithTimeout(ctx, hookTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", h.Command)
	if runtime.GOOS == "windows" {
		cmd = exec.CommandContext(ctx, "powershell", "-NoProfile", "-Command", h.Command)
	}
	var output firstBytes
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, bytes.NewReader(input), &output, &output, time.Second
	endChildrenToo(cmd)
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("it did not finish in %s", hookTime)
	default:
		return errors.New(cmp.Or(strings.TrimSpace(strings.ToValidUTF8(string(output), "")), err.Error()))
	}
}

type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), hookOutput-len(*b))]...)
	return len(p), nil
}
