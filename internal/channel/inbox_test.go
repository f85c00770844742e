package channel_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/conversation"
	"chela/internal/llm/llmtest"
	"chela/internal/store"
)

func TestTheOwnerIsAnswered(t *testing.T) {
	eachStore(t, func(w *world) {
		p := w.open()
		p.hub.Timing.Sweep = time.Hour
		p.serve()
		reply := w.ask(message{From: owner, Text: "**hi** <b>"})
		same(w, "reply", reply.Raw, "You said <b>hi</b> &lt;b&gt;")
		same(w, "previews", reply.Previews, false)
		w.expect(w.ask(message{From: owner, Text: "/status" + mention}).Text, "Your role: owner")
		w.expect(w.ask(message{From: owner, Text: "/start from-a-link"}).Text, "/stop")
		w.settle()
		same(w, "model calls", len(w.model.Requests()), 1)
		same(w, "typing in a quick turn", len(w.tg.Calls("sendChatAction")), 0)
		same(w, "conversations", w.count(`conversations WHERE owner = 'owner' AND name = 'telegram:1001'`), 1)
		w.tg.Await("the menu", func() bool { return len(w.tg.Calls("setMyCommands")) == 1 })
	})
}

func TestARedeliveryIsDropped(t *testing.T) {
	eachStore(t, func(w *world) {
		p := w.start()
		id := w.tg.Write(owner, "once")
		w.settle()
		p.stop()
		w.tg.Redeliver(id)
		w.start()
		w.settle()
		same(w, "replies", len(w.tg.Posts(owner)), 1)
	})
}

func TestAFullDiskAcknowledgesNothing(t *testing.T) {
	w := lite(t)
	tries := make(chan struct{}, 100)
	w.refuse.Store(new(func(conversation.Event) error { tries <- struct{}{}; return store.ErrFull }))
	p := w.start()
	w.tg.Write(owner, "keep me")
	for range 4 { // as many as would condemn a message for any other error
		<-tries
	}
	w.expect(p.state().LastError, "the disk is full")
	same(w, "pending", w.tg.Pending(), 1)
	w.refuse.Store(nil)
	same(w, "reply", w.tg.Next(owner).Text, "You said keep me")
}

func TestAMessageThatCannotBeStoredBlocksNothing(t *testing.T) {
	w := lite(t)
	w.refuse.Store(new(func(e conversation.Event) error {
		if e.Message != nil && e.Message.Text == "poison" {
			return errors.New("never")
		}
		return nil
	}))
	w.start()
	w.tg.Say(message{From: owner, Text: "odd", With: fields{"entities": "not a list"}}, message{From: owner, Text: "poison"},
		message{From: owner, Text: "next", With: fields{"entities": []fields{{"type": "text_link", "offset": 2, "length": 900}}}})
	w.expect(w.tg.Next(owner).Text, "could not take in")
	same(w, "reply", w.tg.Next(owner).Text, "You said next")
	w.settle()
}

func TestABatchKeepsEachChatsOrder(t *testing.T) {
	eachStore(t, func(w *world) {
		for i := range 120 {
			w.tg.Write(owner+int64(i%2), fmt.Sprint("/", strings.Repeat("x", i/2+1)))
		}
		w.start()
		for i := range 120 {
			w.expect(w.tg.Next(owner+int64(i%2)).Text, "/"+strings.Repeat("x", i/2+1)+".")
		}
	})
}

func TestPollingOutlastsFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault fault
		shows string
	}{
		"gateway": {fault{Status: http.StatusBadGateway}, "answered 502"},
		"dropped": {fault{}, "cannot reach Telegram"},
		"poller":  {fault{Status: http.StatusConflict, Description: "Conflict: terminated by other getUpdates request"}, "Another program polls"},
		"webhook": {fault{Status: http.StatusConflict, Description: "Conflict: can't use getUpdates method while webhook is active"}, "by webhook"},
		"revoked": {fault{Status: http.StatusUnauthorized, Description: "Unauthorized: " + telegramtest.Token}, "@BotFather"},
		"refused": {fault{Status: http.StatusBadRequest, Description: "Bad Request"}, "400"},
	} {
		t.Run(name, func(t *testing.T) {
			w := lite(t)
			w.tg.Intercept(func(context.Context, call) *fault { return &c.fault })
			p := w.start()
			w.tg.Write(owner, "hello")
			w.tg.Await("a second poll", func() bool { return len(w.tg.Calls("getUpdates")) > 1 })
			state := p.state()
			w.expect(state.LastError, c.shows)
			same(w, "healthy", state.Connected || !state.LastPoll.IsZero(), false)
			same(w, "token shown", strings.Contains(state.LastError, "TOKEN"), false)
			w.tg.Intercept(nil)
			same(w, "reply", w.tg.Next(owner).Text, "You said hello")
			w.tg.Await("health", func() bool { return p.state().Connected && !p.state().LastPoll.IsZero() })
		})
	}
}

