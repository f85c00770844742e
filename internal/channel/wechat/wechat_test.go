package wechat

import (
	"strings"
	"testing"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
	"chela/internal/llm/llmtest"
)

func TestContract(t *testing.T) {
	channeltest.Run(t, Platform(), start, map[string]string{
		"groups": "a bot cannot join one", "threads": "WeChat has none", "buttons": "a bot has none", "progress": "a bot cannot edit a message",
		"voice out":   "a bot has no voice notes, so speech goes as a file",
		"stickers in": "a bot is told of none", "stickers out": "a bot has none", "reactions in": "WeChat has none", "reactions out": "WeChat has none",
	})
}

func world(t *testing.T) (*channeltest.World, *platform) {
	w := channeltest.New(t, Platform(), start).Start()
	return w, w.StandIn.(*platform)
}

func find(w *channeltest.World, text string) channeltest.Post {
	return w.Find(0, text, func(p channeltest.Post) bool { return strings.Contains(p.Text, text) })
}

func TestARefusedPushIsHeldUntilThePersonWrites(t *testing.T) {
	w, p := world(t)
	hold := make(chan struct{})
	w.Script("remind", llmtest.Reply{Text: "The reminder", Hold: hold})
	w.Say(channeltest.Said{Text: "remind"})
	p.change(func() { clear(p.left) }) // a day has passed
	close(hold)
	w.Await("it to be held", func() bool { return w.State().GivenUp == 1 })
	w.Equal("it says why", strings.Contains(w.State().Undelivered[0].Problem, "24 hours"), true)
	w.Stop()
	w.Equal("posts", len(w.Start().Posts()), 0)
	w.Ask(channeltest.Said{Text: "hello"}, "hello")
	find(w, "The reminder")
	w.Settle()
	w.Equal("posts", len(w.Posts()), 2)
	p.change(func() { w.Equal("tries that were refused", p.refused, 1) })
}

func TestAnExpiredSignInIsExplained(t *testing.T) {
	w, p := world(t)
	p.change(func() { p.expired = true })
	w.Await("the advice", func() bool { return strings.Contains(w.State().LastError, "chela channel add wechat") })
	w.Equal("connected", w.State().Connected, false)
}

func TestSpeechAndQuotesAreReadAndTypingIsShown(t *testing.T) {
	w, p := world(t)
	at := p.write(channeltest.Said{N: 50}, fields{"type": 3, "voice_item": fields{"text": "明天下雨吗"}, "ref_msg": fields{"message_item": fields{"type": 1, "text_item": fields{"text": "earlier words"}}}})
	w.Equal("it is quoted", strings.Contains(find(w, "明天下雨吗").Text, "earlier words"), true)
	w.Must(Platform().New(p.Config(), channel.Notes{}).(channel.Typist).Typing(t.Context(), at))
	p.change(func() { w.Equal("signs of typing", p.typing, 1) })
}

func TestSigningIn(t *testing.T) {
	expired := fields{"status": "expired"}
	for _, c := range []struct {
		scans        []fields
		shown, asked int
		problem      string
	}{
		{[]fields{expired, {"status": "need_verifycode"}, {"status": "confirmed", "bot_token": token, "ilink_bot_id": botID}}, 2, 2, ""},
		{[]fields{expired, expired, expired}, 3, 0, "in time"},
		{[]fields{{"status": "confirmed", "bot_token": token, "baseurl": "https://weixin.qq.com.invalid"}}, 1, 0, "not WeChat's"},
	} {
		p, shown, asked := start(&channeltest.Board{T: t}).(*platform), 0, 0
		p.scans = c.scans
		got, err := signIn(t.Context(), channel.Config{APIURL: p.server.URL}, func(string) { shown++ }, func(string) (string, error) {
			asked++
			return []string{"41", " 42\r"}[asked-1], nil
		})
		if shown != c.shown || asked != c.asked || (err == nil) != (got.Token == token && got.AppID == botID) || (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%v: %d codes, %d questions, %v", c.scans, shown, asked, err)
		}
	}
}
