package archive

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	format       = 1
	manifestName = "backup.json"
	storeName    = "store.dump"
	homePrefix   = "home/"
	// Folder is where in a home Chela keeps the backups that it makes by itself, and what a restore or a move replaced.
	Folder = "backups"
)

// Manifest is a backup's last entry.
type Manifest struct {
	Format int       `json:"format"`
	Made   time.Time `json:"made"`
	// Files is false in a backup of the store alone.
	Files   bool     `json:"files"`
	LeftOut []string `json:"left_out,omitempty"`
	// Listing covers the other entries' names, modes and checksums, of which zip itself guards none.
	Listing string `json:"listing"`
}

// Kept reports whether a name at the top of a home is one of the files that a backup holds.
func Kept(name string) bool {
	return !IsStore(name) && !slices.Contains([]string{Folder, "cache", "models", "run", "service.pid", ".config.lock", "lost+found"}, name) && !strings.HasSuffix(strings.TrimSuffix(name, ".old"), ".log")
}

// IsStore reports whether a name at the top of a home is one of SQLite's files.
func IsStore(name string) bool { return name == "chela.db" || strings.HasPrefix(name, "chela.db-") }

// ownPlace tells the links by which a user has moved a part of the home elsewhere from those that are in a workspace.
func ownPlace(name string) bool {
	return strings.HasPrefix(name, homePrefix) && strings.Count(name, "/") <= 3
}

func listing(headers []*zip.FileHeader) string {
	sum := sha256.New()
	for _, h := range headers {
		if h.Name != manifestName {
			fmt.Fprintf(sum, "%s\x00%d %d\n", h.Name, h.Mode(), h.CRC32)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// Write writes a backup of the store, which dump gives, and of the files of home unless that is empty.
// The files come second, so that they hold all that the store speaks of.
func Write(to io.Writer, home string, dump func(io.Writer) error) error {
	w, m := NewWriter(to), Manifest{Format: format, Made: time.Now().Truncate(time.Second), Files: home != ""}
	entry, err := w.Create(storeName)
	if err == nil {
		err = dump(entry)
	}
	if err == nil && m.Files {
		err = w.Tree(homePrefix, home, Kept)
	}
	if err == nil {
		entry, err = w.Create(manifestName)
	}
	if err != nil {
		return err
	}
	m.LeftOut, m.Listing = w.LeftOut, listing(w.headers)
	return errors.Join(json.NewEncoder(entry).Encode(m), w.Close())
}

// Backup is one that is open for reading.
type Backup struct {
	Manifest
	*zip.ReadCloser
}

// ErrDamaged refuses a file that is not a whole backup.
var ErrDamaged = errors.New("it is damaged or cut short, or is no backup of Chela's")

// Open checks a backup's list of entries. Each one's content is checked as it is read.
func Open(name string) (_ *Backup, err error) {
	b := &Backup{}
	if b.ReadCloser, err = zip.OpenReader(name); errors.As(err, new(*fs.PathError)) {
		return nil, err
	} else if err != nil {
		return nil, ErrDamaged
	}
	if err := b.check(); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Backup) check() error {
	var headers []*zip.FileHeader
	for _, f := range b.File {
		if headers = append(headers, &f.FileHeader); f.Name == manifestName {
			if text, err := read(f); err != nil || json.Unmarshal(text, &b.Manifest) != nil {
				return ErrDamaged
			}
		}
	}
	if b.Format > format {
		return fmt.Errorf("it has format %d, and this Chela knows only up to %d: upgrade Chela", b.Format, format)
	} else if b.Listing != listing(headers) || len(b.File) < 2 || b.File[0].Name != storeName {
		return ErrDamaged
	}
	for _, f := range b.File[1 : len(b.File)-1] {
		name, inHome := strings.CutPrefix(strings.TrimSuffix(f.Name, "/"), homePrefix)
		if top, _, _ := strings.Cut(name, "/"); !inHome || !filepath.IsLocal(name) || filepath.ToSlash(filepath.Clean(name)) != name || !Kept(top) {
			return fmt.Errorf("it holds %.200q, which is no place for a backup's files", f.Name)
		}
	}
	return nil
}

// read returns a small entry.
func read(f *zip.File) ([]byte, error) {
	from, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer from.Close()
	return io.ReadAll(io.LimitReader(from, 16<<20))
}

// Store returns the store's dump.
func (b *Backup) Store() (io.ReadCloser, error) { return b.File[0].Open() }

// Extract puts the home's files in dir, which is empty. Links come last, so that nothing is written through one.
func (b *Backup) Extract(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries := b.File[1 : len(b.File)-1]
	nameOf := func(f *zip.File) string { return filepath.Clean(strings.TrimPrefix(f.Name, homePrefix)) }
	for _, f := range entries {
		if f.Mode().IsDir() {
			err = root.Mkdir(nameOf(f), 0o700)
		} else if f.Mode().IsRegular() {
			err = extract(root, nameOf(f), f)
		}
		if err != nil {
			return fmt.Errorf("%.200q: %w", f.Name, err)
		}
	}
	for _, f := range slices.Backward(entries) { // a folder may be read-only, so after what is in it
		if f.Mode()&fs.ModeSymlink == 0 {
			err = errors.Join(root.Chtimes(nameOf(f), time.Time{}, f.Modified), root.Chmod(nameOf(f), f.Mode().Perm()))
		} else if target, unread := read(f); unread != nil {
			err = unread
		} else {
			err = root.Symlink(filepath.FromSlash(string(target)), nameOf(f))
		}
		if err != nil {
			return fmt.Errorf("%.200q: %w", f.Name, err)
		}
	}
	return nil
}

func extract(root *os.Root, name string, f *zip.File) error {
	from, err := f.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
