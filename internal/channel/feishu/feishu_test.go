package feishu

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
	"chela/internal/llm/llmtest"
	_ "chela/internal/seedtest"
)

func TestContract(t *testing.T) { channeltest.Run(t, Platform(), start, nil) }

func world(t *testing.T) (*channeltest.World, *platform) {
	w := channeltest.New(t, Platform(), start).Start()
	return w, w.StandIn.(*platform)
}

func prompt(w *channeltest.World) string {
	w.Await("the model to be asked", func() bool { return len(w.Model.Requests()) > 0 })
	return w.Model.Requests()[0].Last().Text()
}

func TestPiecesJoinInAnyOrderAndNoBytesCrash(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		event := rapid.SliceOfN(rapid.Byte(), 1, 400).Draw(t, "event")
		parse(event)
		parts := slices.Collect(slices.Chunk(event, rapid.IntRange(1, 200).Draw(t, "size")))
		var frames [][]byte
		for i, part := range parts {
			frames = append(frames, pack(1, part, "message_id", "m", "sum", fmt.Sprint(len(parts)), "seq", fmt.Sprint(i)))
		}
		partial := pieces{}
		for i, data := range rapid.Permutation(frames).Draw(t, "order") {
			f, ok := parse(data)
			if got, last := partial.join(f), i == len(frames)-1; !ok || last != (got != nil) || last && (!bytes.Equal(got, event) || len(partial) > 0) {
				t.Fatalf("piece %d gave %x", i, got)
			}
		}
	})
}

func TestRichTextIsRead(t *testing.T) {
	w, p := world(t)
	p.write(50, "ou_a", "post", fields{"title": "Plan", "content": [][]fields{
		{{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": "ask "}, {"tag": "at", "user_id": "@_user_10"}, {"tag": "a", "text": " here", "href": "https://example.org"}},
		{{"tag": "code_block", "text": "x := 1\n"}}, {{"tag": "img", "image_key": "gone"}},
	}}, fields{"chat_id": room, "mentions": []fields{{"key": "@_user_1", "id": fields{"open_id": "ou_bot"}}, {"key": "@_user_10", "name": "Person B", "id": fields{"open_id": "ou_b"}}}})
	if got := prompt(w); !strings.Contains(got, "Plan\nask @Person B here (https://example.org)\n```\nx := 1\n```") || !strings.Contains(got, "File not in msg") {
		t.Fatal(got)
	}
}

func TestAReplyToTheBotNeedsNoMention(t *testing.T) {
	w, p := world(t)
	p.messages.Store("om_card", fields{"message_id": "om_card", "msg_type": "interactive", "sender": fields{"id": app}, "body": fields{"content": `{"body":{"elements":[{"content":"a&#95;b"}]}}`}})
	p.write(50, "ou_a", "text", fields{"text": "why?"}, fields{"chat_id": room, "parent_id": "om_card", "root_id": "om_card"})
	w.Equal("it is quoted", strings.Contains(prompt(w), "> In reply to you:\n> a_b\n\nwhy?"), true)
}

func TestAPressInAThreadStaysThere(t *testing.T) {
	w, _ := world(t)
	w.Script("act", llmtest.Calling("act", "{}"))
	request := w.Ask(channeltest.Said{Group: true, Thread: true, Mention: true, Text: "act"}, "Approval needed")
	w.Equal("the thread's start is quoted", strings.Contains(prompt(w), "The topic"), true)
	w.Ask(channeltest.Said{Group: true, Thread: true, Press: request.Buttons[0].Command, On: request.ID}, "Result: acted")
}

func TestAStaleTokenIsReplaced(t *testing.T) {
	w, p := world(t)
	w.Ask(channeltest.Said{Text: "first"}, "first")
	p.epoch.Add(1)
	w.Ask(channeltest.Said{Text: "second"}, "second")
}

func TestAPostWhoseAnswerWasLostIsNotRepeated(t *testing.T) {
	w, _ := world(t)
	var lost atomic.Bool
	w.Gate(func(ctx context.Context, p channeltest.Post) channeltest.Trouble {
		if lost.Swap(true) {
			return channeltest.None
		}
		w.Accept(ctx, p)
		return channeltest.Down
	})
	w.Ask(channeltest.Said{Text: "once"}, "once")
	w.Settle()
	w.Equal("posts", len(w.Posts()), 1)
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	w, p := world(t)
	p.mute.Store(true)
	w.Await("the watchdog", func() bool { return strings.Contains(w.State().LastError, "fallen silent") })
	p.mute.Store(false)
	w.Ask(channeltest.Said{Text: "hello"}, "hello")
}

func TestAPictureThatIsRefusedGoesAsAFile(t *testing.T) {
	w, p := world(t)
	w.Must(newBot(p.Config(), channel.Notes{}).(channel.Uploader).Upload(t.Context(), channel.Address{Chat: room}, channel.File{Name: "a.svg", Type: "image/svg+xml", Data: []byte("<svg/>")}))
	w.Equal("its kind", w.Posts()[0].Kind, "file")
}

func TestAForwardedCardRunsNoCommand(t *testing.T) {
	w, p := world(t)
	p.write(50, "ou_a", "interactive", fields{"title": "/mode full"}, fields{"chat_type": "p2p"})
	w.Equal("it is quoted", strings.Contains(prompt(w), "> /mode full"), true)
}
