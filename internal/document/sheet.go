package document

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"chela/internal/textfile"
)

// grid makes a Markdown table of the rows that hold anything.
func grid(rows [][]string) string {
	var out strings.Builder
	width := 0
	for i, row := range rows {
		for j, cell := range row {
			row[j] = strings.ReplaceAll(textfile.OneLine(cell), "|", `\|`)
		}
		for len(row) > 0 && row[len(row)-1] == "" {
			row = row[:len(row)-1]
		}
		rows[i], width = row, max(width, len(row))
	}
	for i, row := range slices.DeleteFunc(rows, func(row []string) bool { return len(row) == 0 }) {
		if out.WriteString("| " + strings.Join(row, " | ") + " |"); i == 0 {
			out.WriteString(strings.Repeat(" |", width-len(row)) + "\n|" + strings.Repeat("---|", width))
		}
		out.WriteString("\n")
	}
	return out.String() + "\n"
}

// readCSV takes the delimiter that gives the most of the first rows one width.
func readCSV(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte("sep=")) {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	split := func(data []byte, comma rune) ([][]string, error) {
		r := csv.NewReader(bytes.NewReader(data))
		r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = comma, -1, true, comma != '\t'
		return r.ReadAll()
	}
	best, most := ',', 0
	for _, comma := range "\t;,|" {
		rows, _ := split(data[:min(len(data), 64<<10)], comma)
		widths := map[int]int{}
		for _, row := range rows {
			if widths[len(row)]++; len(row) > 1 && widths[len(row)] > most {
				best, most = comma, widths[len(row)]
			}
		}
	}
	rows, err := split(data, best)
	return grid(rows), err
}

