package conversation

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"chela/internal/stack"
)

// holdTime is how long an event with no effect waits to share the next commit.
const holdTime = 20 * time.Millisecond

// held is events that nothing depends on yet. They are committed before the next effect and
// beside the next model call, so a reply, a quick read and its result cost one fsync, not three.
type held struct {
	sync.Mutex
	events []Body
	timer  *time.Timer

	// committing keeps a turn's commits in order, and guards what follows.
	committing sync.Mutex
	steps      int  // turnState.steps as of this run's last commit
	failed     bool // the last commit did
}

func (run *turn) hold(body Body) {
	h := &run.held
	h.Lock()
	defer h.Unlock()
	if h.events = append(h.events, body); h.timer == nil {
		h.timer = time.AfterFunc(holdTime, func() {
			_ = run.tryCommit(func(*change) {}) // the events stay held, and the turn's next commit reports the error
		})
	}
}

// commit stores the held events and then what decide adds. While the store cannot be written,
// it says so and keeps trying: the turn's work is in memory, and giving up would lose it.
func (run *turn) commit(decide func(*change)) error {
	for stalled := false; ; stalled = true {
		err := run.tryCommit(decide)
		if err == nil || errors.Is(err, errLost) {
			return err
		}
		if !stalled {
			slog.Error("a turn waits for the store", "conversation", run.thread.id, "error", err)
		}
		run.announce(Body{Status: &Status{Text: "The turn is waiting: " + err.Error(), Stalled: true}})
		select {
		case <-time.After(pollInterval):
		case <-run.thread.life.Done():
			return err
		}
	}
}

func (run *turn) tryCommit(decide func(*change)) error {
	h, t := &run.held, run.thread
	h.committing.Lock()
	defer h.committing.Unlock()
	h.Lock()
	events := h.events
	if h.timer != nil {
		h.timer.Stop()
		h.timer = nil
	}
	h.Unlock()
	steps := 0
	err := t.update(context.Background(), func(c *change) error {
		if t.running != run || c.row.Lease.Holder != t.node.id {
			return errLost
		}
		// A commit that was reported as failed may have gone through, if only the connection broke.
		// This run's view is then out of date, and recovery starts another from the journal.
		if c.turn == nil || c.turn.steps != h.steps {
			return errLost
		}
		for _, body := range events {
			c.add(body)
		}
		decide(c)
		if c.turn != nil {
			steps = c.turn.steps
		}
		return nil
	})
	if h.failed = err != nil; err == nil {
		h.steps = steps
		h.Lock()
		h.events = h.events[len(events):]
		h.Unlock()
	}
	return err
}

// commitBeside is commit, except that it returns as soon as decide reports that the caller need
// not wait for the disk. The commit goes on, and ends before the turn's next one begins. If it
// has to be tried again, that is without decide, which then must have added nothing.
func (run *turn) commitBeside(decide func(*change) (goOn bool)) error {
	done, wentOn := make(chan error, 1), false
	go func() {
		stack.Reserve()
		err := run.commit(func(c *change) {
			if !wentOn && decide(c) && !run.held.failed {
				wentOn, c.soon = true, true
				done <- nil
			}
		})
		if !wentOn {
			done <- err
		} else if err != nil {
			run.cancel(err)
		}
	}()
	return <-done
}
