package schedule

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/when"
)

// Actor is who makes or changes a job.
type Actor struct {
	conversation.Caller
	// InPerson says that the owner wrote the request, and no model did. Naming a source then approves it.
	InPerson bool
	// Paused has a new job wait until it is resumed.
	Paused bool
}

// TheOwner is the owner, acting in person.
func TheOwner() Actor {
	a := Actor{InPerson: true}
	a.Agent, a.Owner, a.From = agent.Default, people.OwnerID, people.TheOwner()
	return a
}

// Add stores a new job. Its source is looked at once, so that a mistake shows now, and changes count from now.
func (s *Scheduler) Add(ctx context.Context, by Actor, spec Spec) (Job, error) {
	j := Job{Owner: by.Owner, Creator: by.From.ID, Created: s.now().Truncate(time.Second), Spec: Spec{Agent: by.Agent}, Paused: by.Paused}
	if j.amend(spec); j.Trigger == "" && by.Name != "" {
		j.To = Target{by.ID(), by.Origin}
	}
	if j.Say != "" {
		j.Exposed = by.Exposed
	}
	if j.Dir = by.Settings.Dir; by.Settings.Mode != guard.Full { // which is for while its user watches
		j.Mode = by.Settings.Mode
	}
	if j.Agent != by.Agent && !by.From.Role.AtLeast(people.Admin) {
		return j, invalid("only an admin can hand a job to another agent")
	}
	if err := s.settle(ctx, &j, by.From, true); err != nil {
		return j, err
	}
	if j.ID = newID(j.Name); j.Trigger != "" {
		j.ID = triggerID(j.Trigger, j.Owner)
	}
	seen, err := s.firstLook(ctx, &j, by)
	if err != nil {
		return j, err
	}
	defer s.Wake()
	err = s.db.Write(func(tx *store.Tx) error {
		count := 0
		if j.Owner != people.OwnerID {
			if err := tx.Scan(`SELECT COUNT(*) FROM jobs WHERE owner = $1 AND (due IS NOT NULL OR signal <> '' OR data LIKE '%"paused":true%')`, []any{j.Owner}, &count); err != nil || count >= maxJobs {
				return cmp.Or(err, invalid("there are %d jobs here already; delete one first", maxJobs))
			}
		}
		for ; ; j.ID = newID(j.Name) { // among thousands, short IDs collide
			if added, err := j.insert(tx, seen); err != nil || added {
				return err
			} else if j.Trigger != "" {
				return invalid("there is a job %s already; change that one", j.ID)
			}
		}
	})
	return j, err
}

func (s *Scheduler) firstLook(ctx context.Context, j *Job, by Actor) (seen string, err error) {
	if j.Watch+j.Command+j.Calendar == "" {
		return "", nil
	}
	caller, err := s.callerOf(ctx, j)
	if err != nil {
		return "", err
	}
	j.Approved = nil
	found, err := s.look(ctx, j, caller, "", func(scopes []guard.Scope) bool {
		if by.InPerson {
			j.Approved = scopes
		}
		return by.InPerson
	})
	if err != nil {
		return "", untrustedError{invalid("nothing was stored, as the first look failed: %s", err), found.untrusted}
	}
	if !found.next.IsZero() && found.next.Before(j.Next) {
		j.Next = found.next
	}
	return found.seen, nil
}

// untrustedError holds words from outside.
type untrustedError struct {
	error
	source string
}

func (e untrustedError) Unwrap() error { return e.error }

// find returns a job that the actor may see, by its ID, its name or a start of its ID. Only the API reaches others'.
func (s *Scheduler) find(ctx context.Context, by Actor, id string) (Job, error) {
	j, err := s.Get(ctx, strings.ToLower(id))
	if err == nil && (j.Owner == by.Owner || by.InPerson && by.Name == "") {
		return j, nil
	}
	all, err := s.List(ctx, by.Owner)
	var like []Job
	for _, j := range all {
		if id != "" && (strings.EqualFold(j.Name, id) || strings.HasPrefix(j.ID, strings.ToLower(id))) {
			like = append(like, j)
		}
	}
	if len(like) > 1 {
		return Job{}, invalid("%d jobs match %.40q; give the whole ID", len(like), id)
	} else if len(like) == 0 {
		return Job{}, cmp.Or(err, fmt.Errorf("job %.40q: %w", id, store.ErrNotFound))
	}
	return like[0], nil
}

