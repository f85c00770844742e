//go:build unix

package e2e

import "testing"

func TestCrewInTheTerminal(t *testing.T) {
	h := newHome(t, crewed())
	screen := h.terminal("--mode", "ask")
	screen.see(idle, handOut(fields{"task": writes("a", "yes")})+"\r")
	screen.see("for the sub-agent general", "y\r")
	screen.see("Results: The delegation", "")
	screen.see(idle, handOut(fields{"task": "wait"})+"\r")
	screen.see("Sub-agents: 0 of 1 finished; at work: general", "\x03")
	screen.see("Stopped.", "/quit\r")
	h.must(screen.cmd.Wait())
	h.expect(h.read(workspace+"a")+h.run("goal", "--all"), "yes", "done", "stopped")
}
