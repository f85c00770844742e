package facts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"chela/internal/compact"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/tool"
)

// crop is what one conversation's new turns come to.
type crop struct {
	journal.Conversation
	from, to int64
	more     bool
	end      int64 // of the turn being taken
	model    string
	entries  []memory.Entry
	unread   []memory.Entry
	// used holds the entries that were recalled, each with the evidence that its turn gave, if any.
	used map[string]float64
	// stored holds the facts that the agent stored, each with the entries of its turn.
	stored map[string][]string
	yield  Yield
	won    bool // this process moved the cursor
}

// Yield is what another reader makes of a harvest. Either part may be nil.
type Yield struct {
	// Store joins the transaction that moves the cursor, so it takes effect once.
	Store func(*store.Tx) error
	// Then runs after that, and may change facts.
	Then func(context.Context) error
}

func (k *Keeper) gather(ctx context.Context, id string) (c *crop, err error) {
	c = &crop{used: map[string]float64{}, stored: map[string][]string{}}
	if c.Conversation, err = journal.Get(ctx, k.db, id); err != nil {
		return c, err
	}
	if c.from, err = store.One(ctx, k.db, store.Value[int64], `SELECT COALESCE(MAX(seq), 0) FROM memory_cursors WHERE conversation = $1`, id); err != nil {
		return c, err
	}
	var passed, turn []conversation.Event
	for after := c.from; after < c.Head && !c.more; {
		events, err := k.Runner.Events(ctx, id, after, 500)
		if err != nil || len(events) == 0 {
			return c, err
		}
		for _, e := range events {
			if after, turn = e.Seq, append(turn, e); e.End != nil {
				if c.Title != "" {
					c.take(turn)
				}
				c.to, passed, turn = e.Seq, append(passed, turn...), nil
			}
		}
		c.more = after < c.Head && (len(c.entries) > 200 || len(passed) > 2000)
	}
	if !c.Busy && !c.more && !slices.ContainsFunc(turn, func(e conversation.Event) bool { return e.Message != nil }) {
		c.to = max(c.to, c.Head)
		passed = append(passed, slices.DeleteFunc(turn, func(e conversation.Event) bool { return e.Seq > c.to })...)
	}
	if k.NoTurns {
		c.entries, c.unread = nil, nil
	}
	settings, err := k.Runner.Settings(ctx, id)
	if c.model = settings.Model; err == nil && k.Reap != nil && len(passed) > 0 {
		c.yield, err = k.Reap(ctx, c.Conversation, c.model, passed)
	}
	return c, err
}

// take turns the events up to one End into entries.
func (c *crop) take(events []conversation.Event) {
	end := events[len(events)-1]
	if c.end = end.Seq; end.End.Job != "" || end.End.Passing { // a person may go on in a job's conversation, whose message holds outside text
		return
	}
	var recalled, stored []string
	var said []conversation.Event
	commands, verified := map[string]bool{}, false
	for _, e := range events {
		switch {
		case e.Message != nil && !e.Message.Retry && !e.Message.Drill:
			said = append(said, e)
		case e.Recall != nil:
			recalled = e.Recall.Entries
		case e.Call != nil && e.Call.Name == toolName && strings.HasPrefix(e.Call.Effect.Summary, "forget"):
			return // asking to forget a thing, and being told that it is, would bring it back
		case e.Call != nil:
			commands[e.Call.ID] = e.Call.Effect.Kind == tool.Run
		case e.Result != nil && e.Result.Name == toolName && strings.HasPrefix(e.Result.Text, storedMark+"["):
			id, _, _ := strings.Cut(e.Result.Text[len(storedMark)+1:], "]")
			stored = append(stored, id)
		case e.Result != nil && commands[e.Result.ID]:
			verified = !e.Result.Failed
		}
	}
	// The evidence on a lesson is the turn's last command. A model's outage is no evidence.
	evidence := 0.0
	if ran := slices.Contains(slices.Collect(maps.Values(commands)), true); ran && verified && end.End.Outcome == conversation.Answered {
		evidence = confirmed
	} else if ran && !verified && end.End.Outcome != conversation.Stopped {
		evidence = failed
	}
	for _, id := range recalled {
		c.used[id] = cmp.Or(evidence, c.used[id])
	}
	defer func(first int) {
		for _, id := range stored {
			for _, e := range c.entries[first:] {
				c.stored[id] = append(c.stored[id], e.ID)
			}
		}
	}(len(c.entries))
	asked := ""
	for _, e := range said {
		m, before := e.Message, len(c.entries)
		entry := memory.Entry{Speaker: m.From.Name, Author: m.From.ID}
		if asked = m.Text; !m.From.Role.AtLeast(people.Member) && people.IsRoom(c.Owner) {
			entry.Untrusted = "a guest's message"
		}
		// A long message is mostly pasted, so it is no source of facts about its sender.
		c.add(e, entry, m.Text)
		if pieces := len(c.entries) - before; m.From.Role.AtLeast(people.Member) && (pieces == 1 || pieces <= 3 && ownWords(m.Text) == m.Text) && len(memory.Terms(ownWords(m.Text))) > 1 {
			c.unread = append(c.unread, c.entries[before:]...)
		}
		c.addSent(e, events)
	}
	if end.End.Outcome != conversation.Answered {
		return
	}
	answer := memory.Entry{Speaker: "you", Untrusted: end.End.Exposed}
	if c.add(end, answer, end.End.Text); offersOptions(end.End.Text) {
		answer.Kind = memory.Options
		c.add(end, answer, "Asked “"+textfile.OneLine(compact.Prefix(asked, 30))+"”: "+options(end.End.Text))
	}
}

