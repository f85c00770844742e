//go:build unix

package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"chela/internal/llm/llmtest"
	"chela/internal/store"
)

// terminal is the binary in an emulated terminal, tall enough that nothing scrolls away.
type terminal struct {
	*home
	cmd    *exec.Cmd
	keys   *os.File
	mu     sync.Mutex
	screen *vt.Emulator
}

func (h *home) terminal(args ...string) *terminal {
	const width, height = 160, 200
	t := &terminal{home: h, cmd: h.command(args...), screen: vt.NewEmulator(width, height)}
	t.cmd.Env = append(t.cmd.Env, "TERM=xterm-256color")
	var err error
	t.keys, err = pty.StartWithSize(t.cmd, &pty.Winsize{Cols: width, Rows: height})
	h.must(err)
	h.Cleanup(func() { t.keys.Close() })
	go func() { _, _ = io.Copy(io.Discard, t.screen) }() // its answers to queries
	go func() { _, _ = io.Copy(t, t.keys) }()
	return t
}

func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.Write(p)
}

func (t *terminal) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(ansi.Strip(t.screen.Render()), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " \r")
	}
	return strings.Join(lines, "\n")
}

// see waits for text to show, and then types keys.
func (t *terminal) see(text, keys string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(strings.TrimSpace(t.text()))
		}
	}()
	t.eventually(text, func() bool { return strings.Contains(t.text(), text) })
	if keys != "" {
		_, err := t.keys.WriteString(keys)
		t.must(err)
	}
}

const idle = "──\n›"

func TestANewcomerPicksAModelAndChats(t *testing.T) {
	h := emptyHome(t)
	h.model = llmtest.OpenAI(t, obedient)
	h.write(h.user+"/project/sum.txt", "2 - 2\n")
	screen := h.terminal("--dir", "project")
	screen.see("Provider [", "openai-compatible\r")
	screen.see("Server address", h.model.URL+"\r")
	screen.see("API key", llmtest.Key+"\r")
	screen.see("[stand-in]", "\r")
	screen.see(idle, "upper line\\\r**second** line\r")
	screen.see("You said: second line", "")
	h.expect(h.lastRequest().Last().Text(), "upper line\n**second** line")
	screen.see(idle, `call edit_file {"path":"sum.txt","old":"-","new":"+"}`+"\r")
	screen.see("-2 - 2\n  +2 + 2", "")
	screen.see("Results:", "")
	screen.see(idle, "wait\r")
	screen.see("Esc stops", "\x03")
	screen.see("Stopped.", "/us\t\r")
	screen.see("This conversation:", "\x04")
	screen.see("To resume", "")
	h.must(screen.cmd.Wait())
	h.expect(h.read(h.user+"/project/sum.txt")+h.read("chela.toml"), "2 + 2", "${CHELA_DEFAULT_API_KEY}", "!"+llmtest.Key)

	screen = h.terminal("chat", "--continue")
	screen.see("You said: second line", "\x1b[A\x1b[A")
	screen.see("──\n› wait", "\x03/new\r")
	screen.see("Started a new conversation", "afresh\r")
	screen.see("You said: afresh", "/status\r")
	screen.see("Workspace: "+h.user+"/project", "/quit\r")
	h.must(screen.cmd.Wait())
	h.expect(string(h.lastRequest().Raw), "!upper line")
}

func TestAskOnATerminalAsksForApproval(t *testing.T) {
	h := newHome(t, obedient)
	screen := h.terminal("ask", "--mode", "ask", `call write_file {"path":"a","content":"yes"}`)
	screen.see("content: yes", "")
	screen.see("Allow it?", "y\r")
	screen.see("Results:", "")
	h.must(screen.cmd.Wait())
	h.expect(h.read(workspace+"a"), "yes")
}

func TestAnExpiredConversationSaysSoInATerminalAndAnEditor(t *testing.T) {
	h := newHome(t, obedient)
	e := h.editor()
	id := e.session()
	e.prompt(id, "ancient")
	e.quit()
	h.run("ask", "-c", "old", "ancient")
	h.inStore(func(db *store.DB) { _, err := db.Exec(`UPDATE events SET at = 1`); h.must(err) })
	h.configure("[retention]\ndays = 1\n")
	d := h.serve()
	h.eventually("the expiry", func() bool { return !strings.Contains(d.call("GET", "/api/conversations", ""), "ancient") })
	e = h.editor()
	h.expect(e.request("session/load", `{"sessionId":%q,"cwd":%q,"mcpServers":[]}`, id, e.project), "were erased", "!ancient")
	h.expect(e.prompt(id, "hello"), "end_turn")
	screen := h.terminal("-c", "old")
	screen.see("Earlier messages were erased.", "")
	screen.see(idle, "hello\r")
	screen.see("You said: hello", "")
}
