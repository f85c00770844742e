package wiki

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"chela/internal/llm"
	_ "chela/internal/seedtest"
)

func TestPassagesAreShortAndLoseNoWord(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\n", "\n\n", "\n# Title\n", "\n```\n", "\n[Page 2]\n", " § ", strings.Repeat("桂林§", 90), strings.Repeat("word § ", 70), "\n| a |\n|---|\n", "| § |\n"})
	rapid.Check(t, func(t *rapid.T) {
		text, marks := strings.Join(rapid.SliceOfN(piece, 0, 40).Draw(t, "pieces"), ""), 0
		for _, words := range passages(text) {
			if marks += strings.Count(words, "§"); words == "" || llm.Tokens(words) > 2*passageTokens {
				t.Fatalf("a passage is %q", words)
			}
		}
		if marks != strings.Count(text, "§") {
			t.Fatalf("%d marks are left of %d", marks, strings.Count(text, "§"))
		}
	})
}

func TestATablesPassagesKeepItsHeader(t *testing.T) {
	n := 0
	for where, words := range passages("## Costs\n\n| Item | Price |\n|---|---|\n" + strings.Repeat("| a lamp | 12 |\n", 300)) {
		if n++; where != "Costs" || !strings.Contains(words, "| Item | Price |\n") || !strings.HasSuffix(words, "| a lamp | 12 |") {
			t.Fatalf("passage %d, in %q:\n%s", n, where, words)
		}
	}
	if n < 3 {
		t.Fatal("the table was not cut")
	}
}

func TestLinksAreReadWithTheirRelations(t *testing.T) {
	whole := regexp.MustCompile(`(?:([^\n\[\]:]{1,60}):: *)?\[\[([^\[\]|\n]+)(?:\|[^\[\]\n]*)?\]\]`)
	piece := rapid.SampledFrom([]string{"[[", "]]", "[[Tea]]", "[[Tea|it]]", "::", ":", "|", " ", "\n", "- ", "grows in", strings.Repeat("桂", 40)})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(piece, 0, 30).Draw(t, "pieces"), "")
		var want []edge
		for _, m := range whole.FindAllStringSubmatch(text, -1) {
			want = append(want, edge{name: m[2], relation: strings.Trim(m[1], "-* ")})
		}
		if got := links(text); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
