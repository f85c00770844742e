package conversation

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"chela/internal/journal"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
	_ "chela/internal/seedtest"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

func TestACrashAtAnyEventLosesAndRepeatsNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		unknown := 0
		for stored := range int64(11) { // the turn has 11 events after its start
			w := newWorld(t, db, steps("look", "act", "look"))
			first := w.start()
			first.events.Store(2 + stored)
			seq := first.send(owner, "go")
			<-first.failed
			first.kill()

			second := w.start()
			w.must(second.sweep(t.Context()))
			w.expect(second.answer(seq), "saw look done")
			w.must(second.audit())
			if w.acts.Load() != 1 {
				t.Errorf("after a crash at event %d, the effect happened %d times", stored, w.acts.Load())
			}
			if second.until(func(e Event) bool { return e.Result != nil && e.Result.Name == "act" }).Result.Text == unknownOutcome {
				unknown++
			}
		}
		if unknown == 0 {
			t.Error("no crash fell between an effect and its result")
		}
	})
}

func TestATurnThatKeepsCrashingEndsVisibly(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), func(llmtest.Request) llmtest.Reply { return llmtest.Calling("hang", "{}") })
	p := w.start()
	seq := p.send(owner, "go")
	for range maxResumes + 1 {
		<-w.hanging
		p.kill()
		p = w.start()
		w.must(p.sweep(t.Context()))
	}
	w.expect(p.answer(seq), "gave up")
	w.must(p.audit())
}

func TestAShutdownLeavesTheTurnToTheNextProcess(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), steps("hang"))
	first := w.start()
	seq := first.send(owner, "go")
	<-w.hanging
	w.must(first.Close())
	second := w.start()
	w.must(second.sweep(t.Context()))
	w.expect(second.answer(seq), "Outcome unknown")
}

func TestTwoProcessesShareAConversation(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, steps("hang"))
		first, second := w.start(), w.start()
		seq := first.send(owner, "go")
		<-w.hanging
		w.must(second.sweep(t.Context()))
		second.send(owner, "/stop")
		w.expect(second.answer(seq), "Stopped.")
		w.must(second.audit())
		if n := len(w.model.Requests()); n != 1 {
			t.Fatalf("the model was asked %d times", n)
		}
	})
}

func TestAHolderFrozenPastItsLeaseIsFencedOff(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		asked, thaw := make(chan struct{}), make(chan struct{})
		script := steps("act")
		w := newWorld(t, db, func(r llmtest.Request) llmtest.Reply {
			select {
			case asked <- struct{}{}:
				<-thaw
			case <-thaw:
			}
			return script(r)
		})
		frozen, other := w.start(), w.start()
		seq := frozen.send(owner, "go")
		<-asked
		// Holding its lock keeps the first process from noticing anything.
		thread := frozen.acquire(frozen.id)
		thread.mu.Lock()
		_, err := db.Exec(`UPDATE conversations SET due = 1 WHERE id = $1`, frozen.id)
		w.must(errors.Join(err, other.sweep(t.Context())))
		close(thaw)
		w.expect(other.answer(seq), "saw act done")
		thread.mu.Unlock()
		frozen.Drain(t.Context())
		w.must(other.audit())
		if w.acts.Load() != 1 {
			t.Fatalf("the effect happened %d times", w.acts.Load())
		}
	})
}

func TestAMessageStoredBesideALostRunIsNotStranded(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		asked := make(chan struct{})
		var requests atomic.Int64
		w := newWorld(t, db, func(r llmtest.Request) llmtest.Reply {
			if requests.Add(1) == 1 {
				close(asked)
				<-r.Ctx.Done()
			}
			return llmtest.Reply{Text: "done"}
		})
		frozen, other := w.start(), w.start()
		seq := frozen.send(owner, "go")
		<-asked
		thread := frozen.acquire(frozen.id)
		held := &thread.running.held
		held.committing.Lock() // so that the run cannot leave
		defer held.committing.Unlock()
		thread.mu.Lock()
		_, err := db.Exec(`UPDATE conversations SET due = 1 WHERE id = $1`, frozen.id)
		w.must(errors.Join(err, other.sweep(t.Context())))
		other.answer(seq)
		thread.mu.Unlock()
		frozen.send(owner, "more")
		if open, err := journal.Unfinished(t.Context(), db); len(open) != 1 {
			t.Fatal("no sweep would find the message", err)
		}
	})
}

func TestAFullDiskRefusesMessagesAndOnlyDelaysTurns(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), steps("act"))
	p := w.start()
	p.events.Store(5) // up to the call's start
	seq := p.send(owner, "go")
	w.expect(p.until(func(e Event) bool { return e.Status != nil && e.Status.Stalled }).Status.Text, "disk is full")
	if _, err := p.Submit(t.Context(), p.id, Input{From: owner, Text: "more", Key: "k"}); !errors.Is(err, store.ErrFull) {
		t.Fatalf("got %v", err)
	}
	p.events.Store(1000)
	w.expect(p.answer(seq), "saw act done")
	// The refused message left no key behind, so its redelivery counts, once.
	for _, want := range []error{nil, journal.ErrDuplicate} {
		if _, err := p.Submit(t.Context(), p.id, Input{From: owner, Text: "more", Key: "k"}); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

// Whatever people send and whenever the process dies, every message ends once, every call has
// one result, and the strict model server accepts every request.
func TestAnyInterleavingSettles(t *testing.T) {
	db := storetest.SQLite(t)
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(t, db, steps(rapid.SliceOfN(rapid.SampledFrom([]string{"look", "act", "absent"}), 0, 3).Draw(rt, "calls")...))
		w.key.Owner = people.Room("test", w.key.Name)
		p := w.start()
		var pending []int64
		for i, action := range rapid.SliceOfN(rapid.SampledFrom([]string{"say", "say", "wait", "crash", "/stop", "/retry", "/new"}), 1, 10).Draw(rt, "actions") {
			from := rapid.SampledFrom([]people.Person{owner, guest}).Draw(rt, "from")
			switch action {
			case "say":
				pending = append(pending, p.send(from, fmt.Sprint("message ", i)))
			case "wait":
				p.ask(from, "and then?")
			case "crash":
				p.kill()
				p = w.start()
				w.must(p.sweep(t.Context()))
			default:
				pending = append(pending, p.send(from, action))
			}
		}
		for _, seq := range pending {
			p.answer(seq)
		}
		if err := p.audit(); err != nil {
			rt.Fatal(err)
		}
		p.kill()
	})
}
