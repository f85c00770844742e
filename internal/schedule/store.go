package schedule

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"chela/internal/store"
)

func millis(t time.Time) sql.NullInt64 {
	return sql.NullInt64{Int64: t.UnixMilli(), Valid: !t.IsZero()}
}

// columns returns what is stored of a job: its signal, its due time and its JSON.
func (j *Job) columns() (signal string, due sql.NullInt64, data string) {
	encoded, _ := json.Marshal(j) // it is plain data
	if j.Paused {
		return "", due, string(encoded)
	}
	switch signal = j.On; signal {
	case onIdle:
		signal = onMessage // each message puts it off
	case onWebhook:
		signal += ":" + j.Agent
	}
	return signal, millis(j.Next), string(encoded)
}

func (j *Job) insert(tx *store.Tx, seen string) (added bool, err error) {
	signal, due, data := j.columns()
	n, err := tx.Exec(`INSERT INTO jobs (id, owner, signal, due, data, seen) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`, j.ID, j.Owner, signal, due, data, seen)
	return n == 1, err
}

// edit changes a stored job as part of tx. It fails with errMoved if another process changed it meanwhile.
func edit(tx *store.Tx, id string, change func(*Job) error) (j Job, err error) {
	var old string
	if err := tx.Scan(`SELECT data FROM jobs WHERE id = $1`, []any{id}, &old); err != nil {
		return j, err
	}
	if err := json.Unmarshal([]byte(old), &j); err != nil {
		return j, fmt.Errorf("job %s: %w", id, errDamaged)
	}
	if err := change(&j); err != nil {
		return j, err
	}
	signal, due, data := j.columns()
	return j, once(tx.Exec(`UPDATE jobs SET signal = $3, due = $4, data = $5 WHERE id = $1 AND data = $2`, id, old, signal, due, data))
}

func once(changed int64, err error) error {
	if err == nil && changed == 0 {
		return errMoved
	}
	return err
}

var errDamaged = invalid("its record is damaged, so it can only be deleted")

const selectJobs = `SELECT id, owner, data FROM jobs `

// scanJob shows a damaged record as a paused job, so that it hides no other.
func scanJob(row store.Row) (j Job, err error) {
	var id, owner string
	var data []byte
	if err = row.Scan(&id, &owner, &data); err == nil && json.Unmarshal(data, &j) != nil {
		j = Job{ID: id, Owner: owner, Spec: Spec{Name: "damaged"}, Paused: true, Problem: errDamaged.Error()}
	}
	return j, err
}

// Get returns a job, or store.ErrNotFound.
func (s *Scheduler) Get(ctx context.Context, id string) (Job, error) {
	j, err := store.One(ctx, s.db, scanJob, selectJobs+`WHERE id = $1`, id)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("job %.40q: %w", id, err)
	}
	return j, err
}

// List returns the jobs of a person or a room, or with "" everyone's, the next to run first. It changes nothing.
func (s *Scheduler) List(ctx context.Context, owner string) ([]Job, error) {
	return store.All(ctx, s.db, scanJob, selectJobs+`WHERE $1 = '' OR owner = $1 ORDER BY due IS NULL, due, id`, owner)
}

// Status is how far a run has come.
type Status string

// A run is due, then perhaps running and ended, then ready while quiet hours hold it. The last three are final.
const (
	due     Status = "due"
	running Status = "running"
	ended   Status = "ended"
	ready   Status = "held"
	sent    Status = "sent"
	silent  Status = "silent"
	skipped Status = "skipped"
)

// Run is one occurrence of a job. Whether it ran well and whether its words arrived are separate facts.
type Run struct {
	Job    string    `json:"job"`
	ID     string    `json:"id"`
	At     time.Time `json:"at"`
	Status Status    `json:"status" enum:"due,running,ended,held,sent,silent,skipped"`
	// Problem is why it failed or was skipped.
	Problem string `json:"problem,omitempty"`
	Text    string `json:"text,omitempty"`
	// Turn is the conversation in which its turn ran, and Posted the one that it spoke in.
	Turn   string `json:"turn,omitempty"`
	Posted string `json:"posted,omitempty"`
	// Delivery is what became of its words.
	Delivery string `json:"delivery,omitempty"`

	due              time.Time
	untrusted, chain string
	silent           bool // with a Problem, it says that no model was reached
	seq              int64
}

