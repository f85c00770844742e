package guard

import (
	"slices"
	"testing"
)

func TestPowerShellIsNotReadAsSh(t *testing.T) {
	for _, pair := range [][2]string{{`echo a`, `echo a #> ; Remove-Item x`}, {`cat a`, `sh -c 'cat a'`}, {`echo "a\"; rm x; \""`, `echo  "a\"; rm x; \""`}} {
		if parseCommand(pair[0]).canonical != parseCommand(pair[1]).canonical || !parseCommand(pair[1]).looks {
			t.Fatalf("sh should take %q for one harmless command", pair)
		}
		if a, b := parsePowerShell(pair[0]), parsePowerShell(pair[1]); a.canonical == b.canonical || a.looks || b.looks {
			t.Errorf("%q: %+v and %+v", pair, a, b)
		}
	}
	c := parsePowerShell("gc private\\a.db,'my notes.txt';iwr -Uri \"https://example.org/a\"|g`it 'push'>AGENTS.md")
	if !slices.Contains(c.words, `private\a.db`) || !slices.Contains(c.words, "my notes.txt") || !slices.Contains(c.changes, "AGENTS.md") ||
		!slices.Equal(c.uploads, []string{"example.org"}) || !(Rule{Text: []string{"git push"}}).inText(c.calls[0]) {
		t.Errorf("%+v", c)
	}
}
