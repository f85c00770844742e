package channel

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/store"
)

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

// mustWait reports whether a message has a recording or a file, which can take minutes to read and must hold up no other chat, or would overtake one that has.
// What a running turn is waiting to hear does overtake.
func (d *door) mustWait(ctx context.Context, at Address, a arrival) (bool, error) {
	h := d.hub
	if len(a.Notes)+len(a.Files) > 0 {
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
		} else if errors.Is(err, store.ErrFull) || errors.Is(err, store.ErrAway) || ctx.Err() != nil {
			return err
		}
		return d.giveUp(at, err, leave)
	})
}
