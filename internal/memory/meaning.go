package memory

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"time"

	"chela/internal/store"
)

// How meaning joins words: see docs/embeddings.md.
const (
	meaningWeight = 0.3 // of the nearest entry, where the best match of words is one
	meaningSeeds  = 20

	queryTime, judgeTime = 5 * time.Second, 1200 * time.Millisecond
	// How many of a shelf's latest slots are compared with a query, in a hurry and otherwise.
	hurriedSlots, mostSlots = 1 << 17, 1 << 20
)

// meaning is a query's vector, and the entries that are nearest to it.
type meaning struct {
	query       vector
	idle, usual float64 // its greatest and its mean similarity to small talk
	near        map[int64]float64
	seeds       []int64
}

// patience is how long a search waits for a model: at most half of the time that ctx has.
func patience(ctx context.Context) time.Duration {
	if deadline, has := ctx.Deadline(); has {
		return min(queryTime, time.Until(deadline)/2)
	}
	return queryTime
}

// understand starts to embed the query. The function that it returns waits for that, and returns nil if the search must do with words.
func (s *Store) understand(ctx context.Context, x *search, by Embedder) func() *meaning {
	wait := patience(ctx)
	if by == nil {
		return func() *meaning { return nil }
	}
	x.hurried = x.OnlyRelevant || wait < judgeTime
	s.Wake()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil || x.hurried && time.Now().Unix() < s.rest.Load() {
		return func() *meaning { return nil }
	}
	found, late := make(chan *meaning, 1), time.After(wait)
	s.running.Go(func() {
		// It may outlive the search, which leaves the model loaded or the connection open for the next.
		ctx, cancel := context.WithTimeout(s.life, queryTime)
		defer cancel()
		m, err := s.nearest(ctx, x, by)
		if err != nil && s.life.Err() == nil && !errors.Is(err, store.ErrNotFound) {
			slog.Warn("memory was searched by words alone", "error", err)
		}
		found <- m
	})
	return func() *meaning {
		select {
		case m := <-found:
			s.misses.Store(0)
			return m
		case <-late:
			if m, local := by.(interface{ Loading() bool }); local && m.Loading() {
				break // it will be quick once it is there
			} else if x.hurried && s.misses.Add(1) >= 3 { // not every turn should wait in vain
				s.rest.Store(time.Now().Add(5 * time.Minute).Unix())
			}
		case <-ctx.Done():
		}
		return nil
	}
}

// nearest compares the query with the sketches of the shelves in scope, and then with the vectors of the best.
func (s *Store) nearest(ctx context.Context, x *search, by Embedder) (*meaning, error) {
	in, err := s.space(ctx, by)
	if err != nil {
		return nil, err
	}
	found, err := by.Embed(ctx, []string{x.Text})
	if err != nil {
		return nil, err
	} else if len(found[0]) != len(in.probes[0]) {
		return nil, errors.New("the embedding model refused the query, or is not the one that its name stood for")
	}
	m := &meaning{query: toVector(found[0]), idle: -1, near: map[int64]float64{}}
	for _, probe := range in.probes {
		near := m.query.cosine(probe)
		m.idle, m.usual = max(m.idle, near), m.usual+near/float64(len(in.probes))
	}
	var worth [sketchSize][256]float32 // of each value of each byte of a sketch
	for d, n := range in.offset(m.query) {
		for lower := range 1 << (d % 8) {
			worth[d/8][lower|1<<(d%8)] = worth[d/8][lower] + n
		}
	}
	for id, f := range x.shelves {
		best, floor, reach := []seed{}, float32(-1e9), int64(mostSlots)
		if x.hurried {
			reach = hurriedSlots
		}
		trim := func() {
			slices.SortFunc(best, func(a, b seed) int { return cmp.Compare(b.score, a.score) })
			if len(best) > 8*meaningSeeds {
				best, floor = best[:8*meaningSeeds], best[8*meaningSeeds].score
			}
		}
		_, err := store.All(ctx, s.db, func(row store.Row) (block int64, err error) {
			var all sql.RawBytes
			err = row.Scan(&block, &all)
			for seq := block << blockBits; len(all) >= sketchSize; seq, all = seq+1, all[sketchSize:] {
				b := (*[sketchSize]byte)(all)
				var score float32
				for i := 0; i < sketchSize; i += 4 {
					score += (worth[i][b[i]] + worth[i+1][b[i+1]]) + (worth[i+2][b[i+2]] + worth[i+3][b[i+3]])
				}
				if score > floor && *b != [sketchSize]byte{} {
					if best = append(best, seed{seq, score}); len(best) == 16*meaningSeeds {
						trim()
					}
				}
			}
			return block, err
		}, `SELECT block, sketches FROM memory_sketches WHERE block BETWEEN $1 AND $2`, (id<<slotBits+max(f.slots-reach, 0))>>blockBits, (id<<slotBits+f.slots)>>blockBits)
		trim()
		seqs := make([]int64, len(best))
		for i, b := range best {
			seqs[i] = b.seq
		}
		if err = cmp.Or(err, m.compare(ctx, s.db, seqs)); err != nil {
			return nil, err
		}
		// What is no nearer than small talk has nothing to do with the query.
		seqs = slices.DeleteFunc(seqs, func(seq int64) bool { return m.near[seq] <= m.usual || x.OnlyRelevant && m.relevance(seq) < Relevant })
		slices.SortFunc(seqs, func(a, b int64) int { return cmp.Compare(m.near[b], m.near[a]) })
		m.seeds = append(m.seeds, seqs[:min(len(seqs), meaningSeeds)]...)
	}
	return m, nil
}

func (m *meaning) compare(ctx context.Context, db *store.DB, seqs []int64) error {
	_, err := store.All(ctx, db, func(row store.Row) (seq int64, err error) {
		var v sql.RawBytes
		err = row.Scan(&seq, &v)
		m.near[seq] = m.query.cosine(vector(v))
		return seq, err
	}, `SELECT seq, vector FROM memory_vectors WHERE seq IN `+setOf("$1"), set(seqs))
	return err
}

// relevance grows with how much nearer an entry is than any small talk, as a share of the room that the model leaves.
func (m *meaning) relevance(seq int64) float64 {
	return min(1.5*(m.near[seq]-m.idle)/max(1-m.usual, 0.01), 0.9)
}

// weigh says what meaning adds to each candidate: nothing up to their mean similarity, and most at the greatest.
func (x *search) weigh(ctx context.Context, m *meaning, candidates []*candidate) error {
	if m == nil {
		return nil
	}
	var unknown []int64
	for _, c := range candidates {
		if _, known := m.near[c.seq]; !known {
			unknown = append(unknown, c.seq)
		}
	}
	if err := m.compare(ctx, x.db, unknown); err != nil {
		return err
	}
	sum, count, top := m.usual, 1.0, m.idle
	var relevances []float64
	for _, c := range candidates {
		if near, has := m.near[c.seq]; has {
			sum, count, top, relevances = sum+near, count+1, max(top, near), append(relevances, m.relevance(c.seq))
		}
	}
	for _, c := range candidates {
		if near, has := m.near[c.seq]; has {
			c.nearness = meaningWeight * max(near-sum/count, 0) / max(top-sum/count, 1e-6)
			// A turn of few words is near its like, whatever they are.
			if worth := m.relevance(c.seq); worth > 0 && (c.size >= 6 || x.shelves[c.seq>>slotBits].kind != Turn) {
				c.paraphrase = worth * distinct(worth, relevances)
			}
		}
	}
	return nil
}
