package shell

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAPythonSession(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this test needs python3")
	}
	s := newSession(t)
	for _, call := range [][2]string{
		{"x = '桂'", `^\[a new session\]$`},
		{"import os, pickle\nclass A: pass\npickle.loads(pickle.dumps(A()))\nos.system('echo child')\nx * 2", `^child\n'桂桂'\n$`},
		{"print('a' * 9000, end='')", `^a+$`},
		{"y = 1", `^\[done\]$`},
		{"1/0", `^FAILED Traceback[^\n]*\n  File "<call 5>", line 1.*1/0.*ZeroDivisionError`},
		{"def (", `^FAILED .*SyntaxError`},
		{"input()", `^FAILED .*EOFError`},
	} {
		s.expect(args{"code": call[0]}, call[1])
	}
	s.expect(args{"code": "while True: pass", "timeout": 0.05}, `^FAILED .*timed out`)
	s.expect(args{"code": "y"}, `^1\n$`)
	s.expect(args{"action": "list"}, `is running.*the Python session`)

	s.env.Access.KeepInstructions = true
	s.expect(args{"code": "y"}, `NameError.*what it may reach has changed`)
	s.expect(args{"code": "print('bye'); exit(3)"}, `^FAILED bye\n\[exit code 3; the session is over`)
	s.expect(args{"code": "y = 2"}, `earlier variables are gone`)
	s.Stop("one")
	s.expect(args{"code": "y"}, `NameError.*earlier variables are gone`)

	jobs := s.jobsOf("one")
	last := jobs[len(jobs)-1]
	last.python.idle.Reset(0)
	<-last.Done()
	s.expect(args{"action": "list"}, `ended when idle`)

	s.expect(args{"code": "y = 3"}, `a new session`)
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	s.ctx = ctx
	s.expect(args{"code": "while True: pass"}, `^FAILED \[stopped; the session is over`)

	if command := pythonEffect(pythonArgs{Code: "END\n# x"}).Command; !strings.HasSuffix(command, "\nEND_END") {
		t.Errorf("the code can end the command that stands for it: %s", command)
	}
}
