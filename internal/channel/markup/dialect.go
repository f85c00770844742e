package markup

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Dialect is a platform's kind of Markdown.
type Dialect struct {
	// Bold, Italic and Strike stand on both sides of a stretch, and Quote starts a line. An empty one is not shown.
	Bold, Italic, Strike, Quote string
	// Escape keeps text outside code from being read as markup, and Verbatim does so inside. Nil changes nothing.
	Escape, Verbatim func(string) string
	// Link is given escaped text. If it is nil, links are spelled out.
	Link func(text, url string) string
	// LineEnd is "\n" if it is empty.
	LineEnd string
	// Standard says that code is as in CommonMark, where a longer fence can hold a shorter one.
	// Languages says that a fence can name one.
	Standard, Languages bool
}

// CommonMark returns the standard dialect.
func CommonMark() Dialect {
	return Dialect{Bold: "**", Italic: "*", Strike: "~~", Quote: "> ", Standard: true, Languages: true, Escape: Backslash("\\`*_~[]<>#|&"),
		Link: func(text, url string) string {
			return "[" + text + "](" + strings.NewReplacer("(", "%28", ")", "%29").Replace(url) + ")"
		}}
}

// Backslash returns an Escape for these characters. A web address is left alone, as apps would take a backslash for part of it.
func Backslash(reserved string) func(string) string {
	return func(s string) string {
		var out strings.Builder
		inURL := false
		for i, r := range s {
			inURL = inURL && r > ' ' && r < unicode.MaxASCII && !strings.ContainsRune("<>[]`\\*|", r) || strings.HasPrefix(s[i:], "https://") || strings.HasPrefix(s[i:], "http://")
			if !inURL && strings.ContainsRune(reserved, r) {
				out.WriteByte('\\')
			}
			out.WriteRune(r)
		}
		return out.String()
	}
}

var (
	asciiWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[!-~]+`) })
	// Within a web address, only the marks of the second kind count, so that it can still be tapped.
	styleMark = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`_|~~|&#?\w+;`) })
	otherMark = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("[*`\\\\]|<[^-=<0-9]|\\][(:]") })
)

// AsCode is an Escape for an app that shows backslashes: a word that could be read as markup is set as code.
func AsCode(s string) string {
	return asciiWord().ReplaceAllStringFunc(s, func(word string) string {
		if !otherMark().MatchString(word) && (!styleMark().MatchString(word) || strings.Contains(word, "://")) {
			return word
		}
		return "\u200b" + span(word) + "\u200b" // which keeps it apart from other code
	})
}

// span is code within a line, as CommonMark has it.
func span(code string) string {
	if !strings.Contains(code, "`") {
		return "`" + code + "`"
	}
	return fenceFor(code, "``") + " " + code + " " + fenceFor(code, "``")
}

// Render writes the text in this dialect. Marks hug their words and end with their line, which all dialects accept.
func (d Dialect) Render(t Text) string {
	w := marker{Dialect: d, fresh: true}
	for _, run := range t {
		if run.Style&Block != 0 {
			w.block(run)
			continue
		}
		for line := range strings.Lines(run.Text) {
			text, ends := strings.CutSuffix(line, "\n")
			if w.words(text, run.Format); ends {
				w.endLine()
			}
		}
	}
	w.mark(nil)
	return w.out.String()
}

type marker struct {
	Dialect
	out   strings.Builder
	open  []string // the marks that are, outermost first
	space string   // owed before the next word
	fresh bool     // nothing is on this line yet
}

func apply(f func(string) string, s string) string {
	if f == nil {
		return s
	}
	return f(s)
}

// mark closes and opens marks until exactly those wanted are open.
func (w *marker) mark(wanted []string) {
	for slices.ContainsFunc(w.open, func(m string) bool { return !slices.Contains(wanted, m) }) {
		w.out.WriteString(w.open[len(w.open)-1])
		w.open = w.open[:len(w.open)-1]
	}
	w.out.WriteString(w.space)
	w.space = ""
	for _, m := range wanted {
		if !slices.Contains(w.open, m) {
			w.out.WriteString(m)
			w.open = append(w.open, m)
		}
	}
}

func (w *marker) endLine() {
	if w.mark(nil); w.LineEnd == "" || w.fresh {
		w.out.WriteByte('\n')
	} else {
		w.out.WriteString(w.LineEnd)
	}
	w.fresh = true
}

func (w *marker) words(text string, f Format) {
	if text != "" && w.fresh && f.Style&Quote != 0 {
		w.out.WriteString(w.Quote)
	}
	if indent := len(text) - len(strings.TrimLeft(text, " ")); w.fresh && w.Standard && indent >= 4 { // which would start a code block
		w.out.WriteString(strings.Repeat("\u00a0", indent))
		text, w.fresh = text[indent:], false
	}
	w.fresh = w.fresh && text == ""
	rest := strings.TrimLeftFunc(text, unicode.IsSpace)
	core := strings.TrimRightFunc(rest, unicode.IsSpace)
	if w.space += text[:len(text)-len(rest)]; core == "" {
		return
	}
	var wanted []string
	for i, m := range [...]string{w.Bold, w.Italic, w.Strike} {
		if f.Style&(Bold<<i) != 0 && m != "" {
			wanted = append(wanted, m)
		}
	}
	w.mark(wanted)
	switch {
	case f.Style&Code != 0 && (w.Standard || !strings.Contains(core, "`")):
		w.out.WriteString(span(apply(w.Verbatim, core)))
	case f.Link != "" && w.Link != nil:
		w.out.WriteString(w.Link(apply(w.Escape, core), f.Link))
	case f.Link != "":
		w.out.WriteString(apply(w.Escape, core+spelled(f.Link)))
	default:
		w.out.WriteString(apply(w.Escape, core))
	}
	w.space = rest[len(core):]
}

func (w *marker) block(run Run) {
	if !w.fresh {
		w.endLine()
	}
	code, fence := apply(w.Verbatim, run.Text), "```"
	if w.Standard {
		fence = fenceFor(code, fence)
	} else if strings.Contains(code, fence) {
		code = strings.ReplaceAll(code, "`", "`\u200b")
	}
	if !w.Languages {
		run.Language = ""
	}
	w.out.WriteString(fence + run.Language + "\n" + code + "\n" + fence)
	w.fresh = false
}

func fenceFor(code, fence string) string {
	for strings.Contains(code, fence) {
		fence += fence
	}
	return fence
}
