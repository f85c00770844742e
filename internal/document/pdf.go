package document

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf16"

	"github.com/ledongthuc/pdf"
	"golang.org/x/text/encoding/htmlindex"
)

func readPDF(data []byte) (string, error) {
	end := bytes.LastIndex(data, []byte("%%EOF"))
	if end < 9 {
		return "", errDamaged
	}
	data = append([]byte("%PDF-1.7\n"), data[9:end+5]...) // the library refuses later versions, and padding
	// pdfunite states too few objects, and the library would drop the rest. No offset leads past the last trailer.
	if at := bytes.LastIndex(data, []byte("trailer")); at > bytes.LastIndex(data, []byte("endobj")) {
		data = append(data[:at], bytes.Replace(data[at:], []byte("/Size "), []byte("/Size 99999"), 1)...)
	}
	file, err := pdf.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && bytes.Contains(data, []byte("/Encrypt")) {
		return "", errors.New("the PDF is encrypted; save or print a copy with no password")
	} else if err != nil {
		return "", errDamaged
	}
	var out strings.Builder
	fonts, found := map[string]*font{}, false
	// Real drawing packs to a tenth or so. This keeps the work in step with the file's size.
	pages, nodes, room, wordless := []leaf{}, 0, int64(min(maxUnpacked, 8<<20+50*len(data))), map[string]bool{}
	if !walk(leaf{page: file.Trailer().Key("Root").Key("Pages")}, 0, &nodes, &pages) {
		return "", fmt.Errorf("its list of pages is damaged, or has more than %d", maxPages)
	}
	for n, page := range pages {
		p := &printer{fonts: fonts, room: &room, wordless: wordless}
		whole := p.page(page)
		if room < 0 {
			return "", fmt.Errorf("%w, or to fifty times its size", errUnpacks)
		}
		text := strings.TrimSpace(ligatures.Replace(strings.ReplaceAll(p.String(), scanMark, "")))
		if strings.Count(text, "\ufffd") > len(text)/6 {
			text = ""
		}
		if text == "" && !page.page.Key("Contents").IsNull() || p.pictured && len(text) < 60 { // a scanner may stamp its name
			text = fmt.Sprint(text, "\n"+scanMark, n+1, scanMark)
		} else if !whole {
			text += "\n[The rest of this page cannot be read.]"
		}
		found = found || text != ""
		fmt.Fprintf(&out, "[Page %d]\n%s\n\n", n+1, strings.TrimSpace(text))
	}
	if !found {
		return "", errNoText
	}
	return out.String(), nil
}

const maxPages = 20_000

// leaf is a page with the resources that it inherits.
type leaf struct{ page, resources pdf.Value }

// walk lists the pages. The library starts from the root for each one, and follows a loop for ever.
func walk(at leaf, depth int, nodes *int, pages *[]leaf) bool {
	if own := at.page.Key("Resources"); !own.IsNull() {
		at.resources = own
	}
	kids := at.page.Key("Kids")
	if *nodes++; kids.IsNull() && !at.page.IsNull() {
		*pages = append(*pages, at)
	}
	sound := depth < 64 && *nodes < 2*maxPages && len(*pages) <= maxPages
	for i := 0; sound && i < kids.Len(); i++ {
		sound = walk(leaf{kids.Index(i), at.resources}, depth+1, nodes, pages)
	}
	return sound
}

// admit charges streams to the room that a file may unpack to, since unpacking is far quicker than interpreting.
// It panics when that is spent, as the library does on damage.
func (p *printer) admit(streams pdf.Value) {
	for i := range max(streams.Len(), 1) {
		stream := streams
		if streams.Kind() == pdf.Array {
			stream = streams.Index(i)
		}
		n, _ := io.CopyN(io.Discard, stream.Reader(), *p.room+1) // interpreting meets any damage again
		if *p.room -= max(n, 2<<10); *p.room < 0 {               // so that forms that draw forms add up too
			panic(errUnpacks)
		}
	}
}

var ligatures = strings.NewReplacer("ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl")

// matrix is a PDF's a, b, c, d, e and f.
type matrix [6]float64

func shift(x, y float64) matrix { return matrix{1, 0, 0, 1, x, y} }

