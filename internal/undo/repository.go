package undo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"time"

	"chela/internal/textfile"
)

const (
	maxRepositories = 32
	// maxCopied bounds what one refresh of a repository's copy writes, as opposed to links.
	maxCopied = 512 << 20
	// A copy's stamp says which state of the repository it holds, and partial that it lacks files.
	stampFile, partialFile = "chela-stamp", "chela-partial"
)

// A loss is a repository that a command broke or replaced. Copy names its last good state in the copies folder.
type loss struct {
	Path    string `json:"path"`
	Copy    string `json:"copy"`
	Partial bool   `json:"partial,omitempty"`
}

// eachRepository visits the .git folders that may have changed since they were saved. git is nil if one is gone.
func (w *workspace) eachRepository(visit func(path, saved string, git *os.Root) error) (err error) {
	if len(w.repositories) == 0 {
		return nil
	}
	paths := slices.SortedFunc(maps.Keys(w.repositories), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	for _, path := range paths[:min(len(paths), maxRepositories)] {
		if w.repositories[path] {
			continue
		}
		git, failure := openGit(w.dir, path, false)
		if sum := digestOf([]byte(path)); failure == nil || absent(failure) {
			err = errors.Join(err, visit(path, filepath.Join(w.data, "git", hex.EncodeToString(sum[:12])), git))
		}
		if git != nil {
			git.Close()
		}
	}
	return err
}

func openGit(workspace, path string, create bool) (*os.Root, error) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	folders := cursor{root: root}
	defer folders.close()
	above, name := split(path)
	dir, err := folders.open(above)
	if err != nil {
		return nil, err
	}
	return subfolder(dir, name, create)
}

func subfolder(dir *os.Root, name string, create bool) (*os.Root, error) {
	if create && dir.Mkdir(name, 0o755) == nil {
		adopt(dir, name, ".")
	}
	info, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	return enterAny(dir, name, info)
}

// saveRepositories brings the copies up to date. While a command runs, which may be halfway through deleting, they only grow.
func (w *workspace) saveRepositories(ctx context.Context) error {
	return w.eachRepository(func(path, saved string, git *os.Root) error {
		if git == nil || !has(git, "HEAD") || !has(git, "objects") || !has(git, "refs") {
			w.repositories[path] = git == nil
			return nil
		}
		stamp, settled := w.survey(git, path)
		if err := os.MkdirAll(saved, 0o700); err != nil {
			return err
		}
		to, err := os.OpenRoot(saved)
		if err != nil {
			return err
		}
		defer to.Close()
		m := mirror{ctx: ctx, replace: true, remove: !w.commandRuns(), room: maxCopied, partial: has(to, partialFile)}
		if old, _ := to.ReadFile(stampFile); !bytes.Equal(old, stamp) {
			if err = m.folder(git, to, ""); m.partial {
				err = errors.Join(err, to.WriteFile(partialFile, nil, 0o600))
			}
			if err == nil && settled && m.remove {
				err = to.WriteFile(stampFile, stamp, 0o600)
			}
		}
		w.repositories[path] = err == nil && m.remove
		return err
	})
}

// survey watches and dates the folders that show a change, as git writes refs, packs and the index by renaming.
func (w *workspace) survey(git *os.Root, path string) (stamp []byte, settled bool) {
	folders := []string{".", "objects", "objects/pack", "reftable", "refs"}
	if commit := tip(git); commit != "" {
		folders = append(folders, "objects/"+commit[:2])
	}
	settled = true
	for i := 0; i < len(folders); i++ {
		f, err := git.Open(folders[i] + "/.")
		if err != nil {
			continue
		}
		w.watcher.seal(w.watcher.add(f, path))
		if info, err := f.Stat(); err == nil {
			stamp, settled = fmt.Appendln(stamp, folders[i], info.ModTime().UnixNano()), settled && !recent(info.ModTime().UnixNano())
		}
		if strings.HasPrefix(folders[i], "refs") {
			items, _ := f.ReadDir(-1) // the mirror notes what is unreadable
			for _, item := range items {
				if item.IsDir() {
					folders = append(folders, folders[i]+"/"+item.Name())
				}
			}
		}
		f.Close()
	}
	return stamp, settled
}

