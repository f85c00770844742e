package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/tool"
)

// gone is the kind of a mark on a turn that is to leave the journal. That must wait while its conversation
// is busy, as the one that asks always is, and the mark makes it outlast a crash.
const gone memory.Kind = "gone"

const marked = `FROM memories WHERE shelf IN (SELECT id FROM memory_shelves WHERE kind = 'gone' AND entries > 0)`

// asked is the bucket of the mark on the turn that asked. Its End stays, since a client may have yet to read it.
const asked = "asked"

// limitOf names the person whose turns alone a caller may erase, or no one if they may erase all of their audience's.
func limitOf(by conversation.Caller) string {
	if people.IsRoom(by.Owner) && !by.From.Role.AtLeast(people.Admin) {
		return by.From.ID
	}
	return ""
}

// goneMark marks the turn that an event belongs to.
func goneMark(by conversation.Caller, thread string, seq int64) memory.Entry {
	mark := memory.Entry{ID: fmt.Sprint("gone-", thread, "-", seq), Kind: gone, Agent: by.Agent, Owner: by.Owner, Author: limitOf(by), Thread: thread, Text: "-", Archived: true}
	return with(mark, func(x *extra) { x.Seq = seq })
}

// unsay erases the marked turns of each conversation that is at rest. It needs k.harvest.running.
func (k *Keeper) unsay(ctx context.Context) error {
	marks, err := store.All(ctx, k.db, func(row store.Row) (e memory.Entry, err error) {
		err = row.Scan(&e.ID, &e.Owner, &e.Thread, &e.Bucket, &e.Author, (*[]byte)(&e.Data))
		return e, err
	}, `SELECT id, owner, thread, bucket, author, data `+marked)
	threads := map[[2]string][]memory.Entry{}
	for _, mark := range marks {
		threads[[2]string{mark.Owner, mark.Thread}] = append(threads[[2]string{mark.Owner, mark.Thread}], mark)
	}
	for key, marks := range threads {
		ids, failed := k.eraseTurns(ctx, key[0], key[1], marks)
		for _, mark := range marks {
			ids = append(ids, mark.ID)
		}
		if failed == nil {
			failed = k.Drop(key[0], ids)
		}
		if !errors.Is(failed, conversation.ErrBusy) { // the end of its turn brings the next try
			err = errors.Join(err, failed)
		}
	}
	return err
}

// eraseTurns returns the entries that were made of those turns, apart from files and links, which stand by themselves.
// Later summaries go, since they may say anything in other words.
func (k *Keeper) eraseTurns(ctx context.Context, owner, id string, marks []memory.Entry) (ids []string, err error) {
	c, err := journal.Get(ctx, k.db, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && c.Owner != owner { // an imported turn can name any thread
		return nil, nil
	}
	taken, unread := store.One(ctx, k.db, store.Value[int64], `SELECT COALESCE(MAX(seq), 0) FROM memory_cursors WHERE conversation = $1`, id)
	if err = cmp.Or(err, unread); err != nil || c.Busy {
		return nil, cmp.Or(err, conversation.ErrBusy)
	}
	var seqs []int64
	for _, mark := range marks {
		var after, last int64
		if _, err := store.One(ctx, k.db, func(row store.Row) (bool, error) { return true, row.Scan(&after, &last) },
			`SELECT COALESCE((SELECT MAX(seq) FROM events WHERE conversation = $1 AND seq < $2 AND kind = 'end'), 0),
			COALESCE((SELECT MIN(seq) FROM events WHERE conversation = $1 AND seq >= $2 AND kind = 'end'), 0)`, id, extraOf(mark).Seq); err != nil {
			return nil, err
		} else if last > taken && c.Title != "" {
			return nil, conversation.ErrBusy
		}
		more, err := k.erasable(ctx, mark, after, last)
		if err != nil {
			return nil, err
		}
		seqs = append(seqs, more...)
	}
	if len(seqs) == 0 {
		return nil, nil
	}
	summaries, err := store.All(ctx, k.db, store.Value[int64], `SELECT seq FROM events WHERE conversation = $1 AND seq > $2 AND kind = 'compaction'
		AND NOT EXISTS (SELECT 1 FROM events n WHERE n.conversation = $1 AND n.seq > $3 AND n.seq < events.seq AND n.kind = 'settings' AND n.data LIKE '%"reset":true%')`, id, slices.Min(seqs), slices.Max(seqs))
	entries, unlisted := k.Store.List(ctx, memory.Scope{Agent: c.Agent, Audience: owner}, memory.Filter{Kinds: []memory.Kind{memory.Turn, memory.Options}, Thread: id})
	seqs = slices.Compact(slices.Sorted(slices.Values(append(seqs, summaries...))))
	for _, e := range entries {
		if _, erased := slices.BinarySearch(seqs, extraOf(e).Seq); erased && e.Owner == owner && !strings.HasPrefix(e.Title, "file ") && !strings.HasPrefix(e.Title, "link ") {
			ids = append(ids, e.ID)
		}
	}
	spans := make([]journal.Span, len(seqs))
	for i, seq := range seqs {
		spans[i] = journal.Span{From: seq, To: seq}
	}
	if err = cmp.Or(err, unlisted); err == nil {
		err = k.Runner.Erase(ctx, c, spans)
	}
	return ids, err
}

// erasable picks from a marked turn the events that go. What the turn did to the world, or was refused, stays on record.
func (k *Keeper) erasable(ctx context.Context, mark memory.Entry, after, last int64) (seqs []int64, err error) {
	if last <= after {
		return nil, nil
	}
	events, err := k.Runner.Events(ctx, mark.Thread, after, int(last-after))
	if err != nil || len(events) == 0 || events[len(events)-1].End == nil { // it is erased already
		return nil, err
	}
	var words string
	for _, seq := range events[len(events)-1].End.Messages {
		m, err := k.Runner.Events(ctx, mark.Thread, seq-1, 1)
		switch {
		case err != nil:
			return nil, err
		case len(m) == 0 || m[0].Seq != seq || m[0].Message == nil:
			continue
		case mark.Author != "" && m[0].Message.From.ID != mark.Author:
			return nil, nil
		}
		seqs, words = append(seqs, seq), words+" "+m[0].Message.Text
	}
	onlyLooked := func(c *conversation.Call) bool { // an address of the agent's own making can carry anything out
		return c.Effect.Kind == tool.Read && c.Verdict != guard.Deny && !c.Effect.Delegates && c.Name != "message" && strings.Contains(words, c.Effect.URL)
	}
	for _, e := range events {
		call := e.Call
		if e.Approval != nil {
			call = &e.Approval.Call
		}
		if slices.Contains([]string{"start", "steer", "recall", "reply", "result"}, e.Kind) || e.Kind == "end" && mark.Bucket != asked ||
			call != nil && (onlyLooked(call) || call.Name == toolName || call.Name == "wiki") {
			seqs = append(seqs, e.Seq)
		}
	}
	return seqs, nil
}
