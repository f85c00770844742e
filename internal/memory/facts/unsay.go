package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/store"
	"chela/internal/tool"
)

// gone is the kind of a mark on a turn that is to leave the journal. That must wait while its conversation
// is busy, as the one that asks always is, and the mark makes it outlast a crash.
const gone memory.Kind = "gone"

const marked = `FROM memories WHERE shelf IN (SELECT id FROM memory_shelves WHERE kind = 'gone' AND entries > 0)`

// asked is the bucket of the mark on the turn that asked. Its End stays, since a client may have yet to read it.
const asked = "asked"

// goneMark marks the turn that an event belongs to.
func goneMark(by conversation.Caller, thread string, seq int64) memory.Entry {
	mark := memory.Entry{ID: fmt.Sprint("gone-", thread, "-", seq), Kind: gone, Agent: by.Agent, Owner: by.Owner, Thread: thread, Text: "-", Archived: true}
	return with(mark, func(x *extra) { x.Seq = seq })
}

// unsay erases the marked turns of each conversation that is at rest. It needs k.harvest.running.
func (k *Keeper) unsay(ctx context.Context) error {
	marks, err := store.All(ctx, k.db, func(row store.Row) (e memory.Entry, err error) {
		err = row.Scan(&e.ID, &e.Owner, &e.Thread, &e.Bucket, (*[]byte)(&e.Data))
		return e, err
	}, `SELECT id, owner, thread, bucket, data `+marked)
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
// What a turn did to the world stays on record. Later summaries go, since they may say anything in other words.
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
		for after < last {
			events, err := k.Runner.Events(ctx, id, after, int(min(last-after, 500)))
			if err != nil || len(events) == 0 {
				return nil, err
			}
			for _, e := range events {
				call := e.Call
				if after = e.Seq; e.Approval != nil {
					call = &e.Approval.Call
				} else if e.End != nil {
					seqs = append(seqs, e.End.Messages...)
				}
				if slices.Contains([]string{"start", "steer", "recall", "reply", "result"}, e.Kind) || e.Kind == "end" && mark.Bucket != asked ||
					call != nil && (call.Effect.Kind == tool.Read || call.Name == toolName || call.Name == "wiki") {
					seqs = append(seqs, e.Seq)
				}
			}
		}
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
