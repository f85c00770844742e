// Package config reads and edits the settings in Chela's home: chela.toml and .env.
// It knows no setting: each package declares its own struct, and app composes them.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"chela/internal/textfile"
)

// The files in the home.
const (
	File    = "chela.toml"
	EnvFile = ".env"
)

const maxSize = 1 << 20

const lineEndingHint = "save the file with LF or CRLF line endings"

// Home returns the absolute path of $CHELA_HOME, or of ~/.chela. It does not create the folder.
func Home() (string, error) {
	home := os.Getenv("CHELA_HOME")
	if home == "" {
		home = "~/.chela"
	}
	if home == "~" || strings.HasPrefix(filepath.ToSlash(home), "~/") { // service managers leave ~ as it is
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot find your home folder (%w); set CHELA_HOME to a full path", err)
		}
		home = filepath.Join(user, home[1:])
	}
	return filepath.Abs(home)
}

// Error is a mistake in a settings file. It never holds a secret.
type Error struct {
	Path string
	Line int
	// Key is the dotted key, if the line has one.
	Key     string
	Problem string
}

func (e *Error) Error() string {
	if e.Key == "" {
		return fmt.Sprintf("%s:%d: %s", e.Path, e.Line, e.Problem)
	}
	return fmt.Sprintf("%s:%d: %s: %s", e.Path, e.Line, e.Key, e.Problem)
}

// locate opens the folder that really holds path, which may be a link to a file that is yet to be made.
func locate(path string) (*os.Root, string, error) {
	for range 40 {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(path)
			target = dir + target // not cleaned: ".." must follow links as the kernel does
		}
		path = target
	}
	dir, name := filepath.Split(path)
	root, err := os.OpenRoot(dir + ".")
	return root, name, err
}

// read returns nothing for a file that is absent.
func read(path string) ([]byte, error) {
	var data []byte
	root, name, err := locate(path)
	if err == nil {
		defer root.Close()
		data, err = textfile.Read(root, name, maxSize)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return data, nil
}

// rewrite replaces a file's text with what change makes of it, one process at a time.
func rewrite(path string, change func(text string) (string, error)) error {
	home := filepath.Dir(path)
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(home, ".config.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	defer lock.Close()
	return Replace(path, change)
}

// Replace changes a text file whole or not at all. A link stays a link, and the encoding stays too.
func Replace(path string, change func(text string) (string, error)) error {
	data, err := read(path)
	if err != nil {
		return err
	}
	old, pack := textfile.Unpack(data, textfile.Encoding)
	text, err := change(old)
	if err != nil || text == old {
		return err
	}
	if data = pack(text); len(data) > maxSize {
		return fmt.Errorf("cannot save %s: it would pass the limit of %d bytes", path, maxSize)
	}
	root, name, err := locate(path)
	if err == nil {
		defer root.Close()
		err = textfile.Write(root, name, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	return nil
}

// endLine returns text such that what is appended starts a line.
func endLine(text, newline string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + newline
}
