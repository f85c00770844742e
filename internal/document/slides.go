package document

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"chela/internal/textfile"
)

// target is the part that a link of another part leads to.
func target(from string, link element) string {
	if to := link.attr("Target"); !path.IsAbs(to) {
		return path.Join(path.Dir(from), to)
	}
	return link.attr("Target")[1:]
}

func (o office) slides(main string) string {
	var out strings.Builder
	listed := o.links(main)
	for n, entry := range o.part(main).at("sldIdLst").Inner {
		var name string
		for _, a := range entry.Attrs { // it has two that are called id
			if link, ok := listed[a.Value]; ok {
				name = target(main, link)
			}
		}
		slide, links := o.part(name), o.links(name)
		if slide.XMLName.Local == "" {
			panic(errDamaged)
		}
		hidden := slide.attr("show") == "0" || slide.attr("show") == "false"
		fmt.Fprintf(&out, "[Slide %d%s]\n%s\n", n+1, map[bool]string{true: ", hidden"}[hidden], o.shapes(slide, name, links))
		for _, link := range links {
			if strings.HasSuffix(link.attr("Type"), "/notesSlide") {
				if notes := o.shapes(o.part(target(name, link)), name, nil); notes != "" {
					out.WriteString("Notes: " + notes + "\n")
				}
			}
		}
	}
	return out.String()
}

// shapes gives the text of a slide, or of a piece of it, in the order drawn.
func (o office) shapes(e element, slide string, links map[string]element) string {
	var out strings.Builder
	switch role := e.at("nvSpPr", "nvPr", "ph").attr("type"); {
	case e.XMLName.Local == "Fallback", slices.Contains([]string{"sldNum", "dt", "ftr", "hdr"}, role):
		return ""
	case role == "title", role == "ctrTitle":
		return "# " + textfile.OneLine(word{}.text(e)) + "\n"
	case e.XMLName.Local == "tbl":
		return "\n" + word{}.text(e)
	case e.XMLName.Local == "relIds": // a diagram
		return o.shapes(o.part(target(slide, links[e.attr("dm")])), slide, nil)
	case e.XMLName.Local == "p":
		if text := strings.TrimSpace(word{}.text(e)); text != "" {
			return strings.Repeat("  ", min(max(number(e.at("pPr").attr("lvl")), 0), 8)) + text + "\n"
		}
	}
	for _, inner := range e.Inner {
		out.WriteString(o.shapes(inner, slide, links))
	}
	return out.String()
}
