// Package conversation is the one runner behind every door. It stores a message, runs one turn
// at a time in each conversation, and finishes what a crash left open. All that it knows of a
// conversation is a fold of that conversation's events.
package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"chela/internal/agent"
	"chela/internal/cluster"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/picture"
	"chela/internal/store"
	"chela/internal/tool"
)

const (
	sweepInterval = 5 * time.Second
	maxName       = 200
	maxImages     = 10
)

// Models chooses among the models in the config.
type Models interface {
	Pick(ctx context.Context, need llm.Need) (llm.Choice, error)
	Names() []string
}

// Options is what a Runner works with.
type Options struct {
	DB     *store.DB
	Agents agent.Agents
	Models Models
	Guard  *guard.Guard
	Ledger *cost.Ledger
	// Memory may be nil. It is set before the Runner is used.
	Memory Memory
	// Advise may be nil, and is set likewise. What it returns is added to the result of a call that failed.
	Advise func(ctx context.Context, turn guard.Turn, call llm.Block, failed tool.Result) string
	// Tools are all that there are. The guard picks those that a turn is offered.
	Tools []tool.Tool
	// Undo restores the files that a conversation's last turn changed, and says in Markdown what it did.
	Undo func(ctx context.Context, conversation string) (string, error)
	// Stopped ends what a conversation has left running in the background.
	Stopped func(conversation string)
	// StopPlans, if set, ends the work that it has handed down: one person's or, with none named, all.
	StopPlans func(conversation, person string)
	// Recovering may be nil. Recover calls it as it starts, and then daily.
	Recovering func(ctx context.Context)
	// Hear may be nil, and is set before the Runner is used. It transcribes a recording.
	Hear func(ctx context.Context, recording []byte) (string, error)
	// Reword may be nil, and is set likewise. It returns the command that a person's plain words stand for just now, if any.
	Reword func(ctx context.Context, conversation, person, text string) (string, error)
	// RunDir holds the lock by which other processes tell that this one lives.
	RunDir string
}

// Reader follows the events of all conversations that this process writes.
type Reader interface {
	// Record runs inside the transaction that stores the event, under the rules of store.DB.Write.
	Record(tx *store.Tx, conversation string, e Event) error
	// Observe gets each event after its commit, and live ones. It must not block or call the Runner.
	Observe(conversation string, e Event)
}

// Runner runs conversations. Any number of them, in any processes, can share a store.
type Runner struct {
	Options
	// Cluster is nil unless Join has set it.
	Cluster *cluster.Node
	unheld  chan struct{} // another node has left work

	node     *node
	readers  []Reader
	handlers map[string]func(context.Context, Caller, string) (string, error)

	offers    []func(guard.Turn) Offer
	shortcuts []func(context.Context, Caller) []Shortcut

	life    context.Context
	end     context.CancelCauseFunc
	closing atomic.Bool
	// idle is the life of side work, which shutdown does not wait for.
	idle    context.Context
	endIdle context.CancelFunc

	mu       sync.Mutex
	threads  map[string]*thread
	resting  resting
	souls    map[string]string // by agent, as last recorded
	untitled map[sideWork][]untitled
	turns    int        // and side work
	quiet    *sync.Cond // signalled when turns falls to zero
}

// New returns a Runner. It starts nothing until a message comes.
func New(options Options) (*Runner, error) {
	node, err := newNode(options.RunDir)
	if err != nil {
		return nil, fmt.Errorf("cannot lock a file in %s: %w", options.RunDir, err)
	}
	r := &Runner{Options: options, node: node, unheld: make(chan struct{}, 1), threads: map[string]*thread{}, souls: map[string]string{}, untitled: map[sideWork][]untitled{}}
	r.Guard.Record, r.handlers = r.Record, map[string]func(context.Context, Caller, string) (string, error){}
	r.quiet = sync.NewCond(&r.mu)
	r.life, r.end = context.WithCancelCause(context.Background())
	r.idle, r.endIdle = context.WithCancel(r.life)
	return r, nil
}

// rest ends a piece of work that was counted in turns.
func (r *Runner) rest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.turns--; r.turns == 0 {
		r.quiet.Broadcast()
	}
}

// AddReader must be called before the Runner is used.
func (r *Runner) AddReader(reader Reader) { r.readers = append(r.readers, reader) }

