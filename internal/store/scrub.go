package store

import (
	"context"
	"errors"
	"time"
)

// Scrub rewrites SQLite's file and empties its log, since both keep the bytes of what was deleted.
// This process's writes wait meanwhile. PostgreSQL's files are its own to vacuum.
func (db *DB) Scrub(ctx context.Context) error {
	if db.postgres {
		return nil
	}
	w := &db.writer
	for w.mu.Lock(); w.busy; w.mu.Lock() {
		if w.mu.Unlock(); ctx.Err() != nil {
			return ctx.Err()
		}
		time.Sleep(100 * time.Microsecond)
	}
	w.busy = true
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.busy = len(w.waiting) > 0; w.busy {
			w.waiting[0].wake <- true
		}
	}()
	if _, err := db.pool.ExecContext(ctx, `VACUUM`); err != nil {
		return explain(err)
	}
	var blocked, pages int
	err := db.pool.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&blocked, &pages, &pages)
	if err == nil && blocked != 0 {
		err = errors.New("the store's log still holds erased bytes, since a long read such as a backup is under way")
	}
	return explain(err)
}
