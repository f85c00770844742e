//go:build unix

package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	// Secret files are sought this many folders deep, in this many folders at most, and not among dependencies.
	secretDepth, secretFolders = 2, 1000
	dependencyFolders          = ".git node_modules vendor .venv venv .env __pycache__ target .cache"
)

// secrets knows which files of a workspace and of granted folders commands must not read.
type secrets struct {
	dir string
	// granted folders are searched as dir is, but not into private, Chela's home. A granted file stays open.
	granted []string
	private string
	// record lists, out of commands' reach, the files that were ever masked. Commands can write git's
	// index, so for these it counts only if it holds their very content.
	record string
	// ignore is kept as a git ignore file that names the masked files, or `git add -A` would stop at them.
	ignore string
	// ignored is what the user's own global ignore file holds.
	ignored []byte

	mu            sync.Mutex
	watcher       watcher
	found, masked []string
	indexes       map[string]fs.FileInfo
}

// current returns the files to mask for a command that starts now.
func (s *secrets) current() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	stale := s.watcher.changed()
	if stale {
		s.search()
	}
	for path, before := range s.indexes {
		now, _ := os.Stat(path)
		stale = stale || (now == nil) != (before == nil) || now != nil && (!os.SameFile(now, before) || !now.ModTime().Equal(before.ModTime()))
	}
	if stale {
		s.choose()
	}
	return s.masked
}

func (s *secrets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watcher.close()
}

func (s *secrets) search() {
	s.found = nil
	s.searchIn(s.dir)
	for _, path := range s.granted {
		s.searchIn(path)
	}
}

func (s *secrets) searchIn(top string) {
	level, left := []string{top}, secretFolders
	for range secretDepth + 1 {
		var next []string
		for _, dir := range level[:min(len(level), left)] {
			if left--; dir != top && (dir == s.private || textfile.OneOf(dir, "/proc /sys /dev")) {
				continue
			}
			s.watcher.add(dir) // first, so that nothing slips in between
			for _, entry := range list(dir) {
				if name := entry.Name(); entry.IsDir() && !textfile.OneOf(name, dependencyFolders) {
					next = append(next, filepath.Join(dir, name))
				} else if !entry.IsDir() && tool.IsSecretFile(name) {
					s.found = append(s.found, realPath(filepath.Join(dir, name)))
				}
			}
		}
		level = next
	}
}

func (s *secrets) choose() {
	recorded := strings.FieldsFunc(string(contents(s.record)), func(r rune) bool { return r == 0 })
	candidates := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.found, recorded))))
	s.masked, s.indexes = nil, map[string]fs.FileInfo{}
	entries := map[string]map[string]string{}
	ignore := string(s.ignored) + "\n"
	var others []string // masked for commands with other grants
	for _, path := range candidates {
		if !within(path, s.dir) && !withinAny(path, s.granted) || slices.Contains(s.granted, path) {
			if slices.Contains(recorded, path) {
				others = append(others, path)
			}
			continue
		}
		// A file whose folder a command has closed is still there.
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() || err != nil && !errors.Is(err, fs.ErrPermission) {
			continue
		}
		top, index := findIndex(filepath.Dir(path))
		if _, read := entries[index]; !read && index != "" {
			s.indexes[index], _ = os.Stat(index)
			entries[index] = parseIndex(readRegular(index, 256<<20))
		}
		name := filepath.ToSlash(strings.TrimPrefix(path, top))
		hash, tracked := entries[index][strings.TrimPrefix(name, "/")]
		if !tracked || slices.Contains(recorded, path) && !holdsBlob(path, hash) {
			s.masked = append(s.masked, path)
			ignore += strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?").Replace(name) + "\n"
		}
	}
	// If the disk is full, this sandbox still masks them all.
	if len(s.masked) > 0 {
		_ = os.WriteFile(s.ignore, []byte(ignore), 0o600)
	}
	if all := slices.Sorted(slices.Values(append(others, s.masked...))); !slices.Equal(all, recorded) {
		_ = os.WriteFile(s.record, []byte(strings.Join(all, "\x00")), 0o600)
	}
}

func holdsBlob(path, hash string) bool {
	data := readRegular(path, 1<<20) // nil, unlike empty, if it cannot be read
	return data != nil && blobHash(data, len(hash)) == hash
}

// readRegular returns a file's first bytes. A command may have put a pipe or a device in its place.
func readRegular(path string, limit int64) []byte {
	return readOpened(limit)(os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
}
