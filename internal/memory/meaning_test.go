package memory_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"chela/internal/memory"
	"chela/internal/memory/embed/embedtest"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

// model is an embedder that calls before, if that is set, and counts its texts.
type model struct {
	name    string
	before  func(ctx context.Context, texts []string) error
	vector  func(model, text string) []float32
	texts   atomic.Int64
	loading bool
}

func (m *model) Loading() bool { return m.loading }

func (m *model) Name() (string, error) { return m.name, nil }

func (m *model) Embed(ctx context.Context, texts []string) (vectors [][]float32, err error) {
	if m.texts.Add(int64(len(texts))); m.before != nil {
		err = m.before(ctx, texts)
	}
	vector := embedtest.Vector
	if m.vector != nil {
		vector = m.vector
	}
	for _, text := range texts {
		vectors = append(vectors, vector(m.name, text))
	}
	return vectors, err
}

func using(t testing.TB, db *store.DB, models memory.Models) *memory.Store {
	s := memory.New(db)
	s.Use(func() memory.Models { return models })
	t.Cleanup(s.Close)
	return s
}

func embedded(t testing.TB, db *store.DB, models memory.Models) *memory.Store {
	s := using(t, db, models)
	if p, err := s.Embed(t.Context(), time.Hour); err != nil || p.Left > 0 {
		t.Fatal(p, err)
	}
	return s
}

func idsOf(hits []memory.Hit, err error) string {
	var ids []string
	for _, h := range must(hits, err) {
		ids = append(ids, h.ID)
	}
	return strings.Join(ids, " ")
}

func TestMeaningKeepsToScopeAndFollowsWrites(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		const text = "The vehicle had its checkup"
		others := []memory.Entry{fact("bo", text), fact("coder", text), fact("old", text), fact("archived", text)}
		others[0].Owner, others[1].Agent, others[2].Until, others[3].Archived = "bo", "coder", day("2020-01-01"), true
		put(t, db, append(others, fact("car", text))...)
		m := &model{name: "small"}
		s := embedded(t, db, memory.Models{Embedder: m})
		expect := func(query, want string) {
			t.Helper()
			if got := idsOf(s.Search(t.Context(), ada, memory.Query{Text: query, OnlyRelevant: true})); got != want {
				t.Fatalf("%s found %q, want %q", query, got, want)
			}
		}
		expect("automobile inspection", "car")

		put(t, db, fact("car", "The doctor is in"))
		expect("automobile inspection", "")
		must(s.Embed(t.Context(), time.Hour))
		expect("physician", "car")

		before := m.texts.Load()
		if embedded(t, db, memory.Models{Embedder: m}); m.texts.Load() != before {
			t.Error("the same model embedded again")
		}
		s = using(t, db, memory.Models{Embedder: &model{name: "large"}})
		if p := must(s.Embed(t.Context(), 0)); p.Left != 5 {
			t.Errorf("a new model has %+v", p)
		}
		must(s.Embed(t.Context(), time.Hour))
		expect("physician", "car")

		put(t, db, fact("queued", text))
		for owner, ids := range map[string][]string{"bo": {"bo"}, "ada": {"car", "coder", "old", "archived", "queued"}} {
			remove(t, db, owner, ids...)
		}
		left := must(store.All(t.Context(), db, store.Value[int64], `SELECT seq FROM memory_vectors UNION SELECT seq FROM memory_pending`))
		sketches := slices.Concat(must(store.All(t.Context(), db, store.Value[[]byte], `SELECT sketches FROM memory_sketches`))...)
		if len(left) > 0 || slices.Max(sketches) > 0 {
			t.Errorf("left behind: %v, %v", left, sketches)
		}
	})
}

func TestAnEntryEditedWhileEmbeddedGetsItsNewVector(t *testing.T) {
	db := storetest.SQLite(t)
	put(t, db, fact("a", "The vehicle is red"), fact("b", "The vehicle is blue"))
	s := embedded(t, db, memory.Models{Embedder: &model{before: func(_ context.Context, texts []string) error {
		if slices.Contains(texts, "The vehicle is red") {
			put(t, db, fact("a", "The doctor is in"))
			remove(t, db, "ada", "b")
		}
		return nil
	}}})
	for query, want := range map[string]string{"physician": "a", "automobile": ""} {
		if got := idsOf(s.Search(t.Context(), ada, memory.Query{Text: query, OnlyRelevant: true})); got != want {
			t.Errorf("%s found %q", query, got)
		}
	}
}

func TestSmallTalkIsNotLifted(t *testing.T) {
	db := storetest.SQLite(t)
	put(t, db, turn("1", "t", "Thanks, that is great!"), turn("2", "t", "vehicle"), fact("3", "Thanks"))
	s := embedded(t, db, memory.Models{Embedder: &model{}})
	for _, query := range []string{"Cheers, my mate", "automobile"} {
		if got := idsOf(s.Search(t.Context(), ada, memory.Query{Text: query, OnlyRelevant: true})); got != "" {
			t.Errorf("%s recalls %s", query, got)
		}
	}
}

func TestABadModelLeavesWordsAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := storetest.SQLite(t)
		put(t, db, fact("car", "The vehicle had its checkup"))
		var state atomic.Value
		state.Store("")
		m := &model{before: func(ctx context.Context, _ []string) error {
			if state.Load() == "slow" {
				<-ctx.Done()
			}
			return cmp.Or(ctx.Err(), map[any]error{"dead": errors.New("dead")}[state.Load()])
		}}
		s := embedded(t, db, memory.Models{Embedder: m})
		for i, step := range []struct {
			state string
			wait  time.Duration
		}{{"dead", 0}, {"loading", 75}, {"loading", 75}, {"loading", 75}, {"slow", 75}, {"slow", 75}, {"slow", 75}, {"slow", 0}} {
			m.loading = step.state == "loading"
			state.Store(strings.Replace(step.state, "loading", "slow", 1))
			ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
			start := time.Now()
			if got := idsOf(s.Search(ctx, ada, memory.Query{Text: "vehicle checkup"})); got != "car" || time.Since(start) != step.wait*time.Millisecond {
				t.Errorf("step %d found %q in %v", i, got, time.Since(start))
			}
			cancel()
		}
		state.Store("dead")
		if err := db.Write(func(tx *store.Tx) error { return s.Put(tx, fact("doctor", "The doctor is in")) }); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		state.Store("")
		time.Sleep(time.Hour)
		if got := idsOf(s.Search(t.Context(), ada, memory.Query{Text: "physician", OnlyRelevant: true})); got != "doctor" {
			t.Errorf("after the model came back, found %q", got)
		}
	})
}

func TestAJudgeReordersUnlessHurried(t *testing.T) {
	db := storetest.SQLite(t)
	put(t, db, fact("short", "The boiler"), fact("long", strings.Repeat("Nothing to see. ", 200)+"The boiler is in the attic."))
	s := embedded(t, db, memory.Models{Embedder: &model{}, Judge: func(_ context.Context, _ string, texts []string, _ time.Duration) (verdicts []float32, _ error) {
		for _, text := range texts {
			verdicts = append(verdicts, 100*float32(strings.Count(text[:min(len(text), 500)], "attic")))
		}
		return verdicts, nil
	}})
	if got := idsOf(s.Search(t.Context(), ada, memory.Query{Text: "boiler"})); got != "long short" {
		t.Errorf("found %s", got)
	}
	if got := idsOf(s.Search(t.Context(), ada, memory.Query{Text: "boiler", OnlyRelevant: true})); !strings.HasPrefix(got, "short") {
		t.Errorf("in a hurry, found %s", got)
	}
}

func TestVerdictsHeedSpeakersNeighboursAndLikeness(t *testing.T) {
	said := func(id, speaker, thread, text string) memory.Entry {
		e := turn(id, thread, text)
		e.Speaker = speaker
		return e
	}
	for name, test := range map[string]struct {
		entries             []memory.Entry // the judge likes those that end in "!"
		query, above, below string
	}{
		"speaker": {[]memory.Entry{said("bo", "Bo", "1", "boiler!"), said("cy", "Cy", "2", "boiler!!"), said("dull", "Cy", "3", "boiler")}, "Bo boiler", "bo", "cy"},
		"lead": {[]memory.Entry{turn("lead", "1", "boiler"), turn("a", "1", "so"), turn("b", "1", "valve!"),
			turn("other", "2", "boiler"), turn("c", "2", "so"), turn("d", "2", "valve")}, "boiler", "lead", "other"},
		"likeness": {[]memory.Entry{fact("a", "boiler attic!"), fact("b", "boiler pipe!"), fact("c", "boiler valve!"),
			fact("like", "boiler attic"), fact("unlike", "boiler cellar")}, "boiler", "like", "unlike"},
	} {
		db := storetest.SQLite(t)
		put(t, db, test.entries...)
		s := embedded(t, db, memory.Models{Judge: func(_ context.Context, _ string, texts []string, _ time.Duration) (verdicts []float32, _ error) {
			for _, text := range texts {
				verdicts = append(verdicts, map[string]float32{"!": 30, "!!": 38}[text[len(strings.TrimRight(text, "!")):]])
			}
			return verdicts, nil
		}})
		ids := strings.Fields(idsOf(s.Search(t.Context(), ada, memory.Query{Text: test.query})))
		if above := slices.Index(ids, test.above); above < 0 || above > slices.Index(ids, test.below) {
			t.Errorf("%s: found %v, want %s above %s", name, ids, test.above, test.below)
		}
	}
}

// BenchmarkMeaning is BenchmarkSearch with random vectors, so it leaves out the model's own time.
func BenchmarkMeaning(b *testing.B) {
	n, _ := strconv.Atoi(os.Getenv("CHELA_BENCH_ENTRIES"))
	db, p := storetest.SQLite(b), newProse(1)
	for i := 0; i < cmp.Or(n, 100_000); i += 500 {
		batch := make([]memory.Entry, 500)
		for j := range batch {
			batch[j] = turn(strconv.Itoa(i+j), strconv.Itoa((i+j)/24), p.sentence(6+p.IntN(20)))
		}
		put(b, db, batch...)
	}
	both := embedded(b, db, memory.Models{Embedder: &model{vector: func(string, string) []float32 {
		v := make([]float32, 384)
		for i := range v {
			v[i] = rand.Float32() - 0.3
		}
		return v
	}}})
	for name, s := range map[string]*memory.Store{"words": memory.New(db), "both": both} {
		b.Run(name, func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				text, start := fmt.Sprintf("What was said of %s?", p.sentence(3+p.IntN(5))), time.Now()
				must(s.Search(b.Context(), ada, memory.Query{Text: text}))
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
		})
	}
}
