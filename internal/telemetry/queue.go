package telemetry

import (
	"context"
	"sync"
	"time"
)

// A queue holds at most maxWaiting items, and gathers those that come within one pause.
const maxWaiting, pause = 4096, 100 * time.Millisecond

// queue hands items to work in batches, on a goroutine that exists only while there are some.
type queue[T any] struct {
	work func(context.Context, []T)

	mu    sync.Mutex
	items []T
	timer *time.Timer
	// done is closed when the queue has emptied, and is nil while it is idle.
	done   chan struct{}
	cancel context.CancelFunc
}

// push never waits. It reports false if the queue is full.
func (q *queue[T]) push(item T) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == maxWaiting {
		return false
	}
	if q.items = append(q.items, item); q.done == nil {
		ctx, cancel := context.WithCancel(context.Background())
		q.done, q.cancel = make(chan struct{}), cancel
		q.timer = time.AfterFunc(pause, func() {
			defer cancel()
			for batch := q.take(); batch != nil; batch = q.take() {
				q.work(ctx, batch)
			}
		})
	}
	return true
}

func (q *queue[T]) take() (batch []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if batch, q.items = q.items, nil; batch == nil {
		close(q.done)
		q.done = nil
	}
	return batch
}

func (q *queue[T]) close(deadline time.Time) {
	q.mu.Lock()
	done, cancel := q.done, q.cancel
	if done != nil && q.timer.Stop() {
		q.timer.Reset(0)
	}
	q.mu.Unlock()
	if done != nil {
		defer cancel()
		select {
		case <-done:
		case <-time.After(time.Until(deadline)):
		}
	}
}
