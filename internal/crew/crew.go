// Package crew keeps the agents, and has them work for one another. A delegation, a workflow, a goal and a fork are all
// one thing: a stored plan whose steps are conversations in the runner. What a plan does next follows from its row and
// from those conversations' journals, so taking it up after a crash is the same as running it.
package crew

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/sandbox"
	"chela/internal/store"
	"chela/internal/tool"
)

// Limits bound a sub-agent.
type Limits struct {
	// Steps is how many times one attempt may ask the model, and Retries how many more attempts there may be, up to three.
	Steps, Retries int
}

// DefaultLimits hold unless Tune says otherwise.
func DefaultLimits() Limits { return Limits{Steps: 100, Retries: maxRetries} }

// Options is what a Crew works with.
type Options struct {
	Runner  *conversation.Runner
	Sandbox *sandbox.Sandbox
	// Settings returns the agents' tables and budgets that are in force.
	Settings func() (map[string]guard.Policy, map[string]cost.Limits)
	// Edit changes chela.toml, if the settings are then good.
	Edit func(change func(*config.Draft) error) error
	// Undoable has what a tool changes recorded for undo.
	Undoable func(tool.Tool) tool.Tool
}

// Crew runs plans. It starts nothing until there is one.
type Crew struct {
	Options
	// Tune may be nil, and is set before the Crew is used. agent is the one that hands down the work.
	// Limits that are all zero stand for DefaultLimits.
	Tune func(agent, kind string) Limits

	db    *store.DB
	tools func() []tool.Tool
	// serving says that this process is a daemon, and so will outlast a turn.
	serving atomic.Bool

	life    context.Context
	end     context.CancelFunc
	working sync.WaitGroup
	mu      sync.Mutex
	drivers map[string]*driver
}

// driver is one plan while this process sees to it.
type driver struct {
	wake, done chan struct{}
}

func (d *driver) nudge() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// New joins a Crew to the runner.
func New(options Options) *Crew {
	c := &Crew{Options: options, db: options.Runner.DB, drivers: map[string]*driver{}}
	c.life, c.end = context.WithCancel(context.Background())
	c.tools = sync.OnceValue(func() []tool.Tool { return []tool.Tool{c.delegateTool(), c.workflowTool(), c.agentsTool()} })
	r := c.Runner
	r.AddReader(c)
	r.Extend(c.offer)
	r.Handle("goals", c.goalsCommand)
	r.Recovering = func(ctx context.Context) {
		c.serving.Store(true)
		c.eachOpen(ctx, "", func(p *record) error { c.drive(p.ID); return nil })
	}
	r.StopPlans = func(id, person string) {
		c.eachOpen(c.life, id, func(p *record) error {
			if person != "" && person != p.Person {
				return nil
			}
			return c.stop(c.life, p.ID)
		})
	}
	return c
}

// leave ends all that a sub-agent's conversation has left running.
func (c *Crew) leave(id string) {
	c.Runner.Stopped(id)
	c.Runner.StopPlans(id, "")
}

// Close leaves the open plans for the next process.
func (c *Crew) Close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.working.Wait()
}

func (c *Crew) limits(p *record, s Step) Limits {
	limits := DefaultLimits()
	if c.Tune != nil {
		limits = cmp.Or(c.Tune(p.Parent.Agent, s.Agent), limits)
	}
	if limits.Retries = min(limits.Retries, maxRetries); p.Kind == Fork && s.Duty == "" { // the other branches are its retries
		limits.Retries = 0
	}
	return limits
}

// Record implements conversation.Reader. A step's progress is read from its journal, so there is nothing to add.
func (c *Crew) Record(*store.Tx, string, conversation.Event) error { return nil }

// Observe implements conversation.Reader.
func (c *Crew) Observe(_ string, e conversation.Event) {
	if e.End != nil && e.End.Delegated {
		c.drive(e.End.Job)
	} else if e.End != nil && e.End.Outcome != conversation.Answered || e.Approval != nil || e.Decision != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, d := range c.drivers {
			d.nudge()
		}
	}
}

