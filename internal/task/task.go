// Package task is the board on which people and agents keep their work. Each person and room has its own.
package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/when"
)

const maxTitle, maxNotes, maxOpen = 300, 16 << 10, 5000

// The statuses in the board's order, and the priorities from the highest.
var (
	statuses   = []string{"doing", "blocked", "review", "todo", "done", "cancelled"}
	priorities = []string{"urgent", "high", "normal", "low"}
)

// Task is one piece of work.
type Task struct {
	Number   int64  `json:"number"`
	Title    string `json:"title"`
	Notes    string `json:"notes,omitempty"`
	Status   string `json:"status" enum:"todo,doing,blocked,review,done,cancelled"`
	Priority string `json:"priority" enum:"urgent,high,normal,low"`
	// Assignee is an agent's name or a person's.
	Assignee string    `json:"assignee,omitempty"`
	Due      time.Time `json:"due,omitzero"`
	Updated  time.Time `json:"updated"`

	untrusted string
	version   int64
}

// Edit is a new task, or a change to one. A field that is left out stays, and "none" empties one.
type Edit struct {
	Title    string `json:"title,omitempty"`
	Notes    string `json:"notes,omitempty"`
	Status   string `json:"status,omitempty" jsonschema:"todo, doing, blocked, review, done or cancelled" doc:"todo, doing, blocked, review, done or cancelled"`
	Priority string `json:"priority,omitempty" jsonschema:"urgent, high, normal or low" doc:"urgent, high, normal or low"`
	Assignee string `json:"assignee,omitempty" jsonschema:"an agent, a person, or me" doc:"An agent, a person, or me"`
	Due      string `json:"due,omitempty" jsonschema:"e.g. Friday 17:00, or none" doc:"Such as Friday 17:00"`
	Comment  string `json:"comment,omitempty"`
}

// Activity is one change to a task.
type Activity struct {
	Number int64     `json:"number"`
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"`
	Text   string    `json:"text"`
}

// Board holds everyone's tasks.
type Board struct {
	Runner *conversation.Runner
	// Signal tells rules, as part of tx, that a task was created or moved. Wake follows the commit.
	Signal func(tx *store.Tx, event, owner, text, untrusted, conversation string) error
	Wake   func()
}

func invalid(format string, args ...any) error { return conversation.Refuse(format, args...) }

const selectTasks = `SELECT number, title, notes, status, priority, assignee, due, untrusted, updated_at, version FROM tasks WHERE owner = $1 `

func scan(row store.Row) (t Task, err error) {
	var due, updated int64
	err = row.Scan(&t.Number, &t.Title, &t.Notes, &t.Status, &t.Priority, &t.Assignee, &due, &t.untrusted, &updated, &t.version)
	if t.Updated = time.UnixMilli(updated); due != 0 {
		t.Due = time.Unix(due, 0)
	}
	return t, err
}

// Get returns a task, or store.ErrNotFound.
func (b *Board) Get(ctx context.Context, owner string, number int64) (Task, error) {
	t, err := store.One(ctx, b.Runner.DB, scan, selectTasks+`AND number = $2`, owner, number)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("task %d: %w", number, err)
	}
	return t, err
}

// List returns the tasks with a status, the open ones for "", or "all", in the order in which to take them up.
func (b *Board) List(ctx context.Context, owner, status string) (tasks []Task, err error) {
	if status != "all" {
		if status, err = choose(status, statuses, "status"); err != nil {
			return nil, err
		}
	}
	tasks, err = store.All(ctx, b.Runner.DB, scan, selectTasks+`AND ($2 = 'all' OR status = $2 OR $2 = '' AND status NOT IN ('done', 'cancelled')) ORDER BY due = 0, due, number`, owner, status)
	slices.SortStableFunc(tasks, func(a, b Task) int {
		return cmp.Or(slices.Index(statuses, a.Status)-slices.Index(statuses, b.Status), slices.Index(priorities, a.Priority)-slices.Index(priorities, b.Priority))
	})
	return tasks, err
}

