package files

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"chela/internal/document"
	"chela/internal/tool"
)

type sheetArgs struct {
	Path   string           `json:"path" jsonschema:"ends in .xlsx, .csv or .tsv"`
	Rows   [][]any          `json:"rows,omitempty" jsonschema:"the header first. A string stays text, so give amounts as numbers and codes as strings"`
	Sheets []document.Sheet `json:"sheets,omitempty" jsonschema:"instead of rows, for named sheets of an xlsx"`
}

// UnmarshalJSON keeps every digit of a number.
func (a *sheetArgs) UnmarshalJSON(data []byte) error {
	type plain sheetArgs
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode((*plain)(a))
}

func (a sheetArgs) effect() tool.Effect { return onPath(tool.Write, a.Path) }

func writeSheet(ctx context.Context, w workspace, in sheetArgs) (result tool.Result, err error) {
	if len(in.Rows) > 0 {
		in.Sheets = append([]document.Sheet{{Rows: in.Rows}}, in.Sheets...)
	}
	var data []byte
	var loose bool
	switch kind := strings.ToLower(path.Ext(in.Path)); {
	case len(in.Sheets) == 0:
		err = errors.New("give rows or sheets")
	case kind == ".xlsx":
		data, err = document.XLSX(in.Sheets)
	case kind != ".csv" && kind != ".tsv" || len(in.Sheets) > 1:
		err = errors.New("the path must end in .xlsx or, for one sheet, in .csv or .tsv")
	default:
		data, loose, err = document.CSV(in.Sheets[0].Rows, map[string]rune{".csv": ',', ".tsv": '\t'}[kind])
	}
	if err != nil {
		return result, err
	}
	rows := 0
	for _, sheet := range in.Sheets {
		rows += len(sheet.Rows)
	}
	if result.Text = fmt.Sprintf("Wrote %s to %s.", count(rows, "row"), in.Path); loose {
		result.Text += " It has leading zeros or long numbers, which Excel changes when it opens a CSV. If it is for Excel, write an .xlsx."
	}
	result.Diff, err = w.change(ctx, in.Path, true, func([]byte) ([]byte, error) { return data, nil })
	return result, err
}

type queryArgs struct {
	Path  string `json:"path"`
	Query string `json:"query,omitempty" jsonschema:"one statement; without it, the schema is shown"`
}

func (a queryArgs) effect() tool.Effect { return onPath(tool.Read, a.Path) }

func query(ctx context.Context, w workspace, in queryArgs) (tool.Result, error) {
	name, err := w.resolve(in.Path, false)
	if err != nil {
		return tool.Result{}, err
	}
	statement := cmp.Or(strings.TrimSpace(in.Query), "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL")
	text, err := document.Query(ctx, w.root, name, statement, w.pageSize())
	if err != nil { // SQLite's words can quote the file
		return tool.Result{Text: w.explain(name, err).Error(), Failed: true, Untrusted: origin(name)}, nil
	}
	return tool.Result{Text: text, Untrusted: origin(name)}, nil
}
