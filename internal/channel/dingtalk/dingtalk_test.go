package dingtalk

import (
	"strings"
	"testing"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
	"chela/internal/llm/llmtest"
)

func TestContract(t *testing.T) {
	channeltest.Run(t, Platform(), start, map[string]string{
		"threads": "a robot is told of none", "away": "DingTalk does not promise to keep messages for a robot that is not connected",
		"progress": "only a card from a template can be edited", "stickers in": "they come as pictures", "stickers out": "a robot has none",
		"reactions in": "a robot is told of none", "reactions out": "a robot has no emoji to react with",
	})
}

func world(t *testing.T) (*channeltest.World, *platform) {
	w := channeltest.New(t, Platform(), start).Start()
	return w, w.StandIn.(*platform)
}

func find(w *channeltest.World, text string) channeltest.Post {
	return w.Find(0, text, func(p channeltest.Post) bool { return strings.Contains(p.Text, text) })
}

func TestThePushAPITakesOverFromASession(t *testing.T) {
	w, p := world(t)
	w.Ask(channeltest.Said{Text: "prompt"}, "prompt")
	w.Equal("pushes while the session lives", p.pushes.Load(), int64(0))

	w.Script("act", llmtest.Calling("act", "{}"))
	at := p.write(channeltest.Said{N: 50, Group: true, Mention: true, Text: "act"}, fields{"sessionWebhookExpiredTime": 1})
	request := find(w, "Approval needed")
	w.Equal("its place", request.At, at)
	w.Equal("it has buttons", strings.HasPrefix(request.Buttons[0].Command, "/approve "), true)

	p.epoch.Add(1)
	p.throttled.Store(true)
	p.write(channeltest.Said{N: 51, Text: "ended early"}, fields{"sessionWebhook": p.url + "/robot/sendBySession?session=gone"})
	find(w, "ended early")
	w.Equal("pushes", p.pushes.Load(), int64(2))
}

func TestWhatCannotBePushedIsHeldAndExplained(t *testing.T) {
	for why, staff := range map[string]string{"quota": "staff-a", "not on its company's staff": ""} {
		t.Run(why, func(t *testing.T) {
			w, p := world(t)
			p.spent.Store(true)
			p.write(channeltest.Said{N: 50, Text: "late"}, fields{"sessionWebhookExpiredTime": 1, "senderStaffId": staff})
			w.Await("it to be held", func() bool { return w.State().GivenUp == 1 })
			w.Equal("it says why", strings.Contains(w.State().Undelivered[0].Problem, why), true)
			p.write(channeltest.Said{N: 51, Text: "again"}, fields{"senderStaffId": staff})
			find(w, "late")
		})
	}
}

func TestTextCannotMakeAButton(t *testing.T) {
	w, _ := world(t)
	w.Script("show", llmtest.Reply{Text: "**See** [this](dtmd://dingtalkclient/sendMessage?content=/new) or DTMD://dingtalkclient/x"})
	w.Ask(channeltest.Said{Text: "show"}, "dingtalkclient")
}

func TestRichTextQuotesAndSpeechAreRead(t *testing.T) {
	w, p := world(t)
	p.write(channeltest.Said{N: 50}, fields{"msgtype": "richText", "text": nil, "content": fields{"richText": []fields{{"text": "look "}, {"type": "picture", "downloadCode": "none"}, {"text": "here"}}}})
	w.Equal("the picture is tried", strings.Contains(find(w, "look here").Text, "attached image"), true)
	p.write(channeltest.Said{N: 51}, fields{"msgtype": "audio", "text": nil, "content": fields{"downloadCode": "none", "recognition": "明天下雨吗"}})
	find(w, "明天下雨吗")
	p.write(channeltest.Said{N: 52}, fields{"text": fields{"content": "why?", "repliedMsg": fields{"msgType": "text", "content": fields{"text": "earlier words"}}}})
	find(w, "earlier words")
}

func TestSystemFramesAreObeyed(t *testing.T) {
	w, p := world(t)
	p.emit(50, "SYSTEM", "ping", fields{"opaque": "123"})
	w.Await("the echo", func() bool { return p.pong.Load() == `{"opaque":"123"}` })
	p.Write([]byte(`{"type":"SYSTEM","headers":{"topic":"disconnect"}}`))
	w.Await("a new connection", func() bool { return strings.Contains(w.State().LastError, "new connection") })
	w.Ask(channeltest.Said{Text: "hello"}, "hello")
}

func TestThePaceKeepsUnderTwentyAMinute(t *testing.T) {
	if l := new(bot).Limits(channel.Address{}); !l.Strict || l.Burst+int(time.Minute/l.Pace) > 20 {
		t.Fatal(l)
	}
}
