package undo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"chela/internal/textfile"
)

// A mirror gives one git folder the files of another: links of objects, which never change, and copies of the rest.
type mirror struct {
	ctx                      context.Context
	replace, remove, partial bool
	room                     int64
}

// skipped names locks, and what would have git run a program or take its settings from elsewhere.
func skipped(path, name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".lock") || !strings.Contains(path, "/refs/") &&
		slices.Contains([]string{"config", "config.worktree", "hooks", "commondir", "worktrees", stampFile, partialFile}, name)
}

func (m *mirror) folder(from, to *os.Root, path string) error {
	names, err := list(from, ".")
	present, failure := list(to, ".")
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	objects := strings.Contains(path+"/", "/objects/") && !strings.Contains(path, "/refs/") && !strings.Contains(path, "/objects/info")
	for _, name := range names {
		_, there := slices.BinarySearch(present, name)
		if skipped(path+"/", name) || there && objects && len(name) > len("pack") {
			continue
		}
		err := m.item(from, to, path, name, objects)
		if errors.Is(err, fs.ErrPermission) && m.replace {
			m.partial = true
		} else if err = cmp.Or(m.ctx.Err(), err); err != nil && !absent(err) {
			return err
		}
	}
	for _, name := range present {
		if _, stays := slices.BinarySearch(names, name); m.remove && !stays && name != partialFile {
			if err := to.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mirror) item(from, to *os.Root, path, name string, object bool) error {
	info, err := from.Lstat(name)
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return err
	}
	old, err := to.Lstat(name)
	switch there := err == nil; {
	case there && !m.replace && (!info.IsDir() || !old.IsDir()):
		return nil
	case there && old.IsDir() != info.IsDir():
		if err := to.RemoveAll(name); err != nil {
			return err
		}
	case there && m.replace && old.ModTime().Equal(info.ModTime()) && (info.IsDir() && object && len(name) == 2 || !info.IsDir() && old.Size() == info.Size()):
		return nil
	}
	switch {
	case info.IsDir():
		err = m.descend(from, to, path, name)
	case object && link(from, to, name) == nil:
		return nil
	case info.Size() > m.room || object && m.partial && m.replace:
		m.partial = true
		return nil
	default:
		m.room -= info.Size()
		err = copyFile(from, to, name)
	}
	if err != nil || !m.remove || recent(info.ModTime().UnixNano()) {
		return err
	}
	return to.Chtimes(name, time.Time{}, info.ModTime()) // which tells the next refresh that it is current
}

func (m *mirror) descend(from, to *os.Root, path, name string) error {
	from, err := subfolder(from, name, false)
	if err != nil {
		return err
	}
	defer from.Close()
	if to, err = subfolder(to, name, true); err != nil {
		return fmt.Errorf("making a folder: %s", err.Error()) // unlike a source that went, it must not pass for absent
	}
	defer to.Close()
	return m.folder(from, to, path+"/"+name)
}

func copyFile(from, to *os.Root, name string) error {
	source, info, err := textfile.Open(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	temp := ".chela-" + rand.Text() + ".lock"
	f, err := to.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(f, io.LimitReader(source, info.Size()))
	if err = errors.Join(err, f.Close()); err == nil {
		adopt(to, temp, ".")
		err = to.Rename(temp, name)
	}
	if err != nil {
		_ = to.Remove(temp) // the first error says more
	}
	return err
}
