//go:build measure

package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"chela/internal/conversation"
)

// TestMeasureNodes prints the figures of docs/scaling.md. Run it with -parallel 1.
func TestMeasureNodes(t *testing.T) {
	for _, count := range []int{0, 1, 3} { // none is SQLite
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			h := newHome(t, obedient)
			var nodes []*daemon
			if count == 0 {
				nodes = append(nodes, h.serve())
			} else {
				h.store.URL = onPostgres(h)
				h.configure("")
			}
			for i := range count {
				nodes = append(nodes, h.serveAs(fmt.Sprint("node", i)))
			}
			turn := func(d *daemon, name string) {
				h.expect(d.call("POST", "/v1/chat/completions", fmt.Sprintf(`{"user":%q,"messages":[{"role":"user","content":"hello"}]}`, name)), "You said")
			}
			timed := func(what string, do func(i int)) {
				var times []time.Duration
				for i := range 200 {
					time.Sleep(20 * time.Millisecond)
					began := time.Now()
					do(i)
					times = append(times, time.Since(began).Round(100*time.Microsecond))
				}
				slices.Sort(times)
				t.Logf("%s: median %v, 99th percentile %v", what, times[100], times[197])
			}
			timed("one turn", func(i int) { turn(nodes[i%len(nodes)], fmt.Sprint("alone", i/20)) })
			path := nodes[0].conversation("watched")
			next := nodes[len(nodes)-1].stream(path)
			timed("a turn, as the last node's stream sees the first's", func(int) {
				nodes[0].call("POST", path+"/messages", `{"text":"hello"}`)
				next(func(e conversation.Event) bool { return e.End != nil })
			})
			const people, turns = 100, 20
			var all sync.WaitGroup
			began := time.Now()
			for who := range people {
				all.Go(func() {
					for i := range turns {
						turn(nodes[(who+i)%len(nodes)], fmt.Sprint("crowd", who))
					}
				})
			}
			all.Wait()
			t.Logf("%d conversations at once: %.0f turns a second", people, people*turns/time.Since(began).Seconds())
		})
	}
}
