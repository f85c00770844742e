package facts

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"chela/internal/memory"
	"chela/internal/textfile"
)

// Sort says how a lesson came about, and so when it is shown.
type Sort string

// The sorts. A Repair is shown only beside its error. A Rule and an Amendment are in the prompt, and the rest are recalled.
const (
	Repair    Sort = "repair"
	Mistake   Sort = "mistake"
	Rule      Sort = "rule"
	Insight   Sort = "insight"
	Amendment Sort = "amendment"
)

const (
	halfLife = 30 * day
	// Faint is the confidence under which a lesson is given up.
	Faint = 0.2
)

// Teaching is what the learning loop notes on a lesson. Its JSON is a stored format.
type Teaching struct {
	Sort Sort `json:"sort,omitempty"`
	// Cue is the kind of error that a repair is for, or the words of a correction.
	Cue string `json:"cue,omitempty"`
	// Seen names the latest turns that it was drawn from, and Types the sub-agents' types among them.
	Seen  []string `json:"seen,omitempty"`
	Types []string `json:"types,omitempty"`
}

// Lesson is a fact that an agent concluded.
type Lesson struct {
	memory.Entry
	Teaching
	// Strength is its confidence now.
	Strength float64
	// Written says that a person has reworded it, and so made it their own.
	Written bool
}

// strength halves a lesson's confidence for each 30 days with no signal. What a person has insisted on or approved stays.
func strength(e memory.Entry, now time.Time) float64 {
	x := extraOf(e)
	if x.Sort == Rule || x.Sort == Amendment {
		return e.Confidence
	}
	return e.Confidence * math.Exp2(-float64(max(now.Sub(cmp.Or(x.Weighed, e.Time)), 0))/float64(halfLife))
}

// stands reports whether a fact may be in the prompt.
func stands(e memory.Entry) bool {
	x := extraOf(e)
	return !x.Lesson || x.Sort == Rule || x.Sort == Amendment || e.Agent == "" && x.Sort != Repair
}

// waits reports whether a lesson is kept from recall: for its error, or for a review.
func waits(e memory.Entry) bool {
	sort := extraOf(e).Sort
	return sort == Repair || sort != "" && e.Untrusted != ""
}

func (k *Keeper) lessonOf(e memory.Entry) Lesson {
	x := extraOf(e)
	return Lesson{e, x.Teaching, strength(e, k.now()), x.Written}
}

// Lessons returns an audience's present lessons, the strongest first. It mostly needs no query.
func (k *Keeper) Lessons(ctx context.Context, scope memory.Scope) (lessons []Lesson, err error) {
	s, err := k.current(ctx, scope)
	if err != nil {
		return nil, err
	}
	for _, e := range s.lessons {
		lessons = append(lessons, k.lessonOf(e))
	}
	slices.SortStableFunc(lessons, func(a, b Lesson) int { return cmp.Compare(b.Strength, a.Strength) })
	return lessons, nil
}

// Teach changes the lesson with an ID, or a blank one if there is none. edit returns false to leave all as it is.
// A source, unless it is empty, is evidence for the lesson or against it.
func (k *Keeper) Teach(ctx context.Context, scope memory.Scope, id, source string, inFavour bool, edit func(*Lesson) (bool, error)) error {
	return k.change(ctx, scope, func() error {
		found, err := k.Store.Get(ctx, scope, id)
		if err != nil {
			return err
		}
		now := k.now()
		e := with(memory.Entry{ID: id, Kind: memory.Fact, Agent: scope.Agent, Owner: scope.Audience, Author: scope.Agent, Time: now, Confidence: 0.5, Source: "learning"},
			func(x *extra) { x.Lesson, x.Added = true, now })
		// One that has lapsed starts again. One that a person rejected stays so until it would have faded.
		if len(found) > 0 && found[0].Owner == scope.Audience {
			if old := found[0]; strength(old, now) >= Faint && (old.Archived || old.Until.IsZero() || old.Until.After(now)) {
				e = old
			}
		}
		l, stood := k.lessonOf(e), stands(e)
		if changed, err := edit(&l); !changed || err != nil {
			return err
		}
		l.Text, l.Used = textfile.OneLine(k.Runner.Guard.LastRedactor().Redact(l.Text)), now
		l.Seen = l.Seen[max(len(l.Seen)-10, 0):]
		if e = with(l.Entry, func(x *extra) { x.Teaching = l.Teaching }); stands(e) && !stood {
			e = with(e, func(x *extra) { x.Added = now })
		}
		if source != "" {
			e = weigh(e, source, map[bool]float64{true: confirmed, false: failed}[inFavour], now)
		}
		return k.put(scope, e)
	})
}
