package skill

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Forget removes the earlier versions of all skills that were in a folder, and the notes on what any folder holds.
func (l *Library) Forget(folder string) (err error) {
	histories, _ := os.ReadDir(filepath.Join(l.home(), "skill-history")) // it need not exist
	for _, entry := range histories {
		name := entry.Name()[:max(strings.LastIndex(entry.Name(), "-"), 0)]
		if history := l.history(filepath.Join(folder, name)); filepath.Base(history) == entry.Name() {
			err = errors.Join(err, os.RemoveAll(history))
		}
	}
	notes, _ := os.ReadDir(filepath.Join(l.home(), "cache", "skills"))
	for _, entry := range notes {
		if !entry.IsDir() {
			err = errors.Join(err, os.RemoveAll(filepath.Join(l.home(), "cache", "skills", entry.Name())))
		}
	}
	return err
}
