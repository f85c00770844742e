package facts

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"chela/internal/conversation"
	"chela/internal/stack"
	"chela/internal/store"
)

const (
	// pieceTokens is the size of an entry, and maxPieces how much of one message is taken in.
	pieceTokens, maxPieces = 200, 24
	// settleTime lets an answer reach its reader first.
	settleTime = 8 * time.Millisecond
	// restFactor keeps harvesting to a twentieth of the time under load. The journal holds the backlog.
	restFactor = 20
)

// harvest is the work of taking finished turns into memory, off the path of any reply.
type harvest struct {
	life context.Context
	end  context.CancelFunc
	// running is held for a pass, and work counts passes and extractions.
	running sync.Mutex
	work    sync.WaitGroup

	mu         sync.Mutex
	waiting    map[string]bool // conversations
	timer      *time.Timer
	restUntil  time.Time
	extraction *time.Timer
}

// Record implements conversation.Reader. The journal itself is the queue, so there is nothing to add.
func (*Keeper) Record(*store.Tx, string, conversation.Event) error { return nil }

// Observe implements conversation.Reader.
func (k *Keeper) Observe(id string, e conversation.Event) {
	if e.End != nil && !e.End.Passing || e.Notice != nil && e.Notice.Reaction != "" {
		k.queue(id)
	}
}

func (k *Keeper) queue(ids ...string) {
	h := &k.harvest
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.waiting == nil {
		h.waiting = map[string]bool{}
	}
	for _, id := range ids {
		h.waiting[id] = true
	}
	if h.timer == nil && len(h.waiting) > 0 {
		h.timer = k.later(max(settleTime, time.Until(h.restUntil)), func(ctx context.Context) error {
			began := time.Now()
			err := k.takeIn(ctx, 16)
			h.mu.Lock()
			h.timer, h.restUntil = nil, time.Now().Add(min(restFactor*time.Since(began), 2*time.Second))
			h.mu.Unlock()
			k.queue()
			return err
		})
	}
}

// later runs background work that Close waits for, unless Close comes first.
func (k *Keeper) later(wait time.Duration, work func(context.Context) error) *time.Timer {
	h := &k.harvest
	return time.AfterFunc(wait, func() {
		stack.Reserve()
		h.mu.Lock()
		if h.life.Err() != nil {
			h.mu.Unlock()
			return
		}
		h.work.Add(1)
		h.mu.Unlock()
		defer h.work.Done()
		if err := work(h.life); err != nil && h.life.Err() == nil {
			slog.Warn("memory's background work failed, and will be taken up again", "error", err)
		}
	})
}

// Flush takes in now what is waiting.
func (k *Keeper) Flush(ctx context.Context) error { return k.takeIn(ctx, 200) }

// Close takes in the last turns, and ends the background work.
func (k *Keeper) Close() error {
	err := k.Flush(context.Background())
	k.harvest.mu.Lock()
	k.harvest.end()
	k.harvest.mu.Unlock()
	k.harvest.work.Wait()
	return err
}

// takeIn harvests up to limit of the waiting conversations in one commit. One that fails is found again by the next sweep.
func (k *Keeper) takeIn(ctx context.Context, limit int) (err error) {
	h := &k.harvest
	h.running.Lock()
	defer h.running.Unlock()
	var ids []string
	defer func() {
		if len(ids) > 0 {
			err = errors.Join(err, k.unsay(ctx))
		}
	}()
	h.mu.Lock()
	for id := range h.waiting {
		delete(h.waiting, id)
		if ids = append(ids, id); len(ids) == limit {
			break
		}
	}
	h.mu.Unlock()
	var crops []*crop
	for _, id := range ids {
		c, failed := k.gather(ctx, id)
		if err = errors.Join(err, failed); failed == nil && c.to > c.from {
			crops = append(crops, c)
		}
	}
	if len(crops) == 0 {
		return err
	}
	stored := k.db.Write(func(tx *store.Tx) (err error) {
		for i := 0; i < len(crops) && err == nil; i++ {
			err = crops[i].store(tx, k.Store)
		}
		return err
	})
	err = errors.Join(err, stored)
	for _, c := range crops {
		if stored == nil && c.won && c.yield.Then != nil {
			err = errors.Join(err, c.yield.Then(ctx))
		}
		if err = errors.Join(err, k.learn(ctx, c)); c.more {
			k.queue(c.ID)
		}
	}
	k.wantExtraction(extractDelay)
	return err
}

// sweep queues what a crash, or a version without memory, left behind.
func (k *Keeper) sweep(ctx context.Context) error {
	ids, err := store.All(ctx, k.db, store.Value[string], `SELECT c.id FROM conversations c LEFT JOIN memory_cursors m ON m.conversation = c.id
		WHERE c.title <> '' AND c.head > COALESCE(m.seq, 0) UNION SELECT thread `+marked)
	k.queue(ids...)
	return err
}
