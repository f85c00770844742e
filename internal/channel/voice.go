package channel

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/store"
)

// Speaker reads answers aloud.
type Speaker interface {
	// Replies says whether an answer is also sent as speech, given whether what it answers was spoken.
	Replies(spoken bool) bool
	// Note returns Markdown as Opus in Ogg, or nothing if none of it can be said.
	Note(ctx context.Context, text string) ([]byte, error)
}

// arrival is a message with all that it needs from the platform. One that must wait is a row of arrivals.
type arrival struct {
	Conversation    string
	From            people.Person
	Text, Untrusted string
	// Notes are the sender's own voice.
	Images, Notes [][]byte
	Files         []document.Attachment
}

const inChat = ` FROM arrivals WHERE channel = $1 AND chat = $2 AND thread = $3`

// guestRecordings is how many recordings of all of a bot's guests are taken in an hour. No budget counts the work of hearing them.
const guestRecordings = 20

// ration takes out the recordings that pass the guests' allowance, and says so in the text.
func (d *door) ration(a *arrival) {
	before := len(a.Notes) + len(a.Files)
	if before == 0 || a.From.Role.AtLeast(people.Member) {
		return
	}
	a.Notes = slices.DeleteFunc(a.Notes, func([]byte) bool { return !d.recordings.Allow() })
	a.Files = slices.DeleteFunc(a.Files, func(f document.Attachment) bool { return f.IsSound() && !d.recordings.Allow() })
	if len(a.Notes)+len(a.Files) < before {
		a.Text = Join("\n\n", a.Text, "[A recording was left out, as guests have sent too many in the last hour. Ask for it in writing.]")
	}
}

// mustWait reports whether a message has something to transcribe, or would overtake one that has.
// What a running turn is waiting to hear does overtake.
func (d *door) mustWait(ctx context.Context, at Address, a arrival) (bool, error) {
	h := d.hub
	if h.runner.Hear == nil {
		return false, nil
	} else if len(a.Notes) > 0 || slices.ContainsFunc(a.Files, document.Attachment.IsSound) {
		return true, nil
	}
	h.mu.Lock()
	_, busy := d.hearing[at]
	running, free := h.turns[a.Conversation] != nil, d.resumed && !busy
	h.mu.Unlock()
	if name, _, _ := strings.Cut(strings.ToLower(a.Text), " "); free || name == "/approve" || name == "/deny" || name == "/stop" && running {
		return false, nil
	}
	waiting, err := store.One(ctx, h.db, store.Value[int], `SELECT COUNT(*)`+inChat, at.Channel, at.Chat, at.Thread)
	return waiting > 0, err
}

// park stores an arrival, so that the platform can be told that it is dealt with, and other chats need not wait.
func (d *door) park(key string, at Address, a arrival) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	err = d.hub.db.Write(func(tx *store.Tx) error {
		err := journal.Claim(tx, key)
		if err == nil {
			_, err = tx.Exec(`INSERT INTO arrivals (channel, chat, thread, seq, key, data) VALUES ($1, $2, $3, (SELECT COALESCE(MAX(seq), 0) + 1`+inChat+`), $4, $5)`,
				at.Channel, at.Chat, at.Thread, store.Text(key), data)
		}
		return err
	})
	if err == nil {
		d.hear(at)
	}
	return err
}

// resumeHearing takes up what an earlier process left.
func (d *door) resumeHearing(ctx context.Context) {
	_ = Persist(ctx, func() error { // it fails only at shutdown
		chats, err := store.All(ctx, d.hub.db, func(row store.Row) (Address, error) {
			at := Address{Channel: d.Name}
			err := row.Scan(&at.Chat, &at.Thread)
			return at, err
		}, `SELECT DISTINCT chat, thread FROM arrivals WHERE channel = $1`, d.Name)
		for _, at := range chats {
			d.hear(at)
		}
		d.hub.mu.Lock()
		defer d.hub.mu.Unlock()
		d.resumed = err == nil
		return err
	})
}

// hear has a chat's arrivals taken in, one after another.
func (d *door) hear(at Address) {
	h := d.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	_, busy := d.hearing[at]
	if d.hearing[at] = true; busy || h.doors[d.Name] != d {
		return
	}
	more := func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		came := d.hearing[at]
		if d.hearing[at] = false; !came {
			delete(d.hearing, at)
		}
		return came
	}
	d.work.Go(func() {
		for more() {
			for found := true; found && d.life.Err() == nil; {
				_ = Persist(d.life, func() (err error) { // it fails only at shutdown
					found, err = d.takeIn(d.life, at)
					return err
				})
			}
		}
	})
}

