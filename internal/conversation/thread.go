package conversation

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/store"
)

// thread is one conversation while this process has it in memory.
type thread struct {
	*Runner
	id string

	refs    int           // guarded by Runner.mu
	place   *list.Element // among the resting, while refs is zero
	bytes   atomic.Int64  // of the events folded
	passing atomic.Bool   // state.passing

	mu      sync.Mutex // held from deciding on a change until it is committed
	row     journal.Conversation
	state   state
	loaded  bool
	running *turn
	ahead   chan struct{} // while a compaction is being summarised between turns; closed when it is done
	planned *compaction   // one that waits for the open turn's next request

	head     atomic.Int64 // row.Head, for watchers
	watchMu  sync.Mutex
	watchers []*Watcher
	// draft is the reply being written, after the stored event that was published last.
	draft     []byte
	published int64
	// On one of several nodes: this one runs the turn, and another shows it.
	writing, followed bool
}

// change is events to be committed together. Each is folded into the state as it is added.
type change struct {
	*state
	row     journal.Conversation
	events  []Event
	now     func() time.Time
	key     string                // an inbox key to claim
	resets  bool                  // the conversation's own grants end
	grants  []guard.Grant         // stored with the events
	charges []cost.Charge         // and so are these
	with    func(*store.Tx) error // and a faculty's own rows
	after   func() (int64, error) // finishes a command once the change is committed and the lock released
	soon    bool                  // no effect and no acknowledgement rests on it yet, so it need not wait for the disk
	leaving bool                  // the running turn gives up the conversation with this change
	taking  bool                  // this process starts to run the open turn with this change

	recollection recollection // for that turn
}

func (c *change) add(body Body) int64 {
	c.row.Head++
	e := Event{Seq: c.row.Head, Time: c.now().Truncate(time.Millisecond), Kind: body.kind(), Body: body}
	c.events = append(c.events, e)
	if spend := e.Spend; spend != nil {
		c.charges = append(c.charges, cost.Charge{Purse: c.purse(), Model: spend.Model, At: e.Time, Usage: spend.Usage,
			Account: cost.Account{Agent: c.row.Agent, Person: spend.Person, Job: spend.Job, Unattended: spend.Unattended}})
	} else if e.Reply != nil {
		c.charges = append(c.charges, cost.Charge{Purse: c.purse(), Holder: c.row.ID, Model: e.Reply.Message.Model, At: e.Time, Usage: e.Reply.Usage,
			Account: c.sideWork(c.turn.first.From.ID, c.turn.first).Account})
	}
	c.apply(e)
	return e.Seq
}

// update lets decide add events, commits them along with whatever must follow, and only then
// acts on them. If another process appended first, decide is asked again on the new state.
func (t *thread) update(ctx context.Context, decide func(*change) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		// Another holder renews its lease without moving the head, so our copy cannot tell if it has expired.
		if holder := t.row.Lease.Holder; t.stale() || holder != "" && holder != t.node.id {
			if err := t.load(ctx); err != nil {
				return err
			}
		}
		c := &change{state: &t.state, row: t.row, now: t.DB.Now}
		err := decide(c)
		if err == nil {
			t.schedule(c)
			err = t.commit(c)
		}
		if err == nil {
			ran := t.running != nil
			t.act(c)
			t.tell(c, ran)
			return nil
		}
		if len(c.events) > 0 || errors.Is(err, journal.ErrConflict) {
			t.loaded = false // the state has run ahead of the store
		}
		if !errors.Is(err, journal.ErrConflict) {
			return err
		}
	}
}

// stale reports whether the store must be read first. On a shared one, another node may well have had the last turn.
func (t *thread) stale() bool { return !t.loaded || t.running == nil && t.DB.Shared() }

// load catches up with the store.
func (t *thread) load(ctx context.Context) error {
	row, err := journal.Get(ctx, t.DB, t.id)
	if err != nil {
		return err
	}
	after, known := t.row.Head, t.loaded
	if !t.loaded {
		t.state, after = state{room: people.IsRoom(row.Owner)}, row.Base
		t.bytes.Store(0)
	}
	t.loaded = false
	for after < row.Head {
		records, err := journal.Read(ctx, t.DB, t.id, after, int(min(row.Head-after, pageSize)))
		if err != nil {
			return err
		}
		if len(records) == 0 {
			return errors.New("the journal of this conversation lacks its last events; start another conversation")
		}
		for _, record := range records {
			e, err := FromRecord(record)
			if err == nil {
				err = t.reread(ctx, row.Key, e)
			}
			if err != nil {
				return err
			} else if e.Erasure != nil && known { // another process erased some of what this one holds
				return t.load(ctx)
			}
			t.state.apply(e)
			t.weigh(e, record)
			after = e.Seq
		}
	}
	t.row, t.loaded = row, true
	t.head.Store(row.Head)
	t.passing.Store(t.state.passing)
	return nil
}

