// Package agent reads the agents' folders: who an agent is, and where it works for each audience.
package agent

import (
	_ "embed" // the first SOUL.md
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"chela/internal/people"
	"chela/internal/sandbox"
	"chela/internal/textfile"
)

// Default is the agent that every home has.
const Default = "main"

//go:embed starter/SOUL.md
var starterSoul []byte

// Agents is the agents of one home.
type Agents struct{ Home string }

// Folder is an agent's own.
func (a Agents) Folder(name string) string { return filepath.Join(a.Home, "agents", name) }

// Seed gives the default agent the files that a person is meant to edit, if it lacks them.
func (a Agents) Seed() error {
	if err := os.MkdirAll(a.Workspace(Default, people.OwnerID), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(a.Folder(Default))
	if err != nil {
		return err
	}
	defer root.Close()
	for name, text := range map[string][]byte{"SOUL.md": starterSoul, "USER.md": nil} {
		if _, missing := root.Lstat(name); errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, textfile.Write(root, name, text, 0o600))
		}
	}
	return err
}

// List returns the agents' names.
func (a Agents) List() ([]string, error) {
	entries, err := os.ReadDir(a.Folder(""))
	var names []string
	for _, entry := range entries {
		if info, err := os.Stat(a.Folder(entry.Name())); err == nil && info.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// ErrUnknown reports a name that is no agent's.
var ErrUnknown = errors.New("there is no such agent")

// Check reports whether an agent exists.
func (a Agents) Check(name string) error {
	if name == Default {
		return nil
	}
	names, err := a.List()
	if err == nil && !slices.Contains(names, name) {
		return fmt.Errorf("%w as %.60q; the agents are: %s", ErrUnknown, name, strings.Join(names, ", "))
	}
	return err
}

// Workspace returns the agent's own folder for a person or a room. No two share one.
func (a Agents) Workspace(name, owner string) string {
	if owner == people.OwnerID {
		return filepath.Join(a.Folder(name), "workspace")
	}
	return filepath.Join(a.Folder(name), "spaces", url.QueryEscape(owner))
}

// CheckDir resolves a folder of the user's choice, or says why it cannot be a workspace.
func (a Agents) CheckDir(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", fmt.Errorf("the workspace %q must be an absolute path", dir)
	}
	return sandbox.CheckWorkspace(dir, a.Home)
}

// Place is an agent at work for one audience.
type Place struct {
	// Dir is the workspace, with links resolved.
	Dir string
	// Folder is the agent's own, which its tools cannot reach.
	Folder  string
	owner   string
	project bool // Dir is the user's folder, not the agent's own
}

// Place finds where an agent works for a person or a room: in dir or, if that is empty, in its own folder for them.
func (a Agents) Place(name, owner, dir string) (p Place, err error) {
	p = Place{Folder: a.Folder(name), owner: owner, project: dir != "" && !a.holds(dir)}
	if dir == "" {
		dir = a.Workspace(name, owner)
	}
	key := [2]string{a.Home, dir}
	info, err := os.Stat(dir)
	if known, ok := checked.Load(key); ok && err == nil && os.SameFile(info, known.(fs.FileInfo)) {
		p.Dir = dir
		return p, nil
	}
	if dir == a.Workspace(name, owner) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return p, err
		}
	}
	if p.Dir, err = a.CheckDir(dir); err == nil && info != nil && p.Dir == dir {
		checked.Store(key, info)
	}
	return p, err
}

// holds reports whether a workspace is one of the agents' own, whose surroundings are no project.
func (a Agents) holds(dir string) bool {
	return strings.Contains(filepath.ToSlash(dir), "/agents/") && sandbox.Holds(a.Home, dir)
}

// checked remembers the folders that passed CheckDir, which makes some fifty system calls.
var checked sync.Map
