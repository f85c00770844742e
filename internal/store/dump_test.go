package store_test

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"chela/internal/archive"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func exec(t *testing.T, db *store.DB, query string, args ...any) {
	t.Helper()
	_, err := db.Exec(query, args...)
	must(t, err)
}

func TestADumpCoversEveryTable(t *testing.T) {
	db := storetest.SQLite(t)
	listed, err := db.Tables(t.Context())
	all, unread := store.All(t.Context(), db, store.Value[string], `SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence', 'nodes', 'node_holds', 'writers') ORDER BY name`)
	if must(t, err, unread); !slices.Equal(all, slices.Sorted(slices.Values(listed))) {
		t.Fatalf("the store has %v, and a dump %v", all, listed)
	}
	for _, table := range all {
		odd, err := store.All(t.Context(), db, store.Value[string], `SELECT name FROM pragma_table_info($1) WHERE type NOT IN ('TEXT', 'BIGINT', 'BYTEA', 'BOOLEAN', 'DOUBLE PRECISION')`, table)
		if must(t, err); len(odd) > 0 {
			t.Errorf("%s has columns of a type that a dump does not know: %v", table, odd)
		}
	}
}

func TestEveryKindOfValueCrossesEngines(t *testing.T) {
	from, large := storetest.SQLite(t), bytes.Repeat([]byte{0, 255, 7}, 100_000)
	for i, data := range [][]byte{nil, {}, large} {
		exec(t, from, `INSERT INTO outbox (source, seq, at, channel, chat, thread, text, remove, data) VALUES ('123', $1, $2, '', '', '', $3, '', $4)`, i, int64(math.MinInt64), "é\n\\.\t", data)
	}
	exec(t, from, `INSERT INTO memories VALUES (1, 0, '', 0, 0, 0, 0, 0, 0, 0, $1, $2, $3, '', '', '', '', '', '', '', '', '', '', '', $4)`, 0.1, true, false, "a\x00b\xff")
	eachConfig(t, func(t *testing.T, home string, config store.Config) {
		for range 2 { // as after an interruption
			_, err := from.CopyTo(t.Context(), home, config)
			must(t, err)
		}
		db := storetest.Open(t, home, config)
		got, err := store.All(t.Context(), db, store.Value[int], `SELECT COALESCE(LENGTH(data), -1) FROM outbox WHERE source = '123' AND at < 0 AND text = $1 ORDER BY seq`, "é\n\\.\t")
		_, unread := store.One(t.Context(), db, store.Value[int], `SELECT seq FROM memories WHERE pinned AND NOT archived AND confidence = $1`, 0.1)
		if must(t, err, unread); !slices.Equal(got, []int{-1, 0, len(large)}) {
			t.Fatal(got)
		}
		exec(t, db, `UPDATE outbox SET sent = 1 WHERE seq = 1`)
		if _, err := from.CopyTo(t.Context(), home, config); !errors.Is(err, store.ErrNotEmpty) {
			t.Fatalf("over other data: %v", err)
		}
	})
}

func TestACutDumpLoadsNothing(t *testing.T) {
	from := storetest.SQLite(t)
	exec(t, from, insert, "a")
	var dump bytes.Buffer
	must(t, from.Dump(t.Context(), &dump))
	eachConfig(t, func(t *testing.T, home string, config store.Config) {
		for size := 0; size < dump.Len(); size += 1 + (dump.Len()-size)/4 {
			if err := store.Load(t.Context(), home, config, bytes.NewReader(dump.Bytes()[:size])); !errors.Is(err, archive.ErrDamaged) {
				t.Fatalf("%d of %d bytes: %v", size, dump.Len(), err)
			}
		}
		if err := store.Load(t.Context(), home, config, strings.NewReader("\x01\x03\xfe\x7f\x00")); err == nil || !strings.Contains(err.Error(), "upgrade Chela") {
			t.Fatalf("a newer dump: %v", err)
		}
		must(t, store.Load(t.Context(), home, config, bytes.NewReader(dump.Bytes())))
		want, err := from.Sums(t.Context())
		got, unread := storetest.Open(t, home, config).Sums(t.Context())
		if must(t, err, unread); !maps.Equal(got, want) {
			t.Fatal(got, want)
		}
	})
}

func TestAnUpgradeByManyAtOnceComesAfterOneBackup(t *testing.T) {
	const old = "\x01\x03\x06" + "\x03\x05\x05inbox\x05\x03key\x05\x02at" + "\x02\x05\x01a\x03\x00" + "\x00\x00" // format 3, with one row
	eachConfig(t, func(t *testing.T, home string, config store.Config) {
		folder := filepath.Join(home, archive.Folder)
		must(t, store.Load(t.Context(), home, config, strings.NewReader(old)), os.WriteFile(folder, nil, 0o600))
		if _, err := store.Open(t.Context(), home, config); err == nil || !strings.Contains(err.Error(), "the backup that comes first failed") {
			t.Fatalf("with no place for a backup: %v", err)
		}
		older := flock.New(filepath.Join(home, "run", "node-older"))
		must(t, os.Remove(folder), os.Mkdir(folder, 0o700), os.Mkdir(filepath.Dir(older.Path()), 0o700), older.Lock())
		if _, err := store.Open(t.Context(), home, config); err == nil || !strings.Contains(err.Error(), "end it first") {
			t.Fatalf("beside an older Chela: %v", err)
		}
		must(t, older.Close())
		for _, name := range []string{"format-0000.zip", "format-0001.zip", "format-0002.zip", "mine.zip"} {
			must(t, os.WriteFile(filepath.Join(folder, name), nil, 0o600))
		}
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				if db, err := store.Open(t.Context(), home, config); err != nil || db.Close() != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if left, _ := filepath.Glob(filepath.Join(folder, "*")); len(left) != 4 || filepath.Base(left[0]) != "format-0001.zip" || count(t, storetest.Open(t, home, config)) != 1 {
			t.Fatal(left)
		}
		backup, err := archive.Open(filepath.Join(folder, "format-0003.zip"))
		must(t, err)
		defer backup.Close()
		dump, err := backup.Store()
		elsewhere := t.TempDir()
		if must(t, err, store.Load(t.Context(), elsewhere, store.Config{}, dump)); count(t, storetest.Open(t, elsewhere, store.Config{})) != 1 {
			t.Fatal("the backup lacks the row")
		}
	})
}
