package conversation

import (
	"context"
	"slices"

	"chela/internal/cluster"
)

// moved is word of a commit on another node.
type moved struct {
	ID       string
	From, To int64 // the head before and after
	// Drafted says that the reply being written is over, and Unheld that work waits for any node.
	Drafted, Unheld bool `json:",omitempty"`
}

// relayed is a live event of another node, which came after the stored one numbered After.
type relayed struct {
	ID    string
	After int64
	Event Event
}

// Join has the Runner work with other nodes. It is called before the Runner is used, and before the node starts.
// Every commit is told to all. A reply's text is sent only in a turn that another node has asked to follow.
func (r *Runner) Join(n *cluster.Node) {
	stopped := r.Stopped
	r.Cluster, r.Stopped = n, func(id string) { n.Tell("stopped", id); stopped(id) }
	cluster.On(n, "stopped", func(id string) { go stopped(id) })
	for _, kind := range []string{"refold", cluster.Missed} {
		cluster.On(n, kind, func(struct{}) { go r.refold() })
	}
	cluster.On(n, "moved", func(m moved) {
		if m.Unheld {
			select {
			case r.unheld <- struct{}{}:
			default:
			}
		}
		if t := r.known(m.ID); t != nil {
			t.heard(m)
		}
	})
	cluster.On(n, "live", func(m relayed) {
		if t := r.known(m.ID); t != nil {
			t.heardLive(m)
		}
	})
	cluster.On(n, "follow", func(id string) {
		if t := r.known(id); t != nil {
			t.watchMu.Lock()
			defer t.watchMu.Unlock()
			if t.followed = t.writing; len(t.draft) > 0 {
				t.relay(&Event{Kind: "delta", Body: Body{Delta: &Delta{Text: string(t.draft)}}})
			}
		}
	})
}

func (r *Runner) known(id string) *thread {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.threads[id]
}

// tell passes on a change that is committed and published. The caller holds t.mu.
func (t *thread) tell(c *change, ran bool) {
	if t.Cluster == nil {
		return
	}
	t.watchMu.Lock()
	defer t.watchMu.Unlock()
	t.writing = t.running != nil
	t.followed = t.followed && t.writing
	unheld := c.row.Lease.Holder == "" && !c.row.Lease.Due.IsZero() && !c.row.Lease.Due.After(t.DB.Now())
	if len(c.events) > 0 || ran && unheld {
		t.Cluster.Tell("moved", moved{t.id, t.row.Head - int64(len(c.events)), t.row.Head, slices.ContainsFunc(c.events, func(e Event) bool { return e.endsDraft() }), unheld})
	}
}

// relay needs t.watchMu.
func (t *thread) relay(e *Event) {
	if t.Cluster != nil && e.Seq == 0 && (t.followed || e.Delta == nil) {
		t.Cluster.Tell("live", relayed{t.id, t.head.Load(), *e})
	}
}

// follow asks whichever node runs the turn for the reply so far, and the rest as it comes. It needs t.watchMu.
func (t *thread) follow() {
	if t.Cluster != nil && len(t.watchers) > 0 && !t.writing {
		t.Cluster.Tell("follow", t.id)
	}
}

func (t *thread) heard(m moved) {
	t.watchMu.Lock()
	defer t.watchMu.Unlock()
	if t.writing { // it may be a /stop
		go func() { _ = t.poke(context.Background()) }() // the turn looks again each second
	} else if m.Drafted || m.From != t.published {
		t.draft = nil
	}
	t.published = max(t.published, m.To)
	t.show(nil)
	t.follow()
}

func (t *thread) heardLive(m relayed) {
	t.watchMu.Lock()
	defer t.watchMu.Unlock()
	if d := m.Event.Delta; d != nil {
		known := len(t.draft) - d.Offset
		if t.writing || known < 0 || known >= len(d.Text) && (d.Thinking == "" || known > 0) {
			return
		}
		d.Offset, d.Text, t.published = len(t.draft), d.Text[known:], max(t.published, m.After)
	}
	m.Event.after = m.After
	t.show(&m.Event)
}
