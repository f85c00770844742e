package channel_test

import (
	"context"
	"sync/atomic"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/conversation"
	"chela/internal/llm/llmtest"
	"chela/internal/store"
)

type parrot struct{}

func (parrot) Replies(spoken bool) bool { return spoken }

func (parrot) Note(_ context.Context, text string) ([]byte, error) { return []byte(text), nil }

func TestMessagesWaitBehindAVoiceNoteButAStopDoesNot(t *testing.T) {
	eachStore(t, func(w *world) {
		w.replies["work"] = llmtest.Calling("hang", "{}")
		p, heard := w.open(), make(chan struct{})
		p.hub.Speaker, p.runner.Hear = parrot{}, func(ctx context.Context, note []byte) (string, error) {
			select {
			case <-heard:
			case <-ctx.Done():
			}
			return string(note), ctx.Err()
		}
		p.serve()
		w.tg.Write(owner, "work")
		<-w.hanging
		id := w.tg.Say(telegramtest.Message{From: owner, With: fields{"voice": w.tg.Upload("audio/ogg", 0, []byte("aloud"))}})
		w.tg.Write(owner, "typed")
		w.expect(w.ask(message{From: owner, Text: "/stop"}).Text, "Stop")
		w.tg.Redeliver(id)
		w.settle()
		same(w, "messages that wait", w.count("arrivals"), 2)
		close(heard)
		w.tg.Await("the speech", func() bool { return w.count("arrivals") == 0 && len(w.tg.Calls("sendVoice")) == 1 })
		w.settle()
		w.expect(string(w.tg.Calls("sendVoice")[0].Data), "You said")
		same(w, "spoken messages before the typed one", w.count(`events WHERE kind = 'message' AND data LIKE '%aloud%'
			AND seq < (SELECT seq FROM events WHERE kind = 'message' AND data LIKE '%typed%')`), 1)
	})
}

// hearing starts a bot whose notes hold their own words, and counts those that are transcribed.
func (w *world) hearing() (*process, *atomic.Int64) {
	p, heard := w.open(), new(atomic.Int64)
	p.runner.Hear = func(_ context.Context, note []byte) (string, error) {
		heard.Add(1)
		return string(note), nil
	}
	p.serve()
	return p, heard
}

func (w *world) note(from int64) message {
	return message{From: from, With: fields{"voice": w.tg.Upload("audio/ogg", 0, []byte("aloud"))}}
}

func TestGuestsRecordingsAreRationed(t *testing.T) {
	eachStore(t, func(w *world) {
		p, heard := w.hearing()
		w.ask(message{From: stranger, Text: "hello"})
		p.approve(p.pairings()[0].Code, nil)
		w.tg.Next(stranger)
		for range 20 {
			w.expect(w.ask(w.note(stranger)).Text, "aloud")
		}
		w.expect(w.ask(w.note(stranger)).Text, "too many")
		w.expect(w.ask(w.note(owner)).Text, "aloud")
		same(w, "transcriptions", heard.Load(), 21)
	})
}

func TestANoteIsTranscribedOnceHoweverOftenItsStoringFails(t *testing.T) {
	eachStore(t, func(w *world) {
		_, heard := w.hearing()
		var tries atomic.Int64
		w.refuse.Store(new(func(conversation.Event) error {
			if tries.Add(1) <= 2 {
				return store.ErrFull
			}
			return nil
		}))
		w.expect(w.ask(w.note(owner)).Text, "aloud")
		same(w, "transcriptions", heard.Load(), 1)
	})
}

func TestATypedMessageDoesNotLookForArrivals(t *testing.T) {
	eachStore(t, func(w *world) {
		w.hearing()
		w.ask(message{From: owner, Text: "first"})
		_, err := w.db.Exec(`DROP TABLE arrivals`)
		w.must(err)
		w.expect(w.ask(message{From: owner, Text: "typed"}).Text, "You said typed")
	})
}
