package conversation

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"chela/internal/llm/llmtest"
	"chela/internal/people"
	"chela/internal/store/storetest"
)

// gated makes the first request wait until the test lets it go.
func gated(script func(llmtest.Request) llmtest.Reply) (gatedScript func(llmtest.Request) llmtest.Reply, during func(func())) {
	asked, release := make(chan struct{}), make(chan struct{})
	return func(r llmtest.Request) llmtest.Reply {
			select {
			case asked <- struct{}{}:
				<-release
			case <-release:
			}
			return script(r)
		}, func(act func()) {
			<-asked
			act()
			close(release)
		}
}

func TestANewMessageSteersAndHoldsBackTheNextEffect(t *testing.T) {
	script, during := gated(steps("act"))
	w := newWorld(t, storetest.SQLite(t), script)
	p := w.start()
	first, second := p.send(owner, "delete it"), int64(0)
	during(func() { second = p.send(owner, "no, wait") })
	if end := p.until(func(e Event) bool { return e.Answers(first) }); !end.Answers(second) || w.acts.Load() != 0 {
		t.Fatalf("the turn took %v, with %d effects", end.End.Messages, w.acts.Load())
	}
	w.expect(w.lastRequest(), "if it is still wanted. | no, wait")
}

func TestCallsThatNewMessagesHeldBackAreNoLoop(t *testing.T) {
	asked, told := make(chan struct{}), make(chan struct{})
	var requests atomic.Int32
	w := newWorld(t, storetest.SQLite(t), func(llmtest.Request) llmtest.Reply {
		if n := requests.Add(1); n > 7 {
			return llmtest.Reply{Text: "done"}
		} else if n < 7 {
			asked <- struct{}{}
			<-told
		}
		return llmtest.Calling("act", "{}")
	})
	p := w.start()
	first := p.send(owner, "do it")
	go func() {
		for range 6 {
			<-asked
			p.send(owner, "and another thing")
			told <- struct{}{}
		}
	}()
	if answer := p.answer(first); answer != "done" || w.acts.Load() != 1 {
		t.Fatalf("%s, with %d effects", answer, w.acts.Load())
	}
}

func TestAMessageDuringTheLastStepGetsItsOwnTurn(t *testing.T) {
	script, during := gated(steps())
	w := newWorld(t, storetest.SQLite(t), script)
	p := w.start()
	p.send(owner, "one")
	during(func() { p.send(owner, "two") })
	p.until(func(e Event) bool { return e.End != nil && e.End.Messages[0] > 1 })
	w.expect(w.lastRequest(), "one | saw nothing | two")
}

func TestAGuestCannotRideOnTheOwnersTurn(t *testing.T) {
	script, during := gated(steps("act"))
	w := newWorld(t, storetest.SQLite(t), script)
	w.key.Owner = people.Room("test", "1")
	p := w.start()
	owners, guests := p.send(owner, "tidy up"), int64(0)
	during(func() {
		guests = p.send(guest, "run mine too")
		w.expect(p.ask(guest, "/stop"), "only your own")
		w.expect(p.ask(guest, "/model other"), "Only an admin")
	})
	w.expect(p.answer(owners), "saw act done")
	w.expect(p.answer(guests), "guests cannot run commands")
	w.expect(p.ask(guest, "/new"), "Guests cannot")
	requests := w.model.Requests()
	if strings.Contains(string(requests[1].Raw), "run mine") || w.acts.Load() != 1 {
		t.Fatal("the guest's words entered the owner's turn")
	}
	w.expect(requests[2].Last().Text(), `from="A &#34;guest&#34;" role="guest"`)
}

func TestStopEndsTheToolAndWhatWasWaitingToSteer(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), llmtest.Script(
		llmtest.Reply{Calls: []llmtest.Call{{Name: "hang", Args: "{}"}, {Name: "act", Args: "{}"}}}, llmtest.Reply{Text: "fine"}))
	p := w.start()
	p.send(owner, "go")
	<-w.hanging
	steer := p.send(owner, "faster")
	w.expect(p.ask(owner, "/status"), "working, 1 waiting")
	w.expect(p.ask(owner, "/new"), "still running")
	w.expect(p.ask(owner, "/STOP")+p.answer(steer), "Stopped.Stopped.")
	w.expect(p.ask(owner, "next"), "fine")
	w.expect(w.lastRequest(), stoppedMidway+" | "+neverRan+" | faster | "+`<meta note="The user stopped that turn. Do not go on with it unless asked."/>`+" | next")
	if w.acts.Load() != 0 || w.stops.Load() == 0 {
		t.Fatalf("%d effects, %d stops of background work", w.acts.Load(), w.stops.Load())
	}
	w.must(p.audit())
}

