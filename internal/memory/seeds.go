package memory

import (
	"cmp"
	"context"
	"slices"

	"chela/internal/store"
)

// What one search may read of the older segments of a shelf.
const (
	maxPostings = 300_000
	maxLists    = 1500
)

// readPostings reads every term in each shelf's newest two segments. Those show which terms are common,
// and in the rest it reads the rarest, as many as the bounds allow.
func (x *search) readPostings(ctx context.Context) error {
	var newest []int64
	var entries, size float64
	for _, f := range x.shelves {
		all := f.segments()
		newest, entries, size = append(newest, all[max(len(all)-2, 0):]...), entries+float64(f.entries), size+float64(f.terms)
	}
	if err := x.readLists(ctx, newest, x.terms); err != nil {
		return err
	}
	for id, f := range x.shelves {
		older := f.segments()
		if older = older[:max(len(older)-2, 0)]; len(older) == 0 {
			continue
		}
		// A frequent speaker is not worth reading there: ranking has it from the entries.
		terms := slices.DeleteFunc(slices.Clone(x.terms), func(t *term) bool { return t.role == speakerTerm && t.count[id] > segmentSize/8 })
		slices.SortStableFunc(terms, func(a, b *term) int {
			return cmp.Or(cmp.Compare(flag(a.role == speakerTerm), flag(b.role == speakerTerm)), cmp.Compare(a.count[id], b.count[id]))
		})
		scale := float64(f.slots) / float64(f.slots-int64(len(older))*segmentSize)
		var chosen []*term
		budget := float64(maxPostings)
		for i, t := range terms {
			if cost := t.count[id] * scale; i == 0 || cost <= budget && (len(chosen)+1)*len(older) <= maxLists {
				chosen, budget = append(chosen, t), budget-cost
			}
		}
		for _, t := range x.terms {
			if t.count[id] > 0 && !slices.Contains(chosen, t) {
				t.count[id] *= scale
			}
		}
		if err := x.readLists(ctx, older, chosen); err != nil {
			return err
		}
	}
	x.size = max(size/entries, 1)
	for _, t := range x.terms {
		t.rate(entries)
	}
	return nil
}

func (x *search) readLists(ctx context.Context, segments []int64, terms []*term) error {
	byHash, hashes := map[int64]*term{}, make([]int64, len(terms))
	for i, t := range terms {
		byHash[t.hash], hashes[i] = t, t.hash
	}
	_, err := store.All(ctx, x.db, func(row store.Row) (l list, err error) {
		var found string
		if err = row.Scan(&l.segment, &l.term, &found); err == nil {
			t := byHash[l.term]
			if t.lists == nil {
				t.lists, t.count = map[int64]postings{}, map[int64]float64{}
			}
			t.lists[l.segment] = postings(found)
			t.count[l.segment>>(slotBits-segmentBits)] += float64(postings(found).len())
		}
		return l, err
	}, `SELECT segment, term, postings FROM memory_postings WHERE segment IN `+setOf("$1")+` AND term IN `+setOf("$2"), set(segments), set(hashes))
	return err
}

func (f shelf) segments() (all []int64) {
	for slot := int64(0); slot < f.slots; slot += segmentSize {
		all = append(all, (f.id<<slotBits+slot)>>segmentBits)
	}
	return all
}

type seed struct {
	seq   int64
	score float32
}

// seeds returns the entries of a shelf that match best by themselves, and whether there may be more.
func (x *search) seeds(ctx context.Context, f shelf, want int) (seqs []int64, more bool) {
	if x.OnlyRelevant && x.relevance(f.kind, func(t *term) (float64, float64) { return t.worth(f), flag(t.count[f.id] > 0 || t.classes != nil) }) < Relevant {
		return nil, false
	}
	var best []seed
	var floor float32
	trim := func() {
		slices.SortFunc(best, func(a, b seed) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.seq, a.seq)) })
		if len(best) >= want {
			best, floor = best[:want], best[want-1].score
		}
	}
	var strength [1024]float32 // by a posting's count and size, filled as needed
	scores := make([]float32, min(f.slots, segmentSize)+2)
	spoken := make([]bool, len(scores))
	for _, segment := range slices.Backward(f.segments()) {
		if ctx.Err() != nil {
			return nil, false
		}
		clear(scores)
		clear(spoken)
		for _, t := range x.terms {
			list, weight := t.lists[segment], float32(t.value(f.id))
			// The lists are read after the shelf, so they can end with entries that it does not count yet.
			for ; len(list) >= 4 && list.at(0).slot()+2 < len(scores); list = list[4:] {
				switch p := list.at(0); t.role {
				case speakerTerm:
					spoken[p.slot()+1] = true
				case dateTerm:
					scores[p.slot()+1] += weight
				default:
					if strength[p&1023] == 0 {
						strength[p&1023] = float32(saturate(x.frequency(p)))
					}
					scores[p.slot()+1] += weight * strength[p&1023]
				}
			}
		}
		for i := len(scores) - 2; i > 0; i-- {
			score := scores[i]
			if score > 0 && f.kind == Turn { // the slots beside it are most often its neighbours
				score += (scores[i-1] + scores[i+1]) / 4
			}
			if spoken[i] {
				score = score*1.5 + 1e-3
			}
			if score > floor {
				if best = append(best, seed{segment<<segmentBits + int64(i-1), score}); len(best) == 2*want {
					trim()
				}
			}
		}
	}
	trim()
	var boilerplate []*term
	if len(best) >= many {
		boilerplate = x.phrase(best[many-1].seq)
	}
	relevance := make([]float64, len(best))
	for i, s := range best {
		relevance[i] = x.relevanceOf(s.seq, boilerplate)
	}
	for i, s := range best {
		if x.relevant[s.seq] = relevance[i] * distinct(relevance[i], relevance); !x.OnlyRelevant || x.relevant[s.seq] >= Relevant {
			seqs = append(seqs, s.seq)
		}
	}
	return seqs, len(seqs) == want
}
