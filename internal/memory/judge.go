package memory

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"

	"chela/internal/store"
)

// How a judge's verdicts join the ranking, where the best score is one: see docs/embeddings.md.
const (
	verdictWeight  = 0.1 // of each unit of its log odds
	leadWeight     = 0.3 // of the same, for the turn two before
	likenessWeight = 0.5
	mostLikeness   = 0.3 // so that copies do not vote each other up

	judged, leaders, excerptSize = 30, 3, 500
)

// judge reorders the best candidates by a model that reads each beside the query, as many as it can in its time.
func (x *search) judge(ctx context.Context, by Models, best []*candidate) error {
	first := best[:min(len(best), judged)]
	wanted := slices.Clone(first)
	for _, c := range first {
		if before := c.near[1]; before != nil {
			wanted = append(wanted, before)
		}
	}
	seqs := make([]int64, len(wanted))
	for i, c := range wanted {
		seqs[i] = c.seq
	}
	entries := map[int64]Entry{}
	if _, err := store.All(ctx, x.db, func(from store.Row) (int64, error) {
		r, err := scanRow(from)
		entries[r.seq] = r.Entry
		return r.seq, err
	}, `SELECT `+columns+` FROM memories WHERE seq IN `+setOf("$1"), set(seqs)); err != nil {
		return err
	}
	texts, own := make([]string, len(first)), make([]string, len(first))
	for i, c := range first {
		e := entries[c.seq]
		e.Text = x.excerpt(e.Text)
		own[i] = e.Text[:min(len(e.Text), excerptSize)]
		if texts[i] = e.passage(); c.near[1] != nil && e.Kind == Turn { // an answer may make sense only after its question
			before := entries[c.near[1].seq]
			if over := len(before.Text) - 90; over > 0 {
				before.Text = before.Text[over+1+strings.IndexByte(before.Text[over:over+12], ' '):]
			}
			texts[i] = before.passage() + " " + texts[i]
		}
	}
	timed, cancel := context.WithTimeout(ctx, patience(ctx))
	defer cancel()
	verdicts, err := by.Judge(timed, x.Text, texts, judgeTime)
	if err != nil && timed.Err() == nil {
		slog.Warn("the best memories could not be reordered", "error", err)
	}
	if len(verdicts) > 0 {
		reorder(best, verdicts, own)
	}
	return nil
}

// reorder adds the verdicts on the first of best, and then the likeness of each text that was read to those that lead.
// A judge sees whether a text is on the subject, but hardly whose it is or how far to trust it, so both are lifted as words are.
func reorder(best []*candidate, verdicts []float32, texts []string) {
	var lift, mean float64
	terms := map[*candidate][]string{}
	for i, verdict := range verdicts {
		terms[best[i]] = slices.Compact(slices.Sorted(slices.Values(Terms(texts[i]))))
		lift, mean = lift+best[i].lift/float64(len(verdicts)), mean+float64(verdict)/float64(len(verdicts))
	}
	unit, worst := best[0].score/lift, slices.Min(verdicts)
	for i, verdict := range verdicts {
		best[i].score += unit * best[i].lift * verdictWeight * float64(verdict-worst)
		if lead := best[i].near[0]; lead != nil { // a speaker often brings up a subject, is asked about it, and says more
			lead.score += unit * lead.lift * verdictWeight * leadWeight * max(float64(verdict)-mean, 0)
		}
	}
	byScore := func(a, b *candidate) int { return cmp.Compare(b.score, a.score) }
	slices.SortStableFunc(best, byScore)
	like := likeness(terms)
	for c := range terms {
		var sum, count float64
		for _, leader := range best[:min(len(best), leaders)] {
			if leader != c {
				sum, count = sum+min(like(c, leader), mostLikeness), count+1
			}
		}
		c.score += unit * c.lift * likenessWeight * sum / max(count, 1)
	}
	slices.SortStableFunc(best, byScore)
}

// likeness gives the cosine of two candidates' sets of terms, in which a term weighs more the fewer of them have it.
func likeness(terms map[*candidate][]string) func(a, b *candidate) float64 {
	count := map[string]float64{}
	for _, all := range terms {
		for _, term := range all {
			count[term]++
		}
	}
	shared := func(a, b *candidate) (sum float64) {
		for _, term := range terms[a] {
			if _, both := slices.BinarySearch(terms[b], term); both {
				rarity := math.Log(float64(len(terms)+1) / count[term])
				sum += rarity * rarity
			}
		}
		return sum
	}
	return func(a, b *candidate) float64 { return shared(a, b) / max(math.Sqrt(shared(a, a)*shared(b, b)), 1e-9) }
}

// excerpt returns the part of a long text that has most of the query's words, since a judge reads only so much.
func (x *search) excerpt(text string) string {
	const size = excerptSize
	best, most := text, 0.0
	for at := 0; len(text) > size && at < min(len(text), 64*size); at += size / 2 {
		part, has := text[at:min(at+size, len(text))], 0.0
		words := Terms(part)
		for _, t := range x.terms {
			has += t.weight * t.idf * flag(slices.Contains(words, t.text))
		}
		if has > most {
			best, most = part, has
		}
	}
	return best
}