// InputError refuses input that would be refused again. Nothing was stored.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

// ErrClosing refuses a message during shutdown. Nothing was stored.
var ErrClosing = errors.New("Chela is shutting down; send that again when it is back")

// Refuse makes an InputError.
func Refuse(format string, args ...any) error { return InputError{fmt.Errorf(format, args...)} }

// Open returns the ID of the conversation with this key, creating it if need be.
func (r *Runner) Open(ctx context.Context, key journal.Key) (string, error) {
	id := key.ID()
	r.mu.Lock()
	t := r.threads[id]
	r.mu.Unlock()
	if t != nil && t.head.Load() > 0 {
		return id, nil
	}
	if key.Name == "" || len(key.Name) > maxName || strings.ContainsFunc(key.Name, unicode.IsControl) || !utf8.ValidString(key.Name) {
		return "", Refuse("a conversation's name must be one line of 1 to %d bytes", maxName)
	}
	if err := r.Agents.Check(key.Agent); err != nil {
		return "", InputError{err}
	}
	_, err := journal.Ensure(ctx, r.DB, key)
	return id, err
}

// Input is a message or a slash command on its way in.
type Input struct {
	From people.Person
	Text string
	// Images are files in any common format. They are stored shrunk.
	Images [][]byte
	Origin Address
	// Key, if set, is unique to this message everywhere. A second one gets journal.ErrDuplicate.
	Key string
	// Dir, if set, becomes the conversation's workspace. Only the owner's can move.
	Dir string
	// Mode, if set, becomes the conversation's mode. Only the owner can set it.
	Mode guard.Mode
	// Drill marks a safety test.
	Drill bool
	// Attended says that someone is there to answer a request for approval.
	Attended bool
	// Shows is as in Message.
	Shows bool
	// Spoken is as in Message. With it, Text is never a command.
	Spoken bool
	// History comes before the message in the model's context. With it, Text is never a command.
	History *History
	// Errand, if it names a job, also makes Text never a command.
	Errand Errand
	// With, if set, joins the transaction that stores the input.
	With func(*store.Tx) error

	pictures []llm.Picture
	expanded bool // Text is a Shortcut
}

// Submit stores the input and returns once it is on disk; its turn runs in the background.
// The event that Answers the number returned ends the matter.
func (r *Runner) Submit(ctx context.Context, id string, in Input) (seq int64, err error) {
	if in.Text = strings.ToValidUTF8(in.Text, "\uFFFD"); strings.TrimSpace(in.Text) == "" && len(in.Images) == 0 {
		return 0, Refuse("the message is empty")
	} else if len(in.Images) > maxImages {
		return 0, Refuse("a message can hold %d images at most", maxImages)
	}
	in.pictures = make([]llm.Picture, len(in.Images))
	for i, data := range in.Images {
		if in.pictures[i], err = picture.Read(data); err != nil {
			return 0, InputError{err}
		}
	}
	// These refuse a message but not a command: /stop must work whatever has become of the workspace.
	var unfit error
	if in.Dir != "" {
		if in.Dir, err = r.Agents.CheckDir(in.Dir); err != nil {
			unfit = InputError{err}
		}
	}
	if r.closing.Load() && in.Origin == (Address{}) && (!in.Shows || !r.Cluster.Relieved()) { // its sender would not be there for the answer
		unfit = ErrClosing
	}
	if err := in.Mode.Check(); err != nil {
		return 0, InputError{err}
	}
	if r.Reword != nil && in.History == nil && in.Errand == (Errand{}) && len(in.Images) == 0 {
		if command, err := r.Reword(ctx, id, in.From.ID, in.Text); err != nil {
			return 0, err
		} else if command != "" {
			in.Text, in.Spoken = command, false
		}
	}
	if in.expanded, err = r.expand(ctx, id, &in); err != nil {
		return 0, err
	}
	redactor, err := r.Guard.Redactor(in.From.ID)
	if err != nil {
		return 0, err
	}
	if in.Text, in.Errand.Context = redactor.Redact(in.Text), redactor.Redact(in.Errand.Context); in.History != nil {
		in.History.System = redactor.Redact(in.History.System)
		for _, m := range in.History.Messages {
			for i := range m.Blocks {
				m.Blocks[i].Text = redactor.Redact(m.Blocks[i].Text)
			}
		}
	}
	run := r.command(ctx, in)
	t := r.acquire(id)
	defer t.release()
	admitted := r.admission(in)
	var after func() (int64, error)
	var asking *Approval // a sub-agent's, to which writing something else is an answer too
	err = t.update(ctx, func(c *change) error {
		if (in.Dir != "" && in.Errand.Part == nil || in.Mode != "" && in.Errand.Job == "") && c.row.Owner != people.OwnerID {
			return Refuse("only the owner's own conversations can be given a folder or a mode")
		} else if c.row.Owner == System {
			return Refuse("that is a part of the audit trail, and takes no messages")
		}
		c.key, c.with = in.Key, in.With
		seq = run(c)
		if after = c.after; c.events[len(c.events)-1].Message != nil {
			c.soon = true // its turn may ask the model while the disk works
			if asking = nil; c.delegating("") && slices.Contains(c.joining(c.turn.first), seq) {
				asking = c.relayed
			}
			return cmp.Or(unfit, r.atWork(c.row.Agent), admitted(c.row.Agent))
		}
		return nil
	})
	if err == nil || errors.Is(err, journal.ErrDuplicate) { // either lets a door acknowledge the message
		err = cmp.Or(r.DB.Sync(), err)
	}
	if err == nil && asking != nil {
		_, _ = r.Answer(ctx, in.From, asking.Code, false, Once) // it may have had one meanwhile
	}
	if err == nil && after != nil {
		return after()
	}
	return seq, err
}