// ownWords is a message without what it quotes, forwards or fences.
func ownWords(text string) string {
	var own strings.Builder
	fenced := false
	for line := range strings.Lines(text) {
		if start := strings.TrimSpace(line); strings.HasPrefix(start, "```") {
			fenced = !fenced
		} else if !fenced && !strings.HasPrefix(start, ">") {
			own.WriteString(line)
		}
	}
	return own.String()
}

func (c *crop) add(e conversation.Event, entry memory.Entry, text string) {
	entry.Kind, entry.Agent, entry.Owner, entry.Thread, entry.Time = cmp.Or(entry.Kind, memory.Turn), c.Agent, c.Owner, c.ID, e.Time
	entry = with(entry, func(x *extra) { x.Seq, x.End = e.Seq, c.end })
	entry.Source = "conversation " + c.Name
	stem := fmt.Sprintf("%.1s%.10s-%d%s", entry.Kind, c.ID, e.Seq, entry.ID)
	for piece := 0; strings.TrimSpace(text) != "" && piece < maxPieces; piece++ {
		entry.Text = cmp.Or(compact.Prefix(text, pieceTokens), text)
		if cut := strings.LastIndexAny(entry.Text, " \n"); len(entry.Text) < len(text) && cut > len(entry.Text)/2 {
			entry.Text = entry.Text[:cut]
		}
		entry.ID, text = stem+strings.TrimPrefix(fmt.Sprint(".", piece), ".0"), text[len(entry.Text):]
		if c.entries = append(c.entries, entry); entry.Kind == memory.Options {
			break
		}
	}
}

func (c *crop) store(tx *store.Tx, s *memory.Store) error {
	n, err := tx.Exec(`INSERT INTO memory_cursors (conversation, seq) VALUES ($1, $3) ON CONFLICT (conversation) DO UPDATE SET seq = $3 WHERE memory_cursors.seq = $2`, c.ID, c.from, c.to)
	if c.won = n > 0; err == nil && c.won && c.yield.Store != nil {
		err = c.yield.Store(tx)
	}
	if err != nil || !c.won {
		return err
	}
	for _, e := range c.unread {
		if _, err := tx.Exec(`INSERT INTO memory_unread (agent, owner, model, id, at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`, c.Agent, c.Owner, c.model, e.ID, e.Time.UnixMilli()); err != nil {
			return err
		}
	}
	return s.Put(tx, c.entries...)
}

// learn notes where facts came from, and that facts and pages were of use, and weighs the lessons among them.
// One conversation is one source of evidence.
func (k *Keeper) learn(ctx context.Context, c *crop) error {
	if len(c.used)+len(c.stored) == 0 {
		return nil
	}
	scope := memory.Scope{Agent: c.Agent, Audience: c.Owner}
	k.changing.Lock()
	defer k.changing.Unlock()
	used, err := k.Store.Get(ctx, scope, slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(c.used)), maps.Keys(c.stored)))))...)
	var facts, pages []memory.Entry
	for _, e := range used {
		switch e.Used = k.now(); {
		case e.Kind == memory.Page:
			pages = append(pages, e)
		case e.Kind != memory.Fact && e.Kind != memory.Note:
		case extraOf(e).Lesson && c.used[e.ID] != 0 && e.Owner == c.Owner:
			facts = append(facts, weigh(e, "conversation:"+c.ID, c.used[e.ID], k.now()))
			defer k.standing.Clear()
		case len(c.stored[e.ID]) > 0 && !extraOf(e).Lesson:
			facts = append(facts, with(e, func(x *extra) { x.From = append(x.From, c.stored[e.ID]...) }))
		default:
			facts = append(facts, e)
		}
	}
	if len(facts)+len(pages) == 0 {
		return err
	}
	return k.db.Write(func(tx *store.Tx) error {
		return cmp.Or(k.Store.Touch(tx, k.now(), 0.01, pages...), k.Store.Put(tx, facts...))
	})
}