func (m matrix) times(n matrix) matrix {
	return matrix{m[0]*n[0] + m[1]*n[2], m[0]*n[1] + m[1]*n[3], m[2]*n[0] + m[3]*n[2], m[2]*n[1] + m[3]*n[3], m[4]*n[0] + m[5]*n[2] + n[4], m[4]*n[1] + m[5]*n[3] + n[5]}
}

// pen is the graphics state that places text.
type pen struct {
	space                       matrix
	font                        *font
	size, leading, letter, word float64
}

// printer writes a page's text in the order drawn, which is nearly always that of reading. The library's own
// extraction joins words, and leaves out forms and most Chinese, Japanese and Korean.
type printer struct {
	strings.Builder
	fonts map[string]*font
	room  *int64
	// wordless holds the forms that drew no text, such as a logo on every page.
	wordless map[string]bool
	x, y     float64 // where the last text ended
	// pictured says that an image covers about half of an A4 page, or more.
	pictured bool
}

func (p *printer) page(at leaf) (whole bool) {
	defer func() { whole = recover() == nil }()
	if contents := at.page.Key("Contents"); !contents.IsNull() {
		p.draw(contents, at.resources, pen{space: shift(0, 0), font: newFont(pdf.Value{})}, 0)
	}
	return true
}

func (p *printer) draw(stream, resources pdf.Value, g pen, depth int) {
	p.admit(stream)
	var saved []pen
	text, line, named := shift(0, 0), shift(0, 0), map[string]*font{}
	move := func(x, y float64) { line = shift(x, y).times(line); text = line }
	show := func(raw string) {
		at := text.times(g.space)
		scale := math.Hypot(at[0], at[1])
		em, dx, dy := math.Abs(g.size)*scale*scale, at[4]-p.x, at[5]-p.y
		switch along, across := (dx*at[0]+dy*at[1])/em, math.Abs(dy*at[0]-dx*at[1])/em; {
		case across > 1.9:
			p.WriteString("\n\n")
		case across > 0.6:
			p.WriteString("\n")
		case along > 2:
			p.WriteString("\t")
		case (along > 0.15 || along < -2) && !strings.HasSuffix(p.String(), " "):
			p.WriteString(" ")
		}
		p.WriteString(g.font.decode(raw))
		text = shift(g.font.width(raw, g), 0).times(text)
		at = text.times(g.space)
		p.x, p.y = at[4], at[5]
	}
	pdf.Interpret(stream, func(stack *pdf.Stack, op string) {
		var args [6]pdf.Value
		var n matrix
		for i := stack.Len() - 1; i >= 0; i-- {
			if v := stack.Pop(); i < len(args) {
				args[i], n[i] = v, v.Float64()
			}
		}
		switch op {
		case "q":
			saved = append(saved, g)
		case "Q":
			if last := len(saved) - 1; last >= 0 {
				g, saved = saved[last], saved[:last]
			}
		case "cm":
			g.space = n.times(g.space)
		case "BT":
			text, line = shift(0, 0), shift(0, 0)
		case "Tm":
			text, line = n, n
		case "TD":
			g.leading = -n[1]
			move(n[0], n[1])
		case "Td":
			move(n[0], n[1])
		case "TL":
			g.leading = n[0]
		case "Tc":
			g.letter = n[0]
		case "Tw":
			g.word = n[0]
		case "T*", "'", `"`:
			if move(0, -g.leading); op != "T*" {
				show(args[0].RawString() + args[2].RawString())
			}
		case "Tj":
			show(args[0].RawString())
		case "TJ":
			for i := range args[0].Len() {
				if part := args[0].Index(i); part.Kind() == pdf.String {
					show(part.RawString())
				} else {
					text = shift(-part.Float64()/1000*g.size, 0).times(text)
				}
			}
		case "Tf":
			if name := args[0].Name(); named[name] == nil {
				v := resources.Key("Font").Key(name)
				key := v.String()
				if p.fonts[key] == nil {
					p.admit(v.Key("ToUnicode"))
					p.fonts[key] = newFont(v)
				}
				named[name] = p.fonts[key]
			}
			g.font, g.size = named[args[0].Name()], n[1]
		case "Do":
			if form := resources.Key("XObject").Key(args[0].Name()); form.Key("Subtype").Name() == "Form" && depth < 8 && !p.wordless[form.String()] {
				own := form.Key("Resources")
				if own.IsNull() {
					own = resources
				}
				before := p.Len()
				p.draw(form, own, g, depth+1)
				p.wordless[form.String()] = p.Len() == before
			} else if form.Key("Subtype").Name() == "Image" && math.Abs(g.space[0]*g.space[3]-g.space[1]*g.space[2]) > 250_000 {
				p.pictured = true
			}
		}
	})
}

