package undo

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
)

// Forget removes all that is kept of the workspaces that match, with the copies that undoing made in them.
func (u *Undo) Forget(match func(dir string) bool) error {
	err := u.each(func(w *workspace) error {
		if !match(w.dir) {
			return nil
		} else if err := w.publish(retired, nil); err != nil {
			return err
		}
		return w.remove()
	})
	copies, _ := os.ReadDir(filepath.Join(u.dir, "copies")) // it need not exist
	for _, item := range copies {
		name := filepath.Join(u.dir, "copies", item.Name())
		if file, unread := zip.OpenReader(name); unread == nil && file.Close() == nil && match(file.Comment) {
			err = errors.Join(err, os.Remove(name))
		}
	}
	return err
}