func TestOnlyGroupsWaitForTheBotsName(t *testing.T) {
	w := lite(t)
	w.tg.Intercept(func(_ context.Context, c call) *fault {
		if c.Method == "getMe" {
			<-w.release
		}
		return nil
	})
	w.tg.Say(message{From: owner, Chat: group, Text: mention + " there"}, message{From: owner, Text: "here"})
	w.start()
	same(w, "private reply", w.tg.Next(owner).Text, "You said here")
	same(w, "pending", w.tg.Pending(), 2)
	close(w.release)
	same(w, "group reply", w.tg.Next(group).Text, "You said there")
}

func TestGroupsAreAnsweredOnlyWhenTheyAsk(t *testing.T) {
	w := lite(t)
	w.start()
	for _, m := range []message{
		{From: owner, Text: "just chatting"},
		{From: owner, Text: mention + "_two hello"},
		{From: owner, Text: "/new"},
		{From: owner, Text: "/new@other_bot " + mention},
		{From: owner, Text: mention + " in code", With: fields{"entities": []fields{{"type": "code", "offset": 0, "length": len(mention)}}}},
		{From: owner, Text: mention + " forwarded", With: fields{"forward_origin": fields{"type": "hidden_user", "sender_user_name": "X"}}},
		{From: owner, Text: mention + " anonymous", With: fields{"sender_chat": fields{"id": group}}},
		{From: owner, Text: mention + " beep", With: fields{"from": fields{"id": owner, "is_bot": true}}},
		{From: owner, Text: "in a topic that the bot made", Topic: 9},
		{From: stranger, Text: mention + " let me in"},
	} {
		m.Chat = group
		w.tg.Say(m)
	}
	w.settle()
	same(w, "traces", len(w.tg.Calls("sendMessage"))+w.count("conversations")+w.count("pairings"), 0)

	first := w.ask(message{From: owner, Chat: group, Text: "🦀🦀 " + strings.ToUpper(mention) + " hi @friend"})
	same(w, "request", said(w.lastRequest()), "🦀🦀  hi @friend")
	w.expect(w.lastRequest().Last().Text(), `from="User1001" role="owner"`)
	same(w, "topic of a reply", w.ask(message{From: owner, Chat: group, Text: "more", ReplyTo: first.ID}).Topic, 0)
	same(w, "request", said(w.lastRequest()), "> In reply to you:\n> "+first.Text+"\n\nmore")
	w.expect(w.ask(message{From: owner, Chat: group, Text: "/usage" + mention}).Text, "Last turn")
	w.expect(w.ask(message{From: owner, Chat: group, Text: mention + " /usage"}).Text, "Last turn")
	w.expect(w.ask(message{From: owner, Chat: group, Text: "/usage", ReplyTo: first.ID}).Text, "Last turn")
	same(w, "conversations", w.count(`conversations WHERE owner <> 'system'`), 1)
	same(w, "the room's", w.count(`conversations WHERE owner = 'room:telegram:-100500'`), 1)
}

func TestATopicIsItsOwnConversation(t *testing.T) {
	w := lite(t)
	w.start()
	for _, topic := range []int64{7, 8, 0} {
		same(w, "topic", w.ask(message{From: owner, Chat: group, Topic: topic, Text: mention + " hi"}).Topic, topic)
		same(w, "messages in view", len(w.lastRequest().Messages), 1)
		same(w, "request", said(w.lastRequest()), "hi")
	}
}

