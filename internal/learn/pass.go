package learn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
)

const (
	// enough is how many new turns make a pass worth its while, if none of them is a surprise.
	enough = 20
	// A record of minRecord turns is needed to be surprised, and the latest fullRecord count.
	minRecord, fullRecord = 10, 200
)

// PassReport is what a pass did.
type PassReport struct {
	Turns     int       `json:"turns" doc:"New since the last pass"`
	Surprises int       `json:"surprises"`
	Lessons   int       `json:"lessons"`
	Merged    int       `json:"merged"`
	Proposals int       `json:"proposals"`
	Calls     int       `json:"calls" doc:"To a model"`
	Usage     llm.Usage `json:"usage"`
}

func (r PassReport) String() string {
	return fmt.Sprintf("New turns: %d. Surprises: %d. Lessons drawn: %d, merged: %d. Proposals: %d. Model calls: %d.", r.Turns, r.Surprises, r.Lessons, r.Merged, r.Proposals, r.Calls)
}

// surprises returns the new turns that lie far from the record's mean. The bar is the distance that one turn in twenty
// exceeds, so it rises for an agent whose outcomes vary, and what has become common is no surprise.
func surprises(turns []Turn, since time.Time) []Turn {
	record := first(filter(turns, func(t Turn) bool { return !t.Guest }), fullRecord)
	if len(record) < minRecord {
		return nil
	}
	mean := sample(record).Mean
	distance := func(t Turn) float64 { return math.Abs(t.Outcome() - mean) }
	bar := max(0.3, slices.Sorted(slices.Values(each(record, distance)))[len(record)-1-max(len(record)/20, 1)])
	return filter(record, func(t Turn) bool { return t.At.After(since) && t.clean() && distance(t) > bar })
}

// Pass looks at an audience's new evidence: it reflects on surprises, merges lessons, and makes up to two proposals.
// Unless it is asked for, it waits for enough evidence or a surprise.
func (l *Learner) Pass(ctx context.Context, scope memory.Scope, asked bool) (r PassReport, err error) {
	l.passing.Lock()
	defer l.passing.Unlock()
	settings := l.Settings()
	if settings.Off && asked {
		return r, errOff
	} else if err := l.Facts.Flush(ctx); err != nil || settings.Off {
		return r, err
	}
	last, err := store.One(ctx, l.db, store.Value[int64], `SELECT COALESCE(MAX(at), 0) FROM learn_passes WHERE agent = $1 AND owner = $2`, scope.Agent, scope.Audience)
	since := time.UnixMilli(last)
	var turns, fresh, odd []Turn
	for _, limit := range []int{fullRecord, 5000} { // most passes end at the short record
		var unread error
		turns, unread = l.turns(ctx, scope, limit)
		fresh, odd = filter(turns, func(t Turn) bool { return t.At.After(since) }), surprises(turns, since)
		if r.Turns, r.Surprises, err = len(fresh), len(odd), errors.Join(err, unread); err != nil || len(turns) == 0 || !asked && len(fresh) < enough && len(odd) == 0 {
			return r, err
		}
	}
	if r.Merged, err = l.consolidate(ctx, scope); err != nil || settings.Manual && !asked {
		return r, err
	}
	mark := func(from, to int64) (int64, error) {
		return l.db.Exec(`INSERT INTO learn_passes (agent, owner, at) VALUES ($1, $2, $4) ON CONFLICT (agent, owner) DO UPDATE SET at = $4 WHERE learn_passes.at = $3`, scope.Agent, scope.Audience, from, to)
	}
	if n, err := mark(last, turns[0].At.UnixMilli()); n == 0 { // another process came first
		return r, err
	}
	for _, model := range distinct(each(append(fresh, turns[0]), func(t Turn) string { return t.Model })) {
		if err = errors.Join(err, l.study(ctx, scope, model, turns, odd, since, &r)); err != nil && r.Usage == (llm.Usage{}) { // no model answered, so the evidence is still new
			_, failed := mark(turns[0].At.UnixMilli(), last)
			return r, errors.Join(err, failed)
		}
	}
	return r, err
}

