package store

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"chela/internal/archive"
)

// ErrNotEmpty refuses to load into a store that is in use.
var ErrNotEmpty = errors.New("that database already holds Chela's data, which is never overwritten")

// lists reads a dump. After an error, every list is empty.
type lists struct {
	*bufio.Reader
	err error
}

func (r *lists) number() (n uint64) {
	if r.err == nil {
		n, r.err = binary.ReadUvarint(r)
	}
	return n
}

func (r *lists) next() (list []any) {
	for n := r.number(); n > 0 && r.err == nil; n-- {
		var value any
		switch tag := r.number(); byte(tag) {
		case tagNull:
		case tagFalse, tagTrue:
			value = byte(tag) == tagTrue
		case tagInteger:
			zigzag := r.number()
			value = int64(zigzag>>1) ^ -int64(zigzag&1)
		case tagFloat:
			value = math.Float64frombits(r.number())
		case tagText, tagBytes:
			size := r.number()
			data := make([]byte, min(size, 1<<16)) // a damaged size gets no memory before its bytes have come
			if r.err == nil {
				_, r.err = io.ReadFull(r, data)
			}
			if rest := int64(size) - int64(len(data)); rest != 0 && r.err == nil {
				all := bytes.NewBuffer(data)
				_, r.err = io.CopyN(all, r, rest)
				data = all.Bytes()
			}
			if value = data; byte(tag) == tagText {
				value = string(data)
			}
		default:
			r.err = archive.ErrDamaged
		}
		list = append(list, value)
	}
	if r.err != nil {
		r.err = archive.ErrDamaged
		return nil
	}
	return list
}

// Load puts a dump in an empty store, all of it or none. The store has the dump's format until it is next opened.
func Load(ctx context.Context, home string, config Config, dump io.Reader) error {
	r := &lists{Reader: bufio.NewReaderSize(dump, 64<<10)}
	format, _ := append(r.next(), nil)[0].(int64)
	if format <= 0 {
		return archive.ErrDamaged
	} else if err := checkFormat(int(format)); err != nil {
		return err
	}
	db, err := open(ctx, home, config, func(db *DB, ctx context.Context, _ string) error { return db.pool.PingContext(ctx) })
	if err != nil {
		return err
	}
	err = db.locked(ctx, home, func(version int) error {
		if err := db.checkEmpty(ctx); err != nil {
			return err
		} else if version > int(format) {
			return fmt.Errorf("that database has tables of format %d, and the data is of format %d: use a new one", version, format)
		} else if err := db.up(ctx, int(format)); err != nil {
			return err
		} else if err := db.fill(ctx, r); err != nil {
			return err
		}
		return db.useLog(ctx) // only now, or every page would be written twice
	})
	return errors.Join(explain(err), db.Close())
}

func (db *DB) checkEmpty(ctx context.Context) error {
	tables, err := db.Tables(ctx)
	for i := 0; i < len(tables) && err == nil; i++ {
		var rows int
		err = db.pool.QueryRowContext(ctx, `SELECT COUNT(*) FROM (SELECT 1 FROM `+tables[i]+` LIMIT 2) AS found`).Scan(&rows)
		if seeded := tables[i] == "people" || tables[i] == "memory_writes"; rows > 1 || rows > 0 && !seeded {
			return ErrNotEmpty
		}
	}
	return err
}

func (db *DB) fill(ctx context.Context, r *lists) error {
	tables, err := db.Tables(ctx)
	if err != nil {
		return err
	}
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tx, err := db.bulk(ctx, conn, false)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // after a commit there is nothing to take back
	for head := r.next(); len(head) > 0; head = r.next() {
		names := make([]string, len(head))
		for i, name := range head {
			names[i], _ = name.(string)
		}
		if len(names) < 2 || !slices.Contains(tables, names[0]) {
			return archive.ErrDamaged
		}
		if _, err = tx.ExecContext(ctx, `DELETE FROM `+names[0]); err == nil { // the rows that a migration put there
			err = db.insert(ctx, conn, tx, names[0], names[1:], r)
		}
		if err != nil && r.err == nil {
			return fmt.Errorf("the table %s: %w", names[0], err)
		}
	}
	if _, end := r.ReadByte(); r.err != nil || !errors.Is(end, io.EOF) { // only at its end does an archive's checksum show
		return archive.ErrDamaged
	}
	if db.postgres { // or the first queries are planned as for empty tables
		if _, err := tx.ExecContext(ctx, `ANALYZE `+strings.Join(tables, ", ")); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (db *DB) insert(ctx context.Context, conn *sql.Conn, tx *sql.Tx, table string, columns []string, r *lists) error {
	if db.postgres {
		return conn.Raw(func(raw any) error {
			_, err := raw.(*stdlib.Conn).Conn().CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromFunc(func() ([]any, error) { return portable(table, r.next()), r.err }))
			return err
		})
	}
	for i, column := range columns {
		columns[i] = pgx.Identifier{column}.Sanitize()
	}
	stmt, err := tx.PrepareContext(ctx, `INSERT INTO `+table+` (`+strings.Join(columns, ", ")+`) VALUES (?`+strings.Repeat(", ?", len(columns)-1)+`)`)
	if err != nil {
		return err
	}
	defer stmt.Close()
	for row := r.next(); len(row) > 0 && err == nil; row = r.next() {
		_, err = stmt.Exec(row...) // with no context, which costs a goroutine for each row; the transaction has one
	}
	return err
}

// CopyTo fills an empty store with what this one holds, and compares the two. A whole copy from an earlier try is no error.
func (db *DB) CopyTo(ctx context.Context, home string, config Config) (rows uint64, err error) {
	from, to := io.Pipe()
	dumped := make(chan error, 1)
	go func() { dumped <- db.Dump(ctx, to); to.Close() }()
	refused := Load(ctx, home, config, from)
	from.Close()
	if err := <-dumped; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return 0, err
	} else if refused != nil && !errors.Is(refused, ErrNotEmpty) {
		return 0, refused
	}
	other, err := open(ctx, home, config, func(*DB, context.Context, string) error { return nil })
	if err != nil {
		return 0, err
	}
	defer other.Close()
	var ours map[string]Sum
	go func() { var err error; ours, err = db.Sums(ctx); dumped <- err }()
	theirs, err := other.Sums(ctx)
	if err = errors.Join(err, <-dumped); err != nil {
		return 0, err
	} else if same := maps.Equal(ours, theirs); !same && refused != nil {
		return 0, refused
	} else if !same {
		return 0, errors.New("the copy differs from the original")
	}
	for _, sum := range ours {
		rows += sum.Rows
	}
	return rows, nil
}