// schedule adds what must follow a change, so that a message is never stored without
// a lease whose end brings recovery.
func (t *thread) schedule(c *change) {
	now, lease := t.DB.Now(), c.row.Lease
	switch {
	case t.running != nil && !c.leaving:
		if lease.Holder == "" && len(c.events) > 0 && c.busy() { // it is a run that was taken over, and has yet to notice
			c.row.Lease.Due = now
		}
		return // or else it reads the mailbox itself
	case !c.busy():
		c.row.Lease = journal.Lease{}
		return
	case t.respects(lease):
		return
	case c.turn != nil && c.turn.approval != nil:
		switch expires := c.turn.approval.Approval.Expires; {
		case len(c.joining(c.turn.first)) > 0: // writing something else is an answer too
			c.add(Body{Decision: &Decision{By: c.turn.first.From.ID}})
		case now.Before(expires):
			c.row.Lease = journal.Lease{Due: expires}
			return
		default:
			c.add(Body{Decision: &Decision{}})
		}
	}
	if t.closing.Load() {
		c.row.Lease = journal.Lease{Due: now}
		return
	}
	if c.turn == nil {
		first := c.mailbox[0].Message
		c.add(Body{Start: &Start{Messages: c.joining(first), To: first.Origin}})
	} else {
		c.add(Body{Resume: &Resume{Holder: t.node.id, To: c.turn.first.Origin}})
	}
	c.row.Lease, c.taking, c.recollection = journal.Lease{Holder: t.node.id, Due: now.Add(leaseTime)}, true, t.recollect(c)
}

func (t *thread) commit(c *change) error {
	if len(c.events) == 0 && c.row.Lease.Holder == t.row.Lease.Holder && c.row.Lease.Due.Equal(t.row.Lease.Due) {
		return nil
	}
	records := make([]journal.Record, len(c.events))
	for i, e := range c.events {
		var err error
		if records[i], err = e.record(); err != nil {
			return err
		}
	}
	var row journal.Conversation
	write := t.DB.Write
	if c.soon {
		write = t.DB.WriteSoon
	}
	err := write(func(tx *store.Tx) (err error) {
		if c.key != "" {
			if err := journal.Claim(tx, c.key); err != nil {
				return err
			}
		}
		if row, err = journal.Append(tx, t.row, c.row, records); err != nil {
			return err
		}
		if c.with != nil {
			if err := c.with(tx); err != nil {
				return err
			}
		}
		if c.resets {
			if err := guard.EndGrants(tx, t.id); err != nil {
				return err
			}
		}
		for _, grant := range c.grants {
			if err := grant.Store(tx); err != nil {
				return err
			}
		}
		for _, charge := range c.charges {
			if err := t.Ledger.Record(tx, charge); err != nil {
				return err
			}
		}
		if c.leaving && c.handed.part != nil && !t.closing.Load() { // a request that failed has used nothing
			if err := cost.Release(tx, t.id); err != nil {
				return err
			}
		}
		for _, reader := range t.readers {
			for _, e := range c.events {
				if err := reader.Record(tx, t.id, e); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		t.row = row
		t.head.Store(row.Head)
		t.passing.Store(c.passing)
		for i, record := range records {
			t.weigh(c.events[i], record)
		}
	}
	return err
}

// weigh keeps count of the memory that the state holds.
func (t *thread) weigh(e Event, record journal.Record) {
	if e.Compaction != nil {
		t.bytes.Store(0)
	}
	t.bytes.Add(int64(len(record.Data)))
}

// act publishes a committed change, and starts or stops the turn to match it.
func (t *thread) act(c *change) {
	if len(c.grants) > 0 || c.resets {
		t.Guard.GrantsChanged()
	}
	for _, charge := range c.charges {
		t.Ledger.Committed(charge)
	}
	for i := range c.events {
		t.publish(&c.events[i])
	}
	if c.leaving {
		t.running = nil
	}
	switch {
	case c.taking:
		t.running = t.begin(c.recollection)
	case t.running == nil:
	case t.row.Lease.Holder != t.node.id || c.turn == nil:
		t.running.cancel(errLost)
	case c.turn.stopped:
		t.running.cancel(errStopped)
	}
}

// view lets see read the state as this process last knew it.
func (t *thread) view(ctx context.Context, see func(*state)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stale() {
		if err := t.load(ctx); err != nil {
			return err
		}
	}
	see(&t.state)
	return nil
}

// inspect lets see read a conversation's present state. Unlike a watcher, it never takes up a turn.
func (r *Runner) inspect(ctx context.Context, id string, see func(*state)) error {
	t := r.acquire(id)
	defer t.release()
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.load(ctx)
	if err == nil {
		see(&t.state)
	}
	return err
}

// poke catches up with other processes, and takes over a turn that has lost its holder.
func (t *thread) poke(ctx context.Context) (err error) {
	t.mu.Lock()
	if !t.stale() { // or update does it
		err = t.load(ctx)
	}
	t.mu.Unlock()
	if err != nil {
		return err
	}
	return t.update(ctx, func(*change) error { return nil })
}