const selectRuns = `SELECT job, id, at, status, COALESCE(due, 0), text, untrusted, chain, problem, silent <> 0, turn, posted, seq FROM runs `

func scanRun(row store.Row) (r Run, err error) {
	var at, due int64
	err = row.Scan(&r.Job, &r.ID, &at, &r.Status, &due, &r.Text, &r.untrusted, &r.chain, &r.Problem, &r.silent, &r.Turn, &r.Posted, &r.seq)
	r.At, r.due = time.UnixMilli(at), time.UnixMilli(due)
	return r, err
}

// advance stores a run's next step, if it is still at the one it was read at. A zero time leaves the scheduler nothing to do.
func (r Run) advance(tx *store.Tx, to Status, next time.Time) error {
	return once(tx.Exec(`UPDATE runs SET status = $4, due = $5, text = $6, untrusted = $7, problem = $8, turn = $9, posted = $10, seq = $11 WHERE job = $1 AND id = $2 AND status = $3`,
		r.Job, r.ID, string(r.Status), string(to), millis(next), store.Text(r.Text), store.Text(r.untrusted), store.Text(r.Problem), r.Turn, r.Posted, r.seq))
}

func (r Run) remove(tx *store.Tx) error {
	return once(tx.Exec(`DELETE FROM runs WHERE job = $1 AND id = $2 AND status = $3`, r.Job, r.ID, string(r.Status)))
}

// History returns a job's runs, the latest first.
func (s *Scheduler) History(ctx context.Context, id string, limit int) ([]Run, error) {
	runs, err := store.All(ctx, s.db, scanRun, selectRuns+`WHERE job = $1 ORDER BY at DESC, id LIMIT $2`, id, limit)
	for i := 0; i < len(runs) && err == nil; i++ {
		switch r := &runs[i]; r.Status {
		case ready:
			r.Delivery = "held until " + r.due.Local().Format("15:04")
		case sent:
			r.Delivery, err = s.delivery(ctx, r)
		}
	}
	return runs, err
}

func (s *Scheduler) delivery(ctx context.Context, r *Run) (string, error) {
	events, err := s.Runner.Events(ctx, r.Posted, r.seq-1, 1)
	if err != nil || len(events) == 0 || events[0].Notice == nil || events[0].Notice.To.Channel == "" {
		return "in a conversation, not a chat app", err
	}
	return s.Delivery(ctx, r.Posted, r.seq)
}

// keepTime is how long finished runs and finished jobs are kept.
const keepTime = 28 * 24 * time.Hour

func (s *Scheduler) tidy(ctx context.Context) error {
	now, before := s.now(), s.now().Add(-keepTime)
	jobs, err := s.List(ctx, "")
	// A clock that ran ahead, and was then set right, leaves a job waiting for a time that is far off.
	ahead := func(j *Job) bool {
		return j.Schedule != nil && !j.Snoozed && !j.Schedule.Once() && j.Next.Sub(now) > time.Hour && j.Next.Sub(j.Schedule.Next(now)) > time.Hour
	}
	for _, j := range jobs {
		if err == nil && ahead(&j) {
			_, err = s.update(j.ID, func(_ *store.Tx, j *Job) error {
				if ahead(j) {
					j.Next = j.Schedule.Next(now)
				}
				return nil
			})
		}
	}
	return errors.Join(err, s.db.Write(func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM runs WHERE at < $1 AND due IS NULL AND status <> 'running'`, before.UnixMilli())
		for _, j := range jobs {
			if err == nil && j.Next.IsZero() && j.On == "" && !j.Paused && j.Last.Before(before) && j.Created.Before(before) {
				_, err = tx.Exec(`DELETE FROM jobs WHERE id = $1 AND due IS NULL`, j.ID)
			}
		}
		return err
	}))
}
