package markup

import (
	"html"
	"strings"
)

// HTML writes the text in the few tags that chat apps read. Outside a block of code, a line ends with lineEnd.
func (t Text) HTML(lineEnd string) string {
	var out strings.Builder
	quoting := false
	for _, run := range t {
		if quoted := run.Style&Quote != 0; quoted && !quoting {
			out.WriteString("<blockquote>")
		} else if quoting && !quoted {
			out.WriteString("</blockquote>")
		}
		quoting = run.Style&Quote != 0
		closing := ""
		open := func(wanted bool, name, attribute string) {
			if wanted {
				out.WriteString("<" + name + attribute + ">")
				closing = "</" + name + ">" + closing
			}
		}
		open(run.Link != "", "a", ` href="`+html.EscapeString(run.Link)+`"`)
		open(run.Style&Bold != 0, "b", "")
		open(run.Style&Italic != 0, "i", "")
		open(run.Style&Strike != 0, "s", "")
		open(run.Style&Code != 0, "code", "")
		open(run.Style&Block != 0, "pre", "")
		open(run.Language != "", "code", ` class="language-`+run.Language+`"`)
		escaped := html.EscapeString(run.Text)
		if run.Style&Block == 0 {
			escaped = strings.ReplaceAll(escaped, "\n", lineEnd)
		}
		out.WriteString(escaped + closing)
	}
	if quoting {
		out.WriteString("</blockquote>")
	}
	return out.String()
}
