package schedule

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"chela/internal/cluster"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/sandbox"
	"chela/internal/store"
)

const (
	// longestSleep bounds how late a job can be after the machine slept, its clock was set, or another process added it.
	longestSleep = 15 * time.Second
	retryTime    = 5 * time.Second
	batch        = 200
	// lookers is how many sources are looked at together.
	lookers = 8
)

// Options is what a Scheduler works with.
type Options struct {
	Runner  *conversation.Runner
	Sandbox *sandbox.Sandbox
	Ledger  *cost.Ledger
	// Settings returns those in force.
	Settings func() Config
	// Delivery says what became of the chat message for an event.
	Delivery func(ctx context.Context, conversation string, seq int64) (string, error)
	// Troubles lists what is wrong with Chela and its machine, and Tasks an owner's open tasks.
	Troubles func(ctx context.Context) []string
	Tasks    func(ctx context.Context, owner string) (text, untrusted string, err error)
	// Manual returns a skill's, and names its source if that is untrusted.
	Manual func(by conversation.Caller, skill string) (text, untrusted string, err error)
	// Serving reports whether a daemon runs, and so whether jobs do.
	Serving func() bool
}

// Scheduler keeps jobs in any process, and runs them where Run is called. Each step of a run is one
// transaction that checks the step before, so a crash or a second process never doubles one.
type Scheduler struct {
	Options
	db   *store.DB
	now  func() time.Time
	wake chan struct{}
	// heard is set once a rule has waited for a message, so that until then no message wakes the scheduler.
	heard atomic.Bool

	looking sync.Map // the IDs of the jobs whose source is being looked at
	lookers chan struct{}
	looks   sync.WaitGroup
}

// New returns a Scheduler that reads the runner's events and answers its commands. It starts nothing.
func New(options Options) *Scheduler {
	s := &Scheduler{Options: options, db: options.Runner.DB, now: time.Now, wake: make(chan struct{}, 1), lookers: make(chan struct{}, lookers)}
	s.Runner.AddReader(s)
	s.Runner.Reword = s.reword
	s.Runner.Handle("jobs", s.jobsCommand)
	s.Runner.Handle("subscribe", s.subscribe)
	s.Runner.Handle("unsubscribe", s.unsubscribe)
	return s
}

// Join lets other nodes wake the scheduler.
func (s *Scheduler) Join(n *cluster.Node) { cluster.On(n, "jobs", func(struct{}) { s.wakeHere() }) }

// Wake makes the scheduler look at the store now, on whichever node it runs.
func (s *Scheduler) Wake() {
	s.Runner.Cluster.Tell("jobs", struct{}{})
	s.wakeHere()
}

func (s *Scheduler) wakeHere() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run takes each step as it falls due, until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	defer s.looks.Wait()
	tidyAt := time.Now().Add(time.Minute)
	for ctx.Err() == nil {
		next, err := s.step(ctx)
		if time.Now().After(tidyAt) {
			tidyAt, err = time.Now().Add(24*time.Hour), errors.Join(err, s.tidy(ctx))
		}
		sleep := longestSleep
		if !next.IsZero() {
			sleep = min(sleep, next.Sub(s.now()))
		}
		if err != nil && ctx.Err() == nil {
			slog.Error("a job is held up, and will be tried again", "error", err)
			sleep = max(min(sleep, retryTime), retryTime/5)
		}
		select {
		case <-time.After(sleep):
		case <-s.wake:
		case <-ctx.Done():
		}
	}
}

// step does what is due, and returns when more will be.
func (s *Scheduler) step(ctx context.Context) (next time.Time, err error) {
	const earliest = `SELECT COALESCE(MIN(due), 0) FROM (SELECT MIN(due) AS due FROM jobs WHERE due IS NOT NULL UNION ALL SELECT MIN(due) FROM runs WHERE due > $1) AS times`
	now := s.now()
	if at, err := store.One(ctx, s.db, store.Value[int64], earliest, 0); err != nil || at == 0 {
		return next, err
	} else if at > now.UnixMilli() {
		return time.UnixMilli(at), nil
	}
	err = s.claim(ctx, now)
	runs, failed := store.All(ctx, s.db, scanRun, selectRuns+`WHERE due <= $1 ORDER BY due, at, id`, now.UnixMilli())
	byJob := map[string][]Run{}
	var order []string
	for _, r := range runs {
		if byJob[r.Job] == nil {
			order = append(order, r.Job)
		}
		byJob[r.Job] = append(byJob[r.Job], r)
	}
	var steps errgroup.Group // side by side, so that they share commits
	steps.SetLimit(32)
	for _, id := range order {
		steps.Go(func() error { return s.take(ctx, id, byJob[id]) })
	}
	err = errors.Join(err, failed, steps.Wait())
	at, failed := store.One(ctx, s.db, store.Value[int64], earliest, now.UnixMilli())
	if at > 0 {
		next = time.UnixMilli(at)
	}
	return next, errors.Join(err, failed)
}

