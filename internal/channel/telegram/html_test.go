package telegram

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/telegram/telegramtest"
	_ "chela/internal/seedtest"
)

func split(markdown string) []markup.Text {
	return markup.Split(markup.Parse(markdown), (&Bot{}).Limits(channel.Address{}).Limits)
}

func TestRendering(t *testing.T) {
	for _, c := range [][2]string{
		{"# Title\n\n**a _b_** ~~c~~ `<d>`", "<b>Title</b>\n\n<b>a </b><b><i>b</i></b> <s>c</s> <code>&lt;d&gt;</code>"},
		{"1 < 2 & snake_case_name, 3~5 or 7~9!", "1 &lt; 2 &amp; snake_case_name, 3~5 or 7~9!"},
		{"<b>raw</b> <!-- hidden -->\n<script>x</script>", "&lt;b&gt;raw&lt;/b&gt; &lt;!-- hidden --&gt;\n&lt;script&gt;x&lt;/script&gt;"},
		{`\*a\* &lt; \&lt; &#x1F980;`, "*a* &lt; &amp;lt; 🦀"},
		{"**bold `code`**", "<b>bold </b><code>code</code>"},
		{"[`a`](https://x.org/?a=1&b=\"2\")", `<a href="https://x.org/?a=1&amp;b=%222%22">a</a>`},
		{"[me](tg://user?id=1) [f](./f.go) [app](http://localhost:3000)", "me (tg://user?id=1) f (./f.go) app (http://localhost:3000)"},
		{"![](https://x.org/a.png) https://x.org/_a_/b", "https://x.org/a.png https://x.org/_a_/b"},
		{"[Note]: kept", "[Note]: kept"},
		{"```go\r\n\tif a < b {\r\n```", "<pre><code class=\"language-go\">\tif a &lt; b {</code></pre>"},
		{"```\"><b>\nx\n```", "&#34;&gt;&lt;b&gt;\n<pre>x</pre>"},
		{"> a\n>> b\n\nc", "<blockquote>a\n\nb</blockquote>\n\nc"},
		{"- a\n  - b\n- [x] c\n- [ ] d", "• a\n    • b\n☑ c\n☐ d"},
		{"7. a\n   ```\n   x\n   ```\n8. b", "7. a\n<pre>x</pre>\n8. b"},
		{"42.", "42."},
		{"```\n```", "```\n```"},
		{"| 名前 | n |\n|--|--|\n| a | `1\\|2` |\n| b | 3 | extra |", "<pre>名前  n\n----  ---------\na     1|2\nb     3 | extra</pre>"},
		{"| Name | Site |\n|--|--|\n| a | [x](https://x.org) |\n| b | |\n\nEnd", "<b>Name: </b>a\n<b>Site: </b><a href=\"https://x.org\">x</a>\n\n<b>Name: </b>b\n\nEnd"},
	} {
		parts := split(c[0])
		if len(parts) != 1 || parts[0].HTML("\n") != c[1] {
			t.Errorf("%q\n got %q\nwant %q", c[0], slices.Concat(parts...).HTML("\n"), c[1])
		}
	}
}

// shown returns what people would see of each part, and fails if Telegram would refuse it, formatted or plain.
func shown(t rapid.TB, parts []markup.Text) (texts []string) {
	for _, part := range parts {
		r := request{}.saying(part)
		seen, _, err := telegramtest.Parse(r.Text, r.ParseMode)
		_, _, plainErr := telegramtest.Parse(part.String(), "")
		if err != nil || plainErr != nil {
			t.Fatalf("formatted: %v; plain: %v; %q", err, plainErr, r.Text)
		}
		texts = append(texts, seen)
	}
	return texts
}

func TestLimitsApplyAfterParsing(t *testing.T) {
	for text, want := range map[string]int{
		"`" + strings.Repeat("&", 4096) + "`":                                  1,
		strings.Repeat("🦀", 2048):                                              1,
		"a" + strings.Repeat("🦀", 2048):                                        2,
		strings.Repeat("**a** ", 100):                                          1,
		strings.Repeat("**a** ", 101):                                          2,
		strings.Repeat("[a](https://x.org/"+strings.Repeat("p", 900)+") ", 12): 3,
	} {
		if got := shown(t, split(text)); len(got) != want {
			t.Errorf("%.20q… made %d parts, want %d", text, len(got), want)
		}
	}
}

func TestAnyReplyArrivesWhole(t *testing.T) {
	glue := []string{" ", " ", "\n", "\n\n", "**", "*", "_", "~~", "`", "\n```\n", "\n> ", "\n- ", "\n  1. ", "\n# ", "\n---\n", "\n    ", " | ",
		"\n|a|b|\n|-|-|\n", "[", "![", "](https://x.org/?a&b) ", "](./x) ", "<b>", "</i>", "&amp;", "&", "\\", "\"", "🦀", "👩‍👩‍👧", "你好", "\u200b", "\t"}
	word := regexp.MustCompile(`W\d+W`)
	rapid.Check(t, func(t *rapid.T) {
		var source strings.Builder
		for i := range rapid.IntRange(1, 80).Draw(t, "pieces") {
			piece := strings.Join(rapid.SliceOfN(rapid.SampledFrom(glue), 0, 4).Draw(t, "glue"), "")
			for j := range rapid.SampledFrom([]int{1, 1, 1, 1, 3, 150}).Draw(t, "times") {
				fmt.Fprintf(&source, "%sW%dW", piece, i*1000+j)
			}
		}
		text := markup.Parse(source.String())
		var rendered, languages strings.Builder
		for _, run := range text {
			rendered.WriteString(run.Text)
			languages.WriteString(run.Language)
		}
		squeeze := strings.NewReplacer(" ", "", "\n", "", "\t", "", "\u200b", "").Replace
		if got := strings.Join(shown(t, split(source.String())), ""); squeeze(got) != squeeze(rendered.String()) {
			t.Fatalf("splitting changed the text:\n%q\n%q", got, &rendered)
		}
		kept := map[string]bool{}
		for _, w := range word.FindAllString(text.String()+languages.String(), -1) {
			kept[w] = true
		}
		for _, w := range word.FindAllString(source.String(), -1) {
			if !kept[w] {
				t.Fatalf("%s was lost from %q", w, &source)
			}
		}
	})
}
