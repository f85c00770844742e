// Package privacy exports and erases a person's data, and lets what is old expire. docs/data.md says what each reaches.
package privacy

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/people"
	"chela/internal/sandbox"
	"chela/internal/skill"
	"chela/internal/store"
	"chela/internal/undo"
)

// Keeper knows where a home keeps what is people's.
type Keeper struct {
	Runner  *conversation.Runner
	Facts   *facts.Keeper
	Undo    *undo.Undo
	Sandbox *sandbox.Sandbox
	Skills  *skill.Library
	// Forget ends what faculties hold open for a person, on every node.
	Forget func(person string)

	erasing sync.Mutex
}

// holding is the rows of one table that are a person's, who is $1.
type holding struct {
	table, where string
	// shows is the columns that an export has, if any.
	shows string
}

const (
	theirJobs          = `(owner = $1 OR data LIKE '%"creator":"' || $1 || '"%')`
	theirPlans         = `(owner = $1 OR data LIKE '%"person":"' || $1 || '"%')`
	theirConversations = `(SELECT id FROM conversations WHERE owner = $1)`
	// doorways is how many of the holdings, from the first, let a person in.
	doorways = 5
)

// holdings lists all but conversations and the tables that hang on people. Each comes before the one by which it is found.
func holdings() []holding {
	return []holding{
		{"pairings", `(platform, account) IN (SELECT platform, account FROM accounts WHERE person = $1)`, ""},
		{"accounts", `person = $1`, "platform, account"},
		{"devices", `person = $1`, "name, created_at, used_at"},
		{"tokens", `person = $1`, "name, scopes, expires_at, used_at"},
		{"link_codes", `person = $1`, ""},
		{"preferences", `person = $1`, "name, value"},
		{"runs", `job IN (SELECT id FROM jobs WHERE ` + theirJobs + `)`, "job, at, status, text, problem"},
		{"jobs", theirJobs, "data"},
		{"subscriptions", `owner = $1`, "target"},
		{"tasks", `owner = $1`, "number, title, notes, status, priority, assignee, due, updated_at"},
		{"task_activity", `owner = $1`, "number, at, actor, text"},
		{"holds", `purse IN (SELECT id FROM plans WHERE ` + theirPlans + `)`, ""},
		{"purses", `id IN (SELECT id FROM plans WHERE ` + theirPlans + `)`, ""},
		{"plans", theirPlans, ""},
		{"grants", `owner = $1`, "agent, scope, at"},
		{"skill_grants", `owner = $1`, ""},
		{"secrets", `owner = $1`, "agent, name, at"},
		{"logins", `owner = $1`, "agent, site, at"},
		{"odoo", `owner = $1`, "agent"},
		{"a2a_threads", `conversation IN ` + theirConversations, ""},
		{"learn_turns", `owner = $1`, ""},
		{"learn_passes", `owner = $1`, ""},
		{"learn_proposals", `owner = $1`, ""},
		{"memories", `owner = $1 AND kind NOT IN ('turn', 'options')`, "agent, kind, bucket, title, text, source, since / 1000 AS at, archived"},
		{"memory_unread", `owner = $1`, ""},
		{"memory_scopes", `owner = $1`, ""},
		{"memory_shelves", `owner = $1 AND entries = 0`, ""},
		{"ledger", `person = $1`, "day, agent, model, calls, input, output, nanodollars"},
		{"people", `id = $1`, "id, name, role, created_at"},
	}
}

func (k *Keeper) texts(ctx context.Context, query string, args ...any) ([]string, error) {
	return store.All(ctx, k.Runner.DB, store.Value[string], query, args...)
}

// check knows a person also after they were removed, by what they left.
func (k *Keeper) check(ctx context.Context, id string) error {
	known, err := store.One(ctx, k.Runner.DB, store.Value[bool], `SELECT EXISTS (SELECT id FROM people WHERE id = $1 UNION ALL SELECT owner FROM conversations WHERE owner = $1
		UNION ALL SELECT person FROM ledger WHERE person = $1 UNION ALL SELECT person FROM erasures WHERE person = $1)`, store.Text(id))
	if err == nil && (!known || id == "" || id == conversation.System || id == memory.Shared || people.IsRoom(id) || url.QueryEscape(id) != id) {
		return fmt.Errorf("person %.80q: %w", id, store.ErrNotFound)
	}
	return err
}

// place is a person's folders with one agent, which may have been removed.
type place struct{ agent, folder, workspace, wiki, skills string }

func (k *Keeper) places(id string) (places []place) {
	for _, in := range []string{"", ".removed"} {
		entries, _ := os.ReadDir(k.Runner.Agents.Folder(in)) // it need not exist
		for _, entry := range entries {
			folder, _ := filepath.EvalSymlinks(k.Runner.Agents.Folder(filepath.Join(in, entry.Name())))
			if info, err := os.Stat(folder); err != nil || !info.IsDir() || entry.Name() == ".removed" {
				continue
			}
			p := place{entry.Name(), folder, filepath.Join(folder, "spaces", id), filepath.Join(folder, "wikis", id), filepath.Join(folder, "others-skills", id)}
			if id == people.OwnerID {
				p.workspace, p.wiki, p.skills = filepath.Join(folder, "workspace"), filepath.Join(folder, "wiki"), filepath.Join(folder, "skills")
			}
			places = append(places, p)
		}
	}
	return places
}

// each gives see a conversation's events that are not erased, and says of each whether it is a person's message or in a turn of theirs.
func (k *Keeper) each(ctx context.Context, c journal.Conversation, person string, see func(e conversation.Event, theirs bool) error) error {
	said, inTurn := map[int64]bool{}, false
	return journal.Each(ctx, k.Runner.DB, journal.Filter{}, c, 0, func(entry journal.Entry) error {
		e, err := conversation.FromRecord(journal.Record{Seq: entry.Seq, Time: entry.Time, Kind: entry.Kind, Data: entry.Data})
		theirs := inTurn
		switch {
		case err != nil || entry.Data == nil:
			return err
		case e.Message != nil:
			if theirs = e.Message.From.ID == person; theirs {
				said[e.Seq] = true
			}
		case e.Start != nil:
			inTurn = len(e.Start.Messages) > 0 && said[e.Start.Messages[0]]
			theirs = inTurn
		case e.End != nil:
			inTurn = false
		case e.Notice != nil, e.Settings != nil, e.Action != nil:
			theirs = false
		}
		return see(e, theirs)
	})
}
