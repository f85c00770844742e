package brain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/egress"
	"chela/internal/llm"
	"chela/internal/textfile"
	"chela/internal/tool"
)

// kind is an agent that Chela knows how to start.
type kind struct {
	program, install string
	// folder, in the user's home, holds its sign-in, and folderVar moves it. Chela reads nothing there.
	folder, folderVar string
	hosts             []string
	driver            func() driver
}

func kindOf(provider string) kind {
	switch strings.ToLower(provider) {
	case "claude-code":
		return kind{"claude", "@anthropic-ai/claude-code", ".claude", "CLAUDE_CONFIG_DIR",
			[]string{"*.anthropic.com", "claude.ai", "*.claude.com"}, func() driver { return new(claude) }}
	case "codex":
		return kind{"codex", "@openai/codex", ".codex", "CODEX_HOME",
			[]string{"api.openai.com", "auth.openai.com", "chatgpt.com"}, func() driver { return new(codex) }}
	case "gemini-cli":
		return kind{"gemini", "@google/gemini-cli", ".gemini", "GEMINI_CLI_HOME",
			[]string{"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com"}, func() driver { return new(gemini) }}
	}
	return kind{driver: func() driver { return new(acpAgent) }}
}

// Installed reports whether the program of a provider that is a known agent is on PATH.
func Installed(provider string) bool {
	_, err := exec.LookPath(kindOf(provider).program)
	return err == nil
}

// plan is how one agent is started.
type plan struct {
	llm.Config
	kind
	dir    string
	access tool.Access
}

func (p plan) key() string { return fmt.Sprint(p.ID(), p.Command, p.APIKey, p.Effort, p.dir, p.access) }

// plan puts a known agent, whose own tools are turned off, in an empty folder. Any other may bring
// tools of its own, so it is held to what the conversation's commands may do with files.
func (m model) plan(conversation string) (p plan, err error) {
	p = plan{Config: m.config, kind: kindOf(m.config.Provider), access: tool.Access{ReadOnly: true}}
	if p.Command = cmp.Or(p.Command, p.program); p.Command == p.program && !Installed(p.Provider) {
		return p, fmt.Errorf("%s is not on Chela's PATH. Install it with `npm install -g %s`, and sign in there.", p.program, p.install)
	} else if !m.Sandbox.Status().Confined {
		return p, errors.New("A coding agent runs only in a kernel sandbox, and this machine has none.")
	}
	if p.program == "" && conversation != "" {
		env, err := m.Workplace(conversation)
		if err != nil {
			return p, err
		}
		p.dir, p.access = env.Dir, tool.Access{ReadOnly: env.Access.ReadOnly, Hidden: env.Access.Hidden, KeepInstructions: true}
	} else {
		// No person's or room's folder has this name, as theirs are escaped.
		p.dir = filepath.Join(m.Home, "agents", "main", "spaces", "@empty")
		if err := os.MkdirAll(p.dir, 0o700); err != nil {
			return p, err
		}
		p.dir = textfile.Resolve(p.dir)
	}
	user, _ := os.UserHomeDir()
	wants := slices.Concat(p.hosts, p.Access, strings.Fields(p.BaseURL))
	if p.program != "" && p.Key() == "" {
		root := cmp.Or(os.Getenv(p.folderVar), filepath.Join(user, p.folder))
		folder := root
		if p.program == "gemini" { // its variable names the folder above
			root = cmp.Or(os.Getenv(p.folderVar), user)
			folder = filepath.Join(root, p.folder)
		}
		if _, err := os.Stat(folder); err != nil {
			return p, fmt.Errorf("Run `%s` once and sign in, or give this model an api_key.", p.program)
		}
		wants = append(wants, "write:"+folder, filepath.Join(folder, ".env"))
		p.access.Variables = []string{p.folderVar + "=" + textfile.Resolve(root)}
	}
	for _, want := range wants {
		path, writes := strings.CutPrefix(want, "write:")
		if rest, found := strings.CutPrefix(path, "~/"); found {
			path = filepath.Join(user, rest)
		}
		switch host, bad := egress.ParseHost(want); {
		case filepath.IsAbs(path) && writes:
			p.access.Write = append(p.access.Write, textfile.Resolve(path))
		case filepath.IsAbs(path):
			p.access.Read = append(p.access.Read, textfile.Resolve(path))
		case bad != nil:
			return p, fmt.Errorf("access of %s: %w", p.ID(), bad)
		default:
			p.access.Hosts = append(p.access.Hosts, host)
		}
	}
	for name, value := range p.Env {
		p.access.Variables = append(p.access.Variables, name+"="+value)
	}
	slices.Sort(p.access.Variables)
	return p, nil
}