func (c *Crew) eachOpen(ctx context.Context, conversation string, do func(*record) error) {
	plans, err := store.All(ctx, c.db, scanRecord, `SELECT data FROM plans WHERE open = 1 AND (conversation = $1 OR $1 = '')`, conversation)
	for _, p := range plans {
		err = errors.Join(err, do(p))
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("cannot see to the open plans", "error", err)
	}
}

func scanRecord(row store.Row) (*record, error) {
	data, err := store.Value[string](row)
	p := new(record)
	return p, cmp.Or(err, json.Unmarshal([]byte(data), p))
}

func (c *Crew) get(ctx context.Context, id string) (*record, error) {
	p, err := store.One(ctx, c.db, scanRecord, `SELECT data FROM plans WHERE id = $1`, store.Text(id))
	if err != nil {
		return nil, fmt.Errorf("plan %.40q: %w", id, err)
	}
	return p, nil
}

// errMoved says that a change came too late: another has made it, or the plan has ended.
var errMoved = errors.New("the plan has moved on")

// edit changes a plan as part of tx.
func (c *Crew) edit(tx *store.Tx, id string, change func(*record) error) error {
	var p record
	var data string
	err := tx.Scan(`UPDATE plans SET open = open WHERE id = $1 RETURNING data`, []any{id}, &data) // which locks the row
	if err = cmp.Or(err, json.Unmarshal([]byte(data), &p)); err == nil {
		err = change(&p)
	}
	if err != nil {
		return err
	}
	p.settle(p.appoint)
	text, err := json.Marshal(p)
	if err == nil {
		_, err = tx.Exec(`UPDATE plans SET data = $2, open = $3 WHERE id = $1`, id, string(text), map[bool]int{false: 1}[p.Closed])
	}
	return err
}

// editStep is edit, on condition that the step is still as it was.
func (c *Crew) editStep(id string, was Step, change func(*record, *Step)) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		return c.edit(tx, id, func(p *record) error {
			s := p.step(was.ID)
			if s.State != was.State || s.Attempt != was.Attempt || s.Checks != was.Checks {
				return errMoved
			}
			change(p, s)
			return nil
		})
	}
}

// drive has this process see to a plan, now or when no other node does, until it is closed. The channel is closed when it no longer does.
func (c *Crew) drive(id string) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d := c.drivers[id]; d != nil {
		d.nudge()
		return d.done
	} else if c.life.Err() != nil {
		return c.life.Done()
	}
	d := &driver{make(chan struct{}, 1), make(chan struct{})}
	c.drivers[id] = d
	c.working.Go(func() {
		c.Runner.Cluster.Hold(c.life, "plan "+id, func(held context.Context) { c.follow(held, id, d) })
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.drivers, id)
		close(d.done)
	})
	return d.done
}

