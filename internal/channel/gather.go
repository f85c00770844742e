package channel

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
)

const (
	backlogKey = "backlog"
	maxBacklog = 256
)

// Push hands over a frame of JSON. dealtWith may be nil, and is where to acknowledge it.
type Push func(frame []byte, dealtWith func())

// Gather is Stay for a platform that pushes over a socket. Frames go to take one at a time, in order and until it succeeds,
// beside the connection, which a download or a full store thus does not hold up. Meanwhile they are kept in notes
// for the next process, so a platform that surely delivers again needs only the zero Notes.
func Gather(ctx context.Context, inbox Inbox, notes Notes, connect func(context.Context, Push) error, take func(ctx context.Context, frame []byte) error) {
	var mu sync.Mutex
	var backlog []json.RawMessage
	if Persist(ctx, func() error {
		kept, err := notes.Get(ctx, backlogKey)
		_ = json.Unmarshal([]byte(kept), &backlog) // it is mostly empty
		return err
	}) != nil {
		return
	}
	save := func() { // under mu
		var kept []byte
		if len(backlog) > 0 {
			kept, _ = json.Marshal(backlog) // each is valid
		}
		if err := notes.Set(backlogKey, string(kept)); err != nil {
			slog.Warn("a crash would lose the messages that wait to be stored", "channel", notes.channel, "error", err)
		}
	}
	type pushed struct {
		frame     []byte
		dealtWith func()
	}
	queue := make(chan pushed, max(maxBacklog, len(backlog)))
	for _, frame := range backlog {
		queue <- pushed{frame: frame}
	}
	var connection sync.WaitGroup
	defer connection.Wait()
	connection.Go(func() {
		defer close(queue)
		Stay(ctx, inbox, func(connected context.Context) error {
			connected, hangUp := context.WithCancel(connected)
			defer hangUp()
			return connect(connected, func(frame []byte, dealtWith func()) {
				if !json.Valid(frame) {
					slog.Error("a message cannot be read and is skipped", "channel", notes.channel)
					return
				}
				mu.Lock()
				backlog = append(backlog, frame)
				save()
				mu.Unlock()
				select {
				case queue <- pushed{frame, dealtWith}:
				case <-ctx.Done():
				}
			})
		})
	})
	for next := range queue {
		failed := false
		if Persist(ctx, func() error {
			err := take(ctx, next.frame)
			if (err != nil || failed) && ctx.Err() == nil {
				inbox.Report(err)
			}
			if failed = err != nil; failed {
				return &Refusal{} // none is final
			}
			return nil
		}) != nil {
			return
		}
		if next.dealtWith != nil {
			next.dealtWith()
		}
		mu.Lock()
		backlog[0], backlog = nil, backlog[1:]
		save()
		mu.Unlock()
	}
}
