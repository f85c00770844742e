package channel_test

import (
	"context"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/llm/llmtest"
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
