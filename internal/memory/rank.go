package memory

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// The weights of ranking. They are kept round, so as not to fit one set of conversations.
const (
	bm25K, bm25B = 1.0, 0.5

	lightWeight    = 0.6 // of a query's terms, where a word of substance is one
	classWeight    = 0.6
	dateWeight     = 0.8
	nameWeight     = 0.25
	feedbackWeight = 0.2

	askedWeight  = 0.4 // of a term that a turn only asks about, where one that it states is one
	answerWeight = 1.0 // and of the same for the next turn
	threadWeight = 0.15

	twoBefore, oneBefore, oneAfter, twoAfter = 0.3, 0.25, 0.2, 0.05 // of neighbours' terms

	speakerBoost = 0.6 // to the whole score
	dateBoost    = 0.5
	datedBoost   = 0.3
	namesBoost   = 0.1
	earlyBoost   = 0.15
	aboutYouCut  = 0.15
	lengthPower  = 0.07

	minSeeds, feedbackHits, feedbackTerms = 20, 5, 10
)

// candidate is an entry without its text.
type candidate struct {
	seq, pos, size, traits, since, until int64
	thread, speaker                      string
	confidence                           float64
	visible                              bool
	has                                  []occurrence  // of each of the query's terms
	near                                 [5]*candidate // from two before to two after
	first                                *candidate    // of its thread
	inThread                             []float64     // in the first: how often the thread's candidates have each term
	nearness, paraphrase                 float64       // what its meaning adds to its score, and the least relevance that it gives
	lift                                 float64       // what its speaker and its prior multiply its score by
	score, relevance                     float64
}

type occurrence struct {
	frequency float64
	count     int
}

func (c *candidate) during(s span) bool {
	return c.since < s.to.UnixMicro() && (c.until == never || c.until > s.from.UnixMicro())
}

func (t *term) in(seq int64) (posting, bool) { return t.lists[seq>>segmentBits].find(slotOf(seq)) }

func (t *term) speaksOn(shelf int64) bool { return t.speaker != nil && t.speaker.count[shelf] > 0 }

// value is what a term adds to a score. Where it names a speaker, it is mostly others who say it.
func (t *term) value(shelf int64) float64 {
	if t.speaksOn(shelf) {
		return t.weight * t.idf * nameWeight
	}
	return t.weight * t.idf
}

func (t *term) total() (count float64) {
	for _, n := range t.count {
		count += n
	}
	return count
}

func (t *term) rate(entries float64) {
	t.idf = math.Log(1 + (max(entries-t.total(), 0)+0.5)/(t.total()+0.5))
}

// frequency and saturate are BM25's.
func (x *search) frequency(p posting) float64 {
	return max(float64(p.count()), askedWeight) / (1 - bm25B + bm25B*float64(p.size())/x.size)
}

func saturate(frequency float64) float64 { return frequency * (1 + bm25K) / (frequency + bm25K) }

// worth is a term's mass, less by how much of a shelf has it: what is said all the time is about nothing.
func (t *term) worth(f shelf) float64 {
	count := t.count[f.id]
	if t.pair && count == 0 {
		return 0
	}
	common := 6 * max(count-1, 0) / float64(f.entries+30)
	return t.mass / (1 + common*common)
}

// many is the number of like entries from which none of them is news.
const many = 16

// phrase returns the query's words that an entry has, if they are too many for chance.
func (x *search) phrase(seq int64) (words []*term) {
	mass := 0.0
	for _, t := range x.terms {
		if _, found := t.in(seq); found {
			words, mass = append(words, t), mass+t.mass
		}
	}
	return words[:len(words)*int(flag(mass >= 3))]
}

func (x *search) relevanceOf(seq int64, boilerplate []*term) float64 {
	f := x.shelves[seq>>slotBits]
	return x.relevance(f.kind, func(t *term) (worth, has float64) {
		if slices.Contains(boilerplate, t) {
			return t.worth(f) * lightMass, 0
		} else if p, found := t.in(seq); found { // a long text has many words by chance
			has = math.Sqrt(min(1, 40*float64(max(p.count(), 1))/float64(p.size()+1)))
		} else if f.kind != Turn && f.kind != Source && slices.ContainsFunc(t.classes, func(class *term) bool { _, found := class.in(seq); return found }) {
			has = 0.7
		}
		return t.worth(f), has
	})
}

// distinct is near one unless many entries are just as relevant, as when they share boilerplate.
func distinct(relevance float64, all []float64) float64 {
	ties := -1.0
	for _, other := range all {
		ties += flag(math.Abs(other-relevance) <= 0.01)
	}
	return 1 / (1 + ties*ties/(many*many))
}

