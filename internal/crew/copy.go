package crew

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"mvdan.cc/sh/v3/syntax"

	"chela/internal/compact"
	"chela/internal/guard"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	maxCopyBytes = 2 << 30
	maxCopyFiles = 200_000
	maxPatch     = 64 << 20
	diffRoom     = 5000 // tokens
	patchLife    = 14 * 24 * time.Hour
	gitTime      = 10 * time.Minute
)

// copyDir holds a step's copy of the workspace, and beside it, where the step cannot reach, the repository that measures its changes.
// A linked worktree would not do: its commands would need to write in the user's repository.
type copyDir string

func (d copyDir) work() string   { return filepath.Join(string(d), "work") }
func (d copyDir) patch() string  { return filepath.Join(string(d), "changes.patch") }
func (d copyDir) bundle() string { return filepath.Join(string(d), "commits.bundle") }

// tips lists the commits that the copy began with, for git to leave out.
func (d copyDir) tips() string { return filepath.Join(string(d), "tips") }

// copies is among the agent's spaces, since commands can work nowhere else in the home. No person has this name.
func (c *Crew) copies(p *record) string {
	folder := c.Runner.Agents.Folder(p.Part.Above[0].Agent)
	resolved, _ := filepath.EvalSymlinks(folder) // what is done in it then says what is wrong
	return filepath.Join(cmp.Or(resolved, folder), "spaces", ".copies")
}

func (c *Crew) copyOf(p *record, s Step) copyDir {
	sum := sha256.Sum256([]byte(s.ID))
	return copyDir(filepath.Join(c.copies(p), fmt.Sprintf("%s-%x", p.ID, sum[:4])))
}

// locked keeps other steps and processes out while do runs.
func locked(ctx context.Context, path string, do func() error) error {
	lock := flock.New(path)
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	return do()
}

// git runs confined to dir, with no network. The argument after "<" names its input.
func (c *Crew) git(ctx context.Context, dir string, access tool.Access, args ...string) (string, error) {
	command := "git -c core.autocrlf=false -c core.quotepath=false -c advice.addEmbeddedRepo=false"
	for _, arg := range args {
		word, _ := syntax.Quote(arg, syntax.LangBash) // it fails only on a NUL
		command += " " + map[bool]string{true: arg, false: word}[arg == "<"]
	}
	ctx, cancel := context.WithTimeout(ctx, gitTime)
	defer cancel()
	var out strings.Builder
	process, err := c.Sandbox.Start(ctx, dir, command, access, &out)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	code, err := process.Wait()
	process.Kill()
	<-process.Done()
	text := strings.TrimRight(out.String(), "\r\n")
	if err == nil && code != 0 {
		err = errors.New(compact.Excerpt(text, problemRoom/2))
	}
	return text, err
}

// measure runs git on the copy's own repository.
func (c *Crew) measure(ctx context.Context, d copyDir, args ...string) (string, error) {
	return c.git(ctx, string(d), tool.Access{SecretFiles: true}, append([]string{"--git-dir=git", "--work-tree=work"}, args...)...)
}

func (c *Crew) snapshot(ctx context.Context, d copyDir) (tree string, err error) {
	os.Remove(filepath.Join(string(d), "git", "index.lock")) // a killed process's
	if _, err = c.measure(ctx, d, "add", "--all"); err == nil {
		tree, err = c.measure(ctx, d, "write-tree")
	}
	return tree, err
}

// isolate gives a step its copy, if it is to have one, and returns the tree that this begins as.
func (c *Crew) isolate(ctx context.Context, p *record, s Step) (base string, err error) {
	_, noRepository := os.Stat(filepath.Join(p.Dir, ".git"))
	wanted := s.Agent == coder && noRepository == nil
	if s.Isolate != nil {
		wanted = *s.Isolate
	}
	if !wanted && p.Kind != Fork || toolsOf(s.Agent) != nil {
		return "", nil
	}
	gate, err := c.Runner.Guard.Open(guard.Turn{Agent: s.Worker, Folder: c.Runner.Agents.Folder(s.Worker), Dir: p.Dir, Above: p.Part.Above})
	if err != nil || gate.Mode == guard.ReadOnly {
		return "", err
	}
	d := c.copyOf(p, s)
	made := filepath.Join(string(d), "base")
	err = errors.Join(os.MkdirAll(string(d), 0o700), locked(ctx, filepath.Join(string(d), "lock"), func() error {
		if tree, _ := os.ReadFile(made); len(tree) > 0 {
			base = string(tree)
			return nil
		}
		info := filepath.Join(string(d), "git", "info")
		guarded := gate.Guarded()
		_, err := copyTree(ctx, p.Dir, "", guarded)
		if err = cmp.Or(err, remove(d.work()), remove(filepath.Dir(info))); err != nil {
			return err
		}
		repositories, err := copyTree(ctx, p.Dir, d.work(), guarded)
		err = cmp.Or(err, os.MkdirAll(info, 0o700),
			os.WriteFile(filepath.Join(info, "attributes"), []byte("* -text -filter -ident -working-tree-encoding\n"), 0o600), // bytes stay as they are
			os.WriteFile(filepath.Join(info, "exclude"), []byte("node_modules/\n.venv/\n__pycache__/\n.pytest_cache/\n"), 0o600))
		if err == nil {
			_, err = c.measure(ctx, d, "init", "--quiet", "--template=")
		}
		if err == nil {
			err = c.adopt(ctx, d, repositories)
		}
		if err == nil {
			base, err = c.snapshot(ctx, d)
		}
		if err != nil {
			return err
		}
		return os.WriteFile(made, []byte(base), 0o600)
	}))
	if err != nil {
		return "", fmt.Errorf("No isolated copy could be made (with isolate: false, none is needed): %w", err)
	}
	return base, nil
}

