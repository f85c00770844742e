package store

import (
	"context"
	"database/sql/driver"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"

	"chela/internal/archive"
)

// migrations are numbered from 1 with no gaps. A released one is never edited.
//
//go:embed migrations/*.sql
var migrations embed.FS

// latest is the format that this Chela writes.
func latest() int {
	files, _ := migrations.ReadDir("migrations") // it is embedded
	return len(files)
}

func checkFormat(version int) error {
	if version > latest() {
		return fmt.Errorf("it has format %d, and this Chela knows only up to %d: upgrade Chela", version, latest())
	}
	return nil
}

const selectVersion = `SELECT COALESCE(MAX(version_id), 0) FROM goose_db_version`

func (db *DB) migrate(ctx context.Context, home string) error {
	// The usual start needs this one query. It fails on an empty store, and any other cause shows again below.
	var version int
	if db.pool.QueryRowContext(ctx, selectVersion).Scan(&version) == nil && version >= latest() {
		return checkFormat(version)
	}
	return db.locked(ctx, home, func(version int) error {
		if version >= latest() { // another process was first
			return checkFormat(version)
		}
		if version > 0 {
			if err := archive.CheckAlone(home); err != nil { // an older Chela would go on writing in the old format
				return fmt.Errorf("it needs an upgrade, but %w", err)
			} else if err := archive.BeforeUpgrade(home, version, func(to io.Writer) error { return db.Dump(ctx, to) }); err != nil {
				return fmt.Errorf("it needs an upgrade, and the backup that comes first failed: %w", explain(err))
			}
		}
		if err := db.useLog(ctx); err != nil {
			return err
		}
		return db.up(ctx, latest())
	})
}

func (db *DB) useLog(ctx context.Context) (err error) {
	if !db.postgres {
		_, err = db.pool.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
	}
	return err
}

// locked gives change the store's format, while no other process can change that. It waits as long as their work takes.
func (db *DB) locked(ctx context.Context, home string, change func(version int) error) error {
	exists := `SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'goose_db_version')`
	if db.postgres {
		conn, err := db.pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Raw(func(any) error { return driver.ErrBadConn }) //nolint:errcheck // this ends the session, and its lock
		if _, err := conn.ExecContext(ctx, `SET statement_timeout = 0; SET lock_timeout = 0`); err != nil {
			return err
		} else if _, err := conn.ExecContext(ctx, `SELECT pg_advisory_lock(hashtext('chela migrations ' || COALESCE(current_schema(), '')))`); err != nil {
			return err
		}
		exists = `SELECT to_regclass('goose_db_version') IS NOT NULL`
	} else {
		turn := flock.New(filepath.Join(home, "chela.db-lock"))
		if _, err := turn.TryLockContext(ctx, 5*time.Millisecond); err != nil {
			return err
		}
		defer turn.Close()
	}
	version, used := 0, false
	err := db.pool.QueryRowContext(ctx, exists).Scan(&used)
	if err == nil && used {
		err = db.pool.QueryRowContext(ctx, selectVersion).Scan(&version)
	}
	if err != nil {
		return err
	}
	return change(version)
}

func (db *DB) up(ctx context.Context, version int) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	dialect := goose.DialectSQLite3
	if db.postgres {
		dialect = goose.DialectPostgres
	}
	provider, err := goose.NewProvider(dialect, db.pool, files)
	if err == nil {
		_, err = provider.UpTo(ctx, int64(version))
	}
	return err
}