// link returns the visible candidates, each of which then knows its neighbours.
func link(candidates map[int64]*candidate) []*candidate {
	all := slices.DeleteFunc(slices.Collect(maps.Values(candidates)), func(c *candidate) bool { return !c.visible })
	slices.SortFunc(all, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.seq>>slotBits, b.seq>>slotBits), cmp.Compare(a.thread, b.thread), cmp.Compare(a.pos, b.pos))
	})
	for i, c := range all {
		c.near[2], c.first = c, c
		for _, before := range all[max(i-2, 0):i] {
			if before.seq>>slotBits == c.seq>>slotBits && before.thread == c.thread {
				if c.first = before.first; c.pos-before.pos <= 2 {
					c.near[2-(c.pos-before.pos)], before.near[2+c.pos-before.pos] = before, c
				}
			}
		}
	}
	return all
}

// rank scores each candidate by its own terms, its neighbours' and its thread's, and returns them best first.
func (x *search) rank(all []*candidate) []*candidate {
	for _, c := range all {
		done := len(c.has) // a second ranking looks only for the new terms
		c.has = slices.Grow(c.has, len(x.terms)-done)[:len(x.terms)]
		c.first.inThread = append(c.first.inThread, make([]float64, len(x.terms)-len(c.first.inThread))...)
		for i := done; i < len(x.terms); i++ {
			if p, found := x.terms[i].in(c.seq); found {
				c.has[i] = occurrence{x.frequency(p), p.count()}
				c.first.inThread[i] += float64(max(p.count(), 1))
			}
		}
	}
	best, named, near := 1.0, map[string]float64{}, make([]float64, len(x.terms))
	for _, c := range all {
		clear(near)
		for i, weight := range []float64{twoBefore, oneBefore, 1, oneAfter, twoAfter} {
			if other := c.near[i]; other != nil {
				for t, has := range other.has {
					near[t] += max(weight*has.frequency, answerWeight*flag(i == 1 && has.frequency > 0 && has.count == 0))
				}
			}
		}
		if _, known := named[c.speaker]; !known {
			named[c.speaker] = flag(slices.ContainsFunc(Terms(c.speaker), func(name string) bool {
				return slices.ContainsFunc(x.terms, func(t *term) bool { return t.speaker != nil && t.text == name })
			}))
		}
		c.lift = (1 + speakerBoost*named[c.speaker]) * x.prior(c)
		c.score = x.match(c, near) * c.lift
		best = max(best, c.score)
	}
	for _, c := range all { // this is where meaning joins words
		c.score += c.nearness * best
		c.relevance = max(x.relevant[c.seq], c.paraphrase)
		if before := c.near[1]; before != nil && before.traits&asks != 0 && c.traits&asks == 0 {
			c.relevance = max(c.relevance, 0.95*x.relevant[before.seq]) // an answer is nearly as relevant as its question
		}
	}
	all = slices.DeleteFunc(slices.Clone(all), func(c *candidate) bool { return x.OnlyRelevant && c.relevance < Relevant })
	slices.SortFunc(all, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.since, a.since), cmp.Compare(b.seq, a.seq))
	})
	return all
}

// match scores the frequencies of the query's terms near a candidate and in its thread.
func (x *search) match(c *candidate, near []float64) float64 {
	score, dates, datesFound := 0.1, 0.0, 0.0
	for i, t := range x.terms {
		switch value := t.value(c.seq >> slotBits); {
		case t.role == dateTerm:
			score, dates, datesFound = score+value*flag(c.has[i].frequency > 0), dates+1, datesFound+flag(c.has[i].frequency > 0)
		case c.thread == "":
			score += value * saturate(near[i]) * (1 + 2*threadWeight) // as if a thread agreed
		default:
			score += value * (saturate(near[i]) + threadWeight*saturate(c.first.inThread[i]))
		}
	}
	if x.shelves[c.seq>>slotBits].kind == Fact && slices.ContainsFunc(x.spans, c.during) { // it need not have been said then
		datesFound = dates
	}
	return score * (1 + dateBoost*datesFound/max(dates, 1))
}

// prior is how likely an entry is to be what someone looks for, apart from its words.
func (x *search) prior(c *candidate) float64 {
	trust := 0.8 + 0.4*cmp.Or(min(max(c.confidence, 0), 1), 0.5)
	if x.shelves[c.seq>>slotBits].kind != Turn {
		return trust * 1.3
	}
	is := func(trait int64) float64 { return flag(c.traits&trait != 0) }
	return trust * math.Pow(min(float64(c.size+1)/x.size, 3), lengthPower) * (1 + earlyBoost/(1+float64(c.pos)/5)) *
		(1 + datedBoost*flag(x.when)*is(dated)) * (1 + namesBoost*is(names)) * (1 - aboutYouCut*is(aboutYou))
}
