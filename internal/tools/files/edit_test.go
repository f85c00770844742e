package files_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
)

func TestEdit(t *testing.T) {
	for name, c := range map[string]struct{ before, old, new, after string }{
		"exact":               {"a b c", "b", "x", "a x c"},
		"BOM and CRLF":        {"\ufeffa\r\nb\r\n", "a\nb", "a\nx\ny", "\ufeffa\r\nx\r\ny\r\n"},
		"mixed endings":       {"a\r\nb\nc\nd\n", "a\nb\nc", "a\nb\nx", "a\r\nb\nx\nd\n"},
		"UTF-16":              {utf16("a\r\nb"), "b", "x\ny", utf16("a\r\nx\r\ny")},
		"Latin-1":             {"caf\xe9\nb\n", "b", "x", "caf\xe9\nx\n"},
		"Latin-1 as it reads": {"caf\xe9\n", "café", "thé à 2 €", "th\xe9 \xe0 2 \x80\n"},
		"beyond Latin-1":      {"caf\xe9\nb\n", "b", "桂林", "caf\xe9\nb\n"},
		"Latin-1 as context":  {"caf\xe9\nb\n", "caf\ufffd\nb", "caf\ufffd\nx", "caf\xe9\nx\n"},
		"spaces for tabs":     {"f {\n\tif a {\n\t\tb\n\t}\n}\n", "    if a {\n        b\n    }", "    if a {\n        for {\n            b\n        }\n    }", "f {\n\tif a {\n\t\tfor {\n\t\t\tb\n\t\t}\n\t}\n}\n"},
		"two for four":        {"if a:\n    b\n", "if a:\n  b\n", "if a:\n  if c:\n    b\n", "if a:\n    if c:\n        b\n"},
		"dedented":            {"def f():\n    a\n    b\n", "a\nb", "a\nif c:\n    b", "def f():\n    a\n    if c:\n        b\n"},
		"flattened":           {"a {\n\tb\n}\n", "a {\nb\n}", "a {\nx\n}", "a {\n\tx\n}\n"},
		"moving left":         {"a\n\tb\n\t\tc\n", "        c", "        c\n    d", "a\n\tb\n\t\tc\n\td\n"},
		"part of the indent":  {"if a:\n        b\n", "    b", "    b\n    c", "if a:\n        b\n        c\n"},
		"inner whitespace":    {"a  = 1 \r\n\r\nb = 2\r\nc=3", "a = 1\nb = 2\nc = 3\n", "a = 1\nb = 2\nc = 4\n", "a  = 1 \r\n\r\nb = 2\r\nc = 4"},
		"deleting":            {"a\n\tb \n\tc\nd\n", "b\nc\n", "", "a\nd\n"},
		"blank lines at ends": {"a\n\n\tb\n\nc\n", "\n  b\n\n", "\n  x\n\n", "a\n\n\tx\n\nc\n"},
	} {
		dir := workspace(t, map[string]string{"f": c.before})
		said := call(dir, "edit_file", args{"path": "f", "old": c.old, "new": c.new})
		if got := get(dir, "f"); got != c.after {
			t.Errorf("%s: %s\n got %q\nwant %q", name, said, got, c.after)
		}
	}
}

