// Package e2e tests the built binary as its users meet it.
package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	_ "chela/internal/cli" // so that a change to the product voids cached results
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

var binary string

// offlineVar holds the binary in a run of these tests that has no network but loopback.
const offlineVar = "CHELA_TEST_OFFLINE"

// storeVar, set to postgres, puts every home whose settings a test writes on the server of CHELA_TEST_POSTGRES.
const storeVar = "CHELA_TEST_STORE"

// ownStore is the tests that choose their store, or look at SQLite's file or the last lines of the settings.
var ownStore = []string{"TestTheAuditTrail", "TestNothingIsAcknowledgedRunOrSentBeforeItIsOnDisk", "TestSetupFromFlags", "TestAScopedTokenOpensOnlyItsScopes", "TestMCPLoginOutlivesBadRefreshes",
	"TestTheDoctorNamesWhatIsWrong", "TestAFullDiskIsNamedAndLosesNothing", "TestMovingTheStoreToPostgres",
	"TestAPersonIsExportedAndThenErasedFromEveryPlace", "TestARestoredBackupEqualsTheOriginal", "TestARestoreThatIsKilledLeavesNoMixedHome"}

func TestMain(m *testing.M) {
	if binary = os.Getenv(offlineVar); binary != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "chela-e2e-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if binary = filepath.Join(dir, "chela"); runtime.GOOS == "windows" {
		binary += ".exe"
	}
	build := exec.Command("go", "build", "-o", binary, "../cmd/chela")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(string(out))
	}
	m.Run()
}

const token = "the-owners-token"

// home is one user's machine.
type home struct {
	*testing.T
	user, dir string
	env       []string
	model     *llmtest.Server
	// program is run in place of the binary that was built for the tests.
	program string
	store   store.Config // what storeVar adds to its settings
}

// emptyHome has no settings, and its local model servers' addresses lead to one that has no models.
func emptyHome(t *testing.T) *home {
	t.Parallel()
	user, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	nothing := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(nothing.Close)
	_, port, _ := strings.Cut(nothing.Listener.Addr().String(), ":")
	var shared store.Config
	if name, _, _ := strings.Cut(t.Name(), "/"); os.Getenv(storeVar) == "postgres" && !slices.Contains(ownStore, name) {
		shared = storetest.Postgres(t)
	}
	return &home{T: t, user: user, store: shared, dir: filepath.Join(user, ".chela"), env: []string{
		"HOME=" + user, "USERPROFILE=" + user, "PATH=" + os.Getenv("PATH"), "CHELA_TOKEN=" + token,
		"OLLAMA_HOST=" + nothing.URL, "LLAMA_ARG_HOST=127.0.0.1", "LLAMA_ARG_PORT=" + port}}
}

func newHome(t *testing.T, script func(llmtest.Request) llmtest.Reply) *home {
	h := emptyHome(t)
	h.model = llmtest.OpenAI(t, script)
	h.configure("")
	return h
}

func (h *home) configure(more string) {
	h.write("chela.toml", fmt.Sprintf("[server]\nlisten = \"127.0.0.1:0\"\n\n[models.default]\nprovider = \"openai-compatible\"\nbase_url = %q\nmodel = %q\napi_key = %q\n\n%s",
		h.model.URL, llmtest.Model, llmtest.Key, more))
	time.Sleep(2 * time.Millisecond) // a daemon looks at its settings at most once a millisecond
}

func (h *home) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(h.dir, name)
}

func (h *home) write(name, text string) {
	h.Helper()
	if name == "chela.toml" && h.store.URL != "" && !strings.Contains(text, "[store]") {
		text += fmt.Sprintf("\n[store]\nurl = %q\n", h.store.URL)
	}
	h.must(errors.Join(os.MkdirAll(filepath.Dir(h.path(name)), 0o700), os.WriteFile(h.path(name), []byte(text), 0o600)))
}

func (h *home) read(name string) string {
	text, _ := os.ReadFile(h.path(name))
	return string(text)
}

const workspace = "agents/main/workspace/"

func (h *home) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// expect checks that got holds each part, and none of those that start with "!".
func (h *home) expect(got string, parts ...string) {
	h.Helper()
	for _, part := range parts {
		if text, absent := strings.CutPrefix(part, "!"); strings.Contains(got, text) == absent {
			h.Fatalf("%q does not hold of:\n%.3000s", part, got)
		}
	}
}

// eventually waits for something that must happen. Its limit only turns a hang into a failure.
func (h *home) eventually(what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatal("gave up waiting for ", what)
		}
	}
}

func (h *home) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.Context(), cmp.Or(h.program, binary), args...)
	cmd.Dir, cmd.Env = h.user, h.env
	return cmd
}

