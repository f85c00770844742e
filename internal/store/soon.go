package store

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// syncTime is how long a commit that did not wait for the disk stays off it.
const syncTime = 50 * time.Millisecond

// WriteSoon is Write, but on SQLite it need not wait for the disk. What it wrote survives the process at once, and a power cut
// after Sync, after any later Write that changes something, or after syncTime. It is never lost while a later commit is kept.
func (db *DB) WriteSoon(fn func(tx *Tx) error) error { return db.write(fn, true) }

// Sync returns once all that this process has committed is on disk.
func (db *DB) Sync() error { return explain(db.log.sync()) }

// writeAhead is SQLite's log, which holds every commit in order. SQLite takes no lock on it, so it can be opened here too.
type writeAhead struct {
	path    string
	commits atomic.Int64 // that did not wait
	due     atomic.Bool

	mu     sync.Mutex
	synced int64
}

func (l *writeAhead) written() {
	if l.commits.Add(1); !l.due.Swap(true) {
		time.AfterFunc(syncTime, func() {
			l.due.Store(false)
			_ = l.sync() // the next commit meets the same fault, and has someone to tell
		})
	}
}

// sync lets those who wait together share one.
func (l *writeAhead) sync() error {
	wanted := l.commits.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.synced >= wanted {
		return nil
	}
	upTo := l.commits.Load()
	f, err := os.OpenFile(l.path, os.O_RDWR, 0)
	if err == nil {
		err = errors.Join(syncData(f), f.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // it goes only once all of it is in the database
		return err
	}
	l.synced = upTo
	return nil
}

// syncs says whether the next commit waits for the disk. Either way SQLite syncs what keeps the file sound.
func (tx *Tx) syncs(wait bool) (err error) {
	if tx.hasty == wait {
		tx.hasty = !wait
		_, err = tx.Exec(map[bool]string{true: "PRAGMA synchronous = FULL", false: "PRAGMA synchronous = NORMAL"}[wait])
	}
	return err
}
