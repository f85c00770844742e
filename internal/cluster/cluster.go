// Package cluster makes one Chela of the daemons that share a PostgreSQL store. It knows which of them live,
// gives a piece of work to one at a time, and carries word between them. A nil Node is a process that is alone.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"chela/internal/store"
)

// No two machines' clocks are compared: a node times itself by its own, and others judge it by the server's.
const (
	beatTime = 2 * time.Second
	// holdTime after it began its last good beat, a node lets go of all that it holds. At expiry, others may take that.
	holdTime = 9 * time.Second
	expiry   = 12 * time.Second
	// settleTime lets the others come back from an outage of the store before they are judged.
	settleTime = 5 * time.Second
	clock      = `(EXTRACT(EPOCH FROM clock_timestamp()) * 1000)::BIGINT`
)

// Peer is a node as the store knows it.
type Peer struct {
	Name    string    `json:"name"`
	Version string    `json:"version"`
	State   string    `json:"state" enum:"ready,draining,lost"`
	Seen    time.Time `json:"seen"`
	Bots    []string  `json:"bots" doc:"The chat apps' bots that it is connected as"`
	Jobs    bool      `json:"jobs" doc:"It starts the jobs that fall due"`
	id      string
	holds   []string
}

// The names of what is held. A bot's follows Bot.
const (
	Bot  = "bot "
	Jobs = "jobs"
)

const lost = "lost"

// List returns the nodes by name. One that did not say goodbye stays for an hour, or until its successor starts.
func List(ctx context.Context, db *store.DB) ([]Peer, error) {
	if !db.Shared() {
		return []Peer{}, nil
	}
	return store.All(ctx, db, func(row store.Row) (p Peer, err error) {
		var seen int64
		var holds string
		err = row.Scan(&p.id, &p.Name, &p.Version, &seen, &p.State, &holds)
		if p.Seen, p.Bots = time.UnixMilli(seen), []string{}; p.State != lost {
			p.holds = strings.Split(holds, "\n")
		}
		for _, name := range p.holds {
			if bot, ok := strings.CutPrefix(name, Bot); ok {
				p.Bots = append(p.Bots, bot)
			}
		}
		p.Jobs = slices.Contains(p.holds, Jobs)
		return p, err
	}, `SELECT id, name, version, seen_at, CASE WHEN seen_at < `+clock+` - $1 THEN 'lost' WHEN draining = 1 THEN 'draining' ELSE 'ready' END,
		COALESCE((SELECT string_agg(name, E'\n' ORDER BY name) FROM node_holds WHERE node = nodes.id), '')
		FROM nodes WHERE seen_at > `+clock+` - 3600000 ORDER BY name, id`, expiry.Milliseconds())
}

// Node is this daemon among the others.
type Node struct {
	// Beat is called after each sign of life, and told whether a node has gone since the last. It is set before Start.
	Beat func(gone bool)

	db                       *store.DB
	id, place, name, version string
	bus
	draining atomic.Bool
	hurry    chan struct{}
	end      context.CancelFunc
	running  sync.WaitGroup

	mu         sync.Mutex
	others     []Peer
	beat, calm time.Time // when the last good beat began, and when the last outage is well over
	changed    chan struct{}
	terms      int // counts the times that it was out of touch
}

// New returns a Node that has not yet joined. No other live daemon has its place.
func New(db *store.DB, place, name, version string) *Node {
	n := &Node{db: db, id: rand.Text()[:12], place: place, name: name, version: version, hurry: make(chan struct{}, 1), changed: make(chan struct{}), Beat: func(bool) {}}
	n.handlers, n.ready = map[string]func(message){}, make(chan struct{}, 1)
	On(n, Missed, func(struct{}) {})
	On(n, "changed", func(struct{}) { poke(n.hurry) })
	return n
}

func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Start joins the others, until Close.
func (n *Node) Start(ctx context.Context) error {
	_, err := n.db.Exec(`DELETE FROM nodes WHERE place = $1 OR seen_at < `+clock+` - 3600000`, n.place)
	if err == nil {
		err = n.showLife(ctx)
	}
	if err != nil {
		return err
	}
	ctx, n.end = context.WithCancel(context.WithoutCancel(ctx))
	n.running.Go(func() { n.listen(ctx) })
	n.running.Go(func() { n.speak(ctx) })
	n.running.Go(func() {
		for tick := time.Tick(beatTime); ; {
			select {
			case <-tick:
			case <-n.hurry:
			case <-ctx.Done():
				return
			}
			if err := n.showLife(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrAway) {
				slog.Warn("this node cannot show that it lives", "error", err)
			}
		}
	})
	return nil
}

