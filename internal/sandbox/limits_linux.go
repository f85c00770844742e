package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"chela/internal/textfile"
)

func machineMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)                            // it fails only on a bad pointer
	total := uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // 32 bits on some machines
	// In a container, this is the container's share.
	if share, _ := strconv.ParseUint(strings.TrimSpace(string(contents("/sys/fs/cgroup/memory.max"))), 10, 64); share > 0 {
		return min(total, share)
	}
	return total
}

// capTasks has the kernel stop what forks faster than the helper can count. Failures leave the counting.
func capTasks(p plan) {
	// When the machine runs out of memory first, commands go before the daemon and the user's programs.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0)
	if p.Backend != Namespaces || p.Processes == 0 {
		return // outside a user namespace, the cap would count all of the user's processes
	}
	if kernelAtLeast(5, 14) {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(p.tasks()), Max: uint64(p.tasks())})
	}
	// Root is exempt from that. Before Linux 6.14, this setting was the whole machine's.
	if os.Geteuid() == 0 && os.Getpid() == 1 && kernelAtLeast(6, 14) {
		const reserved = 300
		_ = os.WriteFile("/proc/sys/kernel/pid_max", fmt.Append(nil, p.tasks()+reserved), 0)
	}
}

func kernelAtLeast(major, minor int) bool {
	var name unix.Utsname
	var a, b int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &a, &b) // zero is older than any
	return a > major || a == major && b >= minor
}

// excess says which limit a command's processes have passed, if any. It counts memory in use: Go,
// Node and the JVM reserve far more address space than they touch, and a cgroup needs delegation.
func excess(l limits, pids []int) string {
	if len(pids) > l.Processes {
		return fmt.Sprintf("the command was ended for having more than %d processes at once; the user can raise processes under [sandbox]", l.Processes)
	}
	var quick, exact uint64
	for _, pid := range pids {
		quick += memoryOf(pid, "status", "RssAnon: RssShmem: VmSwap:")
	}
	if quick <= l.Memory {
		return ""
	}
	for _, pid := range pids { // slower, but counts once what forked workers share
		exact += cmp.Or(memoryOf(pid, "smaps_rollup", "Pss_Anon: Pss_Shmem: SwapPss:"), memoryOf(pid, "status", "RssAnon: RssShmem: VmSwap:"))
	}
	if exact <= l.Memory {
		return ""
	}
	return fmt.Sprintf("the command was ended for using more than %s of memory; the user can raise memory under [sandbox]", humanize.IBytes(l.Memory))
}

// memoryOf adds up the lines with these labels in one of a process's files.
func memoryOf(pid int, file, labels string) (total uint64) {
	for line := range strings.Lines(string(contents(fmt.Sprintf("/proc/%d/%s", pid, file)))) {
		if fields := strings.Fields(line); len(fields) == 3 && textfile.OneOf(fields[0], labels) {
			size, _ := strconv.ParseUint(fields[1], 10, 64)
			total += size << 10
		}
	}
	return total
}
