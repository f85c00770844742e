package voice

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
)

func texts(all []sentence) (out []string) {
	for _, s := range all {
		out = append(out, s.text)
	}
	return out
}

func TestWhatIsSaid(t *testing.T) {
	for source, want := range map[string]string{
		"# Title\r\n\r\n**Yes.** It costs 3.50, e.g. at Dr. Lee's! Ok?": "Title.|Yes.|It costs 3.50, e.g. at Dr. Lee's!|Ok?",
		"Run:\n```sh\nrm x\n```\nThen open `notes.md` with `less -R x`": "Run:|Then open notes.md with.",
		"Totals\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\nDone 🎉":           "Totals.|Done.",
		"See [the docs](https://a.org/x) ![chart](c.png) www.b.org now": "See the docs now.",
		"- one\n- two &amp; 20°C\n":                                     "one.|two & 20°C.",
		"你好。今天**很好**！":                                                  "你好。|今天很好！",
		"---\n\nhttps://a.org":                                          "",
	} {
		if got := strings.Join(texts(sentences(source, 0, false)), "|"); got != want {
			t.Errorf("%q: got %q, want %q", source, got, want)
		}
	}
}

func TestAGrowingTextIsSaidAsTheWholeIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"Hello there. ", "It is 3.5 m", " and **bold.** ", "你好。", "\n\n", "\n\n# Head\n", "\n\n- item\n- more\n\n",
			"\n\n```\ncode. here\n```\n\n", "\n\n| a. b | c |\n|---|---|\n| 1. 2 | 3 |\n\n", " [a link](https://a.org/b.c) ", " https://a.org/x?y ", " `a.md` "}), 0, 10).Draw(t, "parts"), "")
		var said []string
		from := 0
		for end := 0; end < len(whole); {
			end = min(len(whole), end+rapid.IntRange(1, 12).Draw(t, "piece"))
			for _, s := range sentences(strings.ToValidUTF8(whole[:end], ""), from, true) {
				said, from = append(said, s.text), s.end
			}
		}
		if got, want := slices.Concat(said, texts(sentences(whole, from, false))), texts(sentences(whole, 0, false)); !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, want %q", whole, got, want)
		}
	})
}

func TestNoSentenceIsLong(t *testing.T) {
	for _, word := range []string{"word ", "字", "x"} {
		all := texts(sentences(strings.Repeat(word, 5000), 0, false))
		if strings.Count(strings.Join(all, " "), strings.TrimSpace(word)) != 5000 || slices.ContainsFunc(all, func(s string) bool { return len(s) > 2*maxSentence+5 }) {
			t.Errorf("%q was cut badly", word)
		}
	}
}

func TestWAV(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := sound{22050, bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "samples"), 2)}
		file := s.wav()
		if got, ok := plainWAV(file); !ok || got.rate != s.rate || !bytes.Equal(got.samples, s.samples) {
			t.Fatal("it did not come back")
		}
		file[rapid.IntRange(0, 43).Draw(t, "place")] = rapid.Byte().Draw(t, "damage")
		if got, ok := plainWAV(file[:rapid.IntRange(0, len(file)).Draw(t, "cut")]); ok && (got.rate != s.rate || !bytes.HasPrefix(s.samples, got.samples)) {
			t.Fatal("it was misread")
		}
	})
}
