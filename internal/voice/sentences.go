package voice

import (
	"bytes"
	"html"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/util"

	"chela/internal/markdown"
)

// maxSentence is the bytes after which a sentence ends at the next space, and at twice that anywhere.
const maxSentence = 400

// sentence is plain words to say, and where in their source they end.
type sentence struct {
	text string
	end  int
}

// sentences returns what is said of Markdown, from a byte on: no block of code, table, image or address.
// Of a text that is growing, it leaves out what may not be finished.
func sentences(text string, from int, growing bool) []sentence {
	r := reader{source: []byte(text), from: from}
	_ = ast.Walk(markdown.Parse(r.source), func(node ast.Node, entering bool) (ast.WalkStatus, error) { // which never fails
		switch n := node.(type) {
		case *ast.FencedCodeBlock, *ast.CodeBlock, *gfm.Table, *ast.Image, *ast.AutoLink:
			return ast.WalkSkipChildren, nil
		case *ast.CodeSpan: // a sentence needs its one word, such as a file's name
			if first, ok := n.FirstChild().(*ast.Text); !ok || n.ChildCount() > 1 || first.Segment.Len() > 30 || bytes.ContainsAny(first.Value(r.source), " /\\(){}[]<>=$;|&") {
				return ast.WalkSkipChildren, nil
			}
		case *ast.Text:
			if entering {
				r.read(n, growing)
			}
		}
		if !entering && node.Type() == ast.TypeBlock && (!growing || bytes.Contains(r.source[r.at:], []byte("\n"))) {
			r.finish()
		}
		return ast.WalkContinue, nil
	})
	return r.done
}

type reader struct {
	source   []byte
	from, at int
	open     []byte
	// row says that the line may turn out to be a table's.
	row  bool
	done []sentence
}

func (r *reader) read(n *ast.Text, growing bool) {
	start := n.Segment.Start
	if start < len(r.source) && r.source[start] == '|' && (start == 0 || r.source[start-1] == '\n') {
		r.row = growing
	}
	for i := max(start, r.from); i < n.Segment.Stop && !r.row; i = r.at {
		c, size := utf8.DecodeRune(r.source[i:])
		r.open, r.at = utf8.AppendRune(r.open, c), i+size
		next, _ := utf8.DecodeRune(bytes.TrimLeft(r.source[r.at:min(r.at+8, len(r.source))], `*_"')”’`))
		if strings.ContainsRune("。！？", c) || strings.ContainsRune(".!?।", c) && unicode.IsSpace(next) && !r.abbreviated() ||
			len(r.open) > maxSentence && strings.ContainsRune(" ，、", c) || len(r.open) > 2*maxSentence {
			r.finish()
		}
	}
	if n.SoftLineBreak() || n.HardLineBreak() { // in a chat, a line end is meant
		r.finish()
		r.row = false
	}
}

// abbreviated reports whether the full stop just read is that of "Dr.", "e.g." or an initial.
func (r *reader) abbreviated() bool {
	word := string(r.open[bytes.LastIndexAny(r.open, " (")+1:])
	return len(word) == 2 && word[1] == '.' && unicode.IsUpper(rune(word[0])) || slices.Contains([]string{"Dr.", "Mr.", "Mrs.", "Ms.", "St.", "vs.", "e.g.", "i.e."}, word)
}

func (r *reader) finish() {
	words := strings.FieldsFunc(html.UnescapeString(string(util.UnescapePunctuations(r.open))), func(c rune) bool {
		return unicode.In(c, unicode.Z, unicode.C, unicode.Variation_Selector) || c > 0x2190 && unicode.In(c, unicode.So, unicode.Sk) || strings.ContainsRune("*_`[]|", c)
	})
	var kept []string
	for _, word := range words {
		if !strings.Contains(word, "://") {
			kept = append(kept, word)
		}
	}
	text := strings.Join(kept, " ")
	if r.open = r.open[:0]; strings.ContainsFunc(text, func(c rune) bool { return unicode.In(c, unicode.L, unicode.N) }) {
		if last, _ := utf8.DecodeLastRuneInString(text); !unicode.IsPunct(last) { // so that a heading or an item has a pause after it
			text += "."
		}
		r.done = append(r.done, sentence{text, r.at})
	}
}