// takeIn deals with a chat's first arrival, which leaves its table in the transaction that stores what became of it.
func (d *door) takeIn(ctx context.Context, at Address) (found bool, err error) {
	h := d.hub
	var a arrival
	key, err := store.One(ctx, h.db, func(row store.Row) (key string, err error) {
		var data []byte
		if err = row.Scan(&key, &data); err == nil {
			err = json.Unmarshal(data, &a)
		}
		return key, err
	}, `SELECT key, data`+inChat+` ORDER BY seq LIMIT 1`, at.Channel, at.Chat, at.Thread)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	leave := func(tx *store.Tx) error {
		n, err := tx.Exec(`DELETE`+inChat+` AND key = $4`, at.Channel, at.Chat, at.Thread, key)
		if err == nil && n == 0 {
			return journal.ErrDuplicate
		}
		return err
	}
	in, trouble := conversation.Input{Origin: at, With: leave}, ""
	for _, note := range a.Notes {
		words, err := d.transcribe(ctx, at, note)
		if a.Text, in.Spoken = Join("\n\n", a.Text, words), in.Spoken || words != ""; err != nil {
			trouble = "I could not make out your voice note: " + markdown.Escape(err.Error()) + "."
		}
	}
	rest := a.Text != "" || len(a.Images)+len(a.Files) > 0
	return true, Persist(ctx, func() (err error) { // with the words in hand, which are paid for once
		if a.From.ID != people.OwnerID { // their rights may have changed meanwhile
			from, err := people.Get(ctx, h.db, a.From.ID)
			if errors.Is(err, store.ErrNotFound) {
				_, err = h.db.Exec(`DELETE`+inChat+` AND key = $4`, at.Channel, at.Chat, at.Thread, key)
				return err
			} else if err != nil {
				return err
			}
			a.From = from
		}
		if trouble != "" {
			err = h.runner.Post(ctx, a.Conversation, conversation.Notice{Text: trouble, Failed: true, To: at}, func(tx *store.Tx, _ int64) error {
				if rest {
					return nil
				}
				return leave(tx)
			})
		}
		if err == nil && rest {
			trouble, err = "", d.submit(ctx, a, in)
		}
		if err == nil || errors.Is(err, journal.ErrDuplicate) {
			return nil
		} else if errors.Is(err, store.ErrFull) || ctx.Err() != nil {
			return err
		}
		return d.giveUp(at, err, leave)
	})
}

// transcribe returns the words of a voice note, or why there are none.
func (d *door) transcribe(ctx context.Context, at Address, note []byte) (string, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if typist, ok := d.Channel.(Typist); ok {
		d.work.Go(func() {
			for wait := d.hub.Timing.Typing; Pause(ctx, wait); {
				wait = max(d.hub.Timing.Refresh, RefusalOf(typist.Typing(ctx, at)).RetryAfter)
			}
		})
	}
	return d.hub.runner.Hear(ctx, note)
}

// speechFor returns the letter that reads an answer aloud, if one is wanted.
func (h *Hub) speechFor(source string, e conversation.Event) *letter {
	if e.End == nil || e.End.To.Channel == "" || e.End.Outcome != conversation.Answered || h.Speaker == nil || !h.Speaker.Replies(e.End.Spoken) {
		return nil
	}
	return &letter{letterID: letterID{source + "/speech", e.Seq}, at: e.Time, to: e.End.To, text: store.Text(e.End.Text), extra: extra{Speech: true}}
}

// speak makes a letter's speech, stores it and sends it. The text went by itself, so what cannot be spoken is dropped.
func (d *door) speak(u Uploader, l *letter) error {
	data, err := d.hub.Speaker.Note(d.life, l.text)
	if d.life.Err() != nil {
		return d.life.Err()
	} else if err != nil {
		slog.Warn("an answer went as text only", "channel", d.Name, "chat", l.to.Chat, "error", err)
	}
	if len(data) == 0 {
		return nil
	}
	l.File = &File{Name: "answer.ogg", Type: "audio/ogg", Voice: true}
	more, _ := json.Marshal(l.extra) // strings and flags
	if err := d.record(l, `UPDATE outbox SET extra = $3, data = $4 WHERE source = $1 AND seq = $2`, string(more), data); err != nil {
		return err
	}
	return d.upload(u, l)
}
