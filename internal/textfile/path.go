package textfile

import (
	"cmp"
	"os"
	"path/filepath"
)

// Resolve returns where a path's links lead, or the path itself if they lead nowhere.
func Resolve(path string) string {
	target, _ := filepath.EvalSymlinks(path)
	return cmp.Or(target, path)
}

// Within reports whether path is dir or lies under it, by their names alone.
func Within(path, dir string) bool {
	rest, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rest)
}

// Exists reports whether anything has this path, even a link that leads nowhere.
func Exists(path string) bool { _, err := os.Lstat(path); return err == nil }

// ReadIn is Read for one file that must lie in dir.
func ReadIn(dir, name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return Read(root, name, limit)
}
