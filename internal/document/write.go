package document

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"
)

// Sheet is a table to write. A cell is a string, a json.Number, a bool or nil.
type Sheet struct {
	Name string  `json:"name,omitempty"`
	Rows [][]any `json:"rows"`
}

// cell returns a value's text and its type in SpreadsheetML. A number that Excel would round is text.
func cell(value any) (text, kind string, err error) {
	switch v := value.(type) {
	case nil:
		return "", "", nil
	case string:
		return v, "inlineStr", nil
	case bool:
		return strings.ToUpper(strconv.FormatBool(v)), "b", nil
	case json.Number:
		if _, err := v.Float64(); err != nil || len(strings.TrimPrefix(v.String(), "-")) > 15 && !strings.ContainsAny(v.String(), ".eE") {
			return v.String(), "inlineStr", nil //nolint:nilerr // it is kept whole
		}
		return v.String(), "n", nil
	}
	return "", "", errors.New("a cell must be a string, a number, true, false or null")
}

// CSV has the byte order mark by which Excel knows UTF-8. Text that a spreadsheet would run gets an apostrophe before it.
// loose reports digits that Excel would change on opening the file, which no CSV can prevent without changing them itself.
func CSV(rows [][]any, comma rune) (data []byte, loose bool, err error) {
	out := bytes.NewBufferString("\ufeff")
	w := csv.NewWriter(out)
	w.Comma, w.UseCRLF = comma, true
	for n, row := range rows {
		record := make([]string, len(row))
		for i, value := range row {
			if record[i], _, err = cell(value); err != nil {
				return nil, false, fmt.Errorf("row %d: %w", n+1, err)
			}
			if text := strings.TrimSpace(record[i]); text != "" && strings.Trim(text, "0123456789") == "" {
				loose = loose || len(text) > 11 || len(text) > 1 && text[0] == '0'
			} else if _, isText := value.(string); isText {
				record[i] = defuse(record[i])
			}
		}
		_ = w.Write(record) // memory takes it
	}
	w.Flush()
	return out.Bytes(), loose, w.Error()
}

// defuse also looks after semicolons, tabs and line breaks, where a spreadsheet in another locale starts a cell.
func defuse(text string) string {
	runs := func(piece string) bool {
		return strings.IndexAny(piece, "=+-@＝＋－＠") == 0 && strings.Trim(strings.TrimPrefix(piece, "-"), "0123456789.;\t") != ""
	}
	var out strings.Builder
	for rest := text; rest != ""; {
		piece := rest[:cmp.Or(strings.IndexAny(rest, ";\t")+1, len(rest))]
		if runs(piece) || rest == text && runs(strings.TrimSpace(text)) {
			out.WriteByte('\'')
		}
		out.WriteString(piece)
		rest = rest[len(piece):]
	}
	return strings.ReplaceAll(out.String(), "\n=", "\n'=")
}

// escapes matches how SpreadsheetML writes a character by its number.
var escapes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`_x[0-9A-Fa-f]{4}_`) })

func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return escapes().ReplaceAllStringFunc(text, func(code string) string {
		n, _ := strconv.ParseUint(code[2:6], 16, 16)
		return string(rune(n))
	})
}

func escape(text string) string {
	if escapes().MatchString(text) {
		text = strings.ReplaceAll(text, "_x", "_x005F_x")
	}
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // memory takes it
	return out.String()
}

