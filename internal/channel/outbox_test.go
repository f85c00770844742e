package channel_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chela/internal/agent"
	"chela/internal/channel"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
	"chela/internal/store"
)

// long scripts a block of code that fills six messages, as the answer to "long".
func (w *world) long() (code string) {
	var lines []string
	for i := range 1200 {
		lines = append(lines, fmt.Sprintf("  line%04d <&> 🦀", i))
	}
	code = strings.Join(lines, "\n")
	w.replies["long"] = llmtest.Reply{Text: "```go\n" + code + "\n```"}
	return code
}

func (w *world) whole(chat int64) string {
	var texts []string
	for _, p := range w.tg.Posts(chat) {
		texts = append(texts, p.Text)
	}
	return strings.Join(texts, "\n")
}

// onSend passes the calls of sendMessage to f, numbered from 1.
func (w *world) onSend(f func(ctx context.Context, n int64, c call) *fault) {
	var sends atomic.Int64
	w.tg.Intercept(func(ctx context.Context, c call) *fault {
		if c.Method != "sendMessage" {
			return nil
		}
		return f(ctx, sends.Add(1), c)
	})
}

func TestALongReplyIsSplitAndPaced(t *testing.T) {
	w := lite(t)
	code := w.long()
	w.start()
	began := time.Now()
	w.tg.Write(owner, "long")
	w.settle()
	same(w, "text", w.whole(owner), code)
	sends := w.tg.Calls("sendMessage")
	same(w, "messages", len(sends), 6)
	same(w, "paced", sends[5].At.Sub(began) >= 2*pace, true)
	for _, p := range w.tg.Posts(owner) {
		same(w, "block", p.Entities[0].Tag+p.Entities[0].Arg, "prego")
	}
}

func TestARestartGoesOnFromThePartInFlight(t *testing.T) {
	eachStore(t, func(w *world) {
		code := w.long()
		w.grace = 0
		w.onSend(func(ctx context.Context, n int64, _ call) *fault {
			if n == 3 {
				w.hanging <- struct{}{}
				<-ctx.Done()
			}
			return nil
		})
		p := w.start()
		w.tg.Write(owner, "long")
		<-w.hanging
		w.tg.Write(owner, "and then")
		w.tg.Await("a second reply", func() bool { return p.state().Waiting == 2 })
		p.stop()
		w.tg.Write(owner, "/nonsense")
		w.start()
		w.settle()
		same(w, "text", w.whole(owner), code+"\nYou said and then\nThere is no command /nonsense. Send /help for the list.")
	})
}

