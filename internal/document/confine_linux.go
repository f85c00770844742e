package document

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/landlock-lsm/go-landlock/landlock"
)

// confined starts an engine by way of this program, which gives up its rights first.
func confined(ctx context.Context, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	if mainCalled {
		cmd = exec.CommandContext(ctx, "/proc/self/exe", cmd.Args...)
		cmd.Env = []string{kindVariable + "=" + engineKind}
	}
	return cmd
}

// become replaces this process with an engine that can read only installed software, and write nothing.
func become(args []string) error {
	program, err := filepath.EvalSymlinks(args[0])
	if err != nil {
		return err
	}
	bin := filepath.Dir(program)
	err = cmp.Or(capMemory(), syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: uint64(maxTime.Seconds()), Max: uint64(maxTime.Seconds())}),
		landlock.V4.BestEffort().Restrict(landlock.ROFiles("/etc/ld.so.cache").IgnoreIfMissing(),
			landlock.RODirs("/usr", "/bin", "/lib", "/lib64", "/nix/store", "/home/linuxbrew", "/etc/fonts", "/var/cache/fontconfig",
				bin, bin+"/../lib", bin+"/../share", cmp.Or(os.Getenv("TESSDATA_PREFIX"), bin)).IgnoreIfMissing()))
	if err != nil {
		return err
	}
	return syscall.Exec(program, args, os.Environ())
}

// capMemory also covers what Go's collector does not see.
func capMemory() error {
	return syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: maxMemory, Max: maxMemory})
}
