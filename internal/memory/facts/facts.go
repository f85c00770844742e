// Package facts is what an agent knows of its people: it keeps facts, shows them in the prompt and in
// Markdown files, takes conversations into memory, and recalls what bears on a message.
package facts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/when"
)

const (
	maxFact = 2000
	// quirkLife is how long a note on the environment holds: what is missing today may be installed tomorrow.
	quirkLife = 30 * 24 * time.Hour
)

// The buckets, in the order in which files and prompts show them.
var buckets = []string{"identity", "preferences", "values", "rules", "projects", "commitments", "workflows", "tool quirks", "failure modes", "other"}

// extra is a fact's own data. Its JSON is a stored format.
type extra struct {
	// Lesson marks what an agent concluded by itself. Signals are the evidence on it, one from each source.
	Lesson  bool               `json:"lesson,omitempty"`
	Signals map[string]float64 `json:"signals,omitempty"`
	// Weighed is when a signal last came, and Faded the confidence that time had taken by then.
	Weighed time.Time `json:"weighed,omitzero"`
	Faded   float64   `json:"faded,omitempty"`
	Teaching
	// Added is when its first version was stored, or when it last earned a place in the prompt.
	Added time.Time `json:"added,omitzero"`
	// From are the entries that it was drawn from.
	From []string `json:"from,omitempty"`
	// Due and Job are a commitment's time and its reminder.
	Due time.Time `json:"due,omitzero"`
	Job string    `json:"job,omitempty"`
	// Written marks a line that a person wrote in a file.
	Written bool      `json:"written,omitempty"`
	Nudged  time.Time `json:"nudged,omitzero"`
	// Made and Merged name the consolidations that wrote it and that archived it.
	Made   string `json:"made,omitempty"`
	Merged string `json:"merged,omitempty"`
	// Seq is a turn's event, and End the last of that turn.
	Seq int64 `json:"seq,omitempty"`
	End int64 `json:"end,omitempty"`
	// Sent is the path or the address of what came with a message, if the entry is of that.
	Sent string `json:"sent,omitempty"`
}

func extraOf(e memory.Entry) (x extra) {
	_ = json.Unmarshal(e.Data, &x) // an imported entry may have none, or its own
	return x
}

func with(e memory.Entry, change func(*extra)) memory.Entry {
	x := extraOf(e)
	change(&x)
	e.Data, _ = json.Marshal(x) // it is plain data
	return e
}

// Options is what a Keeper works with.
type Options struct {
	Runner *conversation.Runner
	Store  *memory.Store
	// Remind schedules a text for a caller and returns its job, which Cancel ends.
	Remind func(ctx context.Context, by conversation.Caller, at time.Time, text string) (job, confirmation string, err error)
	Cancel func(ctx context.Context, job string) error
	// Pages returns the wiki's part of the prompt.
	Pages    func(ctx context.Context, scope memory.Scope) (string, error)
	Settings func() Config
	// Unshelve, if set, forgets the wiki's source with this ID or origin, and returns its origin.
	Unshelve func(ctx context.Context, by conversation.Caller, name string) (string, error)
	// Reap, if set, reads all events that a harvest passes, with the model that their conversation chose.
	Reap func(ctx context.Context, c journal.Conversation, model string, events []conversation.Event) (Yield, error)
	// NoTurns keeps what is said out of memory.
	NoTurns bool
}

// Keeper looks after the facts of all agents and audiences.
type Keeper struct {
	Options
	db  *store.DB
	now func() time.Time

	// changing keeps this process's changes, each a read and then a write, apart.
	changing sync.Mutex
	standing sync.Map // memory.Scope to *standing
	harvest  harvest
}

// New returns a Keeper that serves the runner's turns. It starts nothing until one ends.
func New(options Options) *Keeper {
	k := &Keeper{Options: options, db: options.Runner.DB, now: time.Now}
	k.harvest.life, k.harvest.end = context.WithCancel(context.Background())
	k.Runner.Memory = k
	k.Runner.AddReader(k)
	k.Runner.Handle("memory", k.command)
	return k
}

func scopeOf(by conversation.Caller) memory.Scope {
	return memory.Scope{Agent: by.Agent, Audience: by.Owner}
}

// Draft is a fact or a note on its way in.
type Draft struct {
	Text   string `json:"text"`
	Bucket string `json:"bucket,omitempty" doc:"identity, preferences, values, rules, projects, commitments, workflows, tool quirks, failure modes, other, or note"`
	// Replaces is the fact that it corrects, which keeps its ID and gets a history.
	Replaces string `json:"replaces,omitempty" doc:"The ID of the fact that it corrects"`
	Due      string `json:"due,omitempty" doc:"When to be reminded of a commitment"`
	Shared   bool   `json:"shared,omitempty" doc:"Everyone who talks to the agent may see it"`

	lesson    bool
	untrusted string
	source    string
	from      []string
	said      time.Time
}