func TestEditSaysWhyNot(t *testing.T) {
	const text = "x = 1\n\ny = 2\nx = 1\ncaf\xe9 open\n\nfunc total(items []int) int {\n\treturn sum(items)\n}\naaa\n"
	dir := workspace(t, map[string]string{"f": text, "bin": "a\x00"})
	edit := func(old, with string) args { return args{"path": "f", "old": old, "new": with} }
	check(t, dir, []example{
		{"edit_file", edit("x = 1", "z"), "~occurs at lines 1, 4."},
		{"edit_file", edit("x=1", "z"), "~apart from whitespace it occurs at lines 1, 4."},
		{"edit_file", edit("aa", "z"), "~occurs at lines 10, 10."},
		{"edit_file", edit("func total(item []int) int {\n\treturn add(item)", "z"), "~7: func total(items []int) int {\n8: \treturn sum(items)\n"},
		{"edit_file", edit("quite unrelated", "z"), "~nor anything like it"},
		{"edit_file", edit(" \n \n", "z"), "~not found"},
		{"edit_file", edit("caf\ufffd open", "caf\ufffd shut"), "~would be lost"},
		{"edit_file", edit("y", "y"), "~the same"},
		{"edit_file", edit("", "y"), "~old is empty"},
		{"edit_file", args{"path": "bin", "old": "a", "new": "b"}, "~binary"},
		{"read_file", args{"path": "bin"}, "~a NUL byte"},
		{"edit_file", args{"path": "no/such", "old": "a", "new": "b"}, "~does not exist"},
	})
	if get(dir, "f") != text {
		t.Error("a refused edit changed the file")
	}
	check(t, dir, []example{{"edit_file", args{"path": "f", "old": "x = 1", "new": "z", "all": true}, "Edited f in 2 places, at lines 1, 4."}})
}

func TestEditChangesOneLineAndItsDiffApplies(t *testing.T) {
	dir := workspace(t, nil)
	rapid.Check(t, func(t *rapid.T) {
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
		lines := rapid.SliceOfN(rapid.StringMatching(`\n?(\t{0,2}|  |    )`), 1, 14).Draw(t, "indents")
		for i := range lines {
			lines[i] += fmt.Sprintf("line %d;\n", i)
		}
		from := rapid.IntRange(0, len(lines)-1).Draw(t, "from")
		to := rapid.IntRange(from, len(lines)-1).Draw(t, "to")
		target := fmt.Sprintf("line %d;", rapid.IntRange(from, to).Draw(t, "target"))
		old := strings.Join(lines[from:to+1], "")
		old = strings.NewReplacer("\t", rapid.SampledFrom([]string{"\t", "", "   "}).Draw(t, "tab"), "\n\n", "\n").Replace(old)
		before := strings.Join(lines, "")
		after := strings.Replace(before, target, "changed", 1)
		put(t, dir, "f", strings.ReplaceAll(before, "\n", newline))
		result, err := run(t.Context(), dir, "edit_file", args{"path": "f", "old": old, "new": strings.Replace(old, target, "changed", 1)})
		if got := get(dir, "f"); err != nil || got != strings.ReplaceAll(after, "\n", newline) {
			t.Fatalf("%q with old %q became %q, %v", before, old, got, err)
		}
		if want := udiff.Unified("a/f", "b/f", before, after); result.Diff != want {
			t.Fatalf("got diff\n%s\nwant\n%s", result.Diff, want)
		}
	})
}

func TestConcurrentEditsAllLand(t *testing.T) {
	dir := workspace(t, map[string]string{"sub/f": "end"})
	var group sync.WaitGroup
	for i := range 32 {
		group.Go(func() {
			in := args{"path": "sub/f", "old": "end", "new": "x end"}
			if i%2 == 0 {
				call(dir, "edit_file", in)
			} else {
				in["path"] = "f"
				call(dir+"/sub", "edit_file", in)
			}
		})
	}
	group.Wait()
	if got := get(dir, "sub/f"); got != strings.Repeat("x ", 32)+"end" {
		t.Errorf("got %q", got)
	}
}

func BenchmarkEditLargeFile(b *testing.B) {
	var text strings.Builder
	for i := range 300_000 {
		fmt.Fprintf(&text, "\tvalue%d := compute(%[1]d)\n", i)
	}
	for name, old := range map[string]string{"exact": "value150000 :=", "loose": "value150000:=compute(150000)", "miss": "value150000 = compute(15)"} {
		b.Run(name, func(b *testing.B) {
			dir := workspace(b, nil)
			for b.Loop() {
				b.StopTimer()
				put(b, dir, "f", text.String())
				b.StartTimer()
				if _, err := run(b.Context(), dir, "edit_file", args{"path": "f", "old": old, "new": "x"}); (err != nil) != (name == "miss") {
					b.Fatal(err)
				}
			}
		})
	}
}
