// Package sandbox runs shell commands so that the kernel keeps them inside a workspace.
//
// On Unix, commands start from one long-lived helper per workspace and access, which is this program
// executed again. The daemon decides what commands may see (a plan); the helper enforces it once
// and then only forks. docs/security.md states what each back end enforces.
package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"chela/internal/sandbox/proxy"
	"chela/internal/tool"
)

// The values of Status.Backend.
const (
	Namespaces = "namespaces"
	Landlock   = "landlock"
	Seatbelt   = "seatbelt"
	Docker     = "docker"
	Podman     = "podman"
	None       = "none"
)

// maxCommand keeps a command below the 128 KiB that Linux allows for one argument.
const maxCommand = 120_000

var errClosed = errors.New("the command did not run, as Chela is shutting down")

// Options configure a Sandbox.
type Options struct {
	// Home is Chela's home. Commands cannot read it, and their caches are kept under it.
	Home   string
	Config Config
}

// Status says whether and how the kernel confines commands on this machine.
type Status struct {
	Confined bool   `json:"confined"`
	Backend  string `json:"backend"`
	// Network says that commands go through the proxy. Without it, Access.Downloads gives a confined
	// command nothing, and any of Access.Hosts opens the whole network to it.
	Network bool `json:"network"`
	// Hides says that Access.Hidden and secret files can be kept from commands.
	Hides bool `json:"hides"`
	// Detail is for people: what is in force, and what is weaker than it could be.
	Detail string `json:"detail"`
}

// Sandbox starts commands. It is safe for concurrent use.
type Sandbox struct {
	home   string
	config Config
	status func() Status
	// unusable is why the configured back end runs nothing. status sets it.
	unusable error
	proxy    proxy.Proxy
	keepers  keepers
	runner
}

// New returns a Sandbox, which does no work before its first use.
func New(o Options) *Sandbox {
	s := &Sandbox{home: o.Home, config: o.Config}
	s.status = sync.OnceValue(func() (status Status) {
		if !isContainer(o.Config.Backend) {
			return probe()
		}
		status, s.unusable = probeContainer(o.Config)
		return status
	})
	return s
}

// Status tries the back ends on its first call. Every command then runs under the one that it
// names, or does not run.
func (s *Sandbox) Status() Status { return s.status() }

// Close ends every command and helper. Later commands are refused.
func (s *Sandbox) Close() { s.close() }

// Shell returns the name of the shell that reads commands.
func Shell() string {
	if name := filepath.Base(shellArgs()[0]); filepath.Ext(name) != ".exe" {
		return name
	}
	return PowerShell
}

// Start runs command in dir, a workspace as CheckWorkspace returns it, with no input. Standard
// output and error both go to output, from another goroutine. ctx covers only the start.
func (s *Sandbox) Start(ctx context.Context, dir, command string, access tool.Access, output io.Writer) (*Process, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	p, err := s.launch(ctx, dir, command, access, w)
	if err != nil {
		r.Close()
		return nil, err
	}
	go p.watch(r, output)
	return p, nil
}

func (s *Sandbox) launch(ctx context.Context, dir, command string, access tool.Access, w *os.File) (_ *Process, err error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(command) > maxCommand:
		return nil, tooLong(command, maxCommand)
	case strings.ContainsRune(command, 0):
		return nil, errors.New("the command holds a NUL character, which no shell accepts")
	case slices.ContainsFunc(slices.Concat(access.Variables, access.Hidden), func(item string) bool { return strings.ContainsRune(item, 0) }):
		return nil, errors.New("a variable or a hidden path for this command holds a NUL character")
	}
	access.Variables = withTokens(access)
	p := &Process{
		registry: &s.keepers, reaped: make(chan struct{}), gone: make(chan struct{}),
		exited: make(chan struct{}), done: make(chan struct{}),
	}
	status := s.Status()
	if !status.Network || access.Full {
		p.direct = access.Hosts
	}
	if err = s.keep(p, status, dir, access); err == nil {
		err = s.start(ctx, p, dir, command, access, w)
	}
	if err != nil {
		p.leaveKeepers()
		return nil, err
	}
	return p, nil
}

// keep has what the kernel cannot protect watched for as long as p lives.
func (s *Sandbox) keep(p *Process, status Status, dir string, access tool.Access) error {
	var keys []keeperKey
	switch {
	case access.ReadOnly:
	case access.KeepInstructions, len(p.direct) > 0 && !access.Full && !access.MayInstruct:
		keys = append(keys, keeperKey{dir: dir, onlyNew: status.Backend == Namespaces || status.Backend == Seatbelt})
	case status.Network && !access.Full && !access.MayInstruct && (access.Downloads || len(access.Hosts) > 0):
		var err error
		if p.atStart, err = newKeeper(keeperKey{dir: dir}); err != nil {
			return err
		}
	}
	if status.Backend == Landlock && !access.ReadOnly && !access.Full && exists(filepath.Join(dir, ".git")) {
		keys = append(keys, keeperKey{dir: dir, git: true})
	}
	for _, key := range keys {
		k, err := s.keepers.join(key, newKeeper)
		if err != nil {
			return err
		}
		if p.keepers = append(p.keepers, k); !key.git {
			p.kept = k.existing()
		}
	}
	return nil
}
