package remote

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"

	"chela/internal/channel"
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
func Gather(ctx context.Context, inbox channel.Inbox, notes channel.Notes, connect func(context.Context, Push) error, take func(ctx context.Context, frame []byte) error) {
	var mu sync.Mutex
	var backlog []json.RawMessage
	if channel.Persist(ctx, func() error {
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
			slog.Warn("a crash would lose the messages that wait to be stored", "error", err)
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
		channel.Stay(ctx, inbox, func(connected context.Context) error {
			connected, hangUp := context.WithCancel(connected)
			defer hangUp()
			return connect(connected, func(frame []byte, dealtWith func()) {
				if !json.Valid(frame) {
					slog.Error("a message cannot be read and is skipped")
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
		if !Insist(ctx, inbox, func() error { return take(ctx, next.frame) }) {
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

// Insist tries until it succeeds or ctx ends, which it reports. The inbox is told of each failure, and of their end.
func Insist(ctx context.Context, inbox channel.Inbox, try func() error) (done bool) {
	failed := false
	return channel.Persist(ctx, func() error {
		err := try()
		if failed = failed || err != nil; failed && ctx.Err() == nil {
			inbox.Report(err)
		}
		if refusal, ok := errors.AsType[*channel.Refusal](err); ok {
			return &channel.Refusal{RetryAfter: refusal.RetryAfter}
		}
		return err
	}) == nil
}
