package privacy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/archive"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
)

// erasure is the work on one person.
type erasure struct {
	*Keeper
	db *store.DB
	id string
	// name is theirs and no one else's, or empty. marks are the texts by which the journal speaks of them, their accounts, jobs and plans.
	name  string
	marks []string
}

// Erase removes a person with all that is theirs. Once begun it is finished: if this process ends, by the next daemon.
func (k *Keeper) Erase(ctx context.Context, id, by string) error {
	k.erasing.Lock()
	defer k.erasing.Unlock()
	if id == people.OwnerID {
		return conversation.Refuse("the owner cannot be erased; to end this Chela, delete its home")
	}
	e := &erasure{Keeper: k, db: k.Runner.DB, id: id}
	if err := k.check(ctx, id); err != nil {
		return err
	} else if err := e.begin(ctx); err != nil {
		return err
	}
	began := time.Now()
	err := e.pass(ctx, time.Time{})
	if err == nil { // now that they are no person, for what was under way meanwhile
		err = e.pass(ctx, began)
	}
	if err == nil {
		_, err = e.db.Exec(`UPDATE conversations SET owner = $2, name = 'erased ' || id, title = '' WHERE owner = $1`, id, conversation.System)
	}
	if err == nil {
		err = k.Runner.Record(guard.Action{Kind: "person", By: by, Detail: id + " was erased"})
	}
	if err == nil {
		err = e.db.Scrub(ctx)
	}
	if err == nil {
		_, err = e.db.Exec(`DELETE FROM erasures WHERE person = $1`, id)
	}
	if err != nil {
		return fmt.Errorf("the erasure of %s has begun and is not finished; ask again, or the daemon will try within a day: %w", id, err)
	}
	return nil
}

// begin notes what is needed to find the rest, and shuts the person out.
func (e *erasure) begin(ctx context.Context) error {
	accounts, unlisted := e.texts(ctx, `SELECT 'the account ' || account || ' on ' || platform FROM accounts WHERE person = $1`, e.id)
	errands, unread := e.texts(ctx, `SELECT id FROM jobs WHERE `+theirJobs+` UNION ALL SELECT id FROM plans WHERE owner <> $1 AND `+theirPlans, e.id)
	names, unnamed := e.texts(ctx, `SELECT name FROM people p WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM people WHERE name = p.name AND id <> $1)
		AND NOT EXISTS (SELECT 1 FROM conversations WHERE agent = p.name)
		AND NOT EXISTS (SELECT 1 FROM memories WHERE owner LIKE 'room:%' AND speaker = p.name AND author <> $1)`, e.id)
	if err := errors.Join(unlisted, unread, unnamed); err != nil {
		return err
	}
	e.name, e.marks = strings.Join(names, ""), slices.Concat(accounts, errands, []string{e.id})
	return e.db.Write(func(tx *store.Tx) error {
		if _, err := tx.Exec(`INSERT INTO erasures VALUES ($1) ON CONFLICT DO NOTHING`, e.id); err != nil {
			return err
		}
		return e.drop(tx, holdings()[:doorways])
	})
}

func (e *erasure) drop(tx *store.Tx, holdings []holding) (err error) {
	for i := 0; i < len(holdings) && err == nil; i++ {
		_, err = tx.Exec(`DELETE FROM `+holdings[i].table+` WHERE `+holdings[i].where, e.id)
	}
	return err
}

// pass goes through every place once. Each step can be repeated, and leaves what the later ones need to find theirs.
func (e *erasure) pass(ctx context.Context, since time.Time) error {
	planning, err := e.texts(ctx, `SELECT conversation FROM plans WHERE open = 1 AND `+theirPlans, e.id)
	for _, id := range planning {
		e.Runner.StopPlans(id, e.id)
	}
	own, unlisted := journal.Owned(ctx, e.db, e.id)
	others, unfound := e.elsewhere(ctx, since)
	chats, unread := e.chats(ctx)
	if err := errors.Join(err, unlisted, unfound, unread); err != nil {
		return err
	}
	for _, c := range append(own, others...) {
		if c.Busy || !c.Updated.Before(since.Truncate(time.Millisecond)) {
			if err := e.conversation(ctx, c); err != nil {
				return fmt.Errorf("conversation %s: %w", c.ID, err)
			}
		}
	}
	e.Forget(e.id)
	if err := errors.Join(e.letters(ctx, chats), e.memories(ctx), e.folders(ctx)); err != nil {
		return err
	}
	defer e.Runner.Guard.GrantsChanged()
	return e.db.Write(func(tx *store.Tx) error {
		// What was spent stays, since budgets go on counting it.
		if _, err := tx.Exec(`INSERT INTO ledger SELECT day, agent, CAST($2 AS TEXT), model, '', SUM(calls), SUM(input), SUM(output), SUM(cache_read), SUM(cache_write), SUM(unpriced), SUM(nanodollars)
			FROM ledger WHERE person = $1 GROUP BY day, agent, model`, e.id, "erased "+strings.ToLower(rand.Text()[:6])); err != nil {
			return err
		} else if _, err := tx.Exec(`DELETE FROM task_activity WHERE owner LIKE 'room:%' AND actor = $1 AND actor <> ''`, e.name); err != nil {
			return err
		}
		return e.drop(tx, holdings())
	})
}

