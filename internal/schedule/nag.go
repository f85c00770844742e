package schedule

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"chela/internal/journal"
	"chela/internal/store"
)

// nagAgain has a reminder that is being sent come back. After its first hour it keeps quiet hours.
// It gives up after a day or, if that is longer, seven of its intervals.
func (s *Scheduler) nagAgain(j *Job, now time.Time) {
	if j.Nag == "" || j.Schedule == nil {
		return
	} else if j.Nagging.IsZero() || !j.Schedule.Once() && !j.Schedule.Next(j.Nagging).After(now) {
		j.Nagging = now
	}
	again := now.Add(duration(j.Nag))
	if again.Sub(j.Nagging) >= time.Hour && (j.Urgent == nil || !*j.Urgent) {
		again = s.Settings().quietUntil(again)
	}
	if again.Sub(j.Nagging) > max(24*time.Hour, 7*duration(j.Nag)) {
		j.Nagging = time.Time{}
	} else if j.Next.IsZero() || again.Before(j.Next) {
		j.Next = again
	}
}

// done ends the nagging, or a single reminder before its time. A recurring one comes back at its next.
func (j *Job) done(tx *store.Tx, now time.Time) error {
	if j.Schedule == nil || j.hasSource() || j.runsTurn() {
		return invalid("only a reminder can be done; pause or delete that job")
	}
	if j.Nagging, j.Next, j.Snoozed = (time.Time{}), (time.Time{}), false; !j.Schedule.Once() {
		j.Next = j.Schedule.Next(now)
	}
	_, err := tx.Exec(`DELETE FROM runs WHERE job = $1 AND status = 'due'`, j.ID)
	return err
}

// saysDone knows the short ways to say so, typed or transcribed. The model reads all others, and every question.
func saysDone(text string) bool {
	if len(text) > 60 || strings.ContainsAny(text, "?？>/") {
		return false
	}
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) || r == '\ufe0f' })
	words = slices.DeleteFunc(words, func(w string) bool {
		return slices.Contains(strings.Fields("ok okay yes yep yeah thanks thank you i m ve s it its that is all just already now 好 好的 谢谢 謝謝 👍"), w)
	})
	return slices.Contains(strings.Fields("done did finished completed sorted ✅ ✔ 完成 完成了 已完成 做完了 做好了 弄好了 好了 搞定 搞定了 完了 やった 終わった できた erledigt fertig hecho fait"), strings.Join(words, " "))
}

// reword makes "done" a command, if the last word in a conversation at rest is that of the one reminder that nags there,
// and that is the person's own.
func (s *Scheduler) reword(ctx context.Context, conversation, person, text string) (string, error) {
	if !saysDone(text) {
		return "", nil
	}
	ids, err := store.All(ctx, s.db, store.Value[string], `SELECT DISTINCT job FROM runs WHERE job IN (SELECT id FROM jobs WHERE data LIKE '%"nagging":%') AND posted = $1
		AND NOT EXISTS (SELECT 1 FROM events WHERE conversation = $1 AND seq > runs.seq AND kind IN ('message', 'approval', 'end'))`, conversation)
	if len(ids) != 1 {
		return "", err
	}
	j, err := s.Get(ctx, ids[0])
	c, unread := journal.Get(ctx, s.db, conversation)
	later, uncounted := store.One(ctx, s.db, store.Value[int], `SELECT COUNT(*) FROM events WHERE conversation = $1 AND kind = 'notice'
		AND seq > (SELECT MAX(seq) FROM runs WHERE job = $2 AND posted = $1)`, conversation, ids[0])
	if err = cmp.Or(err, unread, uncounted); err != nil || j.Creator != person || c.Busy || later > 0 {
		return "", err
	}
	return "/jobs done " + ids[0], err
}
