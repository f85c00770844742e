//go:build measure

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"chela/internal/journal"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

// TestMeasureData prints the figures of docs/backup.md.
func TestMeasureData(t *testing.T) {
	h, random := emptyHome(t), rand.New(rand.NewPCG(1, 2))
	prose, err := os.ReadFile("../docs/architecture.md")
	h.must(err)
	words := strings.Fields(string(prose))
	h.run("people")
	h.inStore(func(db *store.DB) {
		for n := range 2000 {
			owner := map[bool]string{true: "tenth", false: "owner"}[n%10 == 0]
			c, err := journal.Ensure(t.Context(), db, journal.Key{Agent: "main", Owner: owner, Name: fmt.Sprint(n)})
			records := make([]journal.Record, 500)
			for i := range records {
				at := random.IntN(len(words) - 50)
				records[i] = journal.Record{Seq: int64(i + 1), Time: time.Now(), Kind: "notice", Data: fmt.Appendf(nil, `{"notice":{"text":%q}}`, strings.Join(words[at:at+50], " "))}
			}
			h.must(err)
			h.must(db.Write(func(tx *store.Tx) error { _, err := journal.Append(tx, c, c, records); return err }))
		}
	})
	timed := func(h *home, what string, args ...string) {
		cmd, began := h.command(args...), time.Now()
		out, err := cmd.CombinedOutput()
		t.Logf("%s: %.1f s, %.1f s of CPU, %d MiB at most\n%s", what, time.Since(began).Seconds(),
			(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10, out)
		h.must(err)
	}
	info, err := os.Stat(h.path("chela.db"))
	h.must(err)
	t.Logf("the store has %d MB", info.Size()/1e6)
	other := h.another()
	timed(h, "backup of SQLite", "backup", "lite.zip")
	timed(other, "restore to SQLite", "restore", "lite.zip")
	timed(h, "export", "people", "export", "tenth")
	timed(h, "erase on SQLite", "people", "erase", "tenth", "--yes")
	timed(other, "move", "store", "move", storetest.Postgres(t).URL)
	timed(other, "backup of PostgreSQL", "backup", "postgres.zip")
	timed(other, "erase on PostgreSQL", "people", "erase", "tenth", "--yes")
	timed(h.another(), "restore to PostgreSQL", "restore", "lite.zip", "--store", storetest.Postgres(t).URL)
}
