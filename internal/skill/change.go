package skill

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"chela/internal/people"
	"chela/internal/textfile"
)

// How the results start of a search that found nothing, and of a command that came before its manual.
const (
	NoMatch = "No skill matches."
	NotRead = "Nothing ran. First read the manual"
)

// ErrEdited says that a manual is no longer the one that a change was made for.
var ErrEdited = errors.New("it has been changed since")

// Held is a skill, with what is needed to propose a change to it.
type Held struct {
	Skill
	// File is its manual's path from the home, or empty if what one audience has said may not change it.
	File     string
	Modified time.Time
}

// Holdings lists the skills that an agent has for an audience, a project's aside.
func (l *Library) Holdings(agent, audience string) (held []Held) {
	v := view{l, agent, audience, l.Runner.Agents.Workspace(agent, audience)}
	for _, s := range v.all() {
		h := Held{Skill: s}
		if info, err := os.Stat(s.Path); err == nil && v.keeps(s) == nil && s.untrusted() == "" && (s.Scope == inAgent || audience == people.OwnerID) {
			h.File, _ = filepath.Rel(l.home(), s.Path) // its root is in the home
			h.Modified = info.ModTime()
		}
		if s.Scope != inProject {
			held = append(held, h)
		}
	}
	return held
}

// Read returns the manual, and whether that is all of the skill.
func (h Held) Read() (text string, alone bool, err error) {
	text, err = h.text("")
	return text, len(h.files()) == 0, err
}

// Place returns the name and the file that a new skill would have for an audience alone.
func (l *Library) Place(agent, audience, name string) (_, file string) {
	file, _ = filepath.Rel(l.home(), filepath.Join(view{Library: l, agent: agent, audience: audience}.own(), slug(name), "SKILL.md")) // it is in the home
	return slug(name), file
}

// Inspect returns a manual's name and description, what is wrong with its form, and all that a scan finds.
func Inspect(file, text string) (name, description string, problems, findings []string) {
	c := parse(file, []byte(text))
	for _, concern := range (folder{filepath.Base(file): {data: []byte(text)}}).vet() {
		findings = append(findings, concern.What)
	}
	return c.Name, c.Description, c.Problems, findings
}

// Swap replaces a manual if it still reads as before, and otherwise returns ErrEdited. An empty text is no skill: a folder that
// goes is kept in the history, and comes back whole. With alone, one that has gained other files does not go.
func (l *Library) Swap(path, before, after string, alone bool) error {
	l.changing.Lock()
	defer l.changing.Unlock()
	defer l.forget()
	dir, name := filepath.Join(textfile.Resolve(l.home()), filepath.Dir(path)), filepath.Base(path)
	old := folder{}
	if textfile.Exists(dir) {
		var err error
		if old, err = load(dir, "."); err != nil {
			return err
		}
	}
	switch now := decode(old[name].data); {
	case now == after:
		return nil
	case now != before, before == "" && len(old) > 0, after == "" && alone && len(old) > 1:
		return ErrEdited
	case after == "":
		kept := l.nextVersion(dir)
		_, err := l.withdraw(textfile.Resolve(dir), "*")
		return cmp.Or(err, os.MkdirAll(filepath.Dir(kept), 0o700), os.Rename(dir, kept))
	}
	files := maps.Clone(old)
	versions, _ := os.ReadDir(l.history(dir)) // a new skill has none
	for _, version := range slices.Backward(versions) {
		if last, err := load(l.history(dir), version.Name()); before == "" && err == nil && decode(last[name].data) == after {
			files = last
			break
		}
	}
	if decode(files[name].data) != after {
		files[name] = file{data: []byte(after)}
	}
	_, err := l.put(dir, old, files, name)
	return err
}