func (h *home) try(stdin string, args ...string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	cmd := h.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		h.Error(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// run returns the output of a command that must succeed quietly.
func (h *home) run(args ...string) string {
	h.Helper()
	stdout, stderr, code := h.try("", args...)
	if code != 0 || stderr != "" {
		h.Fatalf("chela %q: exit %d: %s", args, code, stderr)
	}
	return stdout
}

// fail returns the complaint of a command that must fail.
func (h *home) fail(args ...string) string {
	h.Helper()
	stdout, stderr, code := h.try("", args...)
	if code != 1 || stdout != "" {
		h.Fatalf("chela %q: exit %d, output %q", args, code, stdout)
	}
	return stderr
}

// needSandbox skips a test of commands where they would need approval, but never in CI.
func (h *home) needSandbox() {
	if !strings.Contains(h.run("ask", "/status"), "Sandbox: on") {
		h.missing("a kernel sandbox")
	}
}

func (h *home) missing(what string) {
	if os.Getenv("CI") != "" {
		h.Fatal("CI needs ", what)
	}
	h.Skip("this test needs ", what)
}

func (h *home) lastRequest() llmtest.Request {
	requests := h.model.Requests()
	return requests[len(requests)-1]
}

type daemon struct {
	*home
	URL string
	PID int
	cmd *exec.Cmd
	log lockedBuffer
}

type lockedBuffer struct {
	sync.Mutex
	text []byte
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	b.text = append(b.text, p...)
	return len(p), nil
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return string(b.text)
}

func (h *home) serve() *daemon { return h.serveAs("") }

// serveAs starts one of several nodes, or with no name the only one.
func (h *home) serveAs(node string) *daemon {
	d, run := &daemon{home: h, cmd: h.command("serve")}, "run"
	if node != "" {
		d.cmd.Env, run = append(slices.Clip(h.env), "CHELA_NODE="+node), "run/of-"+node
	}
	d.cmd.Stderr = &d.log
	h.must(d.cmd.Start())
	h.Cleanup(func() {
		if d.end(syscall.SIGKILL); h.Failed() {
			h.Logf("the daemon's log:\n%.8000s", d.log.String())
		}
	})
	h.eventually("the daemon", func() bool {
		h.expect(d.log.String(), "!chela: ")
		return json.Unmarshal([]byte(h.read(filepath.Join(run, "daemon.json"))), d) == nil && d.PID == d.cmd.Process.Pid
	})
	return d
}

func (d *daemon) end(signal os.Signal) int {
	if d.cmd.Process.Signal(signal) == nil || d.cmd.ProcessState == nil {
		_ = d.cmd.Wait()
	}
	return d.cmd.ProcessState.ExitCode()
}

// open makes a request as the owner. Headers, in pairs, replace the usual ones.
func (d *daemon) open(method, path, body string, headers ...string) (int, io.ReadCloser) {
	d.Helper()
	req, err := http.NewRequestWithContext(d.Context(), method, d.URL+path, strings.NewReader(body))
	d.must(err)
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	d.must(err)
	return resp.StatusCode, resp.Body
}

// call returns the status and the body, as one string.
func (d *daemon) call(method, path, body string, headers ...string) string {
	d.Helper()
	status, answer := d.open(method, path, body, headers...)
	defer answer.Close()
	text, err := io.ReadAll(answer)
	d.must(err)
	return fmt.Sprintf("HTTP %d %s", status, text)
}

// obedient scripts a model that does as the user's last line says: "call NAME ARGS", with several
// joined by " THEN ", makes those calls and quotes their results; "wait" never answers; other text is echoed.
func obedient(r llmtest.Request) llmtest.Reply {
	var said string
	var results []string
	for _, m := range r.Messages {
		switch m.Role {
		case llm.User:
			lines := strings.Split(m.Text(), "\n")
			said, results = lines[len(lines)-1], nil
		case llm.Tool:
			results = append(results, m.Blocks[0].Text)
		}
	}
	if said == "wait" {
		<-r.Ctx.Done()
	}
	orders, calls := strings.CutPrefix(said, "call ")
	if !calls {
		return llmtest.Reply{Text: "You said: " + said}
	}
	if all := strings.Split(orders, " THEN "); len(results) < len(all) {
		name, args, _ := strings.Cut(all[len(results)], " ")
		reply := llmtest.Calling(name, args)
		reply.Text = "Let me see."
		return reply
	}
	return llmtest.Reply{Text: "Results: " + strings.Join(results, "\n")}
}

func shell(command string) string { return fmt.Sprintf(`call shell {"command":%q}`, command) }
