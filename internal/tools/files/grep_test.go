package files_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
)

func TestGrep(t *testing.T) {
	check(t, workspace(t, map[string]string{
		".gitignore": "out\n", "out/x": "needle", ".git/x": "needle", "bin": "needle\x00",
		"a.go": "1\n2\nneedle\r\n4\nNeedle\n6\n7", "src/b.txt": utf16("x\r\nneedle"), "latin": "caf\xe9",
		"big/lines": strings.Repeat("filler\n", 1e5) + "pin", "big/line": strings.Repeat("é", 5e6) + "tack" + strings.Repeat("y", 1e3) + "\ntack",
	}), []example{
		{"grep", args{"pattern": "^needle$"}, "a.go:3:needle\nsrc/b.txt:2:needle\n"},
		{"grep", args{"pattern": "needle", "glob": "*.txt"}, "src/b.txt:2:needle\n"},
		{"grep", args{"pattern": "needle", "path": "out"}, "out/x:1:needle\n"},
		{"grep", args{"pattern": "NEEDLE", "path": "a.go", "ignore_case": true, "context": 1}, "a.go-2-2\na.go:3:needle\na.go-4-4\na.go:5:Needle\na.go-6-6\n"},
		{"grep", args{"pattern": "café"}, "latin:1:café\n"},
		{"grep", args{"pattern": "pin"}, "big/lines:100001:pin\n"},
		{"grep", args{"pattern": "tack"}, "~éétackyy"},
		{"grep", args{"pattern": "tack"}, "~y…\nbig/line:2:tack\n"},
		{"grep", args{"pattern": "filler"}, "~:200:filler\n[There are more matches."},
		{"grep", args{"pattern": "absent"}, "~No matches"},
		{"grep", args{"pattern": "f("}, `~Put \ before`},
		{"grep", args{"pattern": "x", "path": "bin"}, "~is a binary file"},
		{"grep", args{"pattern": "x", "path": "srcc"}, "~did you mean src?"},
	})
}

func TestGrepAgreesWithRegexp(t *testing.T) {
	dir := workspace(t, nil)
	rapid.Check(t, func(t *rapid.T) {
		parts := []string{"a", "B", "k", "s", "é", "É", "Z", "@", "|", ".", "^", "$", "(ab|k)", "a*", "(Bs){0,2}", "a+", `\b`, "(?i)", `\n`, "[ab]"}
		pattern := strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 5).Draw(t, "pattern"), "")
		lines := rapid.SliceOfN(rapid.StringMatching("[aAbBkKsSzZéÉ@` \u212a\u017f]{0,12}"), 1, 12).Draw(t, "lines")
		put(t, dir, "f", strings.Join(lines, "\n")+"\n")
		re, want := regexp.MustCompile(pattern), ""
		for i, line := range lines {
			if re.MatchString(line) {
				want += fmt.Sprintf("f:%d:%s\n", i+1, line)
			}
		}
		if got := call(dir, "grep", args{"pattern": pattern, "path": "f"}); strings.TrimPrefix(got, "[No matches.]") != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func need(t testing.TB, program string) {
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

func TestIgnoringAgreesWithGit(t *testing.T) {
	need(t, "git")
	dir := workspace(t, nil)
	for _, name := range []string{"x.o", "b", "{b}", "a/x.o", "a/y", "a/b/x.o", "a/b/a/y", "c/a/y", "c/#d"} {
		put(t, dir, name, "hit\n")
	}
	if out, err := exec.Command("git", "init", "-q", dir).CombinedOutput(); err != nil {
		t.Fatal(string(out), err)
	}
	rules := rapid.SliceOfN(rapid.StringMatching(`!?/?(a|b|\*\.o|\*|\*\*|a/\*\*|a/\*|a/b|\*\*/y|a/\*\*/y|\{b\}|\\#d|#d|\[!a\])/? ?`), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		put(t, dir, ".gitignore", strings.Join(rules.Draw(t, "top"), "\n"))
		put(t, dir, "a/.gitignore", strings.Join(rules.Draw(t, "inner"), "\n"))
		out, err := exec.Command("git", "-C", dir, "ls-files", "--others", "--exclude-per-directory=.gitignore").Output()
		want := slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { return strings.HasSuffix(name, ".gitignore") })
		found, _, _ := strings.Cut(call(dir, "grep", args{"pattern": "hit"}), "[No")
		got := strings.Fields(strings.ReplaceAll(found, ":1:hit", ""))
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v, %v", got, want, err)
		}
	})
}

// BenchmarkGrep searches Go's own source beside the system's grep. No pattern reaches the cap on matches.
func BenchmarkGrep(b *testing.B) {
	need(b, "grep")
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	dir := filepath.Join(strings.TrimSpace(string(goroot)), "src")
	for _, c := range []struct{ name, flags, pattern string }{
		{"literal", "-rnIE", "ErrDeadlineExceeded"},
		{"fold", "-rnIEi", "errdeadlineexceeded"},
		{"regexp", "-rnIE", `func \w+Deadline\(`},
		{"either", "-rnIE", "ErrShortWrite|NewChaCha8|XYZZY"},
		{"classes", "-rnIE", "[g-z]{30}[0-9]"},
	} {
		b.Run(c.name+"/chela", func(b *testing.B) {
			for b.Loop() {
				if got := call(dir, "grep", args{"pattern": c.pattern, "ignore_case": c.name == "fold"}); strings.HasPrefix(got, "error") || strings.Contains(got, "more matches") {
					b.Fatal(got)
				}
			}
		})
		b.Run(c.name+"/system", func(b *testing.B) {
			for b.Loop() {
				cmd := exec.Command("grep", c.flags, c.pattern, dir)
				if _, err := cmd.Output(); cmd.ProcessState.ExitCode() > 1 {
					b.Fatal(err)
				}
			}
		})
	}
}