func (n *Node) showLife(ctx context.Context) error {
	began := time.Now()
	err := n.db.Write(func(tx *store.Tx) error {
		var now int64
		asked := time.Now()
		err := tx.Scan(`INSERT INTO nodes VALUES ($1, $2, $3, $4, $5, `+clock+`) ON CONFLICT (id) DO UPDATE SET draining = $5, seen_at = excluded.seen_at RETURNING seen_at`,
			[]any{n.id, n.place, n.name, n.version, map[bool]int{true: 1}[n.draining.Load()]}, &now)
		if trip := time.Since(asked); err == nil && trip < 100*time.Millisecond {
			n.db.SetClock(time.UnixMilli(now).Add(trip / 2))
		}
		return err
	})
	if err != nil {
		return err
	}
	others, err := List(ctx, n.db)
	if err != nil {
		return err
	}
	others = slices.DeleteFunc(others, func(p Peer) bool { return p.id == n.id || p.State == lost })
	n.mu.Lock()
	gone := slices.ContainsFunc(n.others, func(was Peer) bool { return !slices.ContainsFunc(others, func(p Peer) bool { return p.id == was.id }) })
	if !n.beat.IsZero() && n.lapsed() {
		n.calm, n.terms = time.Now().Add(settleTime), n.terms+1
	}
	n.others, n.beat = others, began
	close(n.changed)
	n.changed = make(chan struct{})
	n.mu.Unlock()
	n.Beat(gone)
	return nil
}

// lapsed needs n.mu. It asks the wall clock too, since the other stands still while a machine sleeps.
func (n *Node) lapsed() bool { return max(time.Since(n.beat), time.Since(n.beat.Round(0))) > holdTime }

// Lapsed reports that this node is out of touch with the store.
func (n *Node) Lapsed() bool {
	if n == nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lapsed()
}

// Unsure reports that this node is, or just was, out of touch, and so cannot tell whether another's silence means anything.
func (n *Node) Unsure() bool {
	if n == nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lapsed() || time.Now().Before(n.calm)
}

// Relieved reports whether another node is ready for work.
func (n *Node) Relieved() bool { return n.find(func(p Peer) bool { return p.State == "ready" }) != "" }

func (n *Node) find(match func(Peer) bool) (id string) {
	if n == nil {
		return ""
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.IndexFunc(n.others, match); i >= 0 {
		return n.others[i].id
	}
	return ""
}

// term is the time for which something is held.
type term struct {
	context.Context
	check func()
}

// Err looks at the clock, so that a process which wakes from a pause learns of its loss before its timers have fired.
func (t term) Err() error {
	t.check()
	return t.Context.Err()
}

// Hold waits until no other node holds name, and then runs work, whose context ends before another can.
// If that cut it short, Hold waits to run it again. It returns once work has finished, or ctx has ended.
func (n *Node) Hold(ctx context.Context, name string, work func(context.Context)) {
	if n == nil {
		work(ctx)
		return
	}
	for ctx.Err() == nil {
		n.mu.Lock()
		changed, number := n.changed, n.terms
		n.mu.Unlock()
		if n.claim(name) && n.during(ctx, name, number, work) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (n *Node) holder(name string) string {
	return n.find(func(p Peer) bool { return slices.Contains(p.holds, name) })
}

func (n *Node) claim(name string) bool {
	if n.holder(name) != "" {
		return false
	}
	won, err := n.db.Exec(`INSERT INTO node_holds AS holds VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET node = $2
		WHERE holds.node = $2 OR NOT EXISTS (SELECT 1 FROM nodes WHERE id = holds.node AND ($4 OR seen_at >= `+clock+` - $3))`, name, n.id, expiry.Milliseconds(), n.Unsure())
	if err != nil && !errors.Is(err, store.ErrAway) {
		slog.Warn("this node cannot take up work", "work", name, "error", err)
	}
	return err == nil && won == 1
}

// during reports whether work came to its end while it was held.
func (n *Node) during(ctx context.Context, name string, number int, work func(context.Context)) (finished bool) {
	life, end := context.WithCancelCause(ctx)
	defer end(nil)
	held := term{life, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.lapsed() || n.terms != number {
			end(errLapsed)
		}
	}}
	go func() {
		for tick := time.Tick(beatTime / 8); held.Err() == nil; {
			<-tick
		}
	}()
	n.Tell("changed", struct{}{})
	if held.Err() == nil {
		work(held)
	}
	if errors.Is(context.Cause(life), errLapsed) && ctx.Err() == nil {
		slog.Warn("this node was out of touch with the store, and has let go", "work", name)
		return false
	}
	if _, err := n.db.Exec(`DELETE FROM node_holds WHERE name = $1 AND node = $2`, name, n.id); err != nil {
		slog.Warn("this node cannot hand over work until it stops", "work", name, "error", err)
	}
	n.Tell("changed", struct{}{})
	return true
}

var errLapsed = errors.New("this node was out of touch with the store")

// Drain tells the others that this node is leaving.
func (n *Node) Drain() {
	if n != nil {
		n.draining.Store(true)
		poke(n.hurry)
		n.Tell("changed", struct{}{})
	}
}

// Close leaves. Nothing may be held any more.
func (n *Node) Close() error {
	if n == nil || n.end == nil {
		return nil
	}
	n.end()
	n.running.Wait()
	_, err := n.db.Exec(`DELETE FROM nodes WHERE id = $1`, n.id)
	n.Tell("changed", struct{}{})
	n.flush(context.Background())
	return err
}