// Feed returns the latest changes to one task or, for zero, to all.
func (b *Board) Feed(ctx context.Context, owner string, number int64, limit int) ([]Activity, error) {
	return store.All(ctx, b.Runner.DB, func(row store.Row) (a Activity, err error) {
		var at int64
		err = row.Scan(&a.Number, &at, &a.Actor, &a.Text)
		a.At = time.UnixMilli(at)
		return a, err
	}, `SELECT number, at, actor, text FROM task_activity WHERE owner = $1 AND ($2 = 0 OR number = $2) ORDER BY at DESC, version DESC LIMIT $3`, owner, number, limit)
}

func choose(word string, from []string, what string) (string, error) {
	word = strings.ToLower(strings.NewReplacer("_", " ", "-", " ").Replace(strings.TrimSpace(word)))
	word = cmp.Or(map[string]string{"in progress": "doing", "to do": "todo", "open": "todo", "pending": "todo", "completed": "done", "canceled": "cancelled", "medium": "normal"}[word], word)
	if word != "" && !slices.Contains(from, word) {
		return "", invalid("the %s must be one of %s", what, strings.Join(from, ", "))
	}
	return word, nil
}

// assignee finds an agent or a person by name. Only an admin is told who there is, and only the owner knows every agent.
func (b *Board) assignee(ctx context.Context, by conversation.Caller, name string) (string, error) {
	if name = strings.TrimPrefix(strings.TrimSpace(name), "@"); strings.EqualFold(name, "me") {
		return by.From.Name, nil
	} else if name == "" || name == "none" {
		return name, nil
	}
	names, err := b.Runner.Agents.List()
	if by.From.ID != people.OwnerID {
		open, unread := server.Agents(ctx)
		names, err = slices.DeleteFunc(names, func(name string) bool { return name != by.Agent && !slices.Contains(open, name) }), cmp.Or(err, unread)
	}
	everyone, failed := people.List(ctx, b.Runner.DB)
	for _, p := range everyone {
		if p.ID == name {
			return p.Name, nil
		}
		names = append(names, p.Name)
	}
	names = append(names, by.From.Name)
	if i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 || errors.Join(err, failed) != nil {
		return names[max(i, 0)], errors.Join(err, failed)
	} else if by.From.Role.AtLeast(people.Admin) {
		return "", invalid("no agent or person is called %.40q; there are: %s", name, strings.Join(names[:len(names)-1], ", "))
	}
	return "", invalid("no agent or person is called %.40q", name)
}

// apply returns the task as the edit leaves it, and what changed, in words.
func (b *Board) apply(ctx context.Context, by conversation.Caller, t Task, e Edit) (_ Task, changes []string, err error) {
	var errs [4]error
	e.Status, errs[0] = choose(e.Status, statuses, "status")
	e.Priority, errs[1] = choose(e.Priority, priorities, "priority")
	e.Assignee, errs[2] = b.assignee(ctx, by, e.Assignee)
	set := func(field *string, value, words string) {
		if was := *field; value != "" {
			if *field = store.Text(b.Runner.Guard.LastRedactor().Redact(value)); value == "none" && field != &t.Title {
				*field = ""
			}
			if *field != was {
				changes = append(changes, strings.NewReplacer("OLD", was, "NEW", cmp.Or(*field, "no one")).Replace(words))
			}
		}
	}
	set(&t.Title, textfile.OneLine(e.Title), "renamed it from “OLD”")
	set(&t.Notes, strings.TrimSpace(e.Notes), "changed the notes")
	set(&t.Status, e.Status, "moved it from OLD to NEW")
	set(&t.Priority, e.Priority, "set the priority to NEW")
	set(&t.Assignee, e.Assignee, "assigned it to NEW")
	if e.Due == "none" {
		t.Due, changes = time.Time{}, append(changes, "removed the due date")
	} else if e.Due != "" {
		if t.Due, err = when.Time(e.Due, time.Local, time.Now()); err != nil {
			errs[3] = invalid("%s", err)
		} else if t.Due = t.Due.Local(); t.Due.Format(time.TimeOnly) == "00:00:00" { // a day is due by its end
			t.Due = t.Due.AddDate(0, 0, 1).Add(-time.Minute)
		}
		changes = append(changes, "made it due "+t.Due.Format(dueFormat))
	}
	if t.Title == "" || len(t.Title) > maxTitle || len(t.Notes)+len(e.Comment) > maxNotes {
		return t, nil, invalid("a task needs a title of up to %d bytes, and its notes can have %d KiB", maxTitle, maxNotes>>10)
	}
	return t, changes, cmp.Or(errs[:]...)
}

