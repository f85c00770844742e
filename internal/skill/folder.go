package skill

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/textfile"
)

const (
	originFile = ".chela-origin.json"
	// stagePrefix starts the name of a folder that is still being written, or is on its way out.
	stagePrefix = ".chela-stage"
	maxFiles    = 10_000
	maxBytes    = 100 << 20
)

// Provenance says where an installed skill came from. It lies in the skill's folder, and so follows every copy.
type Provenance struct {
	Source string `json:"source" doc:"A git URL or a folder"`
	Ref    string `json:"ref,omitempty"`
	Commit string `json:"commit,omitempty"`
	Path   string `json:"path" doc:"Within the source"`
	Sum    string `json:"sum,omitempty" doc:"Of its files as they came"`
}

// readOrigin takes a record that cannot be read for an unknown source.
func readOrigin(dir string) *Provenance {
	origin := &Provenance{}
	data, _ := startOf(dir, originFile)
	_ = json.Unmarshal(data, origin)
	return origin
}

// folder is a skill's files by their paths. What is scanned is thus the very same as what is saved.
type folder map[string]file

type file struct {
	data []byte
	runs bool
	// stray marks a link that leaves the source, a .git, or something that is no file. It is never copied.
	stray bool
}

// load reads the folder dir of a source. Links that stay in the source become copies.
func load(source, dir string) (folder, error) {
	top, err := os.OpenRoot(source)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	files, room := folder{}, int64(maxBytes)
	var walk func(dir, as string, linked bool) error
	walk = func(dir, as string, linked bool) error {
		children, err := fs.ReadDir(top.FS(), dir)
		for _, child := range children {
			from, name, link := path.Join(dir, child.Name()), path.Join(as, child.Name()), child.Type()&fs.ModeSymlink != 0
			info, unreachable := top.Stat(from)
			switch {
			case err != nil:
				return err
			case strings.EqualFold(child.Name(), ".git"):
				files[name] = file{stray: true}
			case unreachable == nil && (len(files) >= maxFiles || info.Size() > room):
				return conversation.Refuse("it has over %d files or %d MiB", maxFiles, maxBytes>>20)
			case unreachable == nil && info.IsDir() && (!link || !linked):
				err = walk(from, name, linked || link)
			case unreachable != nil || !info.Mode().IsRegular():
				files[name] = file{stray: true}
			default:
				f := file{runs: info.Mode()&0o100 != 0}
				f.data, err = textfile.Read(top, from, room)
				files[name], room = f, room-info.Size()
			}
		}
		return err
	}
	return files, walk(filepath.ToSlash(dir), "", false)
}

func (f folder) names() []string { return slices.Sorted(maps.Keys(f)) }

func (f folder) sum() string {
	var all []byte
	for _, name := range f.names() {
		if name != originFile && !f[name].stray {
			all = fmt.Appendf(all, "%q %s\n", name, digest(f[name].data))
		}
	}
	return digest(all)
}

func (f folder) diff(now folder) string {
	both, text := maps.Clone(f), ""
	maps.Copy(both, now)
	for _, name := range both.names() {
		switch a, b := f[name].data, now[name].data; {
		case name == originFile || bytes.Equal(a, b):
		case textfile.Binary(a) || textfile.Binary(b) || len(a)+len(b)+len(text) > maxManual:
			text += fmt.Sprintf("%s: %d bytes, was %d\n", name, len(b), len(a))
		default:
			text += udiff.Unified("a/"+name, "b/"+name, decode(a), decode(b))
		}
	}
	return text
}

func (f file) mode() fs.FileMode { return map[bool]fs.FileMode{false: 0o600, true: 0o700}[f.runs] }

// create makes a folder appear whole or not at all. It is staged beside its place, which may be on a disk of its own.
func create(dir string, files folder) error {
	stage := staged(dir)
	defer os.RemoveAll(stage)
	err := os.MkdirAll(stage, 0o700)
	for name, f := range files {
		if to := filepath.Join(stage, name); err == nil && !f.stray {
			err = errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, f.data, f.mode()))
		}
	}
	if err != nil {
		return err
	}
	return os.Rename(stage, dir)
}

func staged(dir string) string { return filepath.Join(filepath.Dir(dir), stagePrefix+rand.Text()) }

// replace swaps a folder for one with these files, so that it never holds a mix of two versions. What is never copied moves over.
func replace(dir string, old, files folder) error {
	next, last := staged(dir), staged(dir)
	defer os.RemoveAll(next)
	if err := create(next, files); err != nil {
		return err
	} else if err := os.Rename(dir, last); err != nil {
		return err
	} else if err := os.Rename(next, dir); err != nil {
		return errors.Join(err, os.Rename(last, dir))
	}
	for name, f := range old {
		if to := filepath.Join(dir, name); f.stray && !textfile.Exists(to) && textfile.Exists(filepath.Join(last, name)) {
			if err := cmp.Or(os.MkdirAll(filepath.Dir(to), 0o700), os.Rename(filepath.Join(last, name), to)); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(last)
}

func (l *Library) scratch() (string, error) {
	dir := filepath.Join(l.home(), "cache", "skills")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(dir, "work")
}

// history is where a folder's earlier versions are, each named for the time at which it was replaced.
func (l *Library) history(dir string) string {
	place, _ := filepath.Rel(textfile.Resolve(l.home()), textfile.Resolve(dir)) // it is in the home
	return filepath.Join(l.home(), "skill-history", filepath.Base(dir)+"-"+digest([]byte(place))[:8])
}

func (l *Library) nextVersion(dir string) string {
	return filepath.Join(l.history(dir), time.Now().UTC().Format("20060102-150405.000000000"))
}

// put gives a folder that held old these files, or just the one that is named. It keeps the version before, and withdraws what that was granted.
func (l *Library) put(dir string, old, files folder, only string) (note string, err error) {
	defer l.forget()
	if !textfile.Exists(dir) {
		return "", create(dir, files)
	}
	if err = create(l.nextVersion(dir), old); err == nil && old.sum() != files.sum() {
		note, err = l.withdraw(textfile.Resolve(dir), "*")
	}
	if note += " In a chat, /skills revert " + filepath.Base(dir) + " brings back the version before."; err != nil {
		return "", err
	} else if only == "" {
		return note, replace(dir, old, files)
	}
	top, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer top.Close()
	return note, cmp.Or(top.MkdirAll(path.Dir(only), 0o700), textfile.Write(top, only, files[only].data, files[only].mode()))
}

// forget has the next turn look at the folders, however lately one did.
func (l *Library) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, s := range l.shelves {
		s.checked = time.Time{}
		l.shelves[key] = s
	}
}

// keeps says why a skill's folder is not Chela's to change, if it is not.
func (l *Library) keeps(s Skill) error {
	switch top := textfile.Resolve(s.root.dir); {
	case s.Scope == bundled:
		return conversation.Refuse("%s is part of Chela; a skill of the same name takes its place", s.Name)
	case s.Scope == inProject:
		return conversation.Refuse("%s is part of the project, so change it there like any other file", s.Name)
	case s.dir() == top || !textfile.Within(s.dir(), top):
		return conversation.Refuse("%s has no folder of its own among Chela's skills, so it can only be changed by hand", s.Name)
	}
	return nil
}

func (l *Library) record(by, agent, detail string) error {
	return l.Runner.Guard.Record(guard.Action{Kind: "skill", Agent: agent, By: by, Detail: detail})
}