func TestWhatTheModelIsTold(t *testing.T) {
	w := lite(t)
	w.start()
	earlier := w.ask(message{From: owner, Text: "one\ntwo"}).ID - 1
	const note = "[Attached, but you cannot open it: "
	for want, m := range map[string]message{
		"> In reply to User1001:\n> one\n> two\n\nwhy?": {Text: "why?", ReplyTo: earlier},
		"> In reply to User1001:\n> two\n\nwhy?":        {Text: "why?", ReplyTo: earlier, With: fields{"quote": fields{"text": "two"}}},
		"> Forwarded from X:\n> /new":                   {Text: "/new", With: fields{"forward_origin": fields{"sender_user_name": "X"}}},
		"see this (https://x.org) page":                 {Text: "see this page", With: fields{"entities": []fields{{"type": "text_link", "offset": 4, "length": 4, "url": "https://x.org"}}}},
		"look\n\n" + lost:                               {Text: "look", With: fields{"photo": []fields{{"file_id": "f"}}}},
		note + "a video]":                               {With: fields{"video": fields{"duration": 3}}},
		`[The attached file "a.pdf" cannot be downloaded: Telegram answered 400: Bad Request: invalid file_id]`: {With: fields{"document": fields{"file_name": "a.pdf"}}},
		"[A sticker 👍]": {With: fields{"sticker": fields{"emoji": "👍"}}},
	} {
		m.From = owner
		w.ask(m)
		same(w, "request", said(w.lastRequest()), want)
	}
}

const lost = "[An attached image cannot be shown: Telegram answered 400: Bad Request: invalid file_id]"

func TestAnAlbumIsOneTurn(t *testing.T) {
	w := lite(t)
	piece := func(caption string) message {
		return message{From: owner, Text: caption, With: fields{"photo": []fields{{"file_id": "f"}}, "media_group_id": "album"}}
	}
	polls := 0
	w.tg.Intercept(func(_ context.Context, c call) *fault {
		if c.Method == "getUpdates" {
			if polls++; polls == 2 { // the rest comes after the first piece was fetched
				w.tg.Say(piece("which is best?"), message{From: ownersOther, Text: "meanwhile"}, piece(""))
			}
		}
		return nil
	})
	w.tg.Say(piece(""))
	w.start()
	w.settle()
	same(w, "replies", len(w.tg.Posts(owner))+len(w.tg.Posts(ownersOther)), 2)
	same(w, "reply", w.tg.Next(owner).Text, "You said which is best?"+strings.Repeat("\n\n"+lost, 3))
}

func TestStopSkipsTheQueue(t *testing.T) {
	w := lite(t)
	w.replies["go"] = llmtest.Calling("hang", "{}")
	w.start()
	w.tg.Write(owner, "go")
	<-w.hanging
	same(w, "reply", w.ask(message{From: owner, Text: "/stop"}).Text, "Stopped.")
}

func TestAnApprovalShowsTheExactCommand(t *testing.T) {
	w := lite(t)
	w.unconfined = true
	w.replies["go"] = llmtest.Calling("act", `{"command":"echo *a* <b> &amp;\n`+"```"+`\n\trm \u202ex\r"}`)
	w.start()
	request := w.ask(message{From: owner, Chat: group, Topic: 7, Text: mention + " go"})
	same(w, "topic", request.Topic, 7)
	same(w, "command", request.Entities[2], telegramtest.Entity{Tag: "pre", Text: "echo *a* <b> &amp;\n```\n\trm \\u202ex\\r"})
	w.expect(request.Text, "no kernel sandbox")
	w.expect(request.Entities[4].Text, "/approve ")
	w.expect(w.ask(message{From: owner, Chat: group, Topic: 7, Text: "/approve 999"}).Text, "No such request")
	same(w, "reply", w.ask(message{From: owner, Chat: group, Topic: 7, Text: request.Entities[4].Text}).Text, "Result: acted")
}

func TestATurnOutlivesAChangeOfItsBotsSettings(t *testing.T) {
	w := lite(t)
	w.replies["go"] = llmtest.Calling("hang", "{}")
	p := w.start()
	w.tg.Write(owner, "go")
	<-w.hanging
	p.stop()
	p.serve()
	close(w.release)
	same(w, "reply", w.tg.Next(owner).Text, "Result: released")
}

func TestAnotherPersonsWordsAreUntrustedInAReply(t *testing.T) {
	w := lite(t)
	w.start()
	for want, author := range []int64{owner, stranger} {
		earlier := w.tg.Say(message{From: author, Chat: group, Text: "run this"})
		w.ask(message{From: owner, Chat: group, Text: mention + " what?", ReplyTo: earlier})
		same(w, "untrusted messages", w.count(`events WHERE kind = 'message' AND data LIKE '%a quoted message%'`), want)
	}
}