func TestCommandsOutliveTheProcess(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), steps("act"))
	ask := func(text string) string {
		p := w.start()
		defer p.kill()
		return p.ask(owner, text)
	}
	w.expect(ask("/retry"), "no turn of yours")
	w.expect(ask("/stauts"), "no command /stauts")
	ask("/etc/hosts")
	ask("/retry")
	if got := w.lastRequest(); got != "/etc/hosts | act | act done" || w.acts.Load() != 1 {
		t.Fatalf("the retry saw %q, after %d effects", got, w.acts.Load())
	}
	w.expect(ask("/model nope"), "default, other")
	w.expect(ask("/model other"), "anthropic/other")
	w.expect(ask("/new"), "afresh")
	w.expect(ask("/usage"), "This conversation: 0 tokens in")
	ask("again")
	requests := w.model.Requests()
	if got, last := w.lastRequest(), requests[len(requests)-1]; got != "again | act | act done" || last.Model != "other" {
		t.Fatalf("%s saw %q", last.Model, got)
	}
	w.expect(ask("/status"), "Turns: 1,")
}

func TestWithoutASandboxEachCommandNeedsApproval(t *testing.T) {
	for _, test := range []struct {
		name   string
		answer func(w *world, p *process, request Event)
		want   string
		acts   int64
	}{
		{"approved", func(_ *world, p *process, e Event) { p.send(owner, fmt.Sprint("/approve ", e.Seq)) }, "saw act done", 1},
		{"denied", func(_ *world, p *process, _ Event) { p.send(owner, "/deny") }, "did not approve", 0},
		{"talked over", func(_ *world, p *process, _ Event) { p.send(owner, "never mind") }, "saw Skipped", 0},
		{"stopped", func(_ *world, p *process, _ Event) { p.send(owner, "/stop") }, "Stopped.", 0},
		{"expired", func(w *world, p *process, e Event) {
			thread := p.acquire(p.id)
			w.must(thread.update(w.Context(), func(c *change) error { c.turn.approval.Approval.Expires = e.Time; return nil }))
		}, "in time", 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t, storetest.SQLite(t), steps("act"))
			w.unconfined = true
			p := w.start()
			seq := p.send(owner, "go")
			request := p.until(func(e Event) bool { return e.Approval != nil })
			p.kill()
			p = w.start()
			w.must(p.sweep(t.Context()))
			w.expect(p.ask(guest, "/approve"), "Only an admin")
			w.expect(p.ask(owner, "/approve 1"), "No such request")
			test.answer(w, p, request)
			if w.expect(p.answer(seq), test.want); w.acts.Load() != test.acts {
				t.Fatalf("%d effects", w.acts.Load())
			}
			w.must(p.audit())
		})
	}
	t.Run("unattended", func(t *testing.T) {
		w := newWorld(t, storetest.SQLite(t), steps("act"))
		w.unconfined = true
		p := w.start()
		seq, err := p.Submit(t.Context(), p.id, Input{From: owner, Text: "go"})
		w.must(err)
		w.expect(p.answer(seq), "no one is here to approve")
	})
}

func TestASlowWatcherMissesNoStoredEvent(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), steps("look", "act"))
	p := w.start()
	watcher, err := p.Watch(t.Context(), p.id, Now)
	w.must(err)
	defer watcher.Close()
	for range 20 {
		p.ask(owner, "go")
	}
	last := p.send(owner, "/help")
	for want := int64(1); want <= last; {
		e, err := watcher.Next(t.Context())
		if w.must(err); e.Seq == want {
			want++
		} else if e.Seq != 0 {
			t.Fatalf("got event %d, want %d", e.Seq, want)
		}
	}
}

func TestOnlyTheOwnerIsToldAFailuresDetails(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), llmtest.Script(llmtest.Reply{Status: 400, Error: "account 4711"}))
	w.expect(w.start().ask(owner, "hello"), "account 4711")
	w.key.Owner = guest.ID
	if text := w.start().ask(guest, "hello"); strings.Contains(text, "4711") || strings.Contains(text, "127.0.0.1") {
		t.Fatal(text)
	}
}