// adopt has every file measured that a repository in the copy tracks. Left alone, git would pass over
// nested repositories, and over files that are tracked although they are ignored.
func (c *Crew) adopt(ctx context.Context, d copyDir, repositories []string) error {
	var files, tips strings.Builder
	for _, folder := range repositories {
		ask := func(args ...string) string {
			out, err := c.git(ctx, d.work(), tool.Access{SecretFiles: true}, append([]string{"-C", folder, "--git-dir=.git"}, args...)...)
			return map[bool]string{true: out}[err == nil] // or else it is no repository
		}
		for file := range strings.SplitSeq(ask("ls-files", "-z"), "\x00") {
			if info, err := os.Lstat(filepath.Join(d.work(), folder, file)); err == nil && !info.IsDir() {
				files.WriteString(filepath.ToSlash(filepath.Join(folder, file)) + "\x00")
			}
		}
		if folder == "." {
			for tip := range strings.FieldsSeq(ask("rev-list", "--no-walk", "--all")) {
				tips.WriteString("^" + tip + "\n")
			}
		}
	}
	err := errors.Join(os.WriteFile(d.tips(), []byte(tips.String()), 0o600), os.WriteFile(filepath.Join(string(d), "files"), []byte(files.String()), 0o600))
	if err == nil && files.Len() > 0 {
		_, err = c.measure(ctx, d, "update-index", "--add", "-z", "--stdin", "<", "files")
	}
	return err
}

// copyTree copies files, folders and links, but for those in skip. It follows no link, and returns the folders
// that are repositories. With no to, it only checks the size.
func copyTree(ctx context.Context, from, to string, skip []string) (repositories []string, err error) {
	root, err := os.OpenRoot(from)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var bytes, files int64
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) && name != "." {
			return nil
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		target := filepath.Join(to, name)
		switch bytes, files = bytes+info.Size(), files+1; {
		case slices.Contains(skip, filepath.Join(from, name)), name == ".git" && !entry.IsDir(): // which would lead back to the original
			return map[bool]error{true: fs.SkipDir}[entry.IsDir()]
		case bytes > maxCopyBytes || files > maxCopyFiles:
			return fmt.Errorf("the workspace has more than %d GiB or %d files", maxCopyBytes>>30, maxCopyFiles)
		case to == "":
			return nil
		case entry.IsDir():
			if entry.Name() == ".git" {
				repositories = append(repositories, filepath.Dir(name))
			}
			return os.Mkdir(target, 0o700)
		case entry.Type() == fs.ModeSymlink:
			link, err := root.Readlink(name)
			return cmp.Or(err, os.Symlink(link, target))
		case !entry.Type().IsRegular():
			return nil
		}
		in, _, err := textfile.Open(root, name)
		if err != nil {
			return err
		}
		defer in.Close()
		out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
		if err != nil {
			return err
		}
		_, err = io.Copy(out, in)
		return errors.Join(err, out.Close(), os.Chtimes(target, time.Time{}, info.ModTime())) // so that builds start warm
	})
	return repositories, err
}

// clean removes a plan's copies, and others' patches that are old.
func (c *Crew) clean(p *record) {
	var err error
	for _, s := range p.Steps {
		d := c.copyOf(p, s)
		entries, missing := os.ReadDir(string(d))
		if missing != nil {
			continue
		}
		for _, entry := range entries {
			if path := filepath.Join(string(d), entry.Name()); path != d.patch() && path != d.bundle() || !s.keepsPatch(p) && !s.keepsCommits(p) {
				err = errors.Join(err, remove(path))
			}
		}
		os.Remove(string(d)) // if it is empty
		err = errors.Join(err, remove(c.Sandbox.Cache(string(d))), remove(c.Sandbox.Cache(d.work())))
	}
	others, _ := os.ReadDir(c.copies(p)) // there may be none
	for _, entry := range others {
		d := copyDir(filepath.Join(c.copies(p), entry.Name()))
		info, missing := os.Stat(d.patch())
		if _, gone := os.Stat(d.work()); missing == nil && gone != nil && time.Since(info.ModTime()) > patchLife {
			err = errors.Join(err, remove(string(d)))
		}
	}
	if err != nil {
		slog.Warn("a plan's copies could not all be removed", "plan", p.ID, "error", err)
	}
}

// remove also removes folders that a command made read-only, as Go's module cache is.
func remove(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	if root, err := os.OpenRoot(path); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error { // the second try says what is left
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
		root.Close()
	}
	return os.RemoveAll(path)
}
