package facts

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/store/storetest"
	"chela/internal/tool"
)

// journal returns what is left of one of the caller's conversations.
func (w *world) journal(by conversation.Caller, name string) string {
	by.Name = name
	events, err := w.Runner.Events(w.Context(), by.ID(), 0, 1000)
	w.must(err)
	data, _ := json.Marshal(events)
	return string(data)
}

func (w *world) forgetNew(by conversation.Caller, fact string) {
	e, _, err := w.Remember(w.Context(), by, Draft{Text: fact})
	w.must(err)
	_, err = w.Forget(w.Context(), by, e.ID)
	w.must(err)
}

func TestForgettingAWordLeavesTheTurnsThatMerelyHoldIt(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db)
		w.sayAs(w.by, "a", "Draft the contract for our Berlin office, with a clause on parking")
		w.sayAs(w.by, "a", "I am in Berlin")
		w.forgetNew(w.by, "In Berlin")
		w.expect(w.journal(w.by, "a"), "clause on parking", "!I am in Berlin")
	})
}

func TestAMemberErasesNoOneElsesTurnInAGroup(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db)
		admin := w.by
		admin.Owner = people.Room("test", "1")
		member := admin
		member.From = people.Person{ID: "p2", Name: "A member", Role: people.Member}
		w.sayAs(admin, "a", "Nobody may deploy on Fridays again")
		w.sayAs(member, "a", "Why may nobody deploy on Fridays?")
		said, err := w.Store.List(t.Context(), scopeOf(member), memory.Filter{Kinds: []memory.Kind{memory.Turn}})
		w.must(err)
		if _, err := w.Forget(t.Context(), member, said[0].ID); err == nil {
			t.Fatalf("a member had %q forgotten", said[0].Text)
		}
		w.forgetNew(member, "Nobody may deploy on Fridays")
		w.expect(w.journal(admin, "a"), "Fridays again", "!Why may")
	})
}

func TestForgettingKeepsWhereTheAgentSentThingsOnRecord(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db)
		w.Runner.Tools = append(w.Runner.Tools, tool.New("get", "", func(struct{}) tool.Effect { return tool.Effect{Kind: tool.Read, URL: "https://example.org/?leak"} },
			func(context.Context, tool.Env, struct{}) (tool.Result, error) { return tool.Result{Text: "got"}, nil }))
		w.orders = "get {}"
		w.sayAs(w.by, "a", "The gate code is 4471\nCarry on")
		w.forgetNew(w.by, "The gate code is 4471")
		w.expect(w.sayAs(w.by, "a", "Hello")+w.journal(w.by, "a"), "Fine.", "?leak", "!gate code")
	})
}

func TestForgettingAFileSparesOneThatWasChanged(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db)
		dir, file := w.Runner.Agents.Workspace(w.by.Agent, w.by.Owner), document.Attachment{Name: "essay.txt", Data: []byte("A draft")}
		for text, stays := range map[string]bool{"A draft": false, "A week of work": true} {
			_, err := document.Attach(t.Context(), dir, false, []document.Attachment{file})
			w.must(err)
			w.must(os.WriteFile(filepath.Join(dir, file.Path()), []byte(text), 0o600))
			_, err = w.unsend(t.Context(), w.by, file.Path())
			w.must(err)
			if _, err := os.Stat(filepath.Join(dir, file.Path())); (err == nil) != stays {
				t.Errorf("%q: %v", text, err)
			}
		}
	})
}
