package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"

	"chela/internal/tool"
)

// Main must be the first call in main and in TestMain. Windows has no helpers, so it does nothing.
func Main() {}

func probe() Status { return Status{Backend: None, Detail: "Chela has no sandbox for Windows."} }

func probeContainer(c Config) (Status, error) {
	err := fmt.Errorf("[sandbox] backend = %q does not work on Windows: run Chela in WSL", c.Backend)
	return Status{Backend: None, Detail: err.Error()}, err
}

func machineMemory() uint64 { return 0 }

var shellArgs = sync.OnceValue(func() []string {
	path, err := exec.LookPath("pwsh.exe")
	if err != nil {
		path = filepath.Join(os.Getenv("SystemRoot"), `System32\WindowsPowerShell\v1.0\powershell.exe`)
	}
	return powerShellArgs(path)
})

// runner holds each command in a job object, which ends its processes when it is closed, as it
// is when the daemon dies.
type runner struct {
	mu     sync.Mutex
	closed bool
	jobs   map[*Process]windows.Handle
}

func (s *Sandbox) start(_ context.Context, p *Process, dir, command string, access tool.Access, output *os.File) error {
	if s.unusable != nil {
		return s.unusable
	}
	plan, err := s.newPlan(None, dir, access)
	if err != nil {
		return err
	}
	variables, err := powerShellVariables(command)
	if err != nil {
		return err
	}
	cmd := exec.Command(plan.Args[0], plan.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, withVariables(plan.Env, slices.Concat(access.Variables, variables)), output, output
	cmd.SysProcAttr = &windows.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the shell did not start: %w", err)
	}
	job, err := newJob(cmd.Process, plan.limits)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return fmt.Errorf("the shell did not start: %w", err)
	}
	if s.jobs == nil {
		s.jobs = map[*Process]windows.Handle{}
	}
	s.jobs[p] = job
	p.kill = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end(p)
	}
	go func() {
		_ = cmd.Wait() // the exit code says it all
		p.code = cmd.ProcessState.ExitCode()
		p.kill()
		close(p.reaped)
		close(p.gone)
	}()
	return nil
}

// end needs r.mu held.
func (r *runner) end(p *Process) {
	if job, ok := r.jobs[p]; ok {
		_ = windows.TerminateJobObject(job, 1) // closing ends them too, but with exit code 0
		_ = windows.CloseHandle(job)
		delete(r.jobs, p)
	}
}

func (r *runner) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for p := range r.jobs {
		r.end(p)
	}
}

func newJob(process *os.Process, most limits) (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
	limits.BasicLimitInformation.ActiveProcessLimit = uint32(most.Processes)
	if limits.JobMemoryLimit = uintptr(most.Memory); most.Memory > 0 {
		limits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
	}
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		if gone := process.WithHandle(func(h uintptr) { err = windows.AssignProcessToJobObject(job, windows.Handle(h)) }); gone != nil {
			err = gone
		}
	}
	if err != nil {
		_ = windows.CloseHandle(job)
	}
	return job, err
}
