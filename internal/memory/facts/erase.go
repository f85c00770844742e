package facts

import (
	"context"
	"slices"
	"strings"

	"chela/internal/memory"
	"chela/internal/store"
)

// Drop deletes entries of one owner outright, a few in each commit.
func (k *Keeper) Drop(owner string, ids []string) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	defer k.Runner.Refold()
	defer k.standing.Clear()
	for some := range slices.Chunk(ids, 1000) {
		if err := k.db.Write(func(tx *store.Tx) error {
			err := k.Store.Delete(tx, owner, some...)
			if err == nil {
				_, err = tx.Exec(`DELETE FROM memory_unread WHERE owner = $1 AND NOT EXISTS (SELECT 1 FROM memories WHERE owner = $1 AND id = memory_unread.id)`, owner)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// Trace lists those of an owner's entries that picks chooses, given an entry with no text and the event that it is of,
// and all that was drawn from them, with its other versions. What was drawn comes first.
func (k *Keeper) Trace(ctx context.Context, owner string, picks func(e memory.Entry, seq int64) bool) (ids []string, err error) {
	all, err := store.All(ctx, k.db, func(row store.Row) (e memory.Entry, err error) {
		err = row.Scan(&e.ID, (*string)(&e.Kind), &e.Thread, &e.Author, (*[]byte)(&e.Data))
		return e, err
	}, `SELECT id, kind, thread, author, data FROM memories WHERE owner = $1`, owner)
	drawn := map[string][]string{}
	for _, e := range all {
		x := extraOf(e)
		if picks(e, x.Seq) {
			ids = append(ids, e.ID)
		}
		for _, from := range x.From {
			drawn[from] = append(drawn[from], e.ID)
		}
		if current, _, version := strings.Cut(e.ID, "~"); version {
			drawn[current], drawn[e.ID] = append(drawn[current], e.ID), append(drawn[e.ID], current)
		}
	}
	for i := 0; i < len(ids); i++ {
		ids, drawn[ids[i]] = append(ids, drawn[ids[i]]...), nil
	}
	slices.Reverse(ids)
	return ids, err
}
