// Package store opens the database, SQLite or PostgreSQL, and commits writes to it in groups.
// Other packages own their queries, written once for both with $1-style parameters.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"

	"chela/internal/stack"
)

// Config is the [store] table.
type Config struct {
	// URL names a PostgreSQL database. Without it, the store is chela.db in the home.
	URL string `toml:"url"`
}

// Check names the key that is wrong, if any.
func (c Config) Check() (key string, err error) {
	if c.URL != "" && !strings.HasPrefix(c.URL, "postgres://") && !strings.HasPrefix(c.URL, "postgresql://") {
		return "url", errors.New("must start with postgres://; leave it out to use SQLite")
	}
	return "", nil
}

// DB is an open store. It is safe for concurrent use, also by several processes.
type DB struct {
	pool     *sql.DB
	postgres bool
	reads    sync.Map // query text to *sql.Stmt
	writer   writer
	log      writeAhead
	server   server
	opened   time.Time
	reading  chan struct{} // see queue
}

// Open opens the store and brings its schema up to date.
func Open(ctx context.Context, home string, config Config) (*DB, error) {
	return open(ctx, home, config, (*DB).migrate)
}

func open(ctx context.Context, home string, config Config, ready func(*DB, context.Context, string) error) (*DB, error) {
	db, name, connections := &DB{postgres: config.URL != "", opened: time.Now(), reading: make(chan struct{}, 1)}, "in PostgreSQL", 10 // one writes
	var err error
	if db.postgres {
		if db.server.config, err = pgx.ParseConfig(config.URL); err == nil {
			db.server.config.ConnectTimeout = cmp.Or(db.server.config.ConnectTimeout, 5*time.Second)
			db.pool = stdlib.OpenDB(*db.server.config)
		}
	} else {
		connections, name = 5, filepath.Join(home, "chela.db")
		if err = createPrivate(name); err == nil {
			db.log.path, err = filepath.EvalSymlinks(name) // as SQLite does
		}
		if db.log.path += "-wal"; err != nil {
			return nil, fmt.Errorf("cannot create the store: %w", explain(err))
		}
		_, _ = sqlite.Fdatasync(true) // as durable, with no wait for timestamps; refused where the system lacks it
		db.pool, err = sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(name)}).EscapedPath()+
			"?_pragma=busy_timeout(10000)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=foreign_keys(1)"+
			"&_pragma=wal_autocheckpoint(400)") // a short log is reused sooner, and overwriting syncs faster than appending
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the store %s: %w", name, err)
	}
	db.pool.SetMaxOpenConns(connections)
	db.pool.SetMaxIdleConns(connections)
	db.pool.SetConnMaxIdleTime(5 * time.Minute)
	if err := ready(db, ctx, home); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the store %s: %w", name, explain(err)), db.pool.Close())
	}
	return db, nil
}

// createPrivate makes the file readable by its user alone; SQLite gives its side files the same mode.
// An existing file is never opened here: closing it would drop this process's POSIX locks on it.
func createPrivate(path string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.Close()
}

// Rest closes the connections that a burst of work has opened, each with a cache of its own. One turn needs two.
func (db *DB) Rest() {
	db.pool.SetMaxIdleConns(2)
	db.pool.SetMaxIdleConns(db.pool.Stats().MaxOpenConnections)
}

// Close releases the store. No write may be under way.
func (db *DB) Close() error {
	db.writer.tx.discard()
	return db.pool.Close()
}

// Row is one row of a query's result.
type Row interface{ Scan(into ...any) error }

// ErrNotFound is returned by One when there is no row.
var ErrNotFound = errors.New("not found")

// All reads every row of a query through scan.
func All[T any](ctx context.Context, db *DB, scan func(Row) (T, error), query string, args ...any) (all []T, err error) {
	if !db.postgres {
		return read(ctx, db, scan, query, args)
	}
	scanned := false
	var refused error
	err = db.server.persist(ctx, func() (bool, error) {
		all, err = read(ctx, db, func(row Row) (v T, _ error) {
			scanned = true
			v, refused = scan(row)
			return v, refused
		}, query, args)
		if scanned && refused == nil && broken(err) { // there is no second try, since scan may keep count
			err = ErrAway
		}
		return scanned || !broken(err), err
	})
	return all, err
}

func read[T any](ctx context.Context, db *DB, scan func(Row) (T, error), query string, args []any) ([]T, error) {
	if db.queue() {
		defer func() { <-db.reading }()
	}
	stmt, err := db.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		v, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, rows.Err()
}

// queue has the reads of start-up take turns, for a moment each. Otherwise each would open a connection, which parses
// the whole schema and takes longer than all of them. It reports whether the caller has the turn.
func (db *DB) queue() bool {
	if db.postgres || time.Since(db.opened) > 100*time.Millisecond {
		return false
	}
	select {
	case db.reading <- struct{}{}:
		return true
	case <-time.After(5 * time.Millisecond):
		return false
	}
}

// One reads the first row of a query through scan.
func One[T any](ctx context.Context, db *DB, scan func(Row) (T, error), query string, args ...any) (one T, err error) {
	all, err := All(ctx, db, scan, query, args...)
	if err != nil {
		return one, err
	}
	if len(all) == 0 {
		return one, ErrNotFound
	}
	return all[0], nil
}

// Value scans a row of one column.
func Value[T any](row Row) (v T, err error) {
	err = row.Scan(&v)
	return v, err
}

func (db *DB) prepared(ctx context.Context, query string) (*sql.Stmt, error) {
	stack.Reserve()
	if stmt, ok := db.reads.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := db.pool.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if other, raced := db.reads.LoadOrStore(query, stmt); raced {
		return other.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

// Text replaces what PostgreSQL refuses in text.
func Text(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}
