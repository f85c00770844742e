package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"chela/internal/store"
	"chela/internal/store/storetest"
)

func start(t *testing.T, config store.Config, name string) *Node {
	n := New(storetest.Open(t, t.TempDir(), config), name, name, "test")
	Answer(n, "shout", strings.ToUpper)
	if err := n.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

// hold has a node hold "work" for as long as it can, and gives each term.
func hold(t *testing.T, n *Node) (terms chan context.Context, release func()) {
	ctx, cancel := context.WithCancel(t.Context())
	terms, done := make(chan context.Context, 10), make(chan struct{})
	go func() {
		defer close(done)
		n.Hold(ctx, "work", func(term context.Context) { terms <- term; <-term.Done() })
	}()
	release = func() { cancel(); <-done }
	t.Cleanup(release)
	return terms, release
}

func TestWorkHasOneHolderWhoAnswersForIt(t *testing.T) {
	config := storetest.Postgres(t)
	a, b := start(t, config, "a"), start(t, config, "b")
	first, release := hold(t, a)
	term := <-first
	second, _ := hold(t, b)
	question, answer := strings.Repeat("é\x00a", 20000), ""
	for err := ErrUnheld; err != nil; time.Sleep(time.Millisecond) { // until both listen
		ctx, cancel := context.WithTimeout(t.Context(), beatTime)
		err = b.Ask(ctx, "work", "shout", question, &answer)
		cancel()
	}
	if answer != strings.ToUpper(question) || len(second) > 0 && term.Err() == nil {
		t.Fatalf("an answer of %d bytes, and %d other holders", len(answer), len(second))
	}
	release()
	<-second
}

func TestANodeThatWakesKnowsAtOnceThatItHoldsNothing(t *testing.T) {
	n := start(t, storetest.Postgres(t), "a")
	terms, _ := hold(t, n)
	term := <-terms
	n.mu.Lock()
	n.beat = n.beat.Add(-expiry)
	n.mu.Unlock()
	if term.Err() == nil || !errors.Is(context.Cause(term), errLapsed) {
		t.Fatal(context.Cause(term))
	}
	if <-terms; n.Lapsed() { // no other has taken it, so it is this node's again
		t.Fatal("it holds work while it is out of touch")
	}
}

func TestTheStoresClockReplacesOneThatIsWrong(t *testing.T) {
	n := start(t, storetest.Postgres(t), "a")
	n.db.SetClock(time.Now().Add(time.Hour))
	for time.Until(n.db.Now()).Abs() > time.Minute {
		if err := n.showLife(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}
