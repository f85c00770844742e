package store

import (
	"context"
	"errors"
	"strings"
)

// Check says what the store is, or how it is damaged. On SQLite it reads every page.
func (db *DB) Check(ctx context.Context) (string, error) {
	if db.postgres {
		version, err := One(ctx, db, Value[string], `SHOW server_version`)
		return "PostgreSQL " + version + " answers", err
	}
	faults, err := All(ctx, db, Value[string], `PRAGMA quick_check(3)`)
	if found := strings.Join(faults, "; "); err == nil && found != "ok" {
		err = errors.New(found)
	}
	if err != nil && ctx.Err() == nil {
		err = errors.New("it is damaged, so restore a copy: " + err.Error())
	}
	return "SQLite's pages are sound", err
}
