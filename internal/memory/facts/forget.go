package facts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
)

// Forget erases an entry with its history, and the turns of conversations that say the same. It returns how many entries went.
func (k *Keeper) Forget(ctx context.Context, by conversation.Caller, id string) (n int, err error) {
	if err := k.Flush(ctx); err != nil { // or what was just said would be taken in afterwards
		return 0, err
	}
	defer k.Runner.Refold()
	scope := scopeOf(by)
	var e memory.Entry
	err = k.change(ctx, scope, func() error {
		id, _, _ = strings.Cut(id, "~")
		if e, err = k.get(ctx, by, id); err != nil {
			return err
		}
		all, err := k.Store.List(ctx, scope, memory.Filter{Kinds: []memory.Kind{memory.Fact, memory.Note}, Past: true})
		parts, merges, freed := family(slices.DeleteFunc(all, func(f memory.Entry) bool { return f.Owner != e.Owner }), e)
		doomed := map[string][]string{e.Owner: merges}
		for _, part := range parts {
			x := extraOf(part)
			echoes, failed := k.echoes(ctx, scope, part.Text)
			doomed[e.Owner] = append(doomed[e.Owner], part.ID)
			doomed[by.Owner] = slices.Concat(doomed[by.Owner], x.From, echoes)
			if err = errors.Join(err, failed); x.Job != "" {
				err = errors.Join(err, k.Cancel(ctx, x.Job))
			}
		}
		if err != nil {
			return err
		}
		return k.db.Write(func(tx *store.Tx) (err error) {
			n, err = 0, k.Store.Put(tx, freed...)
			for owner, ids := range doomed {
				ids = slices.Compact(slices.Sorted(slices.Values(ids)))
				n, err = n+len(ids), cmp.Or(err, k.Store.Delete(tx, owner, ids...))
			}
			return err
		})
	})
	if err != nil || e.Agent != "" || e.Owner != people.OwnerID {
		return n, err
	}
	agents, err := store.All(ctx, k.db, store.Value[string], `SELECT DISTINCT agent FROM memory_files`)
	for _, name := range agents { // it may stand in each one's files
		if k.Runner.Agents.Check(name) == nil {
			_, unshown := k.current(ctx, memory.Scope{Agent: name, Audience: e.Owner})
			err = cmp.Or(err, unshown)
		}
	}
	return n, err
}

// family returns an entry's parts: itself, its versions and what it was merged from. It also returns the IDs of
// what it was merged into, and the other facts of those merges as they stand alone again.
func family(all []memory.Entry, e memory.Entry) (parts []memory.Entry, merges []string, freed []memory.Entry) {
	of := func(ids ...string) []memory.Entry {
		return slices.DeleteFunc(slices.Clone(all), func(f memory.Entry) bool { id, _, _ := strings.Cut(f.ID, "~"); return !slices.Contains(ids, id) })
	}
	parts, taken := []memory.Entry{e}, map[string]bool{e.ID: true}
	for i := 0; i < len(parts); i++ {
		for _, f := range of(append(extraOf(parts[i]).From, parts[i].ID)...) {
			if !taken[f.ID] {
				parts, taken[f.ID] = append(parts, f), true
			}
		}
	}
	var others []string
	for _, f := range all {
		if x := extraOf(f); x.Made != "" && !taken[f.ID] && slices.Contains(x.From, e.ID) {
			id, _, _ := strings.Cut(f.ID, "~")
			for _, version := range of(id) {
				merges, taken[version.ID] = append(merges, version.ID), true
			}
			others = append(others, x.From...)
		}
	}
	inner := map[string]bool{} // those that stay merged in a fact that is freed
	for _, f := range of(others...) {
		for _, id := range extraOf(f).From {
			inner[id] = inner[id] || !taken[f.ID]
		}
	}
	for _, f := range of(others...) {
		if f.Archived = false; !taken[f.ID] && !inner[f.ID] && extraOf(f).Merged != "" {
			freed = append(freed, with(f, func(x *extra) { x.Merged = "" }))
		}
	}
	return parts, merges, freed
}

// echoes lists what would bring a forgotten text back: turns, offers, lessons and archived facts that hold most of its terms.
func (k *Keeper) echoes(ctx context.Context, scope memory.Scope, text string) (ids []string, err error) {
	hits, err := k.Store.Search(ctx, scope, memory.Query{Text: text, Limit: 500, Past: true, Kinds: []memory.Kind{memory.Turn, memory.Options, memory.Fact}})
	for _, hit := range hits {
		share := covered(text, hit.Text)
		if hit.Owner == scope.Audience && ((hit.Kind != memory.Fact || extraOf(hit.Entry).Sort != "") && share >= 0.6 || hit.Archived && share >= 0.8 || wording(hit.Text) == wording(text)) {
			ids = append(ids, hit.ID)
		}
	}
	return ids, err
}
