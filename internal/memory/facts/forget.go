package facts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
)

// Forget erases an entry with its history, the turns that it came from or that say the same, and what was sent if it is of that.
// marks are for more turns. It returns how many entries went.
func (k *Keeper) Forget(ctx context.Context, by conversation.Caller, id string, marks ...memory.Entry) (n int, err error) {
	if err := k.Flush(ctx); err != nil { // or what was just said would be taken in afterwards
		return 0, err
	}
	id, _, _ = strings.Cut(id, "~")
	scope := scopeOf(by)
	if _, err := k.current(ctx, scope); err != nil {
		return 0, err
	}
	e, err := k.get(ctx, by, id)
	var said []memory.Entry
	switch {
	case e.Kind == memory.Source && e.Owner == by.Owner && k.Unshelve != nil:
		var origin string
		if origin, err = k.Unshelve(ctx, by, e.Thread); err == nil && origin != "" {
			if i := strings.LastIndex(origin, "/"+document.Attachments+"/"); i >= 0 && !strings.Contains(origin, "://") {
				origin = origin[i+1:]
			}
			said, err = k.unsend(ctx, by, origin)
		}
	case err == nil && e.Kind == memory.Turn && e.Owner == by.Owner:
		said, err = k.turnOf(ctx, by, e)
	}
	if err != nil {
		return 0, err
	}
	defer k.Runner.Refold()
	err = k.change(ctx, scope, func() error {
		all, err := k.Store.List(ctx, scope, memory.Filter{Kinds: []memory.Kind{memory.Fact, memory.Note}, Past: true})
		all = slices.DeleteFunc(all, func(f memory.Entry) bool { return f.Owner != e.Owner })
		parts, merges, freed := family(all, e)
		for _, f := range all { // what rests on those turns alone
			if from := extraOf(f).From; len(from) > 0 && !slices.ContainsFunc(from, func(id string) bool {
				return !slices.ContainsFunc(said, func(e memory.Entry) bool { return e.ID == id })
			}) {
				more, merged, alone := family(all, f)
				parts, merges, freed = append(parts, more...), append(merges, merged...), append(freed, alone...)
			}
		}
		doomed := map[string][]string{e.Owner: merges}
		for _, part := range parts {
			x := extraOf(part)
			doomed[e.Owner] = append(doomed[e.Owner], part.ID)
			if x.Sent != "" || part.Kind == memory.Source {
				continue
			}
			echoes, failed := k.echoes(ctx, scope, part.Text)
			for _, echo := range echoes {
				doomed[by.Owner] = append(doomed[by.Owner], echo.ID)
			}
			if part.Kind != memory.Turn {
				said = append(said, repeats(part.Text, echoes)...)
			}
			from, unread := k.Store.Get(ctx, scope, x.From...)
			said = append(said, slices.DeleteFunc(from, func(f memory.Entry) bool { return f.Owner != by.Owner || extraOf(f).Sent != "" })...)
			if err = errors.Join(err, failed, unread); x.Job != "" {
				err = errors.Join(err, k.Cancel(ctx, x.Job))
			}
		}
		if err != nil {
			return err
		}
		for _, turn := range said {
			if x := extraOf(turn); x.Seq > 0 {
				marks = append(marks, goneMark(by, turn.Thread, cmp.Or(x.End, x.Seq)))
			}
			if turn.Kind != gone {
				doomed[by.Owner] = append(doomed[by.Owner], turn.ID)
			}
		}
		return k.db.Write(func(tx *store.Tx) (err error) {
			n, err = 0, k.Store.Put(tx, slices.Concat(freed, marks)...)
			for owner, ids := range doomed {
				ids = slices.Compact(slices.Sorted(slices.Values(ids)))
				n, err = n+len(ids), cmp.Or(err, k.Store.Delete(tx, owner, ids...))
			}
			return err
		})
	})
	if err == nil {
		k.harvest.running.Lock()
		err = k.unsay(ctx)
		k.harvest.running.Unlock()
	}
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

// repeats keeps the echoes that are to leave the journal too, which takes more proof. A word or two, or a phrase
// that very many turns hold, counts only where little else was said.
func repeats(text string, echoes []memory.Entry) []memory.Entry {
	echoes = slices.DeleteFunc(echoes, func(e memory.Entry) bool { return covered(text, e.Text) < 0.8 })
	common := len(memory.Terms(wording(text))) < 3 || len(echoes) > 20
	return slices.DeleteFunc(echoes, func(e memory.Entry) bool { return common && covered(e.Text, text) < 0.5 })
}

// turnOf returns the entries of e's turn, and forgets what was sent in it. Of several things sent, e's alone goes if it is of one.
func (k *Keeper) turnOf(ctx context.Context, by conversation.Caller, e memory.Entry) ([]memory.Entry, error) {
	x := extraOf(e)
	if x.End == 0 {
		return []memory.Entry{e}, nil
	}
	turn, err := k.Store.List(ctx, scopeOf(by), memory.Filter{Kinds: []memory.Kind{memory.Turn, memory.Options}, Thread: e.Thread})
	turn = slices.DeleteFunc(turn, func(f memory.Entry) bool {
		y := extraOf(f)
		return y.End != x.End || y.Sent != "" && x.Sent != "" && y.Sent != x.Sent
	})
	if only := limitOf(by); only != "" && slices.ContainsFunc(turn, func(f memory.Entry) bool { return f.Author != "" && f.Author != only }) {
		return nil, conversation.Refuse("someone else said that, so only they or an admin can have it forgotten")
	}
	for _, f := range turn {
		if where := extraOf(f).Sent; where != "" && err == nil && !strings.Contains(f.ID, ".") {
			var more []memory.Entry
			more, err = k.unsend(ctx, by, where)
			turn = append(turn, more...)
		}
	}
	return turn, err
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
func (k *Keeper) echoes(ctx context.Context, scope memory.Scope, text string) (echoes []memory.Entry, err error) {
	hits, err := k.Store.Search(ctx, scope, memory.Query{Text: text, Limit: 500, Past: true, Kinds: []memory.Kind{memory.Turn, memory.Options, memory.Fact}})
	for _, hit := range hits {
		share := covered(text, hit.Text)
		if hit.Owner == scope.Audience && ((hit.Kind != memory.Fact || extraOf(hit.Entry).Sort != "") && share >= 0.6 || hit.Archived && share >= 0.8 || wording(hit.Text) == wording(text)) {
			echoes = append(echoes, hit.Entry)
		}
	}
	return echoes, err
}
