package discord

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/bwmarrin/discordgo"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
	"chela/internal/channel/markup"
	"chela/internal/llm/llmtest"
)

type said = channeltest.Said

func TestContract(t *testing.T) { channeltest.Run(t, Platform(), start, nil) }

func world(t *testing.T) (*channeltest.World, *standIn) {
	w := channeltest.New(t, Platform(), start)
	return w, w.StandIn.(*standIn)
}

func await(w *channeltest.World, text string) channeltest.Post {
	w.Helper()
	return w.Find(0, text, func(p channeltest.Post) bool { return strings.Contains(p.Text, text) })
}

func (s *standIn) count(n *int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *n
}

func (s *standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	r.URL.Scheme, r.URL.Host = "http", s.Listener.Addr().String()
	return s.Client().Transport.RoundTrip(r)
}

func TestStandInServesDiscordgo(t *testing.T) {
	w, s := world(t)
	client, err := discordgo.New("Bot " + token)
	w.Must(err)
	heard := make(chan *discordgo.MessageCreate, 2)
	client.Client, client.Identify.Intents = &http.Client{Transport: s}, discordgo.IntentDirectMessages
	client.AddHandler(func(_ *discordgo.Session, m *discordgo.MessageCreate) { heard <- m })
	w.Must(client.Open())
	defer client.Close()
	w.Say(said{Text: "hello"})
	m := <-heard
	_, err = client.ChannelMessageSendComplex(m.ChannelID, &discordgo.MessageSend{Content: m.Content, Flags: discordgo.MessageFlagsSuppressEmbeds,
		AllowedMentions: &discordgo.MessageAllowedMentions{Parse: []discordgo.AllowedMentionType{}},
		Components:      []discordgo.MessageComponent{discordgo.ActionsRow{Components: []discordgo.MessageComponent{discordgo.Button{Label: "Allow", CustomID: "yes"}}}}})
	w.Must(err)
	w.Equal("the button", await(w, "hello").Buttons[0], channel.Button{Label: "Allow", Command: "yes"})
	w.Equal("intents", discordgo.Intent(intents), discordgo.IntentGuilds|discordgo.IntentGuildMessages|discordgo.IntentGuildMessageReactions|
		discordgo.IntentDirectMessages|discordgo.IntentDirectMessageReactions|discordgo.IntentMessageContent)
}

func TestRestartResumes(t *testing.T) {
	w, s := world(t)
	w.Start().Stop()
	w.Say(said{Text: "in a chat that is not known"})
	await(w.Start(), "not known")
	w.Equal("sessions", s.count(&s.identifies), 1)
}

func TestHistoryFillsALostSession(t *testing.T) {
	w, s := world(t)
	w.Start().Ask(said{Group: true, Mention: true, Text: "before"}, "before")
	w.Settle()
	w.Stop()
	s.with(func() { s.session = "" })
	for range 120 {
		w.Say(said{Group: true, Text: "chatter"})
	}
	w.Say(said{Group: true, Mention: true, Text: "on the second page"})
	await(w.Start(), "on the second page")
	w.Equal("stored though not meant", w.Count(`events WHERE data LIKE '%chatter%'`), 0)
	w.Equal("conversations that are not a room's", w.Count(`conversations WHERE owner NOT LIKE 'room:%' AND name LIKE 'bot:%'`), 0)
}

func TestStalledConnectionIsReplaced(t *testing.T) {
	w, s := world(t)
	s.interval = 300
	w.Start()
	s.with(func() { s.deaf = s.conn })
	w.Ask(said{Text: "anyone there"}, "anyone there")
}

type reports struct {
	channel.Inbox
	first context.CancelCauseFunc
}

func (r reports) Report(err error) { r.first(err) }

func TestRefusalsAreExplainedAndWaitedOut(t *testing.T) {
	for want, spoil := range map[string]func(*standIn){
		"Message Content Intent": func(s *standIn) { s.closeWith = 4014 },
		"token is wrong":         func(s *standIn) { s.closeWith = 4004 },
		"sessions for a day":     func(s *standIn) { s.starts = 1 },
	} {
		t.Run(want, func(t *testing.T) {
			w, s := world(t)
			spoil(s)
			ctx, cancel := context.WithCancelCause(t.Context())
			newBot(s.Config(), channel.Notes{}).Run(ctx, reports{first: cancel})
			refusal, ok := context.Cause(ctx).(*channel.Refusal) //nolint:errorlint // it is not wrapped
			if !ok || !strings.Contains(refusal.Reason, want) || refusal.RetryAfter*1000 < 24*time.Hour {
				t.Errorf("got %#v", context.Cause(ctx))
			}
			w.Equal("sessions left", s.count(&s.starts) > 0, true)
		})
	}
}

func TestBucketsAreRespected(t *testing.T) {
	w, s := world(t)
	s.window = 100 * time.Millisecond
	b := newBot(s.Config(), channel.Notes{})
	for i := range 4 {
		_, err := b.Send(t.Context(), channel.Address{Chat: "11"}, channel.Outgoing{Text: markup.Literal("again"), Key: fmt.Sprintf("%d%031d", i/2, 0)})
		w.Must(err)
	}
	w.Equal("posts for two keys", len(w.Posts()), 2)
}

func TestPressIsAnswered(t *testing.T) {
	w, s := world(t)
	w.Script("act", llmtest.Calling("act", "{}"))
	request := w.Start().Ask(said{Text: "act"}, "make things")
	w.Ask(said{Press: request.Buttons[0].Command}, "Result: acted")
	w.Await("the interaction's answer", func() bool { return s.count(&s.answered) == 1 })
}

func TestRoleAndReplyCallTheBot(t *testing.T) {
	w, s := world(t)
	w.Start()
	for _, m := range []fields{
		{"content": "<@&97> another role", "mention_roles": []string{"97"}},
		{"content": "<@&98> by role", "mention_roles": []string{"98"}},
		{"content": "by reply", "type": 19, "referenced_message": fields{"author": me(), "content": "earlier"}},
	} {
		m["channel_id"], m["guild_id"], m["author"] = "70", "7", fields{"id": "1", "username": "user1"}
		s.event(0, "MESSAGE_CREATE", m)
	}
	await(w, "by reply")
	w.Equal("by role", w.Count(`events WHERE kind = 'message' AND data LIKE '%"by role%'`), 1)
	w.Equal("by another", w.Count(`events WHERE data LIKE '%another role%'`), 0)
}
