package skill

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/textfile"
	"chela/internal/tool"
)

const maxShelves = 1000

const (
	// maxNamed is more skills than the prompt could name, so a glance at a folder stops there.
	maxNamed   = 200
	maxFolders = 100_000
	// fewStamps take so little time to check that every turn does.
	fewStamps = 40
)

// root is a folder that holds skills at any depth.
type root struct {
	dir, scope string
	// fence, if set, is a folder that links may not leave, as it is not only people who make them there.
	fence string
}

// entry is one manual on disk.
type entry struct {
	card
	// Path is as it was found, and Real has its folder's links resolved.
	Path, Real, Sum string
	Origin          *Provenance `json:",omitempty"`
}

// shelf is what a root held, and the stamps that tell whether it still does.
type shelf struct {
	Stamps  map[string]stamp
	Entries []entry
	// Crowded says that a glance stopped, and has no entries.
	Crowded bool
	checked time.Time
	serial  int // tells it from every other in this process
}

type shelfKey struct {
	root
	glance bool
}

// stamp is a size and a time, or zero for a file that is not there.
type stamp [2]int64

func stampOf(path string) stamp {
	if info, err := os.Stat(path); err == nil {
		return stamp{info.Size(), info.ModTime().UnixNano()}
	}
	return stamp{}
}

func (s *shelf) note(path string) stamp {
	now := stampOf(path)
	if age := time.Now().UnixNano() - now[1]; age >= 0 && age < int64(20*time.Millisecond) { // a change in the same tick would not show
		now[0] = -1
	}
	s.Stamps[path] = now
	return now
}

func (s *shelf) current() bool {
	for path, was := range s.Stamps {
		if stampOf(path) != was {
			return false
		}
	}
	return len(s.Stamps) > 0
}

// shelf returns a root's skills from memory, else from the last process's notes, and reads only the manuals that changed.
// A glance is for the prompt: it may be a second old, and its cost has a bound.
func (l *Library) shelf(r root, glance bool) *shelf {
	key := shelfKey{r, glance}
	l.mu.Lock()
	old, known := l.shelves[key]
	l.mu.Unlock()
	if known && glance && len(old.Stamps) > fewStamps && time.Since(old.checked) < time.Second {
		return &old
	} else if stampOf(r.dir) == (stamp{}) {
		return &shelf{}
	}
	notes := filepath.Join(l.home(), "cache", "skills", digest(fmt.Append(nil, key, l.Version))+".json")
	if !known {
		if data, err := os.ReadFile(notes); err != nil || json.Unmarshal(data, &old) != nil {
			old = shelf{}
		}
	}
	if !old.current() {
		if old = r.scan(&old, glance); len(old.Stamps) > fewStamps {
			data, _ := json.Marshal(old)
			_ = errors.Join(os.MkdirAll(filepath.Dir(notes), 0o700), os.WriteFile(notes, data, 0o600)) // they only save time, and torn ones do not decode
		}
	}
	old.checked = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if old.serial == 0 {
		l.serial++
		old.serial = l.serial
		clear(l.prompts)
	}
	if !known && len(l.shelves) >= maxShelves { // each sub-agent's copy of a project has its own
		clear(l.shelves)
	}
	l.shelves[key] = old
	return &old
}

// scan goes breadth first and leaves links for last, so that a skill is known by its own place, and the shallowest comes first.
func (r root) scan(old *shelf, glance bool) shelf {
	type folder struct {
		path, real string
		origin     *Provenance
	}
	s, seen, top := shelf{Stamps: map[string]stamp{}}, map[string]bool{}, textfile.Resolve(r.dir)
	queue, links := []folder{{path: r.dir, real: top}}, []folder(nil)
	for len(queue)+len(links) > 0 && len(seen) < maxFolders && (!glance || len(seen) < 10*maxNamed) {
		if len(queue) == 0 {
			queue, links = links[:1:1], links[1:]
		}
		f := queue[0]
		if queue = queue[1:]; seen[f.real] || !r.admits(f.real) {
			continue
		}
		seen[f.real] = true
		s.note(f.path)
		children, _ := os.ReadDir(f.path) // as much as can be read
		if r.fence == "" && slices.ContainsFunc(children, func(c fs.DirEntry) bool { return c.Name() == originFile }) {
			f.origin = readOrigin(f.path)
			s.note(filepath.Join(f.path, originFile))
		}
		markdown := slices.ContainsFunc(children, func(c fs.DirEntry) bool { return isManual(c.Name()) && isMarkdown(c.Name()) && !c.IsDir() })
		for _, child := range children {
			name := child.Name()
			next := folder{filepath.Join(f.path, name), filepath.Join(f.real, name), f.origin}
			switch {
			case name == ".git" || strings.HasPrefix(name, stagePrefix) || glance && name == "node_modules":
			case child.IsDir():
				queue = append(queue, next)
			case isManual(name) && isMarkdown(name) == markdown:
				s.Entries = append(s.Entries, entry{Path: next.path, Real: next.real, Origin: f.origin})
			case child.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0:
				if next.real = textfile.Resolve(next.path); !textfile.Within(top, next.real) { // one that leads up is a loop
					links = append(links, next)
				}
			}
		}
		if s.Crowded = glance && len(s.Entries) > maxNamed; s.Crowded {
			s.Entries = nil
			return s
		}
	}
	before := map[string]entry{}
	for _, e := range old.Entries {
		before[e.Real] = e
	}
	for i := range s.Entries {
		e := &s.Entries[i]
		if now, was := s.note(e.Path), before[e.Real]; was.Path == e.Path && now == old.Stamps[e.Path] && now[0] > 0 {
			e.card, e.Sum = was.card, was.Sum
			continue
		}
		data, err := r.read(e.Real)
		if e.card, e.Sum = parse(e.Path, data), digest(data); err != nil {
			e.Problems = []string{"it cannot be read: " + err.Error()}
		} else if len(data) == maxManual {
			e.Problems = append(e.Problems, "only its first MiB is read")
		}
	}
	return s
}

func (r root) admits(path string) bool { return r.fence == "" || textfile.Within(path, r.fence) }

// read returns the start of a manual.
func (r root) read(path string) ([]byte, error) {
	if path = textfile.Resolve(path); !r.admits(path) || tool.IsSecretFile(path) {
		return nil, errors.New("it is a link that leaves the project, or leads to keys")
	}
	dir := r.fence
	if dir == "" {
		dir = filepath.Dir(path)
	}
	return startOf(dir, strings.TrimLeft(path[len(dir):], `/\`))
}

// startOf returns the start of a regular file that lies in dir.
func startOf(dir, name string) ([]byte, error) {
	folder, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	f, _, err := textfile.Open(folder, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxManual))
}

func digest(data []byte) string { return fmt.Sprintf("%.16x", sha256.Sum256(data)) }