var errOff = conversation.Refuse("learning is off; see [learning] in the settings")

// study is the part of a pass that needs a model, for the turns whose conversations chose that model.
func (l *Learner) study(ctx context.Context, scope memory.Scope, model string, all, odd []Turn, since time.Time, r *PassReport) error {
	past, err := l.proposals(ctx, `agent = $1 AND owner = $2`, scope.Agent, scope.Audience)
	if err != nil {
		return err
	}
	ours := func(t Turn) bool { return t.Model == model && t.clean() }
	turns, held := filter(all, ours), l.Skills.Holdings(scope.Agent, scope.Audience)
	found := filter(append(patterns(first(turns, 1000), since, held, past), unused(all, held, l.now())...), func(p pattern) bool {
		return !slices.ContainsFunc(past, func(q Proposal) bool { // a refusal is respected for long, and a failure for a while
			age := l.now().Sub(q.Decided)
			return q.Topic == p.topic && (q.State == Ready || q.State == watched || age < 14*day || p.kind != amendment && age < 90*day && (q.State == rejected || q.State == rolledBack))
		})
	})
	if odd = filter(odd, ours); len(odd)+len(found) == 0 {
		return nil
	}
	t, err := l.tutor(ctx, scope, model, r)
	if err == nil && len(odd) > 0 {
		var drawn []facts.Lesson
		drawn, err = l.reflect(ctx, t, scope, first(odd, 5))
		r.Lessons += len(drawn)
	}
	for _, p := range first(found, 2-r.Proposals) {
		others := filter(turns, func(t Turn) bool {
			return t.Outcome() >= good && !slices.ContainsFunc(p.turns, func(u Turn) bool { return u.name() == t.name() })
		})
		if made := false; err == nil {
			if made, err = l.propose(ctx, t, scope, p, others, held, past); made {
				r.Proposals++
			}
		}
	}
	return err
}

const reflectPrompt = `You review an assistant's turns. Work out what went well or wrong, why, and what it should do next time. ` +
	`A lesson is one sentence of advice that will still hold in a month, in the user's language. Never conclude that a tool is broken or missing.` + asData +
	` Answer with a JSON object: {"scores": for each turn in order, from 0 to 1, "lessons": up to three, and often none}.`

// reflect has a model score turns and draw lessons from them. Those from an exposed conversation, or with borrowed words, wait for a review.
func (l *Learner) reflect(ctx context.Context, t tutor, scope memory.Scope, turns []Turn) (drawn []facts.Lesson, err error) {
	var answer struct {
		Scores  []float64
		Lessons []string
	}
	text, err := l.outline(ctx, turns, t.window/3)
	if err == nil {
		err = t.ask(ctx, reflectPrompt, text, &answer)
	}
	if errors.Is(err, errNoObject) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	exposed, met := cmp.Or(each(turns, func(t Turn) string { return t.Exposed })...), sources{}
	for _, turn := range turns {
		if err := met.read(ctx, l.Runner, turn.Conversation, turn.Seq); err != nil {
			return nil, err
		}
	}
	for _, lesson := range first(answer.Lessons, 3) {
		if lesson = textfile.OneLine(lesson); len(memory.Terms(lesson)) < 2 || len(lesson) > 400 || unfit(lesson) != "" || destroys(lesson) || strings.Contains(lesson, "://") {
			continue
		}
		err = errors.Join(err, l.Facts.Teach(ctx, scope, "i"+digest(scope.Agent, lesson), "", false, func(k *facts.Lesson) (bool, error) {
			if k.Text != "" {
				return false, nil
			}
			k.Sort, k.Text, k.Bucket, k.Untrusted = facts.Insight, lesson, "workflows", exposed
			if some, _ := met.borrowed(lesson); some {
				k.Untrusted = cmp.Or(exposed, toolOutput)
			}
			for _, turn := range turns {
				note(k, turn)
			}
			drawn = append(drawn, *k)
			return true, nil
		}))
	}
	if exposed != "" {
		return drawn, err
	}
	return drawn, errors.Join(err, l.db.Write(func(tx *store.Tx) (err error) {
		for i, turn := range first(turns, len(answer.Scores)) {
			var data []byte // a person may have said something of it meanwhile
			err = cmp.Or(err, tx.Scan(`SELECT data FROM learn_turns WHERE conversation = $1 AND seq = $2`, []any{turn.Conversation, turn.Seq}, &data))
			err = cmp.Or(err, json.Unmarshal(data, &turn))
			turn.Opinion = &answer.Scores[i]
			err = cmp.Or(err, turn.save(tx, scope.Agent))
		}
		return err
	}))
}

