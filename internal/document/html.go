package document

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/url"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"

	readability "codeberg.org/readeck/go-readability/v2"
	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"chela/internal/textfile"
)

// These bound the libraries, whose cost grows faster than a page does. Past any, a page is read as plain text.
const (
	maxNodes      = 120_000
	maxAttributes = 128
	maxParseBytes = 96 << 20
	maxWork       = 40_000_000
	maxLink       = 4096
)

// HTML returns a page's article, or else its whole body, or else its plain text.
func HTML(source string, address *url.URL) (text string) {
	defer func() {
		if recover() != nil { // a stranger's page must not end the daemon through a fault in a library
			text = Text(source, false)
		}
	}()
	doc := ParseHTML(source)
	if doc == nil || !tidy(doc, address) {
		return Text(source, false)
	}
	parser := readability.NewParser()
	parser.KeepClasses = true // they name the language of code
	root, title := doc, TextOf(Find(doc, "title", ""))
	if article, err := parser.ParseDocument(doc, nil); err == nil && article.Node != nil {
		// A short find, or a sliver of the page, is more likely a banner than an article.
		if n := len(TextOf(article.Node)); n >= 500 && n*8 >= len(TextOf(doc)) {
			root, title = article.Node, cmp.Or(article.Title(), title)
		}
	}
	out, err := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled), converter.WithPlugins(
		base.NewBasePlugin(),
		commonmark.NewCommonmarkPlugin(commonmark.WithListEndComment(false),
			commonmark.WithLinkEmptyHrefBehavior(commonmark.LinkBehaviorSkip), commonmark.WithLinkEmptyContentBehavior(commonmark.LinkBehaviorSkip)),
		strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal), table.WithNewlineBehavior(table.NewlineBehaviorPreserve)),
	)).ConvertNode(root)
	if err != nil {
		return Text(source, false)
	}
	text = strings.NewReplacer("&lt;", "<", "&gt;", ">").Replace(string(out))
	if heading := "# " + strings.TrimSpace(fmt.Sprintf("%.300s", title)); title != "" && text != "" && !strings.HasPrefix(text, heading) {
		return heading + "\n\n" + text
	}
	return text
}

// ParseHTML returns nil for a page that is too large or too deep.
func ParseHTML(source string) *html.Node {
	z := html.NewTokenizer(strings.NewReader(source))
	for nodes, kind := 0, z.Next(); kind != html.ErrorToken; kind = z.Next() {
		if kind == html.EndTagToken {
			continue
		}
		attributes := 0
		for _, more := z.TagName(); more; attributes++ {
			_, _, more = z.TagAttr()
		}
		if nodes++; nodes > maxNodes || attributes > maxAttributes {
			return nil
		}
	}
	doc, err := html.Parse(&metered{strings.NewReader(source), allocated() + maxParseBytes})
	if err != nil {
		return nil
	}
	return doc
}

// metered feeds the parser until too much has been allocated. The parser copies each unclosed formatting
// element into every later block, so a small page can ask for gigabytes, and only the parser knows which are unclosed.
// The count is the whole process's, so a very busy moment can cost a large page its formatting.
type metered struct {
	source io.Reader
	limit  uint64
}

func (m *metered) Read(p []byte) (int, error) {
	if allocated() > m.limit {
		return 0, html.ErrBufferExceeded
	}
	return m.source.Read(p[:min(len(p), 256)])
}

func allocated() uint64 {
	sample := [1]metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample[:])
	return sample[0].Value.Uint64()
}

// tidy makes links absolute, and reports whether the page is light enough to convert.
func tidy(doc *html.Node, address *url.URL) bool {
	// The query is the model's own text, which a link would inherit.
	from := &url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path, RawPath: address.RawPath}
	if u, err := from.Parse(Attribute(Find(doc, "base", ""), "href")); err == nil && IsWeb(u) {
		from = u
	}
	work := 0
	var walk func(n *html.Node, depth int)
	walk = func(n *html.Node, depth int) {
		size, rows, width := len(n.Data), 0, 0
		if n.Parent != nil && (n.Parent.DataAtom == atom.Pre || n.Parent.DataAtom == atom.Code) { // each line is indented
			size += 16 * strings.Count(n.Data, "\n")
		}
		if n.DataAtom == atom.Img && Attribute(n, "alt") == "" {
			n.Attr = nil // decoration
		}
		for i, a := range n.Attr {
			switch a.Key {
			case "href", "src":
				n.Attr[i].Val = Absolute(from, a.Val)
				size += 4 * len(n.Attr[i].Val)
			case "title":
				n.Attr[i].Val = ""
			case "colspan", "rowspan":
				work += 100 * span(n, "colspan") * span(n, "rowspan")
			}
		}
		if n.DataAtom == atom.Table { // every row is padded to the widest
			for row := range n.Descendants() {
				if row.DataAtom == atom.Tr {
					cells := 0
					for cell := range row.ChildNodes() {
						cells += span(cell, "colspan")
					}
					rows, width = rows+1, max(width, cells)
				}
			}
		}
		if unseen(n.DataAtom) { // readability would parse a noscript's text, outside these bounds
			*n = html.Node{Type: html.CommentNode, Parent: n.Parent, PrevSibling: n.PrevSibling, NextSibling: n.NextSibling}
		}
		work += (8+size/8)*depth*(1+depth/32) + size + 20*rows*width + 20*len(n.Attr)
		for child := n.FirstChild; child != nil && work <= maxWork; child = child.NextSibling {
			walk(child, depth+1)
		}
	}
	walk(doc, 0)
	return work <= maxWork
}

