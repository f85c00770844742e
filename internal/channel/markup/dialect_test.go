package markup

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
)

func TestDialectsMarkUpOnlyWhatIsMeant(t *testing.T) {
	sparse := Dialect{Bold: "*", Italic: "_", Escape: Backslash("*_")}
	for source, want := range map[string][2]string{
		"**a *b* c** d":              {"**a *b* c** d", "*a _b_ c* d"},
		"**two\nlines**":             {"**two**\n**lines**", "*two*\n*lines*"},
		"a_b https://x.org/a_b \\*c": {"a\\_b https://x.org/a_b \\*c", "a\\_b https://x.org/a_b \\*c"},
		"[a](https://x.org/(b))":     {"[a](https://x.org/%28b%29)", "a (https://x.org/(b))"},
		"- a\n\n  - **b**":           {"• a\n\n\u00a0\u00a0\u00a0\u00a0• **b**", "• a\n\n    • *b*"},
		"> a\n> `b`":                 {"> a\n> `b`", "a\n`b`"},
		"````go\n```\n````":          {"``````go\n```\n``````", "```\n`\u200b`\u200b`\u200b\n```"},
	} {
		if got := [2]string{CommonMark().Render(Parse(source)), sparse.Render(Parse(source))}; got != want {
			t.Errorf("%q became %q, want %q", source, got, want)
		}
	}
}

func TestWordsThatLookLikeMarkupCanBeSetAsCode(t *testing.T) {
	d := CommonMark()
	d.Escape = AsCode
	got := strings.ReplaceAll(d.Render(Literal("见a_b.pdf, 3~5, 1 < 2 & C:\\x https://x.org/a_b ![i](https://x.org/i)")), "\u200b", "")
	if want := "见`a_b.pdf,` 3~5, 1 < 2 & `C:\\x` https://x.org/a_b `![i](https://x.org/i)`"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSplittingLosesNothingAndKeepsToWhatIsSent(t *testing.T) {
	pieces := []string{"word", " ", "\n", "\n\n", "**", "_", "`", "\n```\n", "<&>", "桂林", "🦀", "[a](https://x.org/a)", "> ", "- ", "|a|b|\n|-|-|\n", "\\*"}
	visible := func(s string) string { return strings.Join(strings.FieldsFunc(s, unicode.IsSpace), "") }
	letters := func(text Text) (all string) {
		for _, run := range text {
			all += visible(run.Text)
		}
		return all
	}
	rapid.Check(t, func(t *rapid.T) {
		text := Parse(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 300).Draw(t, "source"), ""))
		limits := Limits{Length: rapid.IntRange(80, 400).Draw(t, "length"), Width: utf8.RuneLen, Render: CommonMark().Render}
		if rapid.Bool().Draw(t, "html") {
			limits.Render = func(t Text) string { return t.HTML("<br>") }
		}
		got := ""
		for _, part := range Split(text, limits) {
			if got += letters(part); len(limits.Render(part)) > limits.Length || len(limits.Render(Literal(part.String()))) > limits.Length {
				t.Fatalf("%q is too long", limits.Render(part))
			}
		}
		if got != letters(text) {
			t.Fatalf("got %q, want %q", got, letters(text))
		}
	})
}
