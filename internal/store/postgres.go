package store

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrAway reports that PostgreSQL has been out of reach for longer than a restart takes. The cause is logged, once.
var ErrAway = errors.New("the store cannot be reached")

// patience is how long after losing the server reads and writes wait for it. Later ones fail at once, until it is back.
const patience = 20 * time.Second

// beginShared makes all processes' writes take turns, as SQLite's do: so a transaction may act on what it has read, and none
// deadlocks. The server ends the transaction of a process that has frozen in the middle of one.
const beginShared = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 3000; SELECT pg_advisory_xact_lock(hashtext(current_schema()))`

// server is what a process knows of PostgreSQL.
type server struct {
	config *pgx.ConnConfig
	lost   atomic.Pointer[time.Time] // since when it has not answered
	away   atomic.Bool               // the log has said so
	ahead  atomic.Int64              // how far its clock is ahead of ours
	// The caller that leads the writes has these.
	writer string
	serial int64
}

// Shared reports whether processes on other machines may be using the store.
func (db *DB) Shared() bool { return db.postgres }

// Dial opens a connection to PostgreSQL outside the pool.
func (db *DB) Dial(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, db.server.config)
}

// Now is the time that all who share the store agree on: the server's, as SetClock last gave it.
func (db *DB) Now() time.Time { return time.Now().Add(time.Duration(db.server.ahead.Load())) }

// SetClock takes the server's time, which has just been read.
func (db *DB) SetClock(now time.Time) { db.server.ahead.Store(int64(time.Until(now))) }

// persist calls try until it says that it reached the server, or patience is at an end.
func (s *server) persist(ctx context.Context, try func() (reached bool, err error)) error {
	for began, wait := time.Now(), time.Duration(0); ; wait = min(2*wait+10*time.Millisecond, 250*time.Millisecond) {
		reached, err := try()
		if ctx.Err() != nil {
			return err
		} else if reached {
			if s.lost.Store(nil); s.away.Swap(false) {
				slog.Info("the store answers again")
			}
			return err
		}
		s.lost.CompareAndSwap(nil, new(time.Now()))
		if lost := s.lost.Load(); wait > 0 && lost != nil && time.Since(*lost) > patience || time.Since(began) > 3*patience {
			if !s.away.Swap(true) {
				slog.Error("the store cannot be reached, and all work waits for it", "error", err)
			}
			return ErrAway
		}
		time.Sleep(wait)
	}
}

// broken tells an error of the connection from one of the query.
func broken(err error) bool {
	if _, failed := errors.AsType[*pgconn.ConnectError](err); failed {
		return true
	} else if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		return strings.HasPrefix(pg.Code, "08") || strings.HasPrefix(pg.Code, "57P") // it is going down, or coming up
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed)
}

// commitShared outlasts a lost connection. Each commit stores its serial number, so if the answer to one is lost,
// the next transaction, which cannot begin before that one has ended, reads whether it went through.
func (db *DB) commitShared(group []*write) error {
	s, tx, doubt := &db.server, &db.writer.tx, false
	s.serial++
	record := ""
	if s.writer == "" {
		s.writer, record = rand.Text(), fmt.Sprintf(`DELETE FROM writers WHERE at < %d;`, time.Now().AddDate(0, 0, -7).UnixMilli())
	}
	record += fmt.Sprintf(`INSERT INTO writers VALUES ('%s', %d, %d) ON CONFLICT (id) DO UPDATE SET serial = excluded.serial, at = excluded.at; COMMIT`,
		s.writer, s.serial, time.Now().UnixMilli())
	err := s.persist(context.Background(), func() (bool, error) {
		err := db.begin(tx, false)
		if err != nil {
			return false, err
		}
		done := false
		if doubt {
			err = tx.Scan(`SELECT EXISTS (SELECT 1 FROM writers WHERE id = $1 AND serial = $2)`, []any{s.writer, s.serial}, &done)
			doubt = err != nil
		}
		for i := 0; i < len(group) && err == nil && !done; i++ {
			err = group[i].fn(tx)
		}
		if err == nil && !done {
			if err = tx.script(record); err == nil {
				return true, nil
			}
			doubt = true
		}
		if tx.script("ROLLBACK") != nil {
			tx.discard()
			return done, err
		}
		return true, err
	})
	if doubt && errors.Is(err, ErrAway) {
		return fmt.Errorf("this may or may not have been stored: %w", err)
	}
	return explain(err)
}

// script runs several statements in one round trip. Its deadline ends the wait for a server that has vanished without a word.
func (tx *Tx) script(statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := tx.conn.ExecContext(ctx, statements)
	return err
}
