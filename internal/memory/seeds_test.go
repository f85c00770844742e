package memory

import (
	"slices"
	"testing"
)

func TestEntriesStoredDuringASearchArePassedOver(t *testing.T) {
	x := &search{size: 1, relevant: map[int64]float64{}}
	x.terms = []*term{{idf: 1, lists: map[int64]postings{0: postings(encode([]posting{1<<10 | 1, 9<<10 | 1}))}}}
	x.terms[0].weight = 1
	if found, _ := x.seeds(t.Context(), shelf{slots: 2}, 10); !slices.Equal(found, []int64{1}) {
		t.Fatalf("found %v", found)
	}
}
