package store_test

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"chela/internal/store"
	"chela/internal/store/storetest"
)

// cutter leads to the server of config, and asks cut of each COMMIT whether to drop the connection, and whether the server hears it first.
func cutter(t *testing.T, config store.Config, cut func() (drop, heard bool)) store.Config {
	server, err := pgconn.ParseConfig(config.URL)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial(pgconn.NetworkAddress(server.Host, server.Port))
		if err != nil {
			return
		}
		defer far.Close()
		go io.Copy(near, far) //nolint:errcheck // it ends with the connection
		for data := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = near.Read(data); bytes.HasSuffix(data[:n], []byte("; COMMIT\x00")) {
				if drop, heard := cut(); drop && near.Close() == nil && !heard {
					return
				}
			}
			_, _ = far.Write(data[:n])
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go relay(near)
		}
	}()
	u, _ := url.Parse(config.URL)
	query := u.Query()
	query.Del("host")
	query.Set("sslmode", "disable")
	u.Host, u.RawQuery = listener.Addr().String(), query.Encode()
	return store.Config{URL: u.String()}
}

// increment would go wrong if it were done twice, or beside another.
func increment(tx *store.Tx) error {
	var n int
	err := tx.Scan(`SELECT created_at FROM people`, nil, &n)
	if err == nil {
		_, err = tx.Exec(`UPDATE people SET created_at = $1`, n+1)
	}
	return err
}

func expectIncrements(t *testing.T, db *store.DB, want int) {
	t.Helper()
	if got, err := store.One(t.Context(), db, store.Value[int], `SELECT created_at FROM people`); got != want {
		t.Fatalf("%d writes counted as %d: %v", want, got, err)
	}
}

func TestAWriteHappensOnceWhateverBecameOfItsCommit(t *testing.T) {
	var commits atomic.Int64
	config := cutter(t, storetest.Postgres(t), func() (drop, heard bool) {
		n := commits.Add(1)
		return n%3 != 0, n%3 == 1
	})
	processes := []*store.DB{storetest.Open(t, t.TempDir(), config), storetest.Open(t, t.TempDir(), config)}
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			for range 10 {
				if err := processes[i%2].Write(increment); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if expectIncrements(t, processes[0], 60); commits.Load() < 20 {
		t.Fatalf("only %d commits were seen", commits.Load())
	}
}

func TestAProcessThatFreezesInAWriteBlocksNoOther(t *testing.T) {
	config := storetest.Postgres(t)
	frozen, other := storetest.Open(t, t.TempDir(), config), storetest.Open(t, t.TempDir(), config)
	meanwhile := sync.OnceValue(func() error { return other.Write(increment) })
	if err := frozen.Write(func(tx *store.Tx) error {
		if err := increment(tx); err != nil {
			return err
		}
		return meanwhile()
	}); err != nil {
		t.Fatal(err)
	}
	expectIncrements(t, other, 2)
}