// elsewhere returns the conversations of others that may hold something of the person's: those that have
// their ID and changed since a time, the audit trail's, and those of the rooms in which they have jobs or plans.
func (e *erasure) elsewhere(ctx context.Context, since time.Time) ([]journal.Conversation, error) {
	all, err := journal.Naming(ctx, e.db, e.id, since)
	rooms, unlisted := e.texts(ctx, `SELECT owner FROM jobs WHERE owner <> $1 AND `+theirJobs+` UNION SELECT owner FROM plans WHERE owner <> $1 AND `+theirPlans, e.id)
	for _, owner := range append(rooms, conversation.System) {
		owned, failed := journal.Owned(ctx, e.db, owner)
		all, err = append(all, slices.DeleteFunc(owned, func(c journal.Conversation) bool { return c.Name == "erased "+c.ID })...), errors.Join(err, failed)
	}
	slices.SortFunc(all, func(a, b journal.Conversation) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(all, func(a, b journal.Conversation) bool { return a.ID == b.ID }), errors.Join(err, unlisted)
}

func (e *erasure) conversation(ctx context.Context, c journal.Conversation) (err error) {
	if c.Owner == e.id {
		defer e.Runner.Stopped(c.ID)
	}
	for {
		spans := []journal.Span{{From: 1, To: c.Head}}
		if c.Owner != e.id {
			spans, err = e.spans(ctx, c)
		}
		if err == nil && len(spans) > 0 && spans[0].From == 1 && strings.HasPrefix(c.Name, "job:") { // a job's ID is made of its words
			_, err = e.db.Exec(`UPDATE conversations SET name = 'erased ' || id WHERE id = $1`, c.ID)
		}
		if err != nil || len(spans) == 0 || c.Head == 0 {
			return err
		} else if err := e.Runner.Erase(ctx, c, spans); !errors.Is(err, conversation.ErrBusy) {
			return err
		} else if err := e.Runner.Quiet(ctx, c.ID, e.id); err != nil {
			return err
		}
		if c, err = journal.Get(ctx, e.db, c.ID); err != nil {
			return err
		}
	}
}

// spans picks a person's part of a conversation that is not theirs. Summaries and prompts may repeat what came before them,
// and a command's reply does not say whose it was, so those go too.
func (e *erasure) spans(ctx context.Context, c journal.Conversation) (spans []journal.Span, err error) {
	err = e.each(ctx, c, e.id, func(event conversation.Event, theirs bool) error {
		switch a, n := event.Action, event.Notice; {
		case a != nil:
			theirs = a.By == e.id || slices.ContainsFunc(e.marks, func(mark string) bool { return strings.Contains(a.Detail, mark) })
		case n != nil && n.Job != "":
			theirs = slices.Contains(e.marks, n.Job)
		case n != nil:
			theirs = people.IsRoom(c.Owner) || strings.Contains(n.Text, e.id)
		case event.Spend != nil:
			theirs = theirs || event.Spend.Person == e.id
		case event.Compaction != nil, event.Prompt != nil:
			theirs = len(spans) > 0 && people.IsRoom(c.Owner)
		}
		if last := len(spans) - 1; theirs && last >= 0 && spans[last].To == event.Seq-1 {
			spans[last].To++
		} else if theirs {
			spans = append(spans, journal.Span{From: event.Seq, To: event.Seq})
		}
		return nil
	})
	return spans, err
}

// chats returns where a person has written privately, each as a channel and a chat.
func (e *erasure) chats(ctx context.Context) (map[[2]any]bool, error) {
	chats := map[[2]any]bool{}
	_, err := store.All(ctx, e.db, func(row store.Row) (none struct{}, err error) {
		var r journal.Record
		if err := row.Scan(&r.Data); err != nil {
			return none, err
		}
		if event, _ := conversation.FromRecord(r); event.Start != nil && event.Start.To.Chat != "" {
			chats[[2]any{event.Start.To.Channel, event.Start.To.Chat}] = true
		}
		return none, nil
	}, `SELECT data FROM events WHERE kind = 'start' AND conversation IN `+theirConversations, e.id)
	return chats, err
}

// letters removes what the chat apps hold: what waits to go out or come in, and their notes on a chat.
func (e *erasure) letters(ctx context.Context, chats map[[2]any]bool) error {
	_, err := e.db.Exec(`DELETE FROM outbox WHERE source IN `+theirConversations+`
		OR EXISTS (SELECT 1 FROM events WHERE conversation = outbox.source AND seq = outbox.seq AND data IS NULL)`, e.id)
	for table, columns := range map[string][]string{"outbox": {"channel", "chat"}, "arrivals": {"channel", "chat", "data"}, "channel_notes": {"channel", "key", "value"}} {
		var doomed [][]any
		err = errors.Join(err, e.db.Rows(ctx, func(_ []string, row []any) error {
			words := append(strings.FieldsFunc(row[1].(string), func(r rune) bool { return r == ' ' || r == '/' }), row[1].(string))
			if strings.Contains(fmt.Sprintf("%s", row), e.id) || slices.ContainsFunc(words, func(word string) bool { return chats[[2]any{row[0], word}] }) {
				doomed = append(doomed, slices.Clone(row))
			}
			return nil
		}, `SELECT `+strings.Join(columns, ", ")+` FROM `+table))
		for _, row := range doomed {
			_, failed := e.db.Exec(`DELETE FROM `+table+` WHERE (`+strings.Join(columns, ", ")+`) = (`+strings.Join([]string{"$1", "$2", "$3"}[:len(row)], ", ")+`)`, row...)
			err = errors.Join(err, failed)
		}
	}
	return err
}

// memories removes a person's own and, in groups, their turns and facts with all that was drawn from those.
func (e *erasure) memories(ctx context.Context) error {
	err := e.Facts.Flush(ctx)
	owners, unlisted := e.texts(ctx, `SELECT DISTINCT owner FROM memory_shelves WHERE owner = $1 OR owner LIKE 'room:%'`, e.id)
	if err := errors.Join(err, unlisted); err != nil {
		return err
	}
	for _, owner := range owners {
		erased, err := e.texts(ctx, `SELECT c.id || ' ' || CAST(e.seq AS TEXT) FROM conversations c JOIN events e ON e.conversation = c.id
			WHERE c.owner = $1 AND c.owner <> $2 AND e.kind IN ('message', 'end') AND e.data IS NULL`, owner, e.id)
		if slices.Sort(erased); err != nil {
			return err
		}
		ids, err := e.Facts.Trace(ctx, owner, func(m memory.Entry, seq int64) bool {
			_, gone := slices.BinarySearch(erased, fmt.Sprint(m.Thread, " ", seq))
			return owner == e.id || gone || e.name != "" && m.Author == e.name && (m.Kind == memory.Fact || m.Kind == memory.Note)
		})
		if err == nil && len(ids) > 0 {
			err = e.Facts.Drop(owner, ids)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *erasure) folders(ctx context.Context) error {
	plans, err := e.texts(ctx, `SELECT id FROM plans WHERE `+theirPlans, e.id)
	isCopy := func(name string) bool {
		return slices.ContainsFunc(plans, func(id string) bool { return strings.HasPrefix(name, id+"-") })
	}
	for _, p := range e.places(e.id) {
		dirs := []string{p.workspace, p.wiki, p.skills, e.Sandbox.Cache(p.workspace)}
		copies, _ := os.ReadDir(filepath.Join(p.folder, "spaces", ".copies")) // it need not exist
		for _, entry := range copies {
			if dir := filepath.Join(p.folder, "spaces", ".copies", entry.Name()); isCopy(entry.Name()) {
				dirs = append(dirs, dir, e.Sandbox.Cache(filepath.Join(dir, "work")))
			}
		}
		err = errors.Join(err, e.Skills.Forget(p.skills))
		for _, dir := range dirs {
			err = errors.Join(err, archive.Remove(dir))
		}
	}
	return errors.Join(err, e.Undo.Forget(func(dir string) bool {
		return strings.HasSuffix(filepath.ToSlash(dir), "/spaces/"+e.id) || strings.Contains(filepath.ToSlash(dir)+"/", "/others-skills/"+e.id+"/") || isCopy(filepath.Base(filepath.Dir(dir)))
	}))
}
