package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"chela/internal/stack"
)

// ErrFull reports a write that failed for lack of space. Nothing stored before it is harmed.
var ErrFull = errors.New("the disk is full: free some space and try again")

// writer commits the writes that wait together with one fsync. It has no goroutine:
// the first caller to arrive commits for the others, so a lone write pays for no hand-over.
type writer struct {
	mu      sync.Mutex
	waiting []*write
	busy    bool
	tx      Tx // used only by the caller that leads
}

type write struct {
	fn   func(*Tx) error
	soon bool
	err  error
	wake chan bool // true: lead the next group; false: err is final
}

// Write runs fn in a transaction and returns once that is on disk, or has failed whole.
// It takes no context, since a caller must always learn which. fn may run more than once,
// so it has no effect but through tx, and it does not wait on anything.
func (db *DB) Write(fn func(tx *Tx) error) error { return db.write(fn, false) }

func (db *DB) write(fn func(tx *Tx) error, soon bool) error {
	stack.Reserve()
	w, mine := &db.writer, &write{fn: fn, soon: soon, wake: make(chan bool, 1)}
	w.mu.Lock()
	w.waiting = append(w.waiting, mine)
	follow := w.busy
	w.busy = true
	w.mu.Unlock()
	if follow && !<-mine.wake {
		return mine.err
	}

	w.mu.Lock()
	group := w.waiting
	w.waiting = nil
	w.mu.Unlock()
	if err := db.commit(group...); err != nil && (len(group) == 1 || errors.Is(err, ErrAway)) {
		for _, each := range group {
			each.err = err
		}
	} else if err != nil { // one write must not fail the others
		for _, each := range group {
			each.err = db.commit(each)
		}
	}

	w.mu.Lock()
	if w.busy = len(w.waiting) > 0; w.busy {
		w.waiting[0].wake <- true
	}
	w.mu.Unlock()
	for _, each := range group {
		each.wake <- false
	}
	return mine.err
}

// Exec is a Write of one statement. It returns how many rows changed.
func (db *DB) Exec(query string, args ...any) (changed int64, err error) {
	err = db.Write(func(tx *Tx) error {
		changed, err = tx.Exec(query, args...)
		return err
	})
	return changed, err
}

func (db *DB) commit(group ...*write) error {
	if db.postgres {
		return db.commitShared(group)
	}
	tx, soon := &db.writer.tx, !slices.ContainsFunc(group, func(w *write) bool { return !w.soon })
	err := db.begin(tx, soon)
	if err != nil {
		return explain(err)
	} else if soon {
		defer db.log.written()
	}
	for i := 0; i < len(group) && err == nil; i++ {
		err = group[i].fn(tx)
	}
	if err == nil {
		_, err = tx.Exec("COMMIT")
	}
	if err != nil {
		if _, failed := tx.Exec("ROLLBACK"); failed != nil {
			tx.discard()
		}
	}
	return explain(err)
}

func (db *DB) begin(tx *Tx, soon bool) (err error) {
	if tx.conn == nil {
		if tx.conn, err = db.pool.Conn(context.Background()); err != nil {
			return err
		}
		tx.stmts = map[string]*sql.Stmt{}
	}
	if db.postgres {
		err = tx.script(beginShared)
	} else if err = tx.syncs(!soon); err == nil {
		_, err = tx.Exec("BEGIN IMMEDIATE")
	}
	if err != nil {
		tx.discard()
	}
	return err
}

// Tx is an open transaction.
type Tx struct {
	conn  *sql.Conn
	stmts map[string]*sql.Stmt
	// hasty says that the connection's commits do not wait for the disk.
	hasty bool
}

// Exec runs a statement and returns how many rows it changed.
func (tx *Tx) Exec(query string, args ...any) (int64, error) {
	stmt, err := tx.prepared(query)
	if err != nil {
		return 0, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Scan reads the first row of a query, or returns ErrNotFound.
func (tx *Tx) Scan(query string, args []any, into ...any) error {
	stmt, err := tx.prepared(query)
	if err != nil {
		return err
	}
	if err = stmt.QueryRow(args...).Scan(into...); errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

func (tx *Tx) prepared(query string) (stmt *sql.Stmt, err error) {
	if stmt = tx.stmts[query]; stmt == nil {
		if stmt, err = tx.conn.PrepareContext(context.Background(), query); err == nil {
			tx.stmts[query] = stmt
		}
	}
	return stmt, err
}

// discard closes the connection, whose state is in doubt, and does not return it to the pool.
func (tx *Tx) discard() {
	if tx.conn != nil {
		_ = tx.conn.Raw(func(any) error { return driver.ErrBadConn }) // which is all that it returns
	}
	*tx = Tx{}
}

// explain turns each engine's word for a full disk into ErrFull.
func explain(err error) error {
	if err == nil {
		return nil
	}
	const postgresDiskFull = "53100"
	lite, _ := errors.AsType[*sqlite.Error](err)
	pg, _ := errors.AsType[*pgconn.PgError](err)
	if lite != nil && (lite.Code() == sqlite3.SQLITE_FULL || lite.Code() == sqlite3.SQLITE_IOERR_SHMSIZE) ||
		pg != nil && pg.Code == postgresDiskFull || errors.Is(err, syscall.ENOSPC) {
		return ErrFull
	}
	if lite != nil && lite.Code()&0xff == sqlite3.SQLITE_IOERR {
		return fmt.Errorf("the store cannot be written; check the disk and its quota: %w", err)
	}
	return err
}