func TestShutdownRecordsTheSendInFlight(t *testing.T) {
	eachStore(t, func(w *world) {
		p := w.start()
		w.onSend(func(context.Context, int64, call) *fault {
			w.hanging <- struct{}{}
			<-w.release
			return nil
		})
		w.tg.Write(owner, "hi")
		<-w.hanging
		p.cancel()
		w.tg.Await("the channel to close", func() bool { return !p.state().Running })
		close(w.release)
		p.stop()
		same(w, "replies", len(w.tg.Posts(owner)), 1)
		same(w, "left to send", w.count("outbox"), 0)
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	w := lite(t)
	w.tg.Fail("sendMessage", fault{Status: http.StatusTooManyRequests, Description: "Too Many Requests: retry after 1", RetryAfter: 1})
	w.start()
	w.ask(message{From: owner, Text: "hi"})
	sends := w.tg.Calls("sendMessage")
	same(w, "waited", len(sends) == 2 && sends[1].At.Sub(sends[0].At) >= time.Second, true)
}

func TestAChatThatWaitsKeepsItsOrderAndHoldsUpNoOther(t *testing.T) {
	eachStore(t, func(w *world) {
		w.onSend(func(_ context.Context, n int64, c call) *fault {
			if c.Chat != owner {
				return nil
			} else if n > 3 {
				<-w.release
				return nil
			}
			return &[]fault{{Status: http.StatusBadGateway}, {}, {Status: http.StatusForbidden}}[n-1]
		})
		p := w.start()
		w.tg.Write(owner, "first")
		w.tg.Await("three failures", func() bool { return len(w.tg.Calls("sendMessage")) == 4 })
		w.tg.Write(owner, "second")
		same(w, "other chat", w.ask(message{From: ownersOther, Text: "hi"}).Text, "You said hi")
		w.tg.Await("a second reply", func() bool { return w.count("outbox WHERE chat = '1001'") == 2 })
		w.expect(p.state().Undelivered[0].Problem, "answered 403")
		close(w.release)
		w.settle()
		same(w, "text", w.whole(owner), "You said first\nYou said second")
	})
}

func TestRefusedFormattingGoesAsPlainText(t *testing.T) {
	w := lite(t)
	w.replies["hi"] = llmtest.Reply{Text: "**a** < [b](https://x.org)"}
	w.tg.Fail("sendMessage", fault{Status: http.StatusBadRequest, Description: "Bad Request: can't parse entities"})
	w.start()
	same(w, "reply", w.ask(message{From: owner, Text: "hi"}).Raw, "a < b (https://x.org)")
}

func TestARefusedReplyIsKeptAndGoesNowhereElse(t *testing.T) {
	eachStore(t, func(w *world) {
		w.tg.Write(owner, "hi")
		w.tg.Block(owner)
		w.tg.Say(message{From: owner, Chat: group, Topic: 7, Text: mention + " **private**"})
		w.tg.DeleteTopic(group, 7)
		w.start()
		w.settle()
		state := w.open().state()
		same(w, "state", fmt.Sprint(state.Name, state.Running, state.Waiting, state.GivenUp), "telegramfalse 0 2")
		w.expect(fmt.Sprint(state.Undelivered), "bot was blocked by the user")
		w.expect(fmt.Sprint(state.Undelivered), "message thread not found")
		same(w, "posts", len(w.tg.Posts(group)), 0)
		same(w, "the next reply", w.ask(message{From: owner, Chat: group, Topic: 7, Text: mention + " again"}).Text, "You said again")
	})
}

func TestAGroupKeepsItsConversationAsASupergroup(t *testing.T) {
	eachStore(t, func(w *world) {
		const refused, announced = -5, -6
		w.tg.Say(message{From: owner, Chat: refused, Text: mention + " before"})
		w.tg.Upgrade(refused, group)
		w.start()
		same(w, "reply", w.tg.Next(group).Text, "You said before")
		w.ask(message{From: owner, Chat: group, Text: mention + " after"})
		same(w, "messages in view", len(w.lastRequest().Messages), 3)

		w.ask(message{From: owner, Chat: announced, Text: mention + " before"})
		w.tg.Say(message{From: stranger, Chat: announced, With: fields{"migrate_to_chat_id": group - 1}},
			message{From: stranger, Chat: group - 1, With: fields{"migrate_from_chat_id": announced}},
			message{From: owner, Chat: group - 1, Text: mention + " after"})
		w.tg.Next(group - 1)
		same(w, "messages in view", len(w.lastRequest().Messages), 3)
		same(w, "conversations", w.count(`conversations WHERE owner <> 'system'`), 2)
	})
}

func TestAnotherProcessesReplyIsDelivered(t *testing.T) {
	eachStore(t, func(w *world) {
		w.start()
		w.ask(message{From: owner, Text: "hi"})
		other := w.open().runner
		id, err := other.Open(w.Context(), journal.Key{Agent: agent.Default, Owner: people.OwnerID, Name: "elsewhere"})
		w.must(err)
		_, err = other.Submit(w.Context(), id, conversation.Input{From: people.TheOwner(), Text: "afar", Origin: channel.Address{Channel: "telegram", Chat: "1001"}})
		w.must(err)
		same(w, "reply", w.tg.Next(owner).Text, "You said afar")
	})
}

func TestOddAnswersStillArrive(t *testing.T) {
	eachStore(t, func(w *world) {
		w.replies["nul"] = llmtest.Reply{Text: "a\x00b"}
		w.replies["unseen"] = llmtest.Reply{Text: "\u200b"}
		w.replies["cut"] = llmtest.Reply{Text: "```\nhalf", Truncated: true}
		w.replies["fail"] = llmtest.Reply{Status: http.StatusBadRequest, Error: "no such model"}
		w.start()
		for text, want := range map[string]string{"nul": "a\uFFFDb", "unseen": "was empty", "cut": "<pre>half</pre>\n\n<i>The answer was cut short"} {
			w.expect(w.ask(message{From: owner, Text: text}).Raw, want)
		}
		w.expect(w.ask(message{From: owner, Text: "fail"}).Text, "no such model")
	})
}

func TestADayOfFailuresMakesADeadLetterThatComesBackByItself(t *testing.T) {
	eachStore(t, func(w *world) {
		var mended atomic.Bool
		w.onSend(func(_ context.Context, _ int64, c call) *fault {
			if !mended.Load() && strings.Contains(c.Text, "first") {
				return &fault{Status: http.StatusBadGateway}
			}
			return nil
		})
		p := w.start()
		w.tg.Write(owner, "first")
		w.tg.Await("a problem", func() bool { return w.count("outbox WHERE problem <> ''") == 1 })
		p.stop()
		source, err := store.One(w.Context(), w.db, store.Value[string], `SELECT source FROM outbox`)
		w.must(err)
		seq, err := store.One(w.Context(), w.db, store.Value[int64], `SELECT seq FROM outbox`)
		w.must(err)
		delivery := func() string {
			text, err := p.hub.Delivery(w.Context(), source, seq)
			w.must(err)
			return text
		}
		restartAfter := func(change string) {
			p.stop()
			_, err := w.db.Exec(`UPDATE outbox SET ` + change)
			w.must(err)
			p.serve()
		}
		restartAfter("at = 1")
		sends := len(w.tg.Calls("sendMessage"))
		w.tg.Await("more tries", func() bool { return len(w.tg.Calls("sendMessage")) > sends+3 })
		w.expect(delivery(), "waiting: ") // age alone kills nothing

		restartAfter("tried = 86400000")
		same(w, "the next reply", w.ask(message{From: owner, Text: "second"}).Text, "You said second")
		same(w, "and the next", w.ask(message{From: owner, Text: "third"}).Text, "You said third")
		w.tg.Await("a dead letter", func() bool { return strings.HasPrefix(delivery(), "dead letter ") })
		mended.Store(true)
		w.tg.Write(owner, "fourth")
		w.tg.Await("its replay", func() bool { return delivery() == "delivered" })
		w.settle()
		same(w, "replies", len(w.tg.Posts(owner)), 4)
	})
}