func (s *Scheduler) own(ctx context.Context, by Actor, id string) (Job, error) {
	j, err := s.find(ctx, by, id)
	if err == nil && j.Creator != by.From.ID && !by.From.Role.AtLeast(people.Admin) {
		err = invalid("only its creator or an admin can change that job")
	}
	return j, err
}

// Change amends a job. Whoever has fewer rights than its creator takes their place, so that no one's words run with another's rights.
func (s *Scheduler) Change(ctx context.Context, by Actor, id string, change Spec) (Job, error) {
	j, err := s.own(ctx, by, id)
	if err != nil {
		return j, err
	}
	old := j.Spec
	if j.Name == j.nameOr("") { // no one chose it, so it follows the change
		j.Name = ""
	}
	if j.amend(change); change.On != "" && change.When == "" {
		j.When = ""
	} else if change.When == "" && change.Zone != "" && j.Schedule != nil && j.Schedule.Once() {
		// Read again, "tomorrow" or "in an hour" would count from now. A span keeps its instant, and a time its place on the clock.
		at, layout := j.Schedule.Next(time.Time{}), time.DateTime
		if _, err := when.Duration(j.When); err == nil {
			layout = time.RFC3339
		}
		j.When = at.Format(layout)
	}
	switch {
	case j.Trigger != old.Trigger || j.Agent != old.Agent && !by.From.Role.AtLeast(people.Admin):
		return j, invalid("a job's trigger cannot change, and only an admin can change its agent")
	case !by.InPerson && j.Agent != by.Agent && change.Ask+change.Skill+change.Watch+change.Command+change.Calendar != "":
		return j, invalid("that job runs with the rights of the agent %s, so only that agent or `chela job change` can give it other work", j.Agent)
	case j.Say != old.Say && j.Say != "":
		j.Exposed = by.Exposed
	}
	if creator, err := people.Get(ctx, s.db, j.Creator); err != nil || !by.From.Role.AtLeast(creator.Role) {
		j.Creator = by.From.ID
	}
	retime, relook := change.When+change.Zone+change.On != "", j.source() != (&Job{Spec: old}).source() || j.Calendar+j.Lead != old.Calendar+old.Lead
	if err := s.settle(ctx, &j, by.From, retime); err != nil {
		return j, err
	}
	seen := ""
	if relook {
		if seen, err = s.firstLook(ctx, &j, by); err != nil {
			return j, err
		}
	}
	return s.update(j.ID, func(tx *store.Tx, stored *Job) (err error) {
		if stored.Spec, stored.Creator, stored.Approved, stored.Exposed = j.Spec, j.Creator, j.Approved, j.Exposed; retime || relook {
			stored.Schedule, stored.Next, stored.Snoozed = j.Schedule, j.Next, j.Snoozed && !retime
		}
		if retime || j.Nag == "" {
			stored.Nagging = time.Time{}
		}
		if relook {
			_, err = tx.Exec(`UPDATE jobs SET seen = $2 WHERE id = $1`, j.ID, seen)
		}
		return err
	})
}

func (s *Scheduler) update(id string, change func(*store.Tx, *Job) error) (j Job, err error) {
	defer s.Wake()
	for err = errMoved; errors.Is(err, errMoved); {
		err = s.db.Write(func(tx *store.Tx) (err error) {
			j, err = edit(tx, id, func(j *Job) error { return change(tx, j) })
			return err
		})
	}
	return j, err
}

// Verbs are what Act can do.
var Verbs = []string{"pause", "resume", "run", "snooze", "done", "delete"}

