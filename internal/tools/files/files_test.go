package files_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"chela/internal/tool"
	"chela/internal/tools/basic"
	"chela/internal/tools/files"
)

type args = map[string]any

var tools = files.Tools()

func run(ctx context.Context, dir, name string, in args) (tool.Result, error) {
	raw, err := json.Marshal(in)
	if err != nil {
		return tool.Result{}, err
	}
	action, err := tools[slices.IndexFunc(tools, func(t tool.Tool) bool { return t.Name == name })].Prepare(string(raw))
	if err != nil {
		return tool.Result{}, err
	}
	return action.Run(ctx, tool.Env{Dir: dir})
}

// call returns what the model would see.
func call(dir, name string, in args) string {
	result, err := run(context.Background(), dir, name, in)
	if err != nil {
		return "error: " + err.Error()
	} else if result.Failed {
		return "error: " + result.Text
	}
	return result.Text
}

func workspace(t testing.TB, contents map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range contents {
		put(t, dir, name, text)
	}
	return dir
}

func put(t interface{ Fatal(...any) }, dir, name, text string) {
	name = filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func get(dir, name string) string {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return "unreadable"
	}
	return string(data)
}

func utf16(ascii string) string {
	return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00"
}

// An example's want is the whole text, or with a leading ~ a part of it.
type example struct {
	tool string
	in   args
	want string
}

func check(t *testing.T, dir string, examples []example) {
	t.Helper()
	for _, e := range examples {
		got := call(dir, e.tool, e.in)
		part, loose := strings.CutPrefix(e.want, "~")
		if loose && !strings.Contains(got, part) || !loose && got != e.want {
			t.Errorf("%s %.80v\n got %.400q\nwant %.400q", e.tool, e.in, got, e.want)
		}
		if len(got) > 33<<10 || !utf8.ValidString(got) || strings.Contains(got, "skipped") {
			t.Errorf("%s %.80v gave unfit text of %d bytes", e.tool, e.in, len(got))
		}
	}
}

func TestDefinitionsStaySmall(t *testing.T) {
	var all []args
	for _, each := range slices.Concat(tools[:6], basic.Tools()) {
		all = append(all, args{"name": each.Name, "description": each.Description, "parameters": each.Schema()})
	}
	raw, err := json.Marshal(all)
	if t.Log(len(raw), "bytes"); err != nil || len(all) != 9 || len(raw) >= 2500 {
		t.Errorf("%d tools in %d bytes, %v: %s", len(all), len(raw), err, raw)
	}
}

func TestRead(t *testing.T) {
	check(t, workspace(t, map[string]string{
		"src/main.go": "a\nb\nc", "empty": "", "dos": "\ufeffa\r\nb\r\n", "wide": utf16("a\r\nb"), "latin": "caf\xe9",
		"halved": strings.Repeat("a", 4094) + "\n桂林",
		"png":    "\x89PNG\r\n\x1a\n\x00", "long": strings.Repeat("桂", 1e6) + "\nend\n",
		"many": strings.Repeat("x\n", 5000), "fat": strings.Repeat(strings.Repeat("x", 1023)+"\n", 100),
	}), []example{
		{"read_file", args{"path": "src/main.go"}, "a\nb\nc"},
		{"read_file", args{"path": "src/main.go", "offset": 2, "limit": 1}, "b\n[Lines 2-2. There is more: go on with offset=3.]"},
		{"read_file", args{"path": "src/main.go", "offset": 2, "limit": 2}, "b\nc"},
		{"read_file", args{"path": "src/main.go", "offset": 4}, "~the file has 3 lines"},
		{"read_file", args{"path": "src/main.go", "limit": -1}, "~cannot be negative"},
		{"read_file", args{"path": "src/main.go", "offset": -1}, "~[The last 1 of "},
		{"read_file", args{"path": "empty"}, "[The file is empty.]"},
		{"read_file", args{"path": "dos"}, "a\nb\n"},
		{"read_file", args{"path": "wide"}, "a\nb"},
		{"read_file", args{"path": "latin"}, "café"},
		{"read_file", args{"path": "halved", "offset": 2}, "~桂林"},
		{"read_file", args{"path": "png"}, "~the image is damaged"},
		{"read_file", args{"path": "long"}, "~Line 1 is cut"},
		{"read_file", args{"path": "long", "offset": 2}, "end\n"},
		{"read_file", args{"path": "many"}, "~offset=2001"},
		{"read_file", args{"path": "fat"}, "~offset=33"},
		{"read_file", args{"path": "srcs/mian.go"}, "~did you mean src/main.go?"},
		{"read_file", args{"path": "main.go"}, "~glob **/main.go"},
		{"read_file", args{"path": "src"}, "~is a folder"},
	})
}

func TestListAndGlob(t *testing.T) {
	contents := map[string]string{".gitignore": "out/\n*.log\n", "a.go": "1", "src/b.go": "", "src/deep/c.go": "", "out/d.go": "", "x.log": "", ".git/e.go": ""}
	for i := range 501 {
		contents[fmt.Sprint("many/", i)] = ""
	}
	dir := workspace(t, contents)
	check(t, dir, []example{
		{"list_dir", args{"path": "src"}, "b.go (0 bytes)\ndeep/\n"},
		{"list_dir", args{}, "~a.go (1 byte)\nmany/\n"},
		{"list_dir", args{"path": "many"}, "~first of 501 entries"},
		{"glob", args{"pattern": "**/*.go"}, "a.go\nsrc/b.go\nsrc/deep/c.go\n"},
		{"glob", args{"pattern": dir + "/src/*"}, "src/b.go\nsrc/deep/\n"},
		{"glob", args{"pattern": "./{src,many}/*/"}, "src/deep/\n"},
		{"glob", args{"pattern": "*.log"}, "x.log\n"},
		{"glob", args{"pattern": "c.go"}, "~use **/c.go"},
		{"glob", args{"pattern": "many/*"}, "~There are more"},
		{"glob", args{"pattern": "[a"}, "~not a usable glob"},
		{"glob", args{"pattern": "../*"}, "~outside the workspace"},
	})
}

func TestEveryToolStopsWithItsContext(t *testing.T) {
	dir := workspace(t, map[string]string{"f": "a"})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, each := range tools {
		if _, err := run(ctx, dir, each.Name, args{"path": "f", "pattern": "a", "content": "b", "old": "a", "new": "b"}); !errors.Is(err, context.Canceled) || get(dir, "f") != "a" {
			t.Errorf("%s: %v", each.Name, err)
		}
	}
}

func TestEffects(t *testing.T) {
	for _, each := range tools {
		want := tool.Read
		if each.Name == "write_file" || each.Name == "edit_file" || each.Name == "spreadsheet" {
			want = tool.Write
		}
		action, err := each.Prepare(`{"path":"p","pattern":"p/*","content":"","old":"a","new":""}`)
		if e := action.Effect; err != nil || e.Kind != want || !slices.Equal(e.Paths, []string{"p"}) || e.Summary == "" {
			t.Errorf("%s: %+v, %v", each.Name, e, err)
		}
	}
}

func BenchmarkSmallFile(b *testing.B) {
	dir := workspace(b, map[string]string{"notes.txt": strings.Repeat("a line of some text\n", 50)})
	for _, name := range []string{"read_file", "list_dir", "write_file"} {
		in := args{"path": "notes.txt", "content": "text"}
		if name == "list_dir" {
			in = args{}
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := run(b.Context(), dir, name, in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
