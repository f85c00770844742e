package guard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"chela/internal/egress"
	"chela/internal/sandbox"
	"chela/internal/textfile"
	"chela/internal/tool"
)

// resolve returns where a path leads, following links as far as they exist, also one whose target does not.
func resolve(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + string(filepath.Separator) + path // not Join, which would take a ".." before the link in front of it
	}
	for rest, hops := "", 0; ; {
		if found, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Join(found, rest)
		}
		parent, name := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
		if target, err := os.Readlink(path); err == nil && hops < 40 {
			if hops, path = hops+1, target; !filepath.IsAbs(target) {
				path = parent + target
			}
		} else if path, rest = parent, filepath.Join(name, rest); parent == "" {
			return rest
		}
	}
}

// resolveIn is resolve for a workspace, which has no links in its own path. The usual name then needs no walk from the root.
func resolveIn(dir, path string) string {
	if !filepath.IsLocal(path) || strings.Contains(path, "..") {
		return resolve(dir, path)
	}
	full := filepath.Join(dir, path)
	for part := full; len(part) > len(dir); part = filepath.Dir(part) {
		if info, err := os.Lstat(part); err == nil && info.Mode()&(os.ModeSymlink|os.ModeIrregular) != 0 {
			return resolve(dir, path)
		}
	}
	return full
}

var within = textfile.Within

var (
	errHome = errors.New("Chela's own files, SOUL.md among them, and the system's /proc, /sys and /dev cannot be opened")
	errWide = errors.New("holds a home with all its keys; name the file or folder that is needed")
)

// checkOutside refuses a resolved path that no approval can open.
func (g *Guard) checkOutside(path string) error {
	home := resolve("", g.Home)
	user, unknown := os.UserHomeDir()
	switch {
	case sandbox.Holds(home, path), sandbox.Holds("/proc", path), sandbox.Holds("/sys", path), sandbox.Holds("/dev", path):
		return errHome
	case sandbox.Holds(path, home), unknown == nil && sandbox.Holds(path, resolve("", user)):
		return fmt.Errorf("%s %w", path, errWide)
	}
	return nil
}

// parseWant reads one of tool.Effect's Wants. It returns no scope for what the workspace dir already covers.
func (g *Guard) parseWant(want, dir string) (Scope, error) {
	want = strings.TrimSpace(want)
	if strings.ContainsRune(want, 0) {
		return "", errors.New("it holds a NUL character")
	}
	if name, found := strings.CutPrefix(want, "$"); found {
		name, _, _ = strings.Cut(name, pushesTo) // which only the guard may say
		return scope(secretScope, strings.Trim(name, "{}")), nil
	}
	kind := readScope
	path, writes := strings.CutPrefix(strings.TrimPrefix(strings.TrimPrefix(want, "host:"), "read:"), "write:")
	if writes {
		kind = writeScope
	}
	if rest, found := strings.CutPrefix(path, "~/"); found {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = filepath.Join(user, rest)
	}
	if !writes && !filepath.IsAbs(path) && !strings.HasPrefix(path, ".") && (strings.Contains(path, "://") || !tool.IsSecretFile(path)) {
		host, err := egress.ParseHost(path)
		return scope(hostScope, host), err
	}
	if dir == "" && !filepath.IsAbs(path) {
		return "", errors.New("a path must be absolute")
	}
	switch found := resolve(dir, path); {
	case dir == "" || !within(found, dir):
		return scope(kind, found), g.checkOutside(found)
	case tool.IsSecretFile(path) || tool.IsSecretFile(found):
		return scope(keysScope, dir), nil
	}
	return "", nil
}