// Act pauses, resumes, runs or deletes a job, marks it done, or snoozes it for a span or until a time.
func (s *Scheduler) Act(ctx context.Context, by Actor, verb, id, until string) (Job, error) {
	if !slices.Contains(Verbs, verb) {
		return Job{}, invalid("%.40q is no action: add, list or change jobs, or %s one", verb, strings.Join(Verbs, ", "))
	}
	j, err := s.own(ctx, by, id)
	if err != nil {
		return j, err
	}
	now := s.now()
	if verb == "delete" {
		return j, s.remove(ctx, j.ID)
	}
	return s.update(j.ID, func(tx *store.Tx, j *Job) (err error) {
		switch verb {
		case "pause":
			j.Paused = true
		case "resume":
			// What it missed while paused is not made up for, unless that was its only time.
			if j.Paused && j.Schedule != nil && !j.Schedule.Once() && j.Next.Before(now) {
				j.Next = j.Schedule.Next(now)
			} else if j.Paused && j.On == onIdle {
				j.Next = now.Add(duration(j.When))
			}
			j.Paused, j.Failures, j.Problem = false, 0, ""
			_, err = tx.Exec(`UPDATE runs SET due = at WHERE job = $1 AND status = 'due'`, j.ID)
		case "run":
			return addRun(tx, j.ID, byHand+rand.Text()[:12], now)
		case "done":
			return j.done(tx, now)
		case "snooze":
			return j.snooze(cmp.Or(until, "10m"), now)
		}
		return err
	})
}

// remove deletes a job and its runs, and stops its turn.
func (s *Scheduler) remove(ctx context.Context, id string) error {
	var turn string
	err := s.db.Write(func(tx *store.Tx) error {
		err := tx.Scan(`SELECT COALESCE(MAX(turn), '') FROM runs WHERE job = $1 AND status = 'running'`, []any{id}, &turn)
		for _, query := range []string{`DELETE FROM jobs WHERE id = $1`, `DELETE FROM runs WHERE job = $1`} {
			if err == nil {
				_, err = tx.Exec(query, id)
			}
		}
		return err
	})
	if err == nil && turn != "" {
		_, err = s.Runner.Submit(ctx, turn, conversation.Input{From: people.TheOwner(), Text: "/stop"})
	}
	return err
}

// snooze makes a time the job's next. Its own times before then are passed over, and those after go on.
func (j *Job) snooze(until string, now time.Time) error {
	if j.Schedule == nil {
		return invalid("a rule has no time to put off; pause it instead")
	}
	j.Paused, j.Snoozed = false, true
	if span, err := when.Duration(strings.TrimPrefix(until, "for ")); err == nil {
		j.Next = now.Add(span).Truncate(time.Second)
		return nil
	}
	at, err := when.Parse(strings.TrimPrefix(until, "until "), j.Schedule.Zone, now)
	if err != nil {
		return invalid("%s", err)
	}
	j.Next = at.Next(now)
	return nil
}

// Report says what was done to a job, from what is now stored.
func (s *Scheduler) Report(ctx context.Context, verb string, j Job) string {
	switch verb {
	case "delete":
		return fmt.Sprintf("Deleted %s “%s”.", j.ID, j.Name)
	case "done":
		return fmt.Sprintf("Done: “%s”.", j.Name) + map[bool]string{true: " It comes again " + j.clock(j.Next) + "."}[!j.Next.IsZero() && !j.Paused]
	case "pause":
		return "Paused " + j.String()
	}
	text := map[string]string{"add": "Scheduled ", "change": "Changed ", "resume": "Resumed ", "snooze": "Snoozed ", "run": "Started "}[verb] + j.String()
	if to, err := s.targetOf(ctx, &j); err == nil && verb == "add" && j.To.Address.Channel == "" {
		place := map[string]string{journal.Key{Agent: agent.Default, Owner: j.Owner, Name: Inbox}.ID(): "the conversation “" + Inbox + "”"}[to.Conversation]
		if to == j.To {
			place = "this conversation only"
		}
		text += " It goes to " + cmp.Or(to.Address.Channel, cmp.Or(place, "the conversation that subscribed")+", until you send /subscribe in a chat app") + "."
	}
	if !s.Serving() {
		text += " Jobs run only while `chela serve` does, and it is not running."
	}
	return text
}
