package shell

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"chela/internal/sandbox"
	"chela/internal/tool"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

type args map[string]any

// session calls the tools as a model in one conversation does.
type session struct {
	testing.TB
	*Shell
	ctx context.Context
	env tool.Env
}

func newSession(t testing.TB) session {
	box := sandbox.New(sandbox.Options{Home: t.TempDir()})
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(box.Close)
	return session{t, New(box), t.Context(), tool.Env{Conversation: "one", Dir: dir}}
}

func (s session) prepare(in args) tool.Action {
	text, _ := json.Marshal(in)
	which := s.Tools()[0]
	if in["action"] != nil {
		which = s.Tools()[1]
	} else if in["code"] != nil {
		which = s.Tools()[2]
	}
	action, err := which.Prepare(string(text))
	if err != nil {
		s.Fatal(err)
	}
	return action
}

// expect makes a call and returns the groups of want in its text. Failures start with "FAILED ".
func (s session) expect(in args, want string) []string {
	s.Helper()
	result, err := s.prepare(in).Run(s.ctx, s.env)
	if err != nil {
		result.Text = "ERROR " + err.Error()
	} else if result.Failed {
		result.Text = "FAILED " + result.Text
	}
	match := regexp.MustCompile("(?s)" + want).FindStringSubmatch(result.Text)
	if match == nil {
		s.Fatalf("%.200v: want %s, got:\n%s", in, want, result.Text)
	}
	return match
}

func TestResults(t *testing.T) {
	s := newSession(t)
	for command, want := range map[string]string{
		"echo out; echo err >&2":       `^out\nerr\n$`,
		"cat; printf x; exit 3":        `^FAILED x\n\[exit code 3\]$`,
		"kill -9 $$":                   `^FAILED \[exit code 137\]$`,
		`printf '\e[31ma\e[0m\0\xffé'`: `^a\?\?é$`,
		"seq 1000000":                  `^1\n2\n.*\[\d+ bytes left out.*\n1000000\n$`,
		"cat missing":                  `No such file or directory\n\[exit code 1\]$`,
		" ":                            `^ERROR .*empty`,
		"echo \x00":                    `^ERROR .*NUL`,
		strings.Repeat("x", 200_000):   `^ERROR .*write it to a file`,
	} {
		s.expect(args{"command": command}, want)
	}
}

func TestTimeoutAndStopEndTheCommand(t *testing.T) {
	s := newSession(t)
	if text := s.expect(args{"command": "setsid sleep 600 & yes", "timeout": 0.2}, `^FAILED .*\[timed out after 200ms.*`)[0]; len(text) > headSize+tailSize+1000 {
		t.Errorf("%d bytes", len(text))
	}
	s.expect(args{"command": "mkfifo started"}, "exit code 0")
	stopped := s
	var stop func()
	stopped.ctx, stop = context.WithCancel(s.ctx)
	go func() {
		_, _ = os.ReadFile(s.env.Dir + "/started")
		stop()
	}()
	stopped.expect(args{"command": "echo so far; : > started; sleep 600"}, `^FAILED so far\n\[stopped\]$`)
	s.expect(args{"action": "list"}, "no background processes")
}

func TestBackgroundProcess(t *testing.T) {
	s := newSession(t)
	started := s.expect(args{"command": "echo one; until [ -e go ]; do sleep 0.01; done; echo two; exit 2", "background": true}, `(.*)\[running in the background as process (\w+)\]`)
	id := started[2]
	poll := args{"action": "poll", "id": id, "wait": 0.01}
	first, second := s.expect(poll, `(.*)\[(.*is running.*)`), s.expect(poll, `(.*)\[(.*is running.*)`)
	if first[2] == second[2] {
		t.Error("two polls read the same")
	}
	s.expect(args{"action": "list"}, id+` is running.*: echo one`)

	other := s
	other.env.Conversation = "two"
	other.expect(args{"action": "kill", "id": id}, "^ERROR .*no process")
	other.Stop("two")

	s.expect(args{"command": "touch go"}, "exit code 0")
	last := s.expect(args{"action": "poll", "id": id, "wait": 600}, `^FAILED (.*)\[exit code 2; process \w+ ended`)
	if got := started[1] + first[1] + second[1] + last[1]; got != "one\ntwo\n" {
		t.Errorf("the polls add up to %q", got)
	}
	s.expect(args{"action": "restart", "id": id}, "^ERROR .*use poll, kill or list")
}

func TestBackgroundProcessesEnd(t *testing.T) {
	s := newSession(t)
	id := s.expect(args{"command": "sleep 600", "background": true}, `process (\w+)`)[1]
	s.expect(args{"action": "kill", "id": id}, `^\[killed; process \w+ ended`)

	id = s.expect(args{"command": "sleep 600", "background": true, "timeout": 0.01}, `process (\w+)`)[1]
	s.expect(args{"action": "poll", "id": id, "wait": 600}, `timed out`)

	for range maxRunning {
		id = s.expect(args{"command": "sleep 600 &"}, `^\[exit code 0; .* still running, as process (\w+)`)[1]
	}
	s.expect(args{"command": "sleep 600", "background": true}, "^ERROR 16 background")
	s.expect(args{"command": "sleep 600 &"}, "too many")
	s.Stop("one")
	if n := s.running("one"); n != 0 {
		t.Errorf("%d still run", n)
	}
	s.expect(args{"action": "poll", "id": id}, `stopped`)
}

