package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// floors is the house from the top down. A package imports only from its own tree and from floors below.
var floors = [][]string{
	{"cli"}, {"migrate"}, {"tui"}, {"app"}, {"protocol", "settings"}, {"client"},
	{"learn", "privacy"}, {"crew"},
	{"channel", "schedule", "memory", "task", "skill", "connect", "token", "webapp", "directory", "voice", "browser", "telemetry"}, {"server"}, // doors, and faculties with routes of their own
	{"watch"},
	{"tools", "undo", "audit", "brain"}, // faculties
	{"conversation"},                    // core
	{"agent", "guard", "cost", "loop"},  // its parts
	{"mailbox"},
	{"picture", "compact", "document"},
	{"journal", "people", "cluster"}, // ground
	{"sandbox", "secret"},            // and below it
	{"tool"}, {"llm"}, {"config"},
	{"store", "service", "update", "calendar"}, {"archive"}, {"seedtest", "stack", "textfile", "markdown", "egress", "scan", "tether", "when", "engine"},
}

// only narrows what some packages may import.
var only = map[string][]string{
	"loop":   {"llm", "tool"},
	"client": {"server", "conversation", "journal"},
	"tui":    {"client", "server", "conversation", "journal", "guard", "cost", "llm", "tool", "markdown", "picture"},
}

func TestImportsPointDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../internal/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	place := func(path string) (tree string, floor int) {
		tree = strings.Split(path, "/")[2]
		floor = slices.IndexFunc(floors, func(trees []string) bool { return slices.Contains(trees, tree) })
		if floor < 0 {
			t.Fatalf("%s has no floor", path)
		}
		return tree, floor
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		tree, floor := place(paths[0])
		for _, path := range paths[1:] {
			if !strings.HasPrefix(path, "chela/internal/") || strings.HasSuffix(paths[0], "test") {
				continue
			}
			other, below := place(path)
			allowed, narrowed := only[tree]
			if strings.HasSuffix(path, "test") || other != tree && (below <= floor || narrowed && !slices.Contains(allowed, other)) {
				t.Errorf("%s must not import %s", paths[0], path)
			}
		}
	}
}
