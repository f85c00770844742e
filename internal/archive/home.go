package archive

import (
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

	"github.com/gofrs/flock"
)

const (
	// Stage is where in a home a backup is unpacked.
	Stage = Folder + "/.restoring"
	// planName lists the moves of a Replace, from before the first until after the last.
	planName = Folder + "/.moves"
	maxLog   = 5 << 20
)

// Replace moves some of a home's entries to a new folder among its backups, which it returns, and then the like from Stage into the home.
// If a move fails, it takes back the others. If the process ends first, Settle makes the rest.
func Replace(home, label string, staged bool, picks func(name string) bool) (aside string, err error) {
	var moves [][2]string
	list := func(from, to string) {
		entries, unread := os.ReadDir(filepath.Join(home, from))
		for _, entry := range entries {
			if picks(entry.Name()) {
				moves = append(moves, [2]string{filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())})
			}
		}
		err = errors.Join(err, unread)
	}
	if err = os.MkdirAll(filepath.Join(home, Folder), 0o700); err == nil {
		aside, err = os.MkdirTemp(filepath.Join(home, Folder), label+time.Now().Format("-2006-01-02-"))
	}
	if list("", filepath.Join(Folder, filepath.Base(aside))); staged {
		list(Stage, "")
	}
	if err == nil {
		err = Save(filepath.Join(home, planName), func(f *os.File) error { return json.NewEncoder(f).Encode(moves) })
	}
	if err == nil {
		err = Settle(home)
	}
	if os.Remove(aside) == nil { // it is empty
		aside = ""
	}
	return aside, err
}

// Settle finishes a Replace, if one was cut short. Until then the home is half one thing and half another, so it comes before any use.
func Settle(home string) error {
	plan := filepath.Join(home, planName)
	if _, err := os.Stat(plan); err != nil {
		return nil //nolint:nilerr // there is none, as a rule
	}
	lock := flock.New(plan + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	var moves [][2]string
	text, err := os.ReadFile(plan)
	if errors.Is(err, fs.ErrNotExist) { // another process was first
		return nil
	} else if err = errors.Join(err, json.Unmarshal(text, &moves)); err != nil {
		return fmt.Errorf("%s: %w", plan, err)
	}
	move := func(from, to string) error { // unless it was made already
		_, gone := os.Lstat(filepath.Join(home, from))
		if _, free := os.Lstat(filepath.Join(home, to)); errors.Is(gone, fs.ErrNotExist) || free == nil {
			return nil
		}
		return os.Rename(filepath.Join(home, from), filepath.Join(home, to))
	}
	for i := 0; i < len(moves) && err == nil; i++ {
		if err = move(moves[i][0], moves[i][1]); err != nil {
			for _, done := range slices.Backward(moves[:i]) {
				err = errors.Join(err, move(done[1], done[0]))
			}
		}
	}
	return errors.Join(err, os.Remove(plan))
}

// CheckAlone tries the lock that each process holds, on any node.
func CheckAlone(home string) error {
	return filepath.WalkDir(filepath.Join(home, "run"), func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() && strings.HasPrefix(entry.Name(), "node-") {
			probe := flock.New(name, flock.SetFlag(os.O_RDONLY))
			defer probe.Close()
			if free, gone := probe.TryRLock(); !free && gone == nil {
				return fmt.Errorf("another chela command or node is using %s; end it first", home)
			}
		}
		return nil
	})
}

// TrimLog moves what a large log holds to NAME.old. It copies, since a daemon may have the log open.
func TrimLog(name string) error {
	if info, err := os.Stat(name); err != nil || info.Size() <= maxLog {
		return nil //nolint:nilerr // it need not exist
	}
	log, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := Save(name+".old", func(old *os.File) error { _, err := io.Copy(old, log); return err }); err != nil {
		return err
	}
	return log.Truncate(0)
}

// Trim keeps the latest three of the backups from before upgrades, for 30 days at most.
func Trim(home string) (err error) {
	entries, _ := os.ReadDir(filepath.Join(home, Folder)) // it need not exist
	kept := 0
	for _, entry := range slices.Backward(entries) {
		info, gone := entry.Info()
		whole := strings.HasPrefix(entry.Name(), "format-")
		if gone != nil || !whole && !strings.HasPrefix(entry.Name(), ".format-") {
			continue
		}
		if whole {
			kept++
		}
		if age := time.Since(info.ModTime()); whole && (kept > 3 || age > 30*24*time.Hour) || !whole && age > time.Hour {
			err = errors.Join(err, os.Remove(filepath.Join(home, Folder, entry.Name())))
		}
	}
	return err
}

// BeforeUpgrade backs up a store of some format into the home. An upgrade that fails again and again replaces only its own.
func BeforeUpgrade(home string, version int, dump func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Join(home, Folder), 0o700); err != nil {
		return err
	}
	if err := Save(filepath.Join(home, Folder, fmt.Sprintf("format-%04d.zip", version)), func(f *os.File) error { return Write(f, "", dump) }); err != nil {
		return err
	}
	return Trim(home)
}