func bucketOf(word string) (string, error) {
	word = strings.TrimSuffix(strings.ToLower(strings.NewReplacer("_", " ", "-", " ").Replace(strings.TrimSpace(word))), "s")
	if word == "" || word == "note" {
		return word, nil
	} else if i := slices.IndexFunc(buckets, func(b string) bool { return strings.TrimSuffix(b, "s") == word }); i >= 0 {
		return buckets[i], nil
	}
	return "", conversation.Refuse("the bucket must be note or one of: %s", strings.Join(buckets, ", "))
}

// wording is the same for texts that differ only in case, punctuation, articles and whom they call the user.
func wording(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`.,!;:'’"。，！；：`, r) })
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return slices.Contains([]string{"the", "a", "an", "user", "s", "i", "my"}, w) }), " ")
}

// covered is the share of a text's terms that another holds.
func covered(text, by string) float64 { return share(text, memory.Terms(by)) }

func share(text string, held []string) float64 {
	terms := slices.Compact(slices.Sorted(slices.Values(memory.Terms(wording(strings.ReplaceAll(text, "用户", ""))))))
	total := len(terms)
	return float64(total-len(slices.DeleteFunc(terms, func(t string) bool { return slices.Contains(held, t) }))) / float64(max(total, 1))
}

func (k *Keeper) facts(ctx context.Context, scope memory.Scope, past bool) ([]memory.Entry, error) {
	return k.Store.List(ctx, scope, memory.Filter{Kinds: []memory.Kind{memory.Fact}, Past: past})
}

// get returns an entry that the caller may change: their audience's own, or for an admin a shared one.
func (k *Keeper) get(ctx context.Context, by conversation.Caller, id string) (memory.Entry, error) {
	found, err := k.Store.Get(ctx, scopeOf(by), strings.Trim(id, "[] "))
	switch {
	case err != nil || len(found) == 0:
		return memory.Entry{}, cmp.Or(err, fmt.Errorf("memory %.40q: %w", id, store.ErrNotFound))
	case found[0].Owner == memory.Shared && !by.From.Role.AtLeast(people.Admin), people.IsRoom(by.Owner) && !by.From.Role.AtLeast(people.Member):
		return memory.Entry{}, conversation.Refuse("that memory is others' too, and your role cannot change it")
	case found[0].Kind == memory.Page || found[0].Kind == memory.Source:
		return found[0], conversation.Refuse("that is a part of the wiki; change it there")
	}
	return found[0], nil
}

// change makes one change to a scope's facts, after taking in a person's edits to its files and before showing it there.
func (k *Keeper) change(ctx context.Context, scope memory.Scope, work func() error) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	if _, err := k.sync(ctx, scope); err != nil {
		return err
	}
	err := work()
	k.standing.Clear() // a shared or promoted fact shows in other scopes too
	_, unshown := k.sync(ctx, scope)
	return cmp.Or(err, unshown)
}

func (k *Keeper) put(scope memory.Scope, entries ...memory.Entry) error {
	return k.db.Write(func(tx *store.Tx) error { return k.putIn(tx, scope, entries...) })
}

func (k *Keeper) putIn(tx *store.Tx, scope memory.Scope, entries ...memory.Entry) error {
	_, err := tx.Exec(`INSERT INTO memory_scopes (agent, owner, changed, kept_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (agent, owner) DO UPDATE SET changed = memory_scopes.changed + $3`, scope.Agent, scope.Audience, len(entries), k.now().UnixMilli())
	return cmp.Or(err, k.Store.Put(tx, entries...))
}

func versionsOf(e memory.Entry) memory.Filter {
	return memory.Filter{Kinds: []memory.Kind{memory.Fact, memory.Note}, IDPrefix: e.ID + "~", Past: true}
}

// past is the copy that keeps what a fact said until now. The fact itself keeps its ID.
func past(old memory.Entry, now time.Time) memory.Entry {
	old.ID, old.Until, old.Pinned = old.ID+"~"+memory.NewID()[:4], now, false
	return old
}

// Remember stores a fact or a note. Saying a fact again only strengthens it, and nothing is ever overwritten.
func (k *Keeper) Remember(ctx context.Context, by conversation.Caller, d Draft) (e memory.Entry, confirmation string, err error) {
	err = k.change(ctx, scopeOf(by), func() (err error) {
		e, confirmation, err = k.remember(ctx, by, d)
		return err
	})
	return e, confirmation, err
}

