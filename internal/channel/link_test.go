package channel_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"chela/internal/agent"
	"chela/internal/channel"
	"chela/internal/channel/telegram"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
	"chela/internal/store"
)

func (w *world) linkLine() string {
	line := w.ask(message{From: owner, Text: "/link"}).Text
	w.expect(w.tg.Next(owner).Text, "Show it to no one")
	return line
}

func TestAConversationFromElsewhereGoesOnFromALinkedAccount(t *testing.T) {
	eachStore(t, func(w *world) {
		p := w.start()
		id, err := p.runner.Open(w.Context(), journal.Key{Agent: agent.Default, Owner: people.OwnerID, Name: "desk"})
		w.must(err)
		_, err = p.runner.Submit(w.Context(), id, conversation.Input{From: people.TheOwner(), Text: "plan the trip"})
		w.must(err)
		w.settle()

		code := w.linkLine()
		same(w, "codes that a token could read", w.count(`events WHERE data LIKE '%`+code[6:]+`%'`), 0)
		w.expect(w.ask(message{From: stranger, Text: strings.ToLower(code)}).Text, "is linked")
		w.expect(w.ask(message{From: stranger + 1, Text: code}).Text, "chela pair approve")

		w.expect(w.ask(message{From: stranger, Text: "/continue"}).Text, "/continue "+id[:5]+" plan the trip")
		w.expect(w.ask(message{From: stranger, Text: "/continue " + id[:5]}).Text, "Going on with plan the trip")
		w.settle()
		p.stop()
		w.start()
		same(w, "answer", w.ask(message{From: stranger, Text: "and then?"}).Text, "You said and then?")
		w.expect(string(w.lastRequest().Raw), "You said plan the trip")
		w.ask(message{From: stranger, Text: "/continue off"})
		w.ask(message{From: stranger, Text: "afresh"})
		same(w, "messages", len(w.lastRequest().Messages), 1)
	})
}

func TestACodeThatOthersCouldReadLinksNothing(t *testing.T) {
	w := lite(t)
	w.start()
	w.expect(w.ask(message{From: owner, Chat: group, Text: mention + " /link"}).Text, "in private")
	for i, m := range []message{{From: stranger, Chat: group, Text: mention + " "}, {From: owner, Chat: group, Text: mention + " "}, {From: ownersOther}} {
		line := w.linkLine()
		m.Text += line
		w.tg.Say(m)
		w.settle()
		w.expect(w.ask(message{From: stranger + int64(i), Text: line}).Text, "chela pair approve")
	}
}

func TestAnAccountThatWasUnlinkedGetsNothingMoreOfItsPersons(t *testing.T) {
	eachStore(t, func(w *world) {
		p := w.start()
		w.ask(message{From: stranger, Text: w.linkLine()})
		w.ask(message{From: stranger, Text: "remind me"})
		w.must(people.Unlink(w.db, people.Account{Platform: "telegram", ID: "2001"}))
		w.admit(p)
		w.ask(message{From: stranger, Text: "as someone else"})
		id := journal.Key{Agent: agent.Default, Owner: people.OwnerID, Name: "telegram:2001"}.ID()
		reminder := conversation.Notice{Text: "private", Job: "daily", To: conversation.Address{Channel: "telegram", Chat: "2001"}}
		w.must(p.runner.Post(w.Context(), id, reminder, func(*store.Tx, int64) error { return nil }))
		w.settle()
		same(w, "dead letters", p.state().GivenUp, 1)
	})
}

func TestNoOneGoesOnWithAnotherPersonsConversation(t *testing.T) {
	w := lite(t)
	p := w.start()
	w.ask(message{From: owner, Text: "private"})
	w.admit(p)
	id := journal.Key{Agent: agent.Default, Owner: people.OwnerID, Name: "telegram:1001"}.ID()
	w.expect(w.ask(message{From: stranger, Text: "/continue " + id}).Text, "no other conversation")

	w.replies["tell"] = llmtest.Calling("message", `{"to": "?"}`)
	w.expect(w.ask(message{From: stranger, Text: "tell"}).Text, "only the owner's")
}

func TestEachSenderCanHaveAConversationOfTheirOwn(t *testing.T) {
	w := lite(t)
	w.perSender = true
	w.admit(w.start())
	w.ask(message{From: owner, Chat: group, Text: mention + " one"})
	w.ask(message{From: stranger, Chat: group, Text: mention + " two"})
	same(w, "messages", len(w.lastRequest().Messages), 1)
	same(w, "the room's conversations", w.count(`conversations WHERE owner = 'room:telegram:-100500'`), 2)
}

// idle is a chat app that only hands over its inbox.
type idle struct {
	channel.Channel
	inbox chan channel.Inbox
}

func (c idle) Run(ctx context.Context, inbox channel.Inbox) {
	c.inbox <- inbox
	<-ctx.Done()
}

func TestAnAccountWithNoRealmCountsOnlyWhileItsAppHasOneBot(t *testing.T) {
	w := lite(t)
	hub, app := w.open().hub, idle{telegram.New(channel.Config{APIURL: w.tg.URL}), make(chan channel.Inbox, 1)}
	var second atomic.Bool
	hub.Configured = func() map[string]channel.Config {
		return map[string]channel.Config{"slack": {}, "other": {Platform: map[bool]string{true: "Slack", false: "discord"}[second.Load()]}}
	}
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		hub.Run(ctx, channel.Bot{Name: "slack", Config: channel.Config{Platform: "slack"}, Channel: app})
	})
	inbox := <-app.inbox
	add := func(name, platform string) {
		w.must(w.db.Write(func(tx *store.Tx) error {
			_, err := people.Add(tx, name, people.Member, people.Account{Platform: platform, ID: "U1"})
			return err
		}))
	}
	whose := func(realm string) string {
		p, err := inbox.Whose(ctx, channel.Sender{ID: "U1", Realm: realm})
		w.must(err)
		return p.Name
	}
	add("Bare", "slack")
	add("Exact", "slack/T2")
	same(w, "with one bot", whose("T1"), "Bare")
	same(w, "where the realm is named", whose("T2"), "Exact")
	second.Store(true)
	same(w, "with two bots", whose("T1"), "")
	same(w, "with two bots, where the realm is named", whose("T2"), "Exact")
}
