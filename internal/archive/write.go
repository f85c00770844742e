// Package archive writes zip files as streams, and reads backups back. docs/backup.md gives their format.
package archive

import (
	"archive/zip"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"chela/internal/textfile"
)

// Writer is a zip file that is being written.
type Writer struct {
	zip     *zip.Writer
	headers []*zip.FileHeader
	// LeftOut names each file that could not be read, and each link that leads to files which are not in the archive.
	LeftOut []string
}

// NewWriter starts an archive. It is whole only after Close.
func NewWriter(to io.Writer) *Writer {
	w := &Writer{zip: zip.NewWriter(to)}
	quick, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	w.zip.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) { quick.Reset(to); return quick, nil })
	return w
}

// Close writes the list of entries.
func (w *Writer) Close() error { return w.zip.Close() }

// Create begins a private file, which ends where the next entry begins.
func (w *Writer) Create(name string) (io.Writer, error) { return w.create(name, 0o600, time.Now()) }

func (w *Writer) create(name string, mode fs.FileMode, modified time.Time) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: modified}
	header.SetMode(mode)
	w.headers = append(w.headers, header)
	return w.zip.CreateHeader(header)
}

// Tree adds what is in dir under prefix, without following links. Of dir's own entries it takes those that keep picks.
func (w *Writer) Tree(prefix, dir string, keep func(name string) bool) error {
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	return w.folder(root, prefix, keep)
}

// folder opens each folder as a root of its own, so that a link which a running command swaps in leads nowhere.
func (w *Writer) folder(root *os.Root, prefix string, keep func(string) bool) error {
	entries, err := fs.ReadDir(root.FS(), ".")
	w.miss(prefix, err)
	for _, entry := range entries {
		if keep == nil || keep(entry.Name()) {
			if err := w.entry(root, entry.Name(), path.Join(prefix, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) entry(root *os.Root, name, as string) error {
	info, err := root.Lstat(name)
	switch {
	case w.miss(as, err):
	case info.IsDir():
		inner, err := root.OpenRoot(name + "/.")
		if w.miss(as, err) {
			return nil
		}
		defer inner.Close()
		if _, err := w.create(as+"/", info.Mode(), info.ModTime()); err != nil {
			return err
		}
		return w.folder(inner, as, nil)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		if w.miss(as, err) {
			return nil
		}
		if ownPlace(as) {
			w.LeftOut = append(w.LeftOut, as+": only the link is kept, which leads to "+target)
		}
		to, err := w.create(as, info.Mode(), info.ModTime())
		if err == nil {
			_, err = io.WriteString(to, filepath.ToSlash(target))
		}
		return err
	case info.Mode().IsRegular():
		file, info, err := textfile.Open(root, name)
		if w.miss(as, err) {
			return nil
		}
		defer file.Close()
		to, err := w.create(as, info.Mode(), info.ModTime())
		if err == nil {
			_, err = io.Copy(to, io.LimitReader(file, info.Size())) // it may never stop growing
		}
		return err
	}
	return nil
}

// miss reports whether there was an error, and notes it unless the file has simply gone.
func (w *Writer) miss(name string, err error) bool {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.LeftOut = append(w.LeftOut, fmt.Sprintf("%s: %v", name, err))
	}
	return err != nil
}

// Save makes a private file of all that write writes or, if that fails, none.
func Save(name string, write func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".part-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}

// Remove is os.RemoveAll, also of read-only folders such as Go's module cache has.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // what stays is reported below
		}
		return nil
	})
	return os.RemoveAll(dir)
}
