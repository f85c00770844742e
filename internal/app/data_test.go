package app

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
	"chela/internal/privacy"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

// aging is a home in which two processes are at work.
type aging struct {
	*testing.T
	a, other *App
	model    *llmtest.Server
	settings string
}

func newAging(t *testing.T, c store.Config) aging {
	w := aging{T: t, model: llmtest.OpenAI(t, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "Noted."} })}
	home := t.TempDir()
	w.settings = fmt.Sprintf("[store]\nurl = %q\n[models.default]\nprovider = \"openai-compatible\"\nbase_url = %q\nmodel = %q\napi_key = %q\n", c.URL, w.model.URL, llmtest.Model, llmtest.Key)
	w.must(os.WriteFile(filepath.Join(home, "chela.toml"), []byte(w.settings), 0o600))
	for _, a := range []**App{&w.a, &w.other} {
		var err error
		*a, err = Open(t.Context(), home, io.Discard)
		w.must(err)
		t.Cleanup(func() { (*a).Close() })
	}
	return w
}

func (w aging) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// say returns the conversation, and the request that the model got.
func (w aging) say(a *App, name string, in conversation.Input) (journal.Conversation, string) {
	w.Helper()
	id, err := a.runner.Open(w.Context(), journal.Key{Agent: "main", Owner: people.OwnerID, Name: name})
	w.must(err)
	in.From = people.TheOwner()
	_, err = a.runner.Submit(w.Context(), id, in)
	for w.must(err); w.get(id).Busy; {
		time.Sleep(time.Millisecond)
	}
	w.must(a.facts.Flush(w.Context()))
	requests := w.model.Requests()
	return w.get(id), string(requests[len(requests)-1].Raw)
}

func (w aging) get(id string) journal.Conversation {
	c, err := journal.Get(w.Context(), w.a.db, id)
	w.must(err)
	w.must(journal.Verify(w.Context(), w.a.db, c))
	return c
}

func (w aging) holds(text string) bool {
	var dump strings.Builder
	w.must(w.a.db.Dump(w.Context(), &dump))
	return strings.Contains(dump.String(), text)
}

func TestAConversationGoesOnAfterItsOldTurnsAreErased(t *testing.T) {
	for name, engine := range map[string]func(testing.TB) store.Config{"sqlite": func(testing.TB) store.Config { return store.Config{} }, "postgres": storetest.Postgres} {
		t.Run(name, func(t *testing.T) {
			w := newAging(t, engine(t))
			whole, _ := w.say(w.a, "whole", conversation.Input{Text: "an ancient mariner"})
			w.say(w.other, "part", conversation.Input{Text: "an ancient ruin", Mode: "read-only", Errand: conversation.Errand{Untrusted: "a page"}})
			time.Sleep(2 * time.Millisecond)
			cutoff := time.Now()
			part, _ := w.say(w.other, "part", conversation.Input{Text: "a recent letter"})
			k := &privacy.Keeper{Runner: w.a.runner, Facts: w.a.facts}
			for range 2 {
				w.must(k.Expire(t.Context(), cutoff))
			}
			listed, err := journal.Recent(t.Context(), w.a.db, people.OwnerID, 10, 0)
			if w.must(err); w.holds("ancient") || len(listed) != 2 || listed[0].Title != "a recent letter" || listed[1].Title != "(erased)" ||
				!listed[1].Updated.Equal(whole.Updated) || listed[0].Head != part.Head+1 {
				t.Fatalf("the old words are there: %t; %+v", w.holds("ancient"), listed)
			}
			w.must(k.Expire(t.Context(), time.Now().Add(-time.Hour)))
			_, err = w.other.runner.Settings(t.Context(), part.ID) // which catches up with what the other process did
			w.must(err)
			if _, request := w.say(w.other, "part", conversation.Input{Text: "go on"}); strings.Contains(request, "ancient") || !strings.Contains(request, "a recent letter") {
				t.Fatal(request)
			}
			events, err := w.a.runner.Events(t.Context(), part.ID, 0, 100)
			settings, unread := w.a.runner.Settings(t.Context(), part.ID)
			if err != nil || unread != nil || settings.Mode != "read-only" || events[len(events)-1].End.Exposed != "a page" {
				t.Fatalf("it lost its limits: %v %v %+v %+v", err, unread, settings, events[len(events)-1].End)
			}
			if c, request := w.say(w.a, "whole", conversation.Input{Text: "afresh"}); strings.Contains(request, "ancient") || !strings.Contains(request, "afresh") || c.Title != "afresh" {
				t.Fatal(c.Title, request)
			}
		})
	}
}

func TestADaemonFollowsRetentionAndFinishesErasures(t *testing.T) {
	w := newAging(t, store.Config{})
	plant := func(owner, text string) {
		c, err := journal.Ensure(t.Context(), w.a.db, journal.Key{Agent: "main", Owner: owner, Name: "old"})
		w.must(err)
		w.must(w.a.db.Write(func(tx *store.Tx) error {
			_, err := journal.Append(tx, c, c, []journal.Record{{Seq: 1, Time: time.Now().AddDate(0, 0, -3), Kind: "notice", Data: []byte(`{"notice":{"text":"` + text + `"}}`)}})
			return err
		}))
	}
	plant(people.OwnerID, "ancient")
	plant("someone", "half-erased")
	_, err := w.a.db.Exec(`INSERT INTO erasures VALUES ('someone')`)
	w.must(err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	await := func(text string) {
		for ; w.holds(text); time.Sleep(time.Millisecond) {
			w.must(ctx.Err())
		}
	}
	w.a.runner.Recovering(ctx)
	await("half-erased")
	if await("erasures"); !w.holds("ancient") {
		t.Fatal("retention is on by default")
	}
	w.must(os.WriteFile(filepath.Join(w.a.live.home, "chela.toml"), []byte(w.settings+"[retention]\ndays = 2\n"), 0o600))
	w.a.live.reload()
	await("ancient")
}