// XLSX writes a workbook. Each sheet's first row is bold and stays in view.
func XLSX(sheets []Sheet) ([]byte, error) {
	const (
		schemas   = "http://schemas.openxmlformats.org/"
		main      = ` xmlns="` + schemas + `spreadsheetml/2006/main"`
		relations = schemas + "officeDocument/2006/relationships"
		links     = `<Relationships xmlns="` + schemas + `package/2006/relationships">%s</Relationships>`
		link      = `<Relationship Id="%s" Type="` + relations + `/%s" Target="%s"/>`
		override  = `<Override PartName="/xl/%s" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.%s+xml"/>`
		style     = `<xf numFmtId="%d" fontId="%d" fillId="0" borderId="0" xfId="0" applyNumberFormat="1" applyFont="1"/>`
	)
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	add := func(name, format string, args ...any) {
		w, _ := archive.Create(name) // Close reports any failure
		fmt.Fprintf(w, xml.Header+format, args...)
	}
	var listed, linked, typed, styles string
	var names []string
	for i, sheet := range sheets {
		name, file := cmp.Or(sheet.Name, fmt.Sprint("Sheet", i+1)), fmt.Sprintf("worksheets/sheet%d.xml", i+1)
		if len(utf16.Encode([]rune(name))) > 31 || strings.ContainsAny(name, ":\\/?*[]\n\t") || strings.Trim(name, "'") != name || slices.Contains(names, strings.ToLower(name)) {
			return nil, fmt.Errorf(`%q cannot name a sheet: Excel wants each name once, with 31 characters at most, none of : \ / ? * [ ], and no apostrophe at an end`, name)
		}
		body, err := worksheet(sheet.Rows)
		if err != nil {
			return nil, fmt.Errorf("sheet %q, %w", name, err)
		}
		add("xl/"+file, "<worksheet"+main+">%s</worksheet>", body)
		id := fmt.Sprint("rId", i+1)
		names, listed = append(names, strings.ToLower(name)), listed+fmt.Sprintf(`<sheet name="%s" sheetId="%d" r:id="%s"/>`, escape(name), i+1, id)
		linked, typed = linked+fmt.Sprintf(link, id, "worksheet", file), typed+fmt.Sprintf(override, file, "worksheet")
	}
	for font := range 2 { // general, whole numbers in full, and text that stays text when edited
		styles += fmt.Sprintf(style+style+style, 0, font, 1, font, 49, font)
	}
	add("xl/styles.xml", `<styleSheet`+main+`><fonts count="2"><font>%[1]s</font><font><b/>%[1]s</font></fonts><fills count="2"><fill><patternFill patternType="none"/></fill>`+
		`<fill><patternFill patternType="gray125"/></fill></fills><borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs><cellXfs count="6">%s</cellXfs>`+
		`<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`, `<sz val="11"/><name val="Calibri"/>`, styles)
	add("xl/workbook.xml", `<workbook`+main+` xmlns:r="`+relations+`"><bookViews><workbookView/></bookViews><sheets>%s</sheets></workbook>`, listed)
	add("xl/_rels/workbook.xml.rels", links, linked+fmt.Sprintf(link, "styles", "styles", "styles.xml"))
	add("_rels/.rels", links, fmt.Sprintf(link, "rId1", "officeDocument", "xl/workbook.xml"))
	add("[Content_Types].xml", `<Types xmlns="`+schemas+`package/2006/content-types"><Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>`+
		override+override+`%s</Types>`, "workbook.xml", "sheet.main", "styles.xml", "styles", typed)
	err := archive.Close()
	return out.Bytes(), err
}

func worksheet(rows [][]any) (string, error) {
	var data, columns strings.Builder
	var widths []int
	for n, row := range rows {
		fmt.Fprintf(&data, `<row r="%d">`, n+1)
		for i, value := range row {
			text, kind, err := cell(value)
			units := len(utf16.Encode([]rune(text)))
			if units > 32767 || i >= 1<<14 || n >= 1<<20 {
				err = errors.New("Excel takes 32,767 characters in a cell, 16,384 columns and 1,048,576 rows")
			}
			if err != nil {
				return "", fmt.Errorf("row %d: %w", n+1, err)
			} else if i == len(widths) {
				widths = append(widths, 8)
			}
			widths[i] = max(widths[i], min((units+len(text))/2, 60)) // a Chinese character has three bytes, and is two wide
			column, style, content := "", 0, "<v>"+text+"</v>"
			for c := i + 1; c > 0; c = (c - 1) / 26 {
				column = string(rune('A'+(c-1)%26)) + column
			}
			switch {
			case kind == "inlineStr":
				style, content = 2, `<is><t xml:space="preserve">`+escape(text)+"</t></is>"
			case kind == "b":
				content = map[any]string{true: "<v>1</v>", false: "<v>0</v>"}[value]
			case len(text) > 11 && !strings.ContainsAny(text, ".eE"):
				style = 1
			}
			if n == 0 {
				style += 3
			}
			if text != "" {
				fmt.Fprintf(&data, `<c r="%s%d" s="%d" t="%s">%s</c>`, column, n+1, style, kind, content)
			}
		}
		data.WriteString("</row>")
	}
	for i, width := range widths {
		fmt.Fprintf(&columns, `<col min="%d" max="%[1]d" width="%d" customWidth="1"/>`, i+1, width+2)
	}
	return `<sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews><cols>` +
		cmp.Or(columns.String(), `<col min="1" max="1" width="10"/>`) + "</cols><sheetData>" + data.String() + "</sheetData>", nil
}
