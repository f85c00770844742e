package channel

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"chela/internal/stack"
	"chela/internal/store"
)

const (
	rememberTime = time.Minute    // a finished letter stays in door.known
	patience     = 24 * time.Hour // of trying, before a letter is dead
	// fewestTries is what a letter gets that has used up its patience before. More would let it block its chat again.
	fewestTries = 3
)

// wornOut is a fault that may pass, but has not.
type wornOut struct{ error }

type letterID struct {
	source string
	seq    int64
}

// letter is a row of the outbox: Markdown to send, the ID of a message to remove, or an extra that its text describes.
type letter struct {
	letterID
	at     time.Time
	to     Address
	text   string
	remove string
	extra
	sent  int
	tried time.Duration
	swept bool          // all that was stored before it is queued
	done  chan struct{} // closed when a queued letter is finished
}

// extra is what a letter holds besides text.
type extra struct {
	Buttons []Button `json:"buttons,omitempty"`
	File    *File    `json:"file,omitempty"`
	// Emoji goes on the message that On names.
	Emoji   string `json:"emoji,omitempty"`
	On      string `json:"on,omitempty"`
	Sticker string `json:"sticker,omitempty"`
	// Speech says that the text is to be read aloud. It then becomes the File.
	Speech bool `json:"speech,omitempty"`
}

// lane is letters that go one after another. Removals and speech have their own, so that no reply waits for either.
type lane struct {
	Address
	removals, speech bool
}

// newLetter makes a letter that belongs to no conversation.
func newLetter(to Address, text string) *letter {
	return &letter{letterID: letterID{source: rand.Text()}, at: time.Now().Truncate(time.Millisecond), to: to, text: store.Text(text)}
}

