package conversation

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"chela/internal/journal"
)

const (
	pageSize = 500
	// pollInterval is how often a watched or running conversation looks for other processes' events.
	pollInterval = time.Second
)

// Now is the place to watch from for only what happens from here on.
const Now = -1

// Watcher reads one conversation: each stored event once and in order, with live ones between.
// It never holds up a turn. One that comes late or falls behind reads from the store, and then gets the reply's text so far in one piece.
type Watcher struct {
	thread  *thread
	last    int64
	written int   // bytes of the reply being written that it has passed on
	drafted int64 // the last stored event that ended one
	backlog []Event
	queue   chan *Event // nil says that another node has stored more
	behind  atomic.Bool
	poll    *time.Ticker
}

// Watch follows a conversation from the event after the one numbered after. The caller closes the Watcher.
func (r *Runner) Watch(ctx context.Context, id string, after int64) (*Watcher, error) {
	t := r.acquire(id)
	w := &Watcher{thread: t, last: after, queue: make(chan *Event, 128), poll: time.NewTicker(pollInterval)}
	t.watchMu.Lock()
	t.watchers = append(t.watchers, w)
	t.follow()
	t.watchMu.Unlock()
	err := t.update(ctx, func(c *change) error {
		if after == Now {
			w.last = c.row.Head
		} else if after < c.row.Head {
			w.behind.Store(true)
		}
		return nil
	})
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Next waits for the next event.
func (w *Watcher) Next(ctx context.Context) (Event, error) {
	for {
		e, err := w.next(ctx)
		switch {
		case e.Delta != nil && e.Delta.Offset != w.written, e.after > 0 && e.after < w.drafted:
			continue
		case e.Delta != nil:
			w.written += len(e.Delta.Text)
		case e.endsDraft():
			w.written, w.drafted = 0, max(w.drafted, e.Seq)
		}
		return e, err
	}
}

func (e *Event) endsDraft() bool {
	return e.Reply != nil || e.Status != nil || e.Resume != nil || e.End != nil
}

// missed returns the part of the reply being written that the queue did not bring, once nothing else waits.
func (w *Watcher) missed() string {
	t := w.thread
	t.watchMu.Lock()
	defer t.watchMu.Unlock()
	if len(w.queue) > 0 || w.last != t.published || w.written >= len(t.draft) {
		return ""
	}
	return string(t.draft[w.written:])
}

func (t *thread) latest() int64 {
	t.watchMu.Lock()
	defer t.watchMu.Unlock()
	return max(t.head.Load(), t.published)
}

func (w *Watcher) next(ctx context.Context) (Event, error) {
	for len(w.backlog) == 0 {
		if w.behind.Swap(false) && w.last < w.thread.latest() {
			if err := w.catchUp(ctx); err != nil {
				return Event{}, err
			}
			continue
		}
		if text := w.missed(); text != "" {
			return Event{Kind: "delta", Body: Body{Delta: &Delta{Offset: w.written, Text: text}}}, nil
		}
		select {
		case e := <-w.queue:
			if e != nil && (e.Seq == 0 || e.Seq == w.last+1) {
				w.last = max(w.last, e.Seq)
				return *e, nil
			}
			if e == nil || e.Seq > w.last {
				w.behind.Store(true)
			}
		case <-w.poll.C:
			if err := w.thread.poke(ctx); err != nil {
				return Event{}, err
			}
			if len(w.queue) == 0 {
				w.behind.Store(true)
			}
		case <-ctx.Done():
			return Event{}, context.Cause(ctx)
		}
	}
	e := w.backlog[0]
	w.last, w.backlog = e.Seq, w.backlog[1:]
	return e, nil
}

func (w *Watcher) catchUp(ctx context.Context) (err error) {
	w.backlog, err = w.thread.Events(ctx, w.thread.id, w.last, pageSize)
	for len(w.queue) > 0 { // these may be older than what was just read
		<-w.queue
	}
	w.behind.Store(true)
	return err
}

// Close ends the watch.
func (w *Watcher) Close() {
	t := w.thread
	w.poll.Stop()
	t.watchMu.Lock()
	t.watchers = slices.DeleteFunc(t.watchers, func(other *Watcher) bool { return other == w })
	t.watchMu.Unlock()
	t.release()
}

func (t *thread) publish(e *Event) {
	for _, reader := range t.readers {
		reader.Observe(t.id, *e)
	}
	t.watchMu.Lock()
	defer t.watchMu.Unlock()
	t.published = max(t.published, e.Seq)
	t.relay(e)
	t.show(e)
}

// show needs t.watchMu.
func (t *thread) show(e *Event) {
	if e != nil && e.Delta != nil {
		t.draft = append(t.draft, e.Delta.Text...)
	} else if e != nil && e.endsDraft() {
		t.draft = nil
	}
	for _, w := range t.watchers {
		select {
		case w.queue <- e:
		default:
			w.behind.Store(true)
		}
	}
}

// Events returns up to limit stored events that follow the one numbered after.
func (r *Runner) Events(ctx context.Context, id string, after int64, limit int) ([]Event, error) {
	records, err := journal.Read(ctx, r.DB, id, after, limit)
	events := make([]Event, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		events[i], err = FromRecord(records[i])
	}
	return events, err
}
