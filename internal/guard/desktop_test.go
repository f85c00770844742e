//go:build unix

package guard_test

import (
	"encoding/json"
	"strings"
	"testing"

	"chela/internal/guard"
	"chela/internal/store/storetest"
	"chela/internal/tool"
	"chela/internal/tools/shell"
)

func TestWhatBindsShellBindsPython(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.write("chela/agents/main/CONTRACT.toml", `must_not = [{tools = ['shell'], text = ['git push']}, {tools = ['shell'], paths = ['private/']}, {paths = ['a'], text = ['rm']}]`)
	w.policy.Hooks = []guard.Hook{{When: "before", Tools: []string{"shell"}, Command: `grep -o '"arguments":{[^}]*"command":"python3[^"]*"'; exit 1`}}
	all := shell.New(nil).Tools()
	prepare := func(code string) (tool.Action, guard.Decision) {
		args, _ := json.Marshal(map[string]string{"code": code})
		action, err := w.gate().Tools(all)[2].Prepare(string(args))
		w.must(err)
		return action, w.gate().Decide(t.Context(), guard.Call{Name: "python", Args: string(args), Effect: action.Effect})
	}
	for _, code := range []string{`os.system("git push")`, `subprocess.run(["git", 'push'])`, `os.system("rm a")`} {
		if _, d := prepare(code); d.Verdict != guard.Deny {
			t.Errorf("%s: %s", code, d.Verdict)
		}
	}
	action, d := prepare("private = 1 + 1")
	if d.Verdict != guard.Allow || len(d.Access.Hidden) != 1 {
		t.Fatalf("%s, with %q hidden", d.Verdict, d.Access.Hidden)
	}
	if result, _ := action.Run(t.Context(), tool.Env{}); !strings.Contains(result.Text, "Denied by a hook") || !strings.Contains(result.Text, "1 + 1") {
		t.Errorf("the hook was not shown the command: %s", result.Text)
	}
	if w.policy.Tools = []string{"files", "process"}; len(w.gate().Tools(all)) != 1 {
		t.Error("an agent without shell has python")
	}
}

func TestNoGrantCoversATerminal(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.grant("service:chela-screen")
	w.grant("service:chela-desktop")
	for app, lasts := range map[string]bool{"gedit": true, "mattermost": true, "xterm": false, "gnome-terminal": false, "org.kde.konsole": false, "iterm2": false, "windowsterminal": false, "cmd": false} {
		d := w.gate().Decide(t.Context(), guard.Call{Name: "desktop", Args: "{}", Effect: tool.Effect{Kind: tool.Write, Desktop: &tool.Desktop{Acts: true, App: app}}})
		if (d.Verdict == guard.Allow) != lasts || guard.Lasting(d.Scopes) != lasts {
			t.Errorf("%s: %s, for %q", app, d.Verdict, d.Scopes)
		}
	}
}
