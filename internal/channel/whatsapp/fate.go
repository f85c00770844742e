package whatsapp

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"time"

	"chela/internal/channel"
)

// A message's note is one of these, or else the fault that its status gave, as JSON.
const (
	unsure   = "unsure" // it may have been posted
	accepted = "accepted"
	sent     = "sent"
)

// fates keeps a message in the outbox until its status has come. WhatsApp accepts what it will not deliver, and says so
// only then, perhaps to a later process.
type fates struct {
	notes    channel.Notes
	patience time.Duration

	mu      sync.Mutex
	changed chan struct{}
}

// duplicate is kept of a message until it is delivered, since it can still fail after "sent".
type duplicate struct {
	To   channel.Address
	Text string
}

// move changes a note that is one of from. It returns the note as it then is, and what the next change closes.
func (f *fates) move(ctx context.Context, key, to string, from ...string) (string, chan struct{}, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	note, err := f.notes.Get(ctx, "fate "+key)
	if err == nil && slices.Contains(from, note) {
		if note, err = to, f.notes.Set("fate "+key, to); f.changed != nil {
			close(f.changed)
			f.changed = nil
		}
	}
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	return note, f.changed, err
}

// follow posts a message unless it was accepted before, and returns its fate.
func (f *fates) follow(ctx context.Context, key string, kept duplicate, post func() error) error {
	note, changed, err := f.move(ctx, key, unsure, "")
	if err == nil && note == unsure {
		data, _ := json.Marshal(kept) // strings cannot fail
		if err = f.notes.Set("kept "+key, string(data)); err == nil {
			err = post()
		}
		if refusal := channel.RefusalOf(err); refusal.Permanent || refusal.Closed {
			return cmp.Or(f.notes.Set("fate "+key, ""), f.notes.Set("kept "+key, ""), err)
		} else if err == nil {
			note, changed, err = f.move(context.WithoutCancel(ctx), key, accepted, unsure)
		}
	}
	for timeout := time.After(f.patience); err == nil && note == accepted; {
		select {
		case <-changed:
			note, changed, err = f.move(ctx, key, "")
		case <-time.After(time.Second): // the bot that this one replaced may have been told
			note, changed, err = f.move(ctx, key, "")
		case <-timeout:
			note, changed, err = f.move(ctx, key, unsure, accepted)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return err
	} else if note == unsure { // others must not wait for it
		return &channel.Refusal{Closed: true, Reason: "WhatsApp has not said whether this was sent; check its webhook. Unless it says so, this goes again when the person writes"}
	}
	_ = f.notes.Set("fate "+key, "") // one that stays only takes room
	if failure := (fault{}); note != sent && json.Unmarshal([]byte(note), &failure) == nil {
		return failure.refusal()
	}
	return nil
}

// learn takes in a status. A failure that no Send waits for becomes a dead letter.
func (f *fates) learn(ctx context.Context, inbox channel.Inbox, key, status string, failure fault) error {
	fate := sent
	if status == "failed" {
		data, _ := json.Marshal(failure) // which cannot fail
		fate = string(data)
	}
	note, _, err := f.move(ctx, key, fate, unsure, accepted)
	if err != nil || status == sent {
		return err
	} else if fate != sent && note != fate {
		var kept duplicate
		if note, err = f.notes.Get(ctx, "kept "+key); err == nil && json.Unmarshal([]byte(note), &kept) == nil {
			err = inbox.Returned(kept.To, key, kept.Text, failure.refusal())
		} else if err == nil { // a sticker or a reaction
			slog.Warn("WhatsApp did not deliver a message", "error", failure.refusal())
		}
	}
	if err != nil {
		return err
	}
	return f.notes.Set("kept "+key, "")
}
