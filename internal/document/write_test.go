package document

import (
	"bytes"
	"encoding/csv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWrittenTextStaysText(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(strings.Fields(`= + - @ 0 7 . < & " , ' 桂 😀 _x0041_ _x A1 ]]>`)), 1, 8).Draw(r, "text"), "")
		data, err := XLSX([]Sheet{{Rows: [][]any{{nil, text}}}})
		if got, unread := convert(t.Context(), "PK", bytes.NewReader(data), nil); err != nil || !strings.Contains(got, "|  | "+text+" |") {
			r.Fatalf("the xlsx gave %q, %v, %v", got, err, unread)
		}
		data, _, _ = CSV([][]any{{true, text}}, ',')
		row, err := csv.NewReader(bytes.NewReader(data)).Read()
		if err != nil || row[1] != text && row[1] != "'"+text || strings.IndexAny(row[1], "=+@") == 0 || row[1][0] == '-' && strings.Trim(row[1][1:], "07.") != "" {
			r.Fatalf("the CSV gave %q, %v", row, err)
		}
	})
}

// Where the comma is the decimal mark, Excel splits a CSV at semicolons, quoted or not.
func TestAnotherSeparatorStartsNoFormula(t *testing.T) {
	data, _, _ := CSV([][]any{{"a;=1+1", "b\t@c;+d", "1;-5; - e", "f\n=g\n- h"}}, ',')
	if want := "\ufeffa;'=1+1,b\t'@c;'+d,1;-5; - e,\"f\r\n'=g\r\n- h\"\r\n"; string(data) != want {
		t.Errorf("got %q", data)
	}
}