// claim turns each job that is due into one run, however many of its times have passed.
func (s *Scheduler) claim(ctx context.Context, now time.Time) error {
	ids, err := store.All(ctx, s.db, store.Value[string], `SELECT id FROM jobs WHERE due <= $1 ORDER BY due LIMIT $2`, now.UnixMilli(), batch)
	if err != nil || len(ids) == 0 {
		return err
	}
	return s.db.Write(func(tx *store.Tx) error {
		for _, id := range ids {
			var at time.Time
			_, err := edit(tx, id, func(j *Job) error {
				if at = j.Next; j.Paused || at.IsZero() || at.UnixMilli() > now.UnixMilli() {
					return errMoved
				}
				if j.Next, j.Snoozed = (time.Time{}), false; j.Schedule != nil {
					j.Next = j.Schedule.Next(later(now, at))
				}
				return nil
			})
			if err == nil {
				err = addRun(tx, id, timed+strconv.FormatInt(at.UnixMilli(), 36), at)
			} else if errors.Is(err, errDamaged) {
				slog.Error("a job is set aside", "error", err)
				_, err = tx.Exec(`UPDATE jobs SET due = NULL, signal = '' WHERE id = $1`, id)
			}
			if err != nil && !errors.Is(err, errMoved) && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		return nil
	})
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// A run's ID starts with what set it off.
const timed, signalled, byHand = "time-", "event-", "hand-"

func addRun(tx *store.Tx, job, id string, at time.Time) error {
	_, err := tx.Exec(`INSERT INTO runs (job, id, at, status, due) VALUES ($1, $2, $3, 'due', $3) ON CONFLICT DO NOTHING`, job, id, at.UnixMilli())
	return err
}

// Signal is something that happened, for the rules that wait for it.
type Signal struct {
	Event, Owner, Text string
	// Untrusted names where the text came from, if that is outside the owner's control.
	Untrusted string
	// Conversation is the one whose turn caused it, if any did.
	Conversation string
}

// Signal sets off the rules that wait for an event, as part of tx. Call Wake after the commit.
func (s *Scheduler) Signal(tx *store.Tx, signal Signal) (rules int64, err error) {
	return tx.Exec(`INSERT INTO runs (job, id, at, status, due, text, untrusted, chain)
		SELECT id, $1, $2, 'due', $2, $3, $4, COALESCE((SELECT chain || ' ' || job FROM runs WHERE turn = $5 AND turn <> ''), '')
		FROM jobs WHERE signal = $6 AND owner = $7`,
		signalled+rand.Text()[:12], s.now().UnixMilli(), store.Text(signal.Text), signal.Untrusted, signal.Conversation, signal.Event, signal.Owner)
}

// Record implements conversation.Reader: a person's message is a signal, and the end of a job's turn is its run's next step.
func (s *Scheduler) Record(tx *store.Tx, id string, e conversation.Event) error {
	switch m := e.Message; {
	case m != nil && m.Job == "" && !m.Drill && !m.Retry:
		signal := Signal{Event: onMessage, Text: fmt.Sprintf("%.*s", maxText, m.Text), Untrusted: m.Untrusted}
		err := tx.Scan(`SELECT c.owner FROM conversations c WHERE c.id = $1 AND EXISTS (SELECT 1 FROM jobs WHERE signal = 'message' AND owner = c.owner)`, []any{id}, &signal.Owner)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if people.IsRoom(signal.Owner) { // its rules have their creators' rights, not the speaker's
			signal.Untrusted = "a message in the group"
		}
		s.heard.Store(true)
		_, err = s.Signal(tx, signal)
		return err
	case e.End != nil && e.End.Job != "":
		text, problem := e.End.Text, ""
		if e.End.Outcome != conversation.Answered {
			text, problem = "", e.End.Text
		}
		_, err := tx.Exec(`UPDATE runs SET status = 'ended', due = $2, text = $3, problem = $4, untrusted = $5, silent = CASE WHEN $4 = '' THEN silent ELSE $6 END
			WHERE turn = $1 AND turn <> '' AND status = 'running'`,
			id, s.now().UnixMilli(), store.Text(strings.TrimSpace(text)), store.Text(problem), store.Text(e.End.Exposed), map[bool]int{true: 1}[e.End.Unreachable && e.End.Usage == llm.Usage{}])
		return err
	}
	return nil
}

// Observe implements conversation.Reader.
func (s *Scheduler) Observe(_ string, e conversation.Event) {
	if e.End != nil && e.End.Job != "" || e.Message != nil && s.heard.Load() {
		s.Wake()
	}
}
