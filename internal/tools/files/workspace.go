package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"chela/internal/textfile"
	"chela/internal/tool"
)

// A workspace is the folder that one call works in. root is what confines the call;
// the checks here only find the right name and word the refusal.
type workspace struct {
	root   *os.Root
	dir    string
	access tool.Access
	room   int
	hear   func(context.Context, []byte) (string, error)
}

// closed reports whether a search must not open the file at this path from the workspace.
func (w workspace) closed(name string) bool {
	return !w.access.SecretFiles && tool.IsSecretFile(name) || slices.ContainsFunc(w.access.Hidden, func(hidden string) bool {
		return strings.HasPrefix(filepath.Join(w.dir, name)+string(filepath.Separator), hidden+string(filepath.Separator))
	})
}

var errGit = errors.New("belongs to git's own data (.git), which cannot be changed with this tool because hooks and config there run outside the sandbox")

// resolve returns the path from the workspace to name, with slashes and free of symbolic links.
// Its end need not exist. To write, no step of the way may be .git.
func (w workspace) resolve(name string, write bool) (string, error) {
	todo, inside := w.steps(name)
	inside = inside && !strings.HasPrefix(filepath.ToSlash(name)+"/", "~/")
	done := "."
	for links := 0; inside && len(todo) > 0; {
		step := todo[0]
		todo = todo[1:]
		if write && isGit(step) {
			return "", fmt.Errorf("%s %w", name, errGit)
		}
		next := path.Join(done, step)
		if next == ".." { // it may come back in, as ../project/file does
			todo, inside = w.steps(filepath.Join(w.dir, "..", path.Join(todo...)))
			continue
		}
		target, err := w.root.Readlink(next)
		if err != nil { // not a link; any real trouble shows when it is opened
			done = next
			continue
		}
		if links++; links > 40 {
			return "", fmt.Errorf("%s is a loop of symbolic links", name)
		}
		if filepath.IsAbs(target) {
			done = "."
		}
		var first []string
		first, inside = w.steps(target)
		todo = slices.Concat(first, todo)
	}
	if !inside {
		return "", fmt.Errorf("%s leads outside the workspace; use a path inside %s", name, w.dir)
	}
	return done, nil
}

// steps splits a path. An absolute one is first made relative to the workspace.
func (w workspace) steps(name string) (steps []string, inside bool) {
	if !filepath.IsAbs(name) {
		slashed := filepath.ToSlash(name)
		return strings.Split(slashed, "/"), filepath.VolumeName(name) == "" && !path.IsAbs(slashed)
	}
	if rel, err := filepath.Rel(w.dir, name); err == nil && filepath.IsLocal(rel) {
		return w.steps(rel)
	}
	// The workspace may go by another name, as /tmp does for /private/tmp on macOS.
	here, err := w.root.Stat(".")
	for dir := filepath.Clean(name); err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, here) {
			return steps, true
		}
		steps = slices.Insert(steps, 0, filepath.Base(dir))
	}
	return nil, false
}

// isGit also knows the spellings that Windows and macOS take for .git.
func isGit(name string) bool {
	name, _, _ = strings.Cut(name, ":")
	name = strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x206f || r == 0xfeff {
			return -1
		}
		return r
	}, strings.TrimRight(name, ". "))
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// isRepository recognises git's data under any name: a bare repository, or where a .git link leads.
func isRepository(dir *os.Root) bool {
	return !slices.ContainsFunc([]string{"HEAD", "objects", "refs"}, func(name string) bool {
		_, err := dir.Lstat(name)
		return err != nil
	})
}

// folderToWrite opens the folder of a resolved path. It follows no link, so that a command
// running meanwhile cannot swap a checked folder for one to .git.
func (w workspace) folderToWrite(name string, create bool) (*os.Root, error) {
	dir, err := w.root.OpenRoot(".")
	steps := strings.Split(name, "/")
	for i := 0; err == nil; i++ {
		if isRepository(dir) {
			dir.Close()
			return nil, fmt.Errorf("%s %w", name, errGit)
		}
		if i == len(steps)-1 {
			break
		}
		parent := dir
		if create {
			if err = parent.Mkdir(steps[i], 0o777); errors.Is(err, fs.ErrExist) {
				err = nil
			}
		}
		if err == nil {
			dir, err = enter(parent, steps[i])
		}
		parent.Close()
	}
	return dir, err
}

// enter opens a folder that is not a link.
func enter(parent *os.Root, name string) (*os.Root, error) {
	want, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !want.IsDir() {
		return nil, syscall.ENOTDIR
	}
	dir, err := openFolder(parent, name)
	if err != nil {
		return nil, err
	}
	if got, err := dir.Stat("."); err != nil || !os.SameFile(got, want) {
		dir.Close()
		return nil, fmt.Errorf("the folder %s changed while it was being opened; try again", name)
	}
	return dir, nil
}

// openFolder adds a last step, so that a FIFO is refused instead of waited for.
func openFolder(parent *os.Root, name string) (*os.Root, error) { return parent.OpenRoot(name + "/.") }

// entries lists a folder in order of name.
func entries(root *os.Root, name string) ([]fs.DirEntry, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	list, err := f.ReadDir(-1)
	slices.SortFunc(list, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return list, err
}

// explain rewords an error about a resolved path so that it says what to try.
func (w workspace) explain(name string, err error) error {
	switch {
	case errors.Is(err, textfile.ErrFolder):
		return fmt.Errorf("%s is a folder; name a file, or see its files with list_dir", name)
	case errors.Is(err, textfile.ErrTooLarge):
		return fmt.Errorf("%w; change it with a shell command", err)
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%s needs a folder where there is a file; check the path with list_dir", name)
	case errors.Is(err, fs.ErrNotExist):
		if near := w.nearMiss(name); near != "" && near != name {
			return fmt.Errorf("%s does not exist; did you mean %s?", name, near)
		}
		return fmt.Errorf("%s does not exist; look for it with glob **/%s or, if it is outside the workspace, give its whole path from /", name, path.Base(name))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", name, cause.Err)
	}
	return err
}

// nearMiss returns an existing path that is spelt nearly like name, or "".
func (w workspace) nearMiss(name string) string {
	found := "."
	for step := range strings.SplitSeq(name, "/") {
		if _, err := w.root.Lstat(path.Join(found, step)); err != nil {
			list, _ := entries(w.root, found) // without a list there is no suggestion
			names := make([]string, len(list))
			for i, entry := range list {
				names[i] = entry.Name()
			}
			if step = textfile.Closest(step, names); step == "" {
				return ""
			}
		}
		found = path.Join(found, step)
	}
	return found
}