func (k *Keeper) remember(ctx context.Context, by conversation.Caller, d Draft) (e memory.Entry, confirmation string, err error) {
	now, scope := k.now(), scopeOf(by)
	if d.Bucket, err = bucketOf(d.Bucket); err != nil {
		return e, "", err
	}
	redactor, err := k.Runner.Guard.Redactor(by.Owner)
	e = memory.Entry{ID: memory.NewID(), Kind: memory.Fact, Agent: by.Agent, Owner: by.Owner, Text: redactor.Redact(strings.TrimSpace(d.Text)), Bucket: d.Bucket,
		Time: cmp.Or(d.said, now), Used: now, Source: d.source, Author: by.From.Name, Untrusted: d.untrusted, Confidence: 0.8}
	switch {
	case err != nil:
		return e, "", err
	case e.Text == "" || len(e.Text) > maxFact && d.Bucket != "note" || len(e.Text) > 32*maxFact:
		return e, "", conversation.Refuse("a fact needs a text of up to %d bytes; a note can have %d", maxFact, 32*maxFact)
	case d.Shared && !by.From.Role.AtLeast(people.Admin):
		return e, "", conversation.Refuse("only an admin can share a memory with everyone")
	case d.Shared:
		e.Owner = memory.Shared
	}
	var entries []memory.Entry
	var old memory.Entry
	if d.Replaces != "" {
		if old, err = k.get(ctx, by, d.Replaces); err != nil {
			return e, "", err
		} else if old.Kind != memory.Fact && old.Kind != memory.Note || strings.Contains(old.ID, "~") {
			return e, "", conversation.Refuse("only a present fact or note can be replaced; add a new one")
		}
		// What came from outside, or from a guess, stands beside what a person said and not in its place.
		if e.Bucket = cmp.Or(e.Bucket, old.Bucket); (e.Untrusted == "" || old.Untrusted != "") && (!d.lesson || extraOf(old).Lesson) {
			e.ID, e.Kind, e.Agent, e.Owner, e.Pinned, entries = old.ID, old.Kind, old.Agent, old.Owner, old.Pinned, append(entries, past(old, e.Time))
		}
	}
	if e.Owner == memory.Shared {
		e.Source = "" // the name of a private conversation
	}
	if d.Bucket == "note" || e.Kind == memory.Note {
		e.Kind, e.Bucket = memory.Note, ""
		return e, "", k.put(scope, append(entries, e)...)
	}
	x := extra{Lesson: d.lesson, From: d.from, Added: now}
	if entries != nil {
		x.Added, x.Written = extraOf(old).Added, extraOf(old).Written
	}
	if d.Due != "" {
		if x.Due, err = when.Time(d.Due, time.Local, cmp.Or(d.said, now)); err != nil {
			return e, "", conversation.Refuse("%s", err)
		} else if e.Bucket = "commitments"; x.Due.Local().Format(time.TimeOnly) == "00:00:00" {
			x.Due = x.Due.Add(9 * time.Hour)
		}
	}
	if e.Text, e.Bucket = textfile.OneLine(e.Text), cmp.Or(e.Bucket, "other"); d.lesson {
		e.Confidence, e.Author, e.Agent = 0.5, by.Agent, by.Agent // new words must earn their own promotion
	}
	if e.Bucket == "tool quirks" || e.Bucket == "failure modes" && d.lesson {
		e.Until = now.Add(quirkLife)
	}
	known, err := k.facts(ctx, scope, false)
	if err != nil {
		return e, "", err
	}
	said := wording(e.Text)
	if i := slices.IndexFunc(known, func(f memory.Entry) bool {
		return f.Owner == e.Owner && wording(f.Text) == said && extraOf(f).Due.Equal(x.Due) && (entries == nil || f.ID == e.ID && f.Bucket == e.Bucket)
	}); i >= 0 {
		same := with(known[i], func(was *extra) {
			was.From, was.Lesson = append(was.From, d.from...), was.Lesson && (d.lesson || e.Untrusted != "")
		})
		if same.Used = now; e.Untrusted == "" && !d.lesson {
			same.Untrusted, same.Confidence = "", min(max(same.Confidence+0.05, e.Confidence), 1)
		}
		return same, "", k.put(scope, same)
	}
	if before := extraOf(old); entries != nil && d.Due == "" {
		x.Due, x.Job = before.Due, before.Job
	} else if entries != nil && before.Job != "" {
		err = k.Cancel(ctx, before.Job)
	}
	if d.Due != "" && x.Due.After(now) && err == nil {
		x.Job, confirmation, err = k.Remind(ctx, by, x.Due, "Reminder: "+e.Text)
	}
	e = with(e, func(into *extra) { *into = x })
	if err != nil {
		return e, "", err
	}
	return e, confirmation, k.put(scope, append(entries, e)...)
}