// checkRepositories sets aside the copy of each repository that lost its history, where no refresh reaches it.
func (w *workspace) checkRepositories() error {
	return w.eachRepository(func(path, saved string, git *os.Root) error {
		old, err := os.OpenRoot(saved)
		if absent(err) {
			return nil
		} else if err != nil {
			return err
		}
		commit := tip(old)
		lost := broken(git, old) || !holds(git, commit) && holds(old, commit)
		l := loss{path, time.Now().Format("2006-01-02-150405-") + rand.Text()[:8] + ".git", has(old, partialFile)}
		if old.Close(); !lost {
			return nil
		}
		copies, now := filepath.Join(w.undo.dir, "copies"), time.Now()
		if err := errors.Join(os.MkdirAll(copies, 0o700), os.Chtimes(saved, now, now)); err != nil {
			return err
		}
		err = os.Rename(saved, filepath.Join(copies, l.Copy))
		for _, call := range w.calls {
			if err == nil && call.command() {
				err = w.add(&record{Kind: changed, Conversation: call.Conversation, Turn: call.Turn, Time: now.UnixNano(), Lost: &l})
			}
		}
		return err
	})
}

// repair puts back what a broken repository lacks, and replaces nothing.
func (w *workspace) repair(ctx context.Context, l *loss, report *Report) error {
	saved := filepath.Join(w.undo.dir, "copies", l.Copy)
	leave := func(why string) { report.Left = append(report.Left, Left{l.Path + "/", why}) }
	old, err := os.OpenRoot(saved)
	if err != nil {
		leave("its copy is gone")
		return nil
	}
	defer old.Close()
	git, err := openGit(w.dir, l.Path, true)
	if err != nil {
		leave("it or its folder was replaced; the earlier repository is in " + code(saved))
		return nil
	}
	defer git.Close()
	if !broken(git, old) {
		if !holds(git, tip(old)) {
			leave("it holds another history now; the earlier repository is in " + code(saved))
		}
		return nil
	}
	m := mirror{ctx: ctx, room: 1 << 62}
	if err := m.folder(old, git, ""); err != nil {
		return fmt.Errorf("%s is only partly restored, so undo again: %w", code(l.Path), err)
	}
	if report.Restored = append(report.Restored, l.Path+"/"); l.Partial || m.partial {
		leave("some of git's files were too large or unreadable, and are still missing")
	}
	if !has(git, "config") {
		report.Left = append(report.Left, Left{l.Path + "/config", "git's settings and hooks are not kept"})
	}
	return nil
}

func has(dir *os.Root, name string) bool {
	_, err := dir.Lstat(name)
	return err == nil
}

func text(dir *os.Root, name string) string {
	data, _ := textfile.Read(dir, name, maxFile) // what cannot be read names no commit
	return strings.TrimSpace(string(data))
}

// broken reports whether a repository lacks something vital that its copy has.
func broken(git, old *os.Root) bool {
	if git == nil || slices.ContainsFunc([]string{"HEAD", "objects", "refs", "refs/heads", "reftable"},
		func(name string) bool { return !has(git, name) && has(old, name) }) {
		return true
	}
	if commit := tip(git); commit != "" {
		return !holds(git, commit) && holds(old, commit)
	}
	// A branch without commits is new, unless it had some, or the objects went too.
	commit := tip(old)
	return commit != "" && (text(git, "HEAD") == text(old, "HEAD") || !holds(git, commit) && holds(old, commit))
}

// tip returns the commit that HEAD names, or "".
func tip(git *os.Root) string {
	commit := text(git, "HEAD")
	if ref, ok := strings.CutPrefix(commit, "ref: "); ok {
		if commit = text(git, ref); commit == "" {
			if before, _, ok := strings.Cut(text(git, "packed-refs")+"\n", " "+ref+"\n"); ok {
				commit = before[strings.LastIndexByte(before, '\n')+1:]
			}
		}
	}
	if id, err := hex.DecodeString(commit); err != nil || len(id) != 20 && len(id) != 32 {
		return ""
	}
	return commit
}

// holds looks for an object, loose or in a pack. No commit at all is held by every repository.
func holds(git *os.Root, commit string) bool {
	if commit == "" || has(git, "objects/"+commit[:2]+"/"+commit[2:]) {
		return true
	}
	id, _ := hex.DecodeString(commit)     // tip has checked it
	packs, _ := list(git, "objects/pack") // it need not exist
	return has(git, "objects/info/alternates") || slices.ContainsFunc(packs, func(name string) bool {
		base, ok := strings.CutSuffix("objects/pack/"+name, ".pack")
		if !ok {
			return false
		}
		f, _, err := textfile.Open(git, base+".idx")
		if err != nil {
			return false
		}
		defer f.Close()
		const table = 8 + 256*4 // the sorted names follow a header that ends in their number
		b := make([]byte, len(id))
		_, _ = f.ReadAt(b[:4], table-4) // a short index holds nothing
		_, found := sort.Find(int(binary.BigEndian.Uint32(b)), func(i int) int {
			_, _ = f.ReadAt(b, table+int64(i)*int64(len(id)))
			return bytes.Compare(id, b)
		})
		return found
	})
}

func list(dir *os.Root, name string) ([]string, error) {
	f, err := dir.Open(name + "/.")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}
