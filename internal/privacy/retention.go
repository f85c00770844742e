package privacy

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"chela/internal/archive"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/store"
)

// Retention is the [retention] table.
type Retention struct {
	// Days is how long conversations' contents are kept. Zero is for ever.
	Days int `toml:"days"`
}

// Check names the key that is wrong, if any.
func (r Retention) Check() (key string, err error) {
	if r.Days < 0 || r.Days > 36500 {
		return "days", errors.New("must be from 1 to 36500, or 0 to keep conversations for ever")
	}
	return "", nil
}

// Enforce finishes the erasures that were cut short, and erases what is older than retention allows.
func (k *Keeper) Enforce(ctx context.Context, r Retention) error {
	begun, err := k.texts(ctx, `SELECT person FROM erasures`)
	for _, id := range begun {
		err = errors.Join(err, k.Erase(ctx, id, people.OwnerID))
	}
	if r.Days > 0 {
		err = errors.Join(err, k.Expire(ctx, time.Now().AddDate(0, 0, -r.Days)))
	}
	return err
}

// Expire erases the turns that ended before a time, with their copies in memory, plans and dead letters.
func (k *Keeper) Expire(ctx context.Context, before time.Time) error {
	k.erasing.Lock()
	defer k.erasing.Unlock()
	db, changed := k.Runner.DB, int64(0)
	aged, err := journal.Aged(ctx, db, before)
	for _, c := range aged {
		if c.Owner == conversation.System || ctx.Err() != nil {
			continue
		}
		through, failed := k.lastRest(ctx, c, before)
		if failed == nil && through > 0 {
			changed, failed = changed+1, k.Runner.Erase(ctx, c, []journal.Span{{From: 1, To: through}})
		}
		if !errors.Is(failed, conversation.ErrBusy) { // it waits for the next time
			err = errors.Join(err, failed)
		}
	}
	const oldPlans = `plans WHERE open = 0 AND at < $1`
	for _, rows := range []string{`outbox WHERE failed_at IS NOT NULL AND at < $1`, `purses WHERE id IN (SELECT id FROM ` + oldPlans + `)`, oldPlans} {
		n, failed := db.Exec(`DELETE FROM `+rows, before.UnixMilli())
		changed, err = changed+n, errors.Join(err, failed)
	}
	turns := map[string][]string{}
	err = errors.Join(err, k.Facts.Flush(ctx), db.Rows(ctx, func(_ []string, row []any) error {
		turns[row[0].(string)] = append(turns[row[0].(string)], row[1].(string))
		return nil
	}, `SELECT owner, id FROM memories WHERE kind IN ('turn', 'options') AND since < $1 AND thread IN (SELECT id FROM conversations) ORDER BY seq`, before.UnixMicro()))
	for owner, ids := range turns {
		changed, err = changed+1, errors.Join(err, k.Facts.Drop(owner, ids))
	}
	if changed > 0 {
		err = errors.Join(err, db.Scrub(ctx))
	}
	return err
}

// lastRest returns the last event from before a time that is not erased, and after which no turn was open and no message waited.
func (k *Keeper) lastRest(ctx context.Context, c journal.Conversation, before time.Time) (rest int64, err error) {
	open, old := false, int64(0) // old is the event before this one, if that may be erased
	errYoung := errors.New("the rest is younger")
	_, err = store.All(ctx, k.Runner.DB, func(row store.Row) (none struct{}, err error) {
		var seq, at int64
		var kind string
		if err := row.Scan(&seq, &at, &kind); err != nil {
			return none, err
		}
		if !open && kind != "start" {
			rest = old
		}
		if open, old = kind == "history" || kind == "message" || kind == "start" || open && kind != "end", seq; at >= before.UnixMilli() {
			return none, errYoung
		}
		return none, nil
	}, `SELECT seq, at, kind FROM events WHERE conversation = $1 AND seq > (SELECT erased FROM conversations WHERE id = $1) AND seq <= $2 ORDER BY seq`, c.ID, c.Head)
	if errors.Is(err, errYoung) {
		return rest, nil
	} else if !c.Busy {
		rest = old
	}
	return rest, err
}

// Tidy removes what would pile up, and means nothing to anyone after a month.
func (k *Keeper) Tidy() error {
	home, old := k.Runner.Agents.Home, time.Now().AddDate(0, 0, -30)
	err := errors.Join(archive.Trim(home), archive.Remove(filepath.Join(home, archive.Stage))) // of a restore that was killed
	logs, _ := fs.Glob(os.DirFS(home), "*.log")                                                // the pattern is valid
	for _, name := range logs {
		err = errors.Join(err, archive.TrimLog(filepath.Join(home, name)))
	}
	for _, rows := range []string{
		`link_codes WHERE expires_at < $1`,
		`outbox WHERE remove <> '' AND text = '' AND failed_at < $1`, // progress notes that could not be taken back
		`channel_notes WHERE key LIKE 'fate %' AND at < $1`,          // receipts that never came
	} {
		_, failed := k.Runner.DB.Exec(`DELETE FROM `+rows, old.UnixMilli())
		err = errors.Join(err, failed)
	}
	for _, folder := range []string{"skills", "import"} {
		entries, _ := os.ReadDir(filepath.Join(home, "cache", folder)) // it need not exist
		for _, entry := range entries {
			if info, gone := entry.Info(); gone == nil && info.ModTime().Before(old) {
				err = errors.Join(err, archive.Remove(filepath.Join(home, "cache", folder, entry.Name())))
			}
		}
	}
	return err
}
