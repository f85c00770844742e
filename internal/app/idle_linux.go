package app

import (
	"fmt"
	"os"
	"reflect"
	"strings"

	"golang.org/x/sys/unix"
)

// shedStartUp unmaps the program's code and constants, once. Starting up touches nearly all of them, and much is never
// used again. What is needed comes back from the page cache.
func shedStartUp() {
	here := reflect.ValueOf(shedStartUp).Pointer()
	maps, _ := os.ReadFile("/proc/self/maps")
	code := false
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		var mode string
		_, _ = fmt.Sscanf(line, "%x-%x %s", &from, &to, &mode)
		// The constants follow the code. In a program that was moved to a high address, the loader has written to them.
		if own := from <= here && here < to; own || code && mode == "r--p" && uint64(to) < 1<<32 {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED) // otherwise it stays
			code = own
		} else if code {
			return
		}
	}
}
