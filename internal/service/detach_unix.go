//go:build unix

package service

import "syscall"

// Detached lets a process outlive its terminal.
func Detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// Quit ends a daemon, as gently as the system can.
const Quit = syscall.SIGTERM
