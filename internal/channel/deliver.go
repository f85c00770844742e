package channel

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/dustin/go-humanize"
	"golang.org/x/time/rate"

	"chela/internal/channel/markup"
	"chela/internal/store"
	"chela/internal/textfile"
)

// deliver sends what is left of a letter. It fails only if that is refused for good, held or worn out, or at shutdown.
func (d *door) deliver(l *letter) error {
	if l.remove != "" {
		return as(d, "remove a message", func(e Editor) error {
			return Persist(d.life, func() error { return e.Delete(d.calls, l.to, l.remove) })
		})
	} else if err := Persist(d.life, func() error { return d.checkReader(l) }); err != nil {
		return err
	}
	switch {
	case l.Speech && l.File == nil:
		return as(d, "send files", func(u Uploader) error { return d.speak(u, l) })
	case l.File != nil:
		return as(d, "send files", func(u Uploader) error { return d.upload(u, l) })
	case l.Emoji != "":
		return as(d, "react", func(r Reactor) error {
			return d.insist(l, false, func() error { return r.React(d.calls, l.to, l.On, l.Emoji) })
		})
	case l.Sticker != "":
		return as(d, "send stickers", func(s Stickerer) error {
			return d.insist(l, false, func() error { return s.SendSticker(d.calls, l.to, l.Sticker) })
		})
	}
	parts := markup.Split(markup.Parse(l.text), d.Limits(l.to).Limits)
	if len(parts) == 0 {
		parts = []markup.Text{markup.Literal("(The answer was empty.)")}
	}
	// Bytes are counted, not parts, so that a later version that cuts elsewhere skips nothing.
	through := 0
	for i, part := range parts {
		if through += len(part.String()); through <= l.sent {
			continue
		}
		m, last := Outgoing{Text: part, Key: KeyOf(l.source, l.seq, through)}, i == len(parts)-1
		if last {
			m.Buttons = l.Buttons
		}
		send := func() error {
			_, err := d.Send(d.calls, l.to, m)
			return err
		}
		err := d.insist(l, i > 0, send)
		if RefusalOf(err).Permanent && (part.Formatted() || m.Buttons != nil) { // platforms have many words for markup that they dislike
			m = Outgoing{Text: markup.Literal(part.String()), Key: KeyOf(m.Key)}
			err = d.insist(l, i > 0, send)
		}
		if err == nil && !last {
			l.tried = 0
			err = d.record(l, `UPDATE outbox SET sent = $3, problem = '', tried = 0 WHERE source = $1 AND seq = $2`, through)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// as uses an ability that a channel may lack.
func as[Ability any](d *door, what string, use func(Ability) error) error {
	if able, ok := d.Channel.(Ability); ok {
		return use(able)
	}
	return &Refusal{Reason: "a bot on " + d.Platform + " cannot " + what, Permanent: true}
}

// KeyOf returns 32 hexadecimal digits that stand for its parts.
func KeyOf(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

// upload reads a file only now, so that a long queue takes no memory. If it is refused, the chat is told.
func (d *door) upload(u Uploader, l *letter) error {
	file := *l.File
	err := Persist(d.life, func() (err error) {
		file.Data, err = store.One(d.life, d.hub.db, store.Value[[]byte], `SELECT data FROM outbox WHERE source = $1 AND seq = $2`, l.source, l.seq)
		if errors.Is(err, store.ErrNotFound) {
			return backoff.Permanent(err)
		}
		return err
	})
	if errors.Is(err, store.ErrNotFound) { // it was sent
		return nil
	} else if file.Key = KeyOf(l.source, l.seq); err == nil {
		err = d.fits(l.to, file)
	}
	if err == nil {
		err = d.insist(l, true, func() error { return u.Upload(d.calls, l.to, file) })
	}
	if RefusalOf(err).Permanent && !l.Speech {
		_, _ = d.Send(d.calls, l.to, Outgoing{Text: markup.Literal(textfile.Clip(file.Name+" cannot be sent here: "+err.Error(), 400)), Key: KeyOf(file.Key)}) // it stays a dead letter too
	}
	return err
}

func (d *door) fits(to Address, f File) error {
	if limit := d.Limits(to).FileSize; len(f.Data) > limit {
		return &Refusal{Reason: fmt.Sprintf("%s takes files of up to %s", d.Platform, humanize.Bytes(uint64(limit))), Permanent: true}
	}
	return nil
}

// pace waits for the chat's allowance. The start of an answer uses some up but does not wait, unless the platform is strict.
func (d *door) pace(to Address, wait bool) {
	h, limits := d.hub, d.Limits(to)
	h.mu.Lock()
	limiter := d.paces.Get(to.Chat)
	if limiter == nil {
		limiter = rate.NewLimiter(rate.Every(min(limits.Pace, h.Timing.Pace)), max(limits.Burst, 1))
	}
	d.paces.Set(to.Chat, limiter)
	h.mu.Unlock()
	if wait || limits.Strict {
		_ = limiter.Wait(d.life) // the caller sees that it ended
	} else {
		limiter.Allow()
	}
}

// insist makes a call for a letter until it succeeds, and keeps on record why it has not yet.
func (d *door) insist(l *letter, paced bool, call func() error) error {
	noted, saved := "", l.tried
	began, tries := time.Now().Add(-l.tried), 0
	return Persist(d.life, func() error {
		if d.pace(l.to, paced); d.life.Err() != nil {
			return d.life.Err()
		}
		err := call()
		if moved := RefusalOf(err).MovedTo; moved != "" {
			if err = d.Moved(l.to.Chat, moved); err == nil {
				l.to.Chat = moved
				err = call()
			}
		}
		if refusal := RefusalOf(err); err == nil || refusal.Permanent || refusal.Closed || d.life.Err() != nil {
			return err
		}
		if l.tried, tries = time.Since(began), tries+1; l.tried >= patience && tries >= fewestTries {
			return backoff.Permanent(wornOut{err})
		}
		if err.Error() != noted || l.tried-saved > 5*time.Minute {
			_, unsaved := d.hub.db.Exec(`UPDATE outbox SET problem = $3, tried = $4 WHERE source = $1 AND seq = $2`, l.source, l.seq, store.Text(err.Error()), l.tried.Milliseconds())
			if err.Error() != noted || unsaved != nil {
				slog.Warn("a reply waits, and will be sent again", "channel", d.Name, "chat", l.to.Chat, "error", errors.Join(err, unsaved))
			}
			noted, saved = err.Error(), l.tried
		}
		return err
	})
}
