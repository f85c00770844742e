package store

import (
	"bufio"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
)

// A dump is a sequence of lists, each a count and that many values: the format's number; then for each table its name
// with its columns, its rows and an empty list; and an empty list. These tags start the values.
const (
	tagNull byte = iota
	tagFalse
	tagTrue
	tagInteger
	tagFloat
	tagText
	tagBytes
)

func appendList(b []byte, values []any) []byte {
	b = binary.AppendUvarint(b, uint64(len(values)))
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			b = append(b, tagNull)
		case bool:
			if b = append(b, tagFalse); v {
				b[len(b)-1] = tagTrue
			}
		case int64:
			b = binary.AppendVarint(append(b, tagInteger), v)
		case float64:
			b = binary.AppendUvarint(append(b, tagFloat), math.Float64bits(v))
		case string:
			b = append(binary.AppendUvarint(append(b, tagText), uint64(len(v))), v...)
		case []byte:
			b = append(binary.AppendUvarint(append(b, tagBytes), uint64(len(v))), v...)
		default:
			panic(fmt.Sprintf("a dump cannot hold a %T", v))
		}
	}
	return b
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Rows gives see each row of a query, alike on both engines. It must not keep the values, or wait for the store.
func (db *DB) Rows(ctx context.Context, see func(columns []string, values []any) error, query string, args ...any) error {
	return eachRow(ctx, db.pool, see, query, args...)
}

func eachRow(ctx context.Context, from querier, see func(columns []string, values []any) error, query string, args ...any) error {
	rows, err := from.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	columns, values, into := make([]string, len(types)), make([]any, len(types)), make([]any, len(types))
	for i, t := range types {
		columns[i], into[i] = t.Name(), &values[i]
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(into...); err != nil {
			break
		}
		for i, value := range values { // SQLite keeps what it was given, whatever the column's type
			switch declared := types[i].DatabaseTypeName(); v := value.(type) {
			case int64:
				if declared == "BOOLEAN" {
					values[i] = v != 0
				}
			case []byte:
				if declared == "TEXT" {
					values[i] = string(v)
				}
			case string:
				if declared == "BYTEA" {
					values[i] = []byte(v)
				}
			}
		}
		err = see(columns, values)
	}
	if err != nil {
		return err
	}
	return rows.Err()
}

// Tables lists the store's tables, each after those that it refers to. It leaves out another program's in the same
// database, and those that only describe running processes.
func (db *DB) Tables(ctx context.Context) ([]string, error) { return db.tables(ctx, db.pool) }

func (db *DB) tables(ctx context.Context, from querier) (tables []string, err error) {
	query, present := `SELECT name FROM sqlite_master WHERE type = 'table'`, map[any]bool{}
	if db.postgres {
		query = `SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()`
	}
	err = eachRow(ctx, from, func(_ []string, row []any) error { present[row[0]] = true; return nil }, query)
	present["nodes"], present["node_holds"], present["writers"] = false, false, false
	made := regexp.MustCompile(`(?:CREATE TABLE|RENAME TO) (\w+)`)
	files, _ := migrations.ReadDir("migrations") // it is embedded
	for _, file := range files {
		text, _ := migrations.ReadFile("migrations/" + file.Name())
		for _, match := range made.FindAllStringSubmatch(string(text), -1) {
			if present[match[1]] && !slices.Contains(tables, match[1]) {
				tables = append(tables, match[1])
			}
		}
	}
	return tables, err
}

// bulk begins a transaction that may take as long as the store is large.
func (db *DB) bulk(ctx context.Context, conn *sql.Conn, readOnly bool) (*sql.Tx, error) {
	if !db.postgres {
		return conn.BeginTx(ctx, nil)
	}
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: readOnly})
	if err == nil {
		if _, err = tx.ExecContext(ctx, `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
			_ = tx.Rollback()
		}
	}
	return tx, err
}

// walk gives see the lists of a dump, and with each row its table. They are of one moment, and no write waits for them.
func (db *DB) walk(ctx context.Context, see func(table string, list []any) error) error {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tx, err := db.bulk(ctx, conn, true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it only read
	if err := eachRow(ctx, tx, func(_ []string, version []any) error { return see("", version) }, selectVersion); err != nil {
		return err
	}
	tables, err := db.tables(ctx, tx)
	for i := 0; i < len(tables) && err == nil; i++ {
		table, begun := tables[i], false
		err = eachRow(ctx, tx, func(columns []string, row []any) error {
			if !begun {
				head := []any{table}
				for _, column := range columns {
					head = append(head, column)
				}
				if err := see("", head); err != nil {
					return err
				}
			}
			begun = true
			return see(table, row)
		}, `SELECT * FROM `+table)
		if err == nil && begun {
			err = see("", nil)
		}
	}
	if err != nil {
		return err
	}
	return see("", nil)
}

// Dump writes all that the store holds, in a form that Load puts in either engine.
func (db *DB) Dump(ctx context.Context, to io.Writer) error {
	w := bufio.NewWriterSize(to, 64<<10)
	if err := db.walk(ctx, func(_ string, list []any) error {
		_, err := w.Write(appendList(w.AvailableBuffer(), list))
		return err
	}); err != nil {
		return err
	}
	return w.Flush()
}

// Sum stands for a table's rows, in any order and on either engine.
type Sum struct{ Rows, Hash uint64 }

// Sums returns the Sum of each table that has rows.
func (db *DB) Sums(ctx context.Context) (map[string]Sum, error) {
	sums := map[string]Sum{}
	var b []byte
	return sums, db.walk(ctx, func(table string, row []any) error {
		if table != "" {
			b = appendList(b[:0], portable(table, row))
			hash, sum := sha256.Sum256(b), sums[table]
			sums[table] = Sum{sum.Rows + 1, sum.Hash + binary.BigEndian.Uint64(hash[:])}
		}
		return nil
	})
}

// portable mends text that SQLite took and PostgreSQL would not. An event's is under its digest, and so stays as it is.
func portable(table string, row []any) []any {
	for i := 0; i < len(row) && table != "events"; i++ {
		if text, ok := row[i].(string); ok && (strings.ContainsRune(text, 0) || strings.ToValidUTF8(text, "") != text) {
			row[i] = Text(text)
		}
	}
	return row
}
