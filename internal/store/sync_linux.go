package store

import (
	"os"
	"syscall"
)

// syncData does not wait for timestamps.
func syncData(f *os.File) error { return syscall.Fdatasync(int(f.Fd())) }
