package channel

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"

	"chela/internal/conversation"
	"chela/internal/document"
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
