package document

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
)

var errUnpacks = errors.New("it unpacks to more than 200 MiB")

// maxUnpacked bounds a PDF's streams, and the XML in an Office file. Package zip holds each part to the size that it declares.
const maxUnpacked = 200 << 20

// element is any XML, by local names.
type element struct {
	XMLName xml.Name
	Attrs   []xml.Attr `xml:",any,attr"`
	Inner   []element  `xml:",any"`
	Text    string     `xml:",chardata"`
}

// at follows a path of names down. It gives an empty element where there is none.
func (e element) at(name string, more ...string) element {
	for _, inner := range e.Inner {
		if inner.XMLName.Local == name && len(more) > 0 {
			return inner.at(more[0], more[1:]...)
		} else if inner.XMLName.Local == name {
			return inner
		}
	}
	return element{}
}

func (e element) attr(name string) string {
	for _, a := range e.Attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// by indexes the inner elements by an attribute.
func (e element) by(attr string) map[string]element {
	index := map[string]element{}
	for _, inner := range e.Inner {
		if key := inner.attr(attr); key != "" {
			index[key] = inner
		}
	}
	return index
}

func number(text string) int { n, _ := strconv.Atoi(text); return n }

type office struct{ *zip.Reader }

// part is empty if the file has none of that name. It panics if it is damaged.
func (o office) part(name string) (e element) {
	if f, err := o.Open(name); err == nil {
		if err := xml.NewDecoder(f).Decode(&e); err != nil {
			panic(err)
		}
	}
	return e
}

// links returns what a part refers to, by ID.
func (o office) links(name string) map[string]element {
	return o.part(path.Join(path.Dir(name), "_rels", path.Base(name)+".rels")).by("Id")
}

func readOffice(data []byte) (string, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return "", errDamaged
	}
	o, size := office{archive}, uint64(0)
	for _, f := range archive.File {
		if size += min(f.UncompressedSize64, maxUnpacked+1); size > maxUnpacked {
			return "", errUnpacks
		}
	}
	for _, link := range o.part("_rels/.rels").Inner {
		switch main := target("", link); {
		case strings.HasPrefix(main, "word/"):
			return o.word(main), nil
		case main == "xl/workbook.xml":
			return o.workbook(main)
		case main == "ppt/presentation.xml":
			return o.slides(main), nil
		}
	}
	return "", ErrUnknown
}

type word struct {
	styles, lists, shapes, links map[string]element
	counts                       map[string][9]int // how far each level of each list has come
}

func (o office) word(main string) string {
	numbering := o.part("word/numbering.xml")
	w := word{o.part("word/styles.xml").by("styleId"), numbering.by("numId"), numbering.by("abstractNumId"), o.links(main), map[string][9]int{}}
	text := w.text(o.part(main))
	for _, kind := range []string{"footnote", "endnote", "comment"} {
		name := "word/" + kind + "s.xml"
		w.links = o.links(name)
		for _, note := range o.part(name).Inner {
			if body := strings.TrimSpace(w.text(note)); body != "" {
				text += fmt.Sprintf("[^%s%s]: %s\n", kind, note.attr("id"), body)
			}
		}
	}
	return text
}

func (w word) text(e element) string {
	var out strings.Builder
	switch name := e.XMLName.Local; name {
	case "t":
		return e.Text
	case "tab", "br", "cr", "noBreakHyphen":
		return map[string]string{"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}[name]
	case "footnoteReference", "endnoteReference", "commentReference":
		return "[^" + strings.TrimSuffix(name, "Reference") + e.attr("id") + "]"
	case "pPr", "del", "moveFrom", "Fallback", "rPh": // settings, tracked deletions, repeats, and a cell's pronunciation
		return ""
	case "tbl":
		var rows [][]string
		for _, row := range e.all("tr") {
			cells := make([]string, min(number(row.at("trPr", "gridBefore").attr("val")), 64))
			for _, cell := range row.all("tc") {
				cells = append(append(cells, w.text(cell)), make([]string, min(max(number(cell.at("tcPr", "gridSpan").attr("val")), 1), 64)-1)...)
			}
			rows = append(rows, cells)
		}
		return grid(rows)
	}
	for _, inner := range e.Inner {
		out.WriteString(w.text(inner))
	}
	text := out.String()
	if target := w.links[e.attr("id")].attr("Target"); e.XMLName.Local == "hyperlink" && target != "" {
		return "[" + text + "](" + target + ")"
	} else if e.XMLName.Local == "p" && strings.TrimSpace(text) != "" {
		return w.marker(e.at("pPr")) + text + "\n\n"
	}
	return text
}

// all returns the nearest elements of a name, through any wrappers such as content controls.
func (e element) all(name string) (found []element) {
	for _, inner := range e.Inner {
		if inner.XMLName.Local == name {
			found = append(found, inner)
		} else {
			found = append(found, inner.all(name)...)
		}
	}
	return found
}

// marker starts a heading or a list's item. Styles go by their names, which unlike their IDs are English everywhere.
func (w word) marker(settings element) (marker string) {
	style := w.styles[settings.at("pStyle").attr("val")]
	setting := func(name string, more ...string) string {
		return cmp.Or(settings.at(name, more...).attr("val"), style.at("pPr").at(name, more...).attr("val"))
	}
	name := strings.ToLower(style.at("name").attr("val"))
	if level, ok := strings.CutPrefix(name, "heading "); ok || name == "title" {
		marker = strings.Repeat("#", min(max(number(level), 1), 6)) + " "
	}
	id, level := setting("numPr", "numId"), min(max(number(setting("numPr", "ilvl")), 0), 8)
	levels := w.shapes[w.lists[id].at("abstractNumId").attr("val")].by("ilvl")
	shape, indent := levels[strconv.Itoa(level)], cmp.Or(marker, strings.Repeat("  ", level))
	if format := shape.at("numFmt").attr("val"); format == "" || format == "none" {
		return marker
	} else if format == "bullet" {
		return indent + "- "
	}
	counts, label := w.counts[id], shape.at("lvlText").attr("val")
	counts[level]++
	clear(counts[level+1:])
	w.counts[id] = counts
	for i, count := range counts[:level+1] { // "clause 2.1(b)" must still be found
		shape = levels[strconv.Itoa(i)]
		n := max(count, 1) - 1 + number(cmp.Or(shape.at("start").attr("val"), "1"))
		shown := strconv.Itoa(n)
		if a := map[string]rune{"lowerLetter": 'a', "upperLetter": 'A'}[shape.at("numFmt").attr("val")]; a != 0 && n >= 1 && n <= 26 {
			shown = string(a + rune(n-1))
		}
		label = strings.ReplaceAll(label, "%"+strconv.Itoa(i+1), shown)
	}
	return indent + label + " "
}
