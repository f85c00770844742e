package service

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// Detached lets a process outlive its terminal. It gets a hidden console, or each child would show one.
func Detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP}
}

// Quit ends a daemon, as gently as the system can.
const Quit = syscall.SIGKILL