type font struct {
	decode func(raw string) string
	step   int // bytes to a character
	// widths are in thousandths of the size. usual stands for those that are not listed.
	widths map[int]float64
	usual  float64
}

func (f *font) width(raw string, g pen) (sum float64) {
	for ; len(raw) >= f.step; raw = raw[f.step:] {
		if sum += cmp.Or(f.widths[code(raw[:f.step])], f.usual)/1000*g.size + g.letter; raw[:f.step] == " " {
			sum += g.word
		}
	}
	return sum
}

func code(raw string) (n int) {
	for _, b := range []byte(raw) {
		n = n<<8 | int(b)
	}
	return n
}

func wide(raw string, plus int) string {
	var units []uint16
	for ; len(raw) > 2; raw = raw[2:] {
		units = append(units, uint16(code(raw[:2])))
	}
	return string(utf16.Decode(append(units, uint16(code(raw)+plus))))
}

func newFont(v pdf.Value) *font {
	f, encoding := &font{step: 1, widths: map[int]float64{}, usual: 500}, v.Key("Encoding").Name()
	if v.Key("Subtype").Name() != "Type0" {
		scale := 1000 * cmp.Or(v.Key("FontMatrix").Index(0).Float64(), 0.001)
		for i, w := range (pdf.Font{V: v}).Widths() {
			f.widths[int(v.Key("FirstChar").Int64())+i] = w * scale
		}
	} else {
		inner := v.Key("DescendantFonts").Index(0)
		f.step, f.usual = 2, cmp.Or(inner.Key("DW").Float64(), 1000)
		for w, i := inner.Key("W"), 0; i+1 < w.Len() && strings.HasPrefix(encoding, "Identity"); i += 2 {
			first, next := int(w.Index(i).Int64()), w.Index(i+1)
			for k := range next.Len() {
				f.widths[first+k] = next.Index(k).Float64()
			}
			if next.Kind() != pdf.Array {
				for i++; first <= min(int(next.Int64()), 0xffff); first++ {
					f.widths[first] = w.Index(i + 1).Float64()
				}
			}
		}
	}
	simple, known := &pdf.Font{V: v}, toUnicode(v)
	f.decode = func(raw string) string {
		var out strings.Builder
		for ; len(raw) >= f.step; raw = raw[f.step:] {
			c := code(raw[:f.step])
			if _, ok := known[c]; !ok && f.step == 1 {
				known[c] = simple.Encoder().Decode(raw[:1])
			}
			out.WriteString(cmp.Or(known[c], "\ufffd"))
		}
		return out.String()
	}
	for mark, name := range map[string]string{"UCS2": "utf-16be", "UTF16": "utf-16be", "RKSJ": "shift_jis", "GBK": "gb18030", "GB-EUC": "gb18030", "B5": "big5", "KSC": "euc-kr"} {
		if e, err := htmlindex.Get(name); err == nil && strings.Contains(encoding, mark) {
			f.decode = func(raw string) string { text, _ := e.NewDecoder().String(raw); return text }
		}
	}
	return f
}

func toUnicode(dictionary pdf.Value) map[int]string {
	known, stream := map[int]string{}, dictionary.Key("ToUnicode")
	if stream.Kind() != pdf.Stream {
		return known
	}
	pdf.Interpret(stream, func(stack *pdf.Stack, op string) {
		for op == "endbfchar" && stack.Len() >= 2 || op == "endbfrange" && stack.Len() >= 3 {
			to, last := stack.Pop(), code(stack.Pop().RawString())
			first := last
			if op == "endbfrange" {
				first = code(stack.Pop().RawString())
			}
			for i := range min(last-first+1, 1<<16) {
				if known[first+i] = wide(to.RawString(), i); to.Kind() == pdf.Array {
					known[first+i] = wide(to.Index(i).RawString(), 0)
				}
			}
		}
		for stack.Len() > 0 {
			stack.Pop()
		}
		if op == "findresource" { // the "begin" that follows wants a dictionary
			stack.Push(dictionary)
		}
	})
	return known
}