func TestDenialsAreExplained(t *testing.T) {
	s := newSession(t)
	if status := s.sandbox.Status(); status.Backend != sandbox.Namespaces && os.Getenv("CI") == "" {
		t.Skip(status.Detail)
	}
	outside := t.TempDir()
	s.expect(args{"command": "ls " + outside + " | cat"}, `\[sandbox: .* is outside the workspace.*access: \["`+outside+`"\]`)
	s.expect(args{"command": "mkdir .git; cat " + s.env.Dir + "/missing"}, `\[exit code 1\]$`)
	s.expect(args{"command": "echo x > .git/hooks/pre-commit"}, `\[sandbox: the repository's`)
	s.expect(args{"command": "echo x > /dev/tcp/127.0.0.1/1"}, `\[sandbox: only HTTP.*localhost:PORT`) // the sandbox's own loopback
}

func TestNetworkIsAskedForAndMarked(t *testing.T) {
	s := newSession(t)
	if _, err := exec.LookPath("curl"); (err != nil || !s.sandbox.Status().Network) && os.Getenv("CI") == "" {
		t.Skip("missing: curl or the proxy")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("hello")) }))
	defer server.Close()
	host := server.Listener.Addr().String()
	untrusted := func(in args) string {
		result, _ := s.prepare(in).Run(s.ctx, s.env)
		return result.Untrusted
	}
	s.expect(args{"command": "curl -s --noproxy '' " + server.URL}, `refused this.*\n\[sandbox: .*run again with access: \["`+host+`"\]\]$`)
	s.env.Access.Hosts = []string{host}
	if before, after := untrusted(args{"command": "true"}), untrusted(args{"command": "curl -so page " + server.URL}); before != "" || after != host {
		t.Errorf("untrusted: %q, then %q", before, after)
	}
	id := s.expect(args{"command": "until [ -e go ]; do sleep 0.01; done; curl -s " + server.URL + "; touch fetched", "background": true}, `process (\w+)`)[1]
	if got := untrusted(args{"command": "touch go; until [ -e fetched ]; do sleep 0.01; done"}); got != host {
		t.Errorf("a command beside the download is untrusted for %q", got)
	}
	if got := untrusted(args{"action": "poll", "id": id, "wait": 600}); got != host {
		t.Errorf("a poll is untrusted for %q", got)
	}
}

func TestAccessIsExplained(t *testing.T) {
	s := newSession(t)
	if status := s.sandbox.Status(); status.Backend != sandbox.Namespaces && os.Getenv("CI") == "" {
		t.Skip(status.Detail)
	}
	s.expect(args{"command": "mkdir app; echo key | tee .env app/.env AGENTS.md"}, "^key\n$")
	s.expect(args{"command": "cat app/.env; true"}, `\[sandbox: app/.env may hold secrets.*access: \["./app/.env"\]\]$`)
	s.env.Access.KeepInstructions = true
	s.expect(args{"command": "echo x > AGENTS.md"}, `^FAILED .*cannot change instruction files`)
	s.expect(args{"command": "echo x | tee CLAUDE.md"}, `^x\n\[sandbox: the new CLAUDE.md was renamed to CLAUDE.md.unapproved`)
	s.env.Access.ReadOnly = true
	s.expect(args{"command": "touch x"}, `\[sandbox: the workspace is read-only`)
}

func TestEffectsAndSize(t *testing.T) {
	s := newSession(t)
	if got := s.prepare(args{"command": "a\nb", "access": []string{"./.env"}}).Effect; got.Kind != tool.Run || len(got.Wants) != 1 || got.Command != "a\nb" || got.Summary != "a …" {
		t.Errorf("shell: %+v", got)
	}
	for action, want := range map[string]tool.Kind{"poll": tool.Read, "list": tool.Read, "kill": tool.Write, "Kill": tool.Write} {
		if got := s.prepare(args{"action": action}).Effect.Kind; got != want {
			t.Errorf("%s: %s", action, got)
		}
	}
	size := 0
	for _, each := range s.Tools()[:2] { // python is only named
		size += len(each.Name) + len(each.Description) + len(each.Schema())
	}
	if t.Log(size, "bytes of prompt"); size >= 900 {
		t.Fail()
	}
}

func BenchmarkShell(b *testing.B) {
	s := newSession(b)
	s.env.Access.Downloads = true
	s.expect(args{"command": "echo note > note.txt"}, "exit code 0")
	action := s.prepare(args{"command": "cat note.txt"})
	for b.Loop() {
		if result, err := action.Run(s.ctx, s.env); err != nil || result.Failed {
			b.Fatal(result, err)
		}
	}
}