func span(cell *html.Node, key string) int {
	n, _ := strconv.Atoi(Attribute(cell, key))
	return min(max(n, 1), 1<<20)
}

// Absolute returns a link that is worth showing, or "".
func Absolute(from *url.URL, link string) string {
	link = strings.TrimSpace(link)
	u, err := from.Parse(link)
	if err != nil || link == "" || link[0] == '#' || !IsWeb(u) && u.Scheme != "mailto" {
		return ""
	}
	if link = unwrap(u).String(); len(link) > maxLink {
		return ""
	}
	return link
}

// unwrap returns where a well-known redirector leads.
func unwrap(u *url.URL) *url.URL {
	var parameter string
	switch strings.TrimPrefix(strings.TrimPrefix(u.Host, "www."), "html.") + u.Path {
	case "duckduckgo.com/l/":
		parameter = "uddg"
	case "google.com/url", "youtube.com/redirect":
		parameter = "q"
	case "l.facebook.com/l.php":
		parameter = "u"
	case "link.zhihu.com/", "link.juejin.cn/":
		parameter = "target"
	default:
		return u
	}
	if target, err := url.Parse(u.Query().Get(parameter)); err == nil && IsWeb(target) {
		return target
	}
	return u
}

func unseen(tag atom.Atom) bool {
	return tag == atom.Script || tag == atom.Style || tag == atom.Noscript || tag == atom.Iframe
}

// Text is all that a page says, with no markup, in linear time. With flow, as in a browser, the source's own line breaks count only in pre.
func Text(source string, flow bool) string {
	var out strings.Builder
	skip, broken, pre := false, true, false
	for z := html.NewTokenizer(strings.NewReader(source)); ; {
		switch kind := z.Next(); kind {
		case html.ErrorToken:
			return strings.TrimSpace(out.String())
		case html.TextToken:
			if text := z.Text(); !skip && (!broken || strings.TrimSpace(string(text)) != "") {
				if flow && !pre {
					text = bytes.ReplaceAll(text, []byte("\n"), []byte(" "))
				}
				out.Write(text)
				broken = false
			}
		default:
			name, _ := z.TagName()
			tag := atom.Lookup(name)
			if skip = kind == html.StartTagToken && unseen(tag); tag == atom.Pre {
				pre = kind == html.StartTagToken
			}
			if !broken && (dom.NameIsBlockNode(string(name)) || slices.Contains([]atom.Atom{atom.Br, atom.Tr, atom.Title}, tag)) {
				out.WriteByte('\n')
				broken = true
			} else if kind == html.StartTagToken && (tag == atom.Td || tag == atom.Th) && !broken {
				out.WriteByte('\t')
			}
		}
	}
}

// Find returns the first element under n with this tag and this class, either of which may be "" for any.
func Find(n *html.Node, tag, class string) *html.Node {
	if n == nil {
		return nil
	}
	return dom.FindFirstNode(n, func(n *html.Node) bool {
		return n.Type == html.ElementNode && (tag == "" || n.Data == tag) && (class == "" || dom.HasClass(n, class))
	})
}

// Attribute is empty if n is nil.
func Attribute(n *html.Node, key string) string {
	if n == nil {
		return ""
	}
	return dom.GetAttributeOr(n, key, "")
}

// TextOf returns the words under n, which may be nil.
func TextOf(n *html.Node) string {
	if n == nil {
		return ""
	}
	var out strings.Builder
	for d := range n.Descendants() {
		if d.Type == html.TextNode && !unseen(d.Parent.DataAtom) {
			out.WriteString(d.Data)
		}
	}
	return textfile.OneLine(out.String())
}

// IsWeb reports whether an address is that of a page.
func IsWeb(u *url.URL) bool { return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" }
