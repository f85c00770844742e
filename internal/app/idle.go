package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"chela/internal/conversation"
	"chela/internal/store"
)

// lull is how long after the last step the daemon counts as idle.
const lull = 4 * time.Second

// headroom is the least that the heap may grow by between collections.
const headroom = 12 << 20

var pacing = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
})

// paceCollector keeps the collector out of start-up and of most turns, where a heap this small would have it run.
// It sets the pace anew after each collection, so that a large heap grows by only a third.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(33, int(100*headroom/max(live[0].Value.Uint64(), 4<<20))))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}

// idler gives spare connections and the heap's free pages back to the system when work pauses. Left alone, Go keeps them for minutes, and some for ever.
type idler struct{ timer *time.Timer }

func newIdler(db *store.DB) idler {
	return idler{time.AfterFunc(lull, func() {
		db.Rest()
		debug.FreeOSMemory()
	})}
}

func (idler) Record(*store.Tx, string, conversation.Event) error { return nil }

func (i idler) Observe(_ string, e conversation.Event) {
	if e.Seq != 0 {
		i.timer.Reset(lull)
	}
}
