package facts

import (
	"fmt"
	"testing"

	"chela/internal/store/storetest"
)

func TestALessonsConfidenceHalvesInThirtyDaysAndNoFailureRaisesIt(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	teach := func(source string, inFavour bool) {
		w.must(w.Teach(w.Context(), scopeOf(w.by), "one", source, inFavour, func(l *Lesson) (bool, error) {
			l.Sort, l.Text, l.Bucket = Insight, "Look before you leap.", "workflows"
			return true, nil
		}))
	}
	strengths := func() (text string) {
		lessons, err := w.Lessons(w.Context(), scopeOf(w.by))
		w.must(err)
		for _, l := range lessons {
			text += fmt.Sprintf("%.2f", l.Strength)
		}
		return "[" + text + "]"
	}
	teach("a", true)
	teach("b", true)
	w.expect(strengths(), "[0.80]")
	w.ahead = 30 * day
	w.expect(strengths(), "[0.40]")
	teach("c", false)
	w.expect(strengths(), "[0.20]")
	w.ahead = 40 * day
	_, err := w.Upkeep(w.Context(), scopeOf(w.by), false)
	w.must(err)
	w.expect(strengths(), "[]")
}