var errChanged = errors.New("the task has changed")

// Save creates a task, for the number zero, or changes one. actor is who the feed says did it.
func (b *Board) Save(ctx context.Context, by conversation.Caller, actor string, number int64, e Edit) (Task, error) {
	if !by.From.Role.AtLeast(people.Member) && people.IsRoom(by.Owner) {
		return Task{}, invalid("guests cannot change a group's board")
	}
	defer b.Wake()
	for {
		old, err := Task{Status: "todo", Priority: "normal"}, error(nil)
		if number != 0 {
			if old, err = b.Get(ctx, by.Owner, number); err != nil {
				return old, err
			}
		}
		t, changes, err := b.apply(ctx, by, old, e)
		if number == 0 {
			changes = []string{"created it"}
		}
		if comment := strings.TrimSpace(e.Comment); comment != "" {
			changes = append(changes, "wrote: "+b.Runner.Guard.LastRedactor().Redact(comment))
		}
		if err != nil || len(changes) == 0 {
			return t, err
		}
		t.Updated, t.version, t.untrusted = time.Now(), old.version+1, cmp.Or(t.untrusted, by.Exposed)
		if err = b.Runner.DB.Write(func(tx *store.Tx) error { return b.store(tx, by, actor, old, &t, strings.Join(changes, "; ")) }); !errors.Is(err, errChanged) {
			return t, err
		}
	}
}

func (b *Board) store(tx *store.Tx, by conversation.Caller, actor string, old Task, t *Task, changes string) error {
	event := map[bool]string{true: "task.moved"}[t.Status != old.Status]
	if open := 0; old.Number == 0 {
		err := tx.Scan(`SELECT COALESCE(MAX(number), 0) + 1, COUNT(CASE WHEN status NOT IN ('done', 'cancelled') THEN 1 END) FROM tasks WHERE owner = $1`, []any{by.Owner}, &t.Number, &open)
		if event = "task.created"; err != nil || open >= maxOpen {
			return cmp.Or(err, invalid("the board has %d open tasks; close some first", maxOpen))
		}
	}
	n, err := tx.Exec(`INSERT INTO tasks (owner, number, title, notes, status, priority, assignee, due, untrusted, updated_at, version)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (owner, number) DO UPDATE SET title = $3, notes = $4, status = $5,
		priority = $6, assignee = $7, due = $8, untrusted = $9, updated_at = $10, version = $11 WHERE tasks.version = $12`,
		by.Owner, t.Number, t.Title, t.Notes, t.Status, t.Priority, t.Assignee, max(t.Due.Unix(), 0), store.Text(t.untrusted), t.Updated.UnixMilli(), t.version, old.version)
	if err != nil || n == 0 {
		return cmp.Or(err, errChanged)
	}
	_, err = tx.Exec(`INSERT INTO task_activity (owner, number, version, at, actor, text) VALUES ($1, $2, $3, $4, $5, $6)`,
		by.Owner, t.Number, t.version, t.Updated.UnixMilli(), store.Text(actor), store.Text(changes))
	if err != nil || event == "" {
		return err
	}
	text := fmt.Sprintf("%s\n%s %s\n%s", t, actor, changes, t.Notes)
	if people.IsRoom(by.Owner) { // its rules have their creators' rights, not the writer's
		t.untrusted = cmp.Or(t.untrusted, "a task in the group")
	}
	return b.Signal(tx, event, by.Owner, strings.TrimSpace(text), t.untrusted, by.ID())
}

const dueFormat = "Mon 2 Jan 2006 15:04"

// String is the task in one line.
func (t Task) String() string {
	text := fmt.Sprintf("#%d [%s] %s", t.Number, t.Status, t.Title)
	if t.Priority != "normal" {
		text += ", " + t.Priority + " priority"
	}
	if t.Assignee != "" {
		text += ", for " + t.Assignee
	}
	if !t.Due.IsZero() {
		text += ", " + t.DueInWords()
	}
	return text
}

// DueInWords is empty for a task with no due date.
func (t Task) DueInWords() string {
	switch {
	case t.Due.IsZero():
		return ""
	case t.Due.Before(time.Now()) && t.Status != "done" && t.Status != "cancelled":
		return "overdue since " + t.Due.Format(dueFormat)
	}
	return "due " + t.Due.Format(dueFormat)
}