func (o office) workbook(main string) (string, error) {
	book, links, styles := o.part(main), o.links(main), o.part("xl/styles.xml")
	var shared []string
	err := o.each("xl/sharedStrings.xml", "si", func(e element) { shared = append(shared, word{}.text(e)) })
	if err != nil && !errors.Is(err, errNoPart) {
		return "", errDamaged
	}
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if late, _ := strconv.ParseBool(book.at("workbookPr").attr("date1904")); late {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	formats, custom := map[int]func(float64) string{}, styles.at("numFmts").by("numFmtId")
	for i, style := range styles.at("cellXfs").Inner {
		formats[i] = format(cmp.Or(custom[style.attr("numFmtId")].attr("formatCode"), builtIn(number(style.attr("numFmtId")))), epoch)
	}
	var out strings.Builder
	for _, sheet := range book.at("sheets").Inner {
		var rows [][]string
		err := o.each(target(main, links[sheet.attr("id")]), "row", func(e element) {
			var row []string
			next := 0
			for _, c := range e.Inner {
				column, value := 0, c.at("v").Text
				for _, letter := range strings.TrimRight(c.attr("r"), "0123456789") {
					column = min(column*26+int(letter-'A'+1), 1<<14)
				}
				next = max(column, next+1)
				switch n, err := strconv.ParseFloat(value, 64); {
				case c.attr("t") == "inlineStr":
					value = word{}.text(c.at("is"))
				case value == "" && c.at("f").Text != "" && c.attr("t") != "str": // no program has worked it out yet
					value = "=" + c.at("f").Text
				case err != nil:
				case c.attr("t") == "s":
					value = shared[int(n)]
				case c.attr("t") == "b":
					value = strings.ToUpper(strconv.FormatBool(n != 0))
				case c.attr("t") != "str" && formats[number(c.attr("s"))] != nil:
					value = formats[number(c.attr("s"))](n)
				}
				if value != "" {
					row = append(append(row, make([]string, next-1-len(row))...), unescape(value))
				}
			}
			rows = append(rows, row)
		})
		if err != nil {
			return "", errDamaged
		}
		fmt.Fprintf(&out, "## Sheet: %s%s\n\n%s", sheet.attr("name"), map[bool]string{true: " (hidden)"}[strings.HasSuffix(sheet.attr("state"), "idden")], grid(rows))
	}
	return out.String(), nil
}

var errNoPart = errors.New("a part is missing")

// each streams a part that may be too large to hold.
func (o office) each(part, name string, use func(element)) error {
	f, err := o.Open(part)
	if err != nil {
		return errNoPart
	}
	for decoder := xml.NewDecoder(f); ; {
		token, err := decoder.Token()
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == name {
			var e element
			err = decoder.DecodeElement(&e, &start)
			use(e)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// builtIn returns the number format that a file gives by ID alone (ECMA-376 part 1, 18.8.30).
func builtIn(id int) string {
	switch {
	case id >= 14 && id <= 17, id >= 27 && id <= 31, id == 36, id >= 50 && id <= 58:
		return "ymd"
	case id == 18, id == 20, id >= 32 && id <= 35:
		return "h:mm"
	}
	return map[int]string{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 19: "h:mm:ss", 21: "h:mm:ss", 22: "ymd h:mm",
		37: "#,##0", 38: "#,##0", 39: "#,##0.00", 40: "#,##0.00", 45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss"}[id]
}

// format shows numbers as a cell does, except that dates are in ISO order and a loss always has a minus, so that neither is misread.
func format(code string, epoch time.Time) func(float64) string {
	var before, digits, after, letters string
	for _, token := range regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|[\\_*].|.`).FindAllString(strings.Split(code, ";")[0], -1) {
		text := token
		switch lower := strings.ToLower(token); {
		case strings.Trim(token, "0#.,") == "":
			digits, text = digits+token, ""
			if after != "" { // as in a telephone number
				letters += "?"
			}
		case strings.HasPrefix(token, "[$"):
			text, _, _ = strings.Cut(strings.Trim(token[2:], "]"), "-")
		case token[0] == '"', token[0] == '\\':
			text = strings.Trim(token, `"\`)
		case strings.Trim(lower, "[]hms") == "", len(token) == 1 && lower >= "a" && lower <= "z", token == "?", token == "%":
			letters += lower
		case strings.ContainsAny(token[:1], "[_*"):
			text = ""
		}
		if digits == "" {
			before += text
		} else {
			after += text
		}
	}
	has := func(some string) bool { return strings.ContainsAny(letters, some) && letters != "general" }
	whole, fraction, _ := strings.Cut(digits, ".")
	return func(n float64) string {
		seconds, sign := int64(math.Round(n*86400)), map[bool]string{true: "-"}[n < 0]
		switch clock := map[bool]string{false: "15:04", true: "15:04:05"}[has("s") || seconds%60 != 0]; {
		case has("["):
			seconds = max(seconds, -seconds)
			return fmt.Sprintf("%s%d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60)
		case has("ydmhs") && n >= 0 && n < 3e6:
			layout := map[bool]string{true: "2006-01-02 "}[has("yd") || !has("hs")] + map[bool]string{true: clock}[has("hs")]
			return strings.TrimSpace(time.Unix(epoch.Unix()+seconds, 0).UTC().Format(layout))
		case digits == "" || has("e?") || strings.HasSuffix(digits, ","):
			n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 15, 64), 64)
			return strconv.FormatFloat(n, 'f', -1, 64)
		case has("%"):
			n *= 100
		}
		scale := math.Pow10(len(fraction))
		text := strconv.FormatFloat(math.Round(math.Abs(n)*scale*(1+1e-15))/scale, 'f', len(fraction), 64) // halves round up
		point := strings.IndexByte(text+".", '.')
		for i := point - 3; i > 0 && strings.Contains(whole, ","); i -= 3 {
			text = text[:i] + "," + text[i:]
		}
		return sign + strings.TrimSpace(before+strings.Repeat("0", max(strings.Count(whole, "0")-point, 0))+text+after)
	}
}