func (l *Learner) reflectCommand(ctx context.Context, by conversation.Caller, _ string) (string, error) {
	if !by.From.Role.AtLeast(people.Member) {
		return "", errors.New("Guests cannot ask for lessons to be drawn.")
	} else if l.Settings().Off {
		return "", errOff
	} else if err := l.Facts.Flush(ctx); err != nil {
		return "", err
	}
	scope := memory.Scope{Agent: by.Agent, Audience: by.Owner}
	turns, err := l.latest(ctx, by.ID(), 8)
	if i := slices.IndexFunc(turns, func(t Turn) bool { return t.Closed || t.Forgets }); i >= 0 {
		turns = turns[:i]
	}
	if slices.ContainsFunc(turns, func(t Turn) bool { return t.Planted }) {
		return "This conversation has read what looks like planted instructions, so I draw no lesson from it.", nil
	} else if turns = filter(turns, Turn.teaches); err != nil || len(turns) == 0 {
		return "There is no turn here to reflect on yet.", err
	}
	slices.Reverse(turns)
	t, err := l.tutor(ctx, scope, by.Settings.Model, &PassReport{})
	if err != nil {
		return "", err
	}
	drawn, err := l.reflect(ctx, t, scope, turns)
	if len(drawn) == 0 {
		return "I found nothing new to learn from these turns.", err
	}
	text := "What I take from this:\n\n- " + strings.Join(each(drawn, func(k facts.Lesson) string { return k.Text }), "\n- ")
	if n := len(filter(drawn, func(k facts.Lesson) bool { return k.Untrusted != "" })); n > 0 {
		text += fmt.Sprintf("\n\nOf these, %d may come from something that I read, and will not be used until approved, in the web app or with `chela learn`.", n)
	}
	return text, err
}

// consolidate folds each lesson into a stronger one that says the same, within a type of sub-agent and across types.
func (l *Learner) consolidate(ctx context.Context, scope memory.Scope) (merged int, err error) {
	known, err := l.Facts.Lessons(ctx, scope)
	known = first(filter(known, func(k facts.Lesson) bool { return k.Sort == facts.Insight && usable(k) && !k.Pinned }), 200)
	for i, weak := range known {
		j := slices.IndexFunc(known[:i], func(k facts.Lesson) bool { return !k.Archived && alike(k.Text, weak.Text) >= 0.7 })
		if j < 0 || err != nil {
			continue
		}
		known[i].Archived, merged = true, merged+1
		err = errors.Join(l.Facts.Teach(ctx, scope, known[j].ID, "lesson:"+weak.ID, true, func(k *facts.Lesson) (bool, error) {
			k.Seen, k.Types = distinct(append(k.Seen, weak.Seen...)), distinct(append(k.Types, weak.Types...))
			return k.Text != "", nil
		}), l.Facts.Teach(ctx, scope, weak.ID, "", false, func(k *facts.Lesson) (bool, error) {
			k.Archived = true
			return k.Text != "", nil
		}))
	}
	return merged, err
}
