package channel_test

import (
	"regexp"
	"strings"
	"testing"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
)

func TestAConversationFromElsewhereGoesOnFromALinkedAccount(t *testing.T) {
	eachStore(t, func(w *world) {
		p := w.start()
		id, err := p.runner.Open(w.Context(), journal.Key{Agent: agent.Default, Owner: people.OwnerID, Name: "desk"})
		w.must(err)
		_, err = p.runner.Submit(w.Context(), id, conversation.Input{From: people.TheOwner(), Text: "plan the trip"})
		w.must(err)
		w.settle()

		w.expect(w.ask(message{From: owner, Chat: group, Text: mention + " /link"}).Text, "in private")
		code := regexp.MustCompile(`!link \w+`).FindString(w.ask(message{From: owner, Text: "/link"}).Text)
		w.expect(w.ask(message{From: ownersOther, Text: code}).Text, "someone's already")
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

func TestNoOneGoesOnWithAnotherPersonsConversation(t *testing.T) {
	w := lite(t)
	p := w.start()
	w.ask(message{From: owner, Text: "private"})
	w.admit(p, stranger)
	id := journal.Key{Agent: agent.Default, Owner: people.OwnerID, Name: "telegram:1001"}.ID()
	w.expect(w.ask(message{From: stranger, Text: "/continue " + id}).Text, "no other conversation")

	w.replies["tell"] = llmtest.Calling("message", `{"to": "?"}`)
	w.expect(w.ask(message{From: stranger, Text: "tell"}).Text, "only the owner's")
}

func TestEachSenderCanHaveAConversationOfTheirOwn(t *testing.T) {
	w := lite(t)
	w.perSender = true
	w.admit(w.start(), stranger)
	w.ask(message{From: owner, Chat: group, Text: mention + " one"})
	w.ask(message{From: stranger, Chat: group, Text: mention + " two"})
	same(w, "messages", len(w.lastRequest().Messages), 1)
	same(w, "the room's conversations", w.count(`conversations WHERE owner = 'room:telegram:-100500'`), 2)
}
