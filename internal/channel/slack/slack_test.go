package slack

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	official "github.com/slack-go/slack"
	"github.com/slack-go/slack/slackevents"
	"github.com/slack-go/slack/socketmode"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

type said = channeltest.Said

func TestContract(t *testing.T) {
	channeltest.Run(t, Platform(), start, map[string]string{
		"stickers in": "Slack has none", "stickers out": "Slack has none", "voice out": "an app cannot record a clip, so speech goes as a file"})
}

func world(t *testing.T) (*channeltest.World, *standIn) {
	w := channeltest.New(t, Platform(), start)
	return w, w.StandIn.(*standIn)
}

func await(w *channeltest.World, text string) channeltest.Post {
	w.Helper()
	return w.Find(0, text, func(p channeltest.Post) bool { return strings.Contains(p.Text, text) })
}

func stored(w *channeltest.World, text string) int {
	return w.Count(`events WHERE kind = 'message' AND data LIKE '%` + text + `%'`)
}

func TestStandInServesSlackGo(t *testing.T) {
	w, s := world(t)
	api := official.New(botToken, official.OptionAppLevelToken(appToken), official.OptionAPIURL(s.URL+"/api/"))
	client := socketmode.New(api)
	go client.RunContext(t.Context()) //nolint:errcheck // it ends with the test
	for e := range client.Events {
		if e.Type == socketmode.EventTypeHello {
			w.Say(said{Text: "hello"})
		} else if event, ok := e.Data.(slackevents.EventsAPIEvent); ok {
			w.Equal("the text", event.InnerEvent.Data.(*slackevents.MessageEvent).Text, "hello")
			break
		} else if e.Type != socketmode.EventTypeConnecting && e.Type != socketmode.EventTypeConnected {
			t.Fatalf("%+v", e)
		}
	}
	history, err := api.GetConversationHistory(&official.GetConversationHistoryParameters{ChannelID: "DU1"})
	w.Must(err)
	w.Equal("the history", history.Messages[0].Text, "hello")
	_, _, err = api.PostMessage("C9", official.MsgOptionText("hi", true))
	w.Equal("an unknown channel", fmt.Sprint(err), "channel_not_found")
}

func TestThreadNeedsNoMentionOnceTheBotHasSpoken(t *testing.T) {
	w, s := world(t)
	w.Start().Say(said{Group: true, Thread: true, Text: "too early"})
	w.Ask(said{Group: true, Thread: true, Mention: true, Text: "join us"}, "Lunch & plans")
	w.Settle()
	w.Stop()
	w.Start()
	s.event(0, fields{"channel": "C1", "thread_ts": root, "user": "U1", "text": "<@U2> an aside"})
	w.Ask(said{Group: true, Thread: true, Text: "and then"}, "and then")
	w.Equal("stored though not meant", stored(w, "too early")+stored(w, "an aside"), 0)
}

func TestHistoryFillsAnAbsence(t *testing.T) {
	w, s := world(t)
	w.Start().Ask(said{Group: true, Mention: true, Text: "before"}, "before")
	w.Settle()
	w.Stop()
	w.Say(said{Group: true, Mention: true, Text: "oldest"})
	w.Say(said{Group: true, Thread: true, Mention: true, Text: "under an old message"})
	for range 40 {
		w.Say(said{Group: true, Text: "chatter"})
	}
	s.with(func() { s.refuse["conversations.history"] = "ratelimited" })
	w.Start().Ask(said{Group: true, Mention: true, Text: "not held up"}, "not held up")
	w.Settle()
	w.Stop()
	s.with(func() { clear(s.refuse) })
	await(w.Start(), "oldest")
	w.Equal("its thread", await(w, "under an old message").At.Thread, root)
	w.Equal("times stored", fmt.Sprint(stored(w, "before"), stored(w, "not held up"), stored(w, "chatter")), "1 1 0")
}

func TestTokenStaysWithSlack(t *testing.T) {
	w, s := world(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host was called") }))
	defer other.Close()
	w.Start()
	s.event(0, fields{"channel": "DU1", "user": "U1", "subtype": "file_share", "files": []fields{{"name": "plan", "url_private": other.URL}}})
	await(w, "Slack does not hold")
	s.with(func() { s.refuse["download"] = "no scope" })
	w.Ask(said{File: []byte("words")}, "files:read")
}

func TestReadsWhatWasTyped(t *testing.T) {
	w, s := world(t)
	w.Start()
	s.event(0, fields{"channel": "DU1", "user": "U1", "subtype": "message_changed", "text": "an edit"})
	s.event(0, fields{"channel": "DU1", "user": "U1", "text": "ask <@U2> in <#C1|lunch> about <http://main.py|main.py>, &amp;lt;"})
	w.Await("the message", func() bool { return stored(w, `ask @Person B in #lunch about main.py, %lt;`) == 1 })
	w.Equal("edits stored", stored(w, "an edit"), 0)
}

func TestSettingsAreChecked(t *testing.T) {
	for want, c := range map[string]channel.Config{
		"token": {Token: appToken, AppToken: botToken}, "app_token": {Token: botToken, AppToken: botToken}, "allow": {Token: botToken, AppToken: appToken, Allow: []string{"@name"}},
	} {
		if _, key, err := Platform().Settle(c); key != want || err == nil {
			t.Errorf("%s: got %q, %v", want, key, err)
		}
	}
}