// follow moves each step that can move, side by side, whenever something has happened. It also looks each second,
// for what other processes have done and to try again what failed.
func (c *Crew) follow(life context.Context, id string, d *driver) {
	ctx, cancel := context.WithCancel(life)
	var moves sync.WaitGroup
	defer moves.Wait()
	defer cancel()
	var mu sync.Mutex
	moving := map[string]bool{} // true: it was due again meanwhile
	complain := func(err error) {
		if err != nil && life.Err() == nil && !errors.Is(err, errMoved) && !errors.Is(err, context.Canceled) && !errors.Is(err, conversation.ErrClosing) {
			slog.Error("a plan is held up, and will be tried again", "plan", id, "error", err)
		}
	}
	said := ""
	for tick := time.Tick(time.Second); life.Err() == nil; {
		mu.Lock() // so that no move ends between the reading and the choosing
		p, err := c.get(life, id)
		if err == nil && p.State == Working {
			for step := range moving {
				moving[step] = true
			}
			for _, s := range p.due(func(step string) bool { _, found := moving[step]; return found }) {
				moving[s.ID] = false
				moves.Go(func() {
					moved, err := c.move(ctx, p, s)
					complain(err)
					mu.Lock()
					defer mu.Unlock()
					if moved && err == nil || moving[s.ID] && !moved && err == nil && c.owed(ctx, s) {
						d.nudge()
					}
					delete(moving, s.ID)
				})
			}
		}
		mu.Unlock()
		switch {
		case errors.Is(err, store.ErrNotFound), err == nil && p.Closed:
			return
		case err != nil:
		case p.State != Working:
			cancel()
			moves.Wait()
			if err = c.conclude(life, p); err == nil {
				return
			}
		case p.Call != "":
			var waits bool
			if _, waits, err = c.Runner.Delegator(ctx, p.Conversation, p.Call); err == nil && !waits {
				err = c.stop(ctx, id)
			} else if now := p.progress(); now != said {
				said = now
				c.Runner.Announce(p.Conversation, now)
			}
		}
		complain(err)
		select {
		case <-d.wake:
		case <-tick:
		case <-life.Done():
		}
	}
}

// owed reports whether a step's conversation got somewhere while it was being looked at.
func (c *Crew) owed(ctx context.Context, s Step) bool {
	now, err := c.Runner.Tend(ctx, s.busyIn(), false)
	return err == nil && (now.End != nil || now.Asking != s.Asking)
}

// stop ends a plan, and with it the whole tree below.
func (c *Crew) stop(ctx context.Context, id string) error {
	var p record
	err := c.db.Write(func(tx *store.Tx) error {
		return c.edit(tx, id, func(now *record) error { now.end(Stopped, ""); p = *now; return nil })
	})
	if err == nil {
		err = c.halt(ctx, &p)
		c.drive(id)
	}
	return err
}

func (c *Crew) halt(ctx context.Context, p *record) (err error) {
	for _, s := range p.Steps {
		for _, id := range []string{s.Conversation, s.Checker} {
			if id != "" && s.State == Stopped {
				_, failed := c.Runner.Tend(ctx, id, true)
				err = errors.Join(err, failed)
				c.leave(id)
			}
		}
	}
	return err
}

// conclude leaves nothing of a plan running or lying about, and closes it in the transaction that delivers its report.
func (c *Crew) conclude(ctx context.Context, p *record) error {
	if err := c.halt(ctx, p); err != nil {
		return err
	}
	c.clean(p)
	shut := func(tx *store.Tx) error {
		return c.edit(tx, p.ID, func(now *record) error {
			if now.Closed {
				return errMoved
			}
			now.Closed = true
			return nil
		})
	}
	if p.Call != "" {
		return c.db.Write(shut)
	}
	notice := conversation.Notice{Text: c.report(p), Job: p.ID, Untrusted: p.Exposed, To: p.Part.To}
	return c.Runner.Post(ctx, p.Conversation, notice, func(tx *store.Tx, _ int64) error { return shut(tx) })
}

// await drives a plan to its end.
func (c *Crew) await(ctx context.Context, id string) (*record, error) {
	for {
		select {
		case <-c.drive(id):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if p, err := c.get(ctx, id); err != nil || p.Closed {
			return p, err
		} else if c.life.Err() != nil {
			return nil, conversation.ErrClosing
		}
	}
}

// progress is one line on how a plan is doing.
func (p *Plan) progress() string {
	var now []string
	for _, s := range p.Steps {
		if s.State.active() {
			now = append(now, s.Agent)
		}
	}
	text := fmt.Sprintf("Sub-agents: %d of %d finished", p.count(func(s Step) bool { return s.State.final() || s.State == Ready }), len(p.Steps))
	if slices.Sort(now); len(now) > 0 {
		text += "; at work: " + strings.Join(slices.Compact(now), ", ")
	}
	return text
}