// say puts the input in the mailbox.
func (c *change) say(in Input, retry, plan bool) int64 {
	if in.History != nil {
		c.add(Body{History: in.History})
	}
	if (c.row.Title == "" || c.row.Title == journal.Erased) && in.History == nil && !in.Drill && in.Errand.Job == "" {
		c.row.Title = cmp.Or(titleOf(in.Text), "(an image)")
	}
	return c.add(Body{Message: &Message{From: in.From, Text: in.Text, Pictures: in.pictures, Errand: in.Errand, Sent: time.Now().Truncate(time.Second),
		Origin: in.Origin, Dir: in.Dir, Mode: in.Mode, Plan: plan || c.settings.Planning, Drill: in.Drill, Attended: in.Attended, Shows: in.Shows, Spoken: in.Spoken, Retry: retry}})
}

// Recover takes up, now and until ctx ends, every turn whose process has gone and every approval that has expired.
func (r *Runner) Recover(ctx context.Context) {
	tidyAt := time.Now().Add(time.Minute) // not on the way to the first reply
	interval := sweepInterval
	if r.Cluster != nil {
		interval = pollInterval
	}
	for tick, first := time.Tick(interval), true; ctx.Err() == nil; first = false {
		tidy := time.Now().After(tidyAt)
		if r.Recovering != nil && (first || tidy) {
			r.Recovering(ctx)
		}
		err := r.sweep(ctx)
		if tidy {
			tidyAt = time.Now().Add(24 * time.Hour)
			err = errors.Join(err, journal.ForgetOldKeys(r.DB), r.node.tidy())
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrAway) {
			slog.Error("recovery failed and will be tried again", "error", err)
		}
		select {
		case <-tick:
		case <-r.unheld:
		case <-ctx.Done():
		}
	}
}

func (r *Runner) sweep(ctx context.Context) error {
	rows, err := journal.Unfinished(ctx, r.DB)
	for _, row := range rows {
		if r.closing.Load() || r.DB.Now().Before(row.Lease.Due) && !r.node.dead(row.Lease.Holder) {
			continue
		}
		t := r.acquire(row.ID)
		err = errors.Join(err, t.poke(ctx))
		t.release()
	}
	return err
}

// Drain gives running turns until ctx ends to finish, then interrupts them. They, and messages
// that come later, stay stored for the next process.
func (r *Runner) Drain(ctx context.Context) {
	r.closing.Store(true)
	r.endIdle()
	defer r.end(errShutdown)
	defer context.AfterFunc(ctx, func() { r.end(errShutdown) })()
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.turns > 0 {
		r.quiet.Wait()
	}
}

// Close interrupts running turns and gives up this process's place.
func (r *Runner) Close() error {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	r.Drain(now)
	return r.node.close()
}