func (l *letter) insert(tx *store.Tx) error {
	more, err := json.Marshal(l.extra)
	if err == nil {
		_, err = tx.Exec(`INSERT INTO outbox (source, seq, at, channel, chat, thread, text, remove, extra, data) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
			l.source, l.seq, l.at.UnixMilli(), l.to.Channel, l.to.Chat, l.to.Thread, l.text, l.remove, string(more), cmp.Or(l.File, &File{}).Data)
	}
	return err
}

// send delivers a letter that is stored, if its channel runs on any node.
func (h *Hub) send(l *letter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.post(l)
}

// post is send under h.mu. It returns l if this call queued it.
func (h *Hub) post(l *letter) *letter {
	d := h.doors[l.to.Channel]
	if d == nil {
		h.runner.Cluster.Tell("letter", l.to.Channel)
		return nil
	}
	if _, known := d.known[l.letterID]; known {
		return nil
	}
	d.known[l.letterID], l.done = time.Time{}, make(chan struct{})
	key := lane{l.to, l.remove != "", l.Speech}
	queue, busy := d.lanes[key]
	place, _ := slices.BinarySearchFunc(queue, l, func(queued, l *letter) int {
		return cmp.Or(queued.at.Compare(l.at), cmp.Compare(queued.seq, l.seq), -1)
	})
	if d.lanes[key] = slices.Insert(queue, place, l); !busy {
		d.work.Go(func() { stack.Reserve(); d.drain(key) })
	}
	return l
}

func (d *door) keepSweeping(ctx context.Context) {
	if Persist(ctx, func() error { return d.sweep(ctx, "") }) != nil {
		return
	}
	held, _ := store.All(ctx, d.hub.db, store.Value[string], `SELECT chat FROM outbox WHERE channel = $1 AND failed_at IS NOT NULL AND tried > 0`, d.Name) // a reply revives them too
	d.hub.mu.Lock()
	for _, chat := range held {
		d.closed[chat] = true
	}
	d.hub.mu.Unlock()
	d.resumeHearing(ctx)
	close(d.loaded)
	for {
		select {
		case <-time.After(d.hub.Timing.Sweep):
		case <-d.owed:
		case <-ctx.Done():
			return
		}
		_ = d.sweep(ctx, "") // it has logged the error, and the next one tries again
	}
}

// sweep queues what an earlier or another process left in the outbox, for one chat or for all.
func (d *door) sweep(ctx context.Context, chat string) error {
	h := d.hub
	letters, err := store.All(ctx, h.db, func(row store.Row) (*letter, error) {
		l, at, more := &letter{to: Address{Channel: d.Name}, swept: true}, int64(0), ""
		err := row.Scan(&l.source, &l.seq, &at, &l.to.Chat, &l.to.Thread, &l.text, &l.remove, &l.sent, &l.tried, &more)
		if err == nil && more != "" {
			err = json.Unmarshal([]byte(more), &l.extra)
		}
		l.at, l.tried = time.UnixMilli(at), l.tried*time.Millisecond
		return l, err
	}, `SELECT source, seq, at, chat, thread, text, remove, sent, tried, extra FROM outbox WHERE channel = $1 AND failed_at IS NULL AND $2 IN ('', chat) ORDER BY at, seq, source`, d.Name, chat)
	if err != nil && ctx.Err() == nil {
		slog.Error("cannot read the outbox", "channel", d.Name, "error", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range letters {
		h.post(l)
	}
	maps.DeleteFunc(d.known, func(_ letterID, finished time.Time) bool {
		return !finished.IsZero() && time.Since(finished) > rememberTime
	})
	return err
}

// drain works through a lane until it is empty. At shutdown, the rest stays stored.
func (d *door) drain(key lane) {
	h := d.hub
	select {
	case <-d.loaded:
	case <-d.life.Done():
		return
	}
	for {
		h.mu.Lock()
		if len(d.lanes[key]) == 0 {
			delete(d.lanes, key)
			h.mu.Unlock()
			return
		}
		l := d.lanes[key][0]
		if !l.swept && h.runner.Cluster != nil { // another node may have stored the answer before this one
			l.swept = true
			h.mu.Unlock()
			_ = Persist(d.life, func() error { return d.sweep(d.life, key.Chat) }) // it fails only at shutdown, as deliver then does
			continue
		}
		d.lanes[key] = d.lanes[key][1:]
		h.mu.Unlock()
		outcome := d.deliver(l)
		if d.settle(l, outcome) != nil {
			return
		}
		close(l.done)
		h.mu.Lock()
		d.known[l.letterID] = time.Now()
		h.mu.Unlock()
		if outcome == nil && !key.removals && !key.speech {
			d.revive(key.Chat)
		}
	}
}

// settle records how a letter's delivery ended. It fails only at shutdown.
func (d *door) settle(l *letter, outcome error) error {
	switch refused := RefusalOf(outcome).Permanent; {
	case outcome == nil, refused && (l.remove+l.Emoji != "" || l.Speech): // someone else has removed the message, or the text must do
		return d.record(l, `DELETE FROM outbox WHERE source = $1 AND seq = $2`)
	case refused:
		l.tried = 0
	case RefusalOf(outcome).Closed:
		l.tried = time.Millisecond
		defer func() {
			d.hub.mu.Lock()
			defer d.hub.mu.Unlock()
			d.closed[l.to.Chat] = true
		}()
	case !errors.As(outcome, new(wornOut)):
		return outcome
	}
	slog.Error("a reply cannot be delivered; see `chela outbox`", "channel", d.Name, "chat", l.to.Chat, "error", outcome)
	return d.record(l, `UPDATE outbox SET problem = $3, failed_at = $4, tried = $5 WHERE source = $1 AND seq = $2`,
		store.Text(outcome.Error()), time.Now().UnixMilli(), l.tried.Milliseconds())
}

// Returned implements Inbox. The letter is never revived by itself, since it would pass for accepted again.
func (d *door) Returned(to Address, key, text string, why error) error {
	slog.Error("a reply was not delivered; see `chela outbox`", "channel", d.Name, "chat", to.Chat, "error", why)
	_, err := d.hub.db.Exec(`INSERT INTO outbox (source, seq, at, channel, chat, thread, text, remove, problem, failed_at) VALUES ($1, 0, $2, $3, $4, $5, $6, '', $7, $2) ON CONFLICT DO NOTHING`,
		key, time.Now().UnixMilli(), d.Name, to.Chat, to.Thread, store.Text(text), store.Text(why.Error()))
	return err
}

// revive replays what wore out in a chat that has just accepted a message.
func (d *door) revive(chat string) {
	h := d.hub
	dead, err := h.letters(d.life, `failed_at IS NOT NULL AND tried > 0 AND channel = $1 AND chat = $2`, d.Name, chat)
	if err == nil && len(dead) > 0 {
		err = h.replay(d.life, dead)
	}
	if err != nil && d.life.Err() == nil {
		slog.Error("cannot replay dead letters, and will try after the next reply", "channel", d.Name, "error", err)
	}
}

// replay makes dead letters wait again, and queues those whose channel runs here.
func (h *Hub) replay(ctx context.Context, dead []Letter) error {
	doors := map[*door]bool{}
	for _, l := range dead {
		if _, err := h.db.Exec(`UPDATE outbox SET failed_at = NULL WHERE source = $1 AND seq = $2`, l.key.source, l.key.seq); err != nil {
			return err
		}
		h.mu.Lock()
		if d := h.doors[l.To.Channel]; d != nil {
			if doors[d] = true; !d.known[l.key].IsZero() { // one that is only now finishing is left to a later sweep
				delete(d.known, l.key)
			}
		} else {
			h.runner.Cluster.Tell("letter", l.To.Channel)
		}
		h.mu.Unlock()
	}
	for d := range doors {
		_ = d.sweep(ctx, "") // it has logged the error, and the next one tries again
	}
	return nil
}

// record changes a letter's row, and holds up the lane until it can: going on would let a crash repeat more.
func (d *door) record(l *letter, query string, args ...any) error {
	write := func() error {
		_, err := d.hub.db.Exec(query, append([]any{l.source, l.seq}, args...)...)
		return err
	}
	err := write() // even if time is up
	if err != nil {
		slog.Error("cannot record a delivery, and will keep trying", "channel", d.Name, "error", err)
		err = Persist(d.calls, write)
	}
	return err
}
