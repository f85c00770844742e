package matrix

import (
	"net/http"
	"strings"
	"testing"

	"chela/internal/channel/channeltest"
	api "chela/internal/client"
)

type said = channeltest.Said

func TestContract(t *testing.T) { channeltest.Run(t, Platform(), start, nil) }

func TestOddEventsStartNoTurn(t *testing.T) {
	w := channeltest.New(t, Platform(), start).Start()
	for _, c := range []any{
		"unheard", fields{"msgtype": 7, "body": []string{"unheard"}}, fields{"msgtype": "m.notice", "body": "unheard"},
		fields{"msgtype": "m.text", "body": "* unheard", "m.relates_to": fields{"rel_type": "m.replace", "event_id": "$1"}},
	} {
		w.StandIn.(*standIn).add(0, fields{"room_id": "!a:test", "type": "m.room.message", "sender": owner, "content": c})
	}
	w.Ask(said{Text: "hello"}, "hello")
	w.Equal("stored", w.Count(`events WHERE data LIKE '%unheard%'`), 0)
}

func TestReplyCallsTheBot(t *testing.T) {
	w := channeltest.New(t, Platform(), start).Start()
	answer := w.Ask(said{Group: true, Mention: true, Text: "first"}, "first")
	w.StandIn.(*standIn).add(0, fields{"room_id": "!group:test", "type": "m.room.message", "sender": owner,
		"content": fields{"msgtype": "m.text", "body": "> <@bot:test> stale\n\nwhy", "m.relates_to": fields{"m.in_reply_to": fields{"event_id": "$" + answer.ID}}}})
	text := w.Find(1, "the answer", func(p channeltest.Post) bool { return strings.Contains(p.Text, "why") }).Text
	w.Equal("it quotes the message itself", strings.Contains(text, "In reply to you") && !strings.Contains(text, "stale"), true)
}

func TestATokenThatIsRefusedLosesNothing(t *testing.T) {
	w := channeltest.New(t, Platform(), start)
	s := w.StandIn.(*standIn)
	w.Say(said{Text: "from before the first start"})
	w.Start().Ask(said{Text: "first"}, "first")
	w.Settle()
	w.Stop()
	s.mu.Lock()
	s.era = "restored"
	s.mu.Unlock()
	w.Say(said{Text: "meanwhile"})
	w.Start().Find(1, "the answer", func(p channeltest.Post) bool { return strings.Contains(p.Text, "meanwhile") })
	w.Equal("stored", w.Count(`events WHERE kind = 'message'`), 2)
}

func TestAnOwnerByLinkCanInviteToAGroup(t *testing.T) {
	w := channeltest.New(t, Platform(), start).Start()
	s := w.StandIn.(*standIn)
	code, err := api.Do[string](t.Context(), w.API, http.MethodPost, "/api/people/owner/link", nil)
	w.Must(err)
	w.Ask(said{From: channeltest.Stranger, Text: "!link " + code}, "linked")
	by := func(sender string) fields {
		return fields{"invite_state": fields{"events": []fields{{"type": "m.room.member", "sender": sender, "state_key": botID, "content": fields{"membership": "invite"}}}}}
	}
	s.mu.Lock()
	s.invited = fields{"!new:test": by(stranger), "!other:test": by("@c:test")}
	s.mu.Unlock()
	w.Ask(said{Text: "come"}, "come")
	joined := func(room string) bool { return len(s.find(func(e fields) bool { return e["room_id"] == room })) > 0 }
	w.Await("the bot to join", func() bool { return joined("!new:test") })
	w.Equal("it joined a stranger's group", joined("!other:test"), false)
}

func TestOnlyMediaIsDownloaded(t *testing.T) {
	for _, address := range []string{"https://example.org/a", "mxc://../sync", "mxc://test/..", "mxc://test/a/b", "mxc://test", ""} {
		if path := download(address); path != "" {
			t.Errorf("%s is fetched from %s", address, path)
		}
	}
}
