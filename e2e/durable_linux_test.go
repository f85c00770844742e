package e2e

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// A power cut keeps what was synced, so the order of system calls shows what one would lose.
func TestNothingIsAcknowledgedRunOrSentBeforeItIsOnDisk(t *testing.T) {
	h := newHome(t, obedient)
	if _, err := exec.LookPath("strace"); err != nil {
		h.missing("strace")
	}
	h.needSandbox()
	bot := h.telegram(1)
	trace := h.command("serve")
	trace.Path, _ = exec.LookPath("strace")
	trace.Args = append([]string{"strace", "-f", "-y", "-s", "5000", "-e", "pwrite64,fdatasync,fsync,write,execve", "-o", h.path("trace")}, trace.Args...)
	trace.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	h.must(trace.Start())
	defer func() { _, _ = syscall.Kill(-trace.Process.Pid, syscall.SIGKILL), trace.Wait() }()
	bot.Write(1, shell("sleep 0.0123"))
	reply(bot, 1, "Results:")
	// Each step must follow a sync that began after the first write of what it rests on, and has ended.
	for _, step := range [][2]string{{`sleep 0.0123`, `\"offset\":501`}, {`\"verdict\":\"allow\"`, `["sleep", "0.0123"]`}, {`\"outcome\":\"answered\"`, `\"text\":\"Results:`}} {
		h.eventually(step[1], func() bool { return strings.Contains(h.read("trace"), step[1]) })
		written, synced, syncing := false, false, map[string]bool{}
		for line := range strings.Lines(h.read("trace")) {
			thread, call, _ := strings.Cut(line, " ")
			switch call, log := strings.TrimSpace(call), strings.Contains(line, "chela.db-wal>"); {
			case strings.HasPrefix(call, "pwrite64("):
				written = written || log && strings.Contains(call, step[0])
			case log && written && strings.Contains(call, "sync("), syncing[thread]:
				syncing[thread] = strings.Contains(call, "<unfinished")
				synced = synced || !syncing[thread]
			case strings.Contains(call, step[1]) && !synced:
				t.Fatalf("%.300s came before %s was on disk", call, step[0])
			}
		}
	}
}
