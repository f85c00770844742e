package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"chela/internal/channel"
)

const (
	maxMarks   = 200
	maxThreads = 5
)

// Mark is how far a chat has been read. Message IDs are numerals that grow.
type Mark struct {
	Chat  string `json:"chat"`
	After string `json:"after"`
	// Server is what the chat belongs to, if the platform's history does not say.
	Server string `json:"server,omitempty"`
	// Threads are the latest in which the bot was addressed.
	Threads []string `json:"threads,omitempty"`
	Behind  bool     `json:"behind,omitempty"`
}

// CompareIDs orders messages as a Mark does.
func CompareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// Backlog is for a platform that soon gives up delivering. It remembers the chats in which the bot
// was last addressed, and reads from their history what was missed. One goroutine uses it.
type Backlog struct {
	Notes channel.Notes
	Inbox channel.Inbox
	// Read passes on all that came after a mark, and returns the ID of the last message, if there was one.
	Read func(context.Context, Mark) (last string, err error)

	marks []Mark
	rest  time.Time // until which history is left alone
}

// Load reads what an earlier run noted.
func (b *Backlog) Load(ctx context.Context) error {
	saved, err := b.Notes.Get(ctx, "marks")
	if err != nil || saved == "" {
		return err
	}
	return json.Unmarshal([]byte(saved), &b.marks)
}

func (b *Backlog) save() error {
	data, _ := json.Marshal(b.marks) // strings cannot fail
	return b.Notes.Set("marks", string(data))
}

// Missed says that anything up to now may not have been delivered.
func (b *Backlog) Missed() error {
	for i := range b.marks {
		b.marks[i].Behind = true
	}
	return b.save()
}

// Pass deals with a message as it arrives, after any that its chat missed. at has its ID as After, and its thread.
// take stores it, and reports whether it was meant for the agent.
func (b *Backlog) Pass(ctx context.Context, at Mark, take func() (meant bool, err error)) error {
	i := slices.IndexFunc(b.marks, func(m Mark) bool { return m.Chat == at.Chat })
	if i >= 0 && b.marks[i].Behind && time.Now().After(b.rest) {
		b.catchUp(ctx, &b.marks[i])
	}
	meant, err := take()
	if err != nil || i < 0 && !meant {
		return err
	} else if i < 0 {
		b.marks, i = slices.Insert(b.marks[:min(len(b.marks), maxMarks-1)], 0, Mark{Chat: at.Chat, Server: at.Server}), 0
	}
	m := &b.marks[i]
	if !m.Behind && CompareIDs(at.After, m.After) > 0 {
		m.After = at.After
	}
	if meant {
		m.Threads = slices.Concat(at.Threads, slices.DeleteFunc(m.Threads, func(t string) bool { return t == "" || slices.Contains(at.Threads, t) }))
		m.Threads = m.Threads[:min(len(m.Threads), maxThreads)]
		b.marks = slices.Concat(b.marks[i:i+1], b.marks[:i], b.marks[i+1:])
	}
	return b.save()
}

// catchUp leaves a chat behind if a later try may succeed, so that what arrives meanwhile need not wait.
func (b *Backlog) catchUp(ctx context.Context, m *Mark) {
	last, err := b.Read(ctx, *m)
	refusal := channel.RefusalOf(err)
	if err == nil || refusal.Permanent {
		m.After, m.Behind = slices.MaxFunc([]string{m.After, last}, CompareIDs), false
		err = cmp.Or(b.save(), err)
	} else {
		b.rest = time.Now().Add(cmp.Or(refusal.RetryAfter, 10*time.Second))
	}
	if err != nil && ctx.Err() == nil && refusal.RetryAfter == 0 {
		slog.Warn("cannot read what a chat said while the bot was away", "chat", m.Chat, "error", err)
	}
}

// Serve does the jobs that listen queues, in order and each until it succeeds, and catches up between them.
// listen runs beside that, so that a socket is read while a file downloads. Serve returns its error once all are done.
func (b *Backlog) Serve(ctx context.Context, listen func(queue func(job func() error)) error) error {
	jobs := make(chan func() error, 256)
	var ended error
	go func() {
		defer close(jobs)
		ended = listen(func(job func() error) { jobs <- job })
	}()
	for heard := false; ; {
		var idle <-chan time.Time
		behind := slices.IndexFunc(b.marks, func(m Mark) bool { return m.Behind })
		if heard && behind >= 0 && len(jobs) == 0 && ctx.Err() == nil {
			idle = time.After(time.Until(b.rest))
		}
		select {
		case <-idle:
			b.catchUp(ctx, &b.marks[behind])
		case job, open := <-jobs:
			if heard = true; !open {
				return ended
			}
			Insist(ctx, b.Inbox, job)
		}
	}
}
