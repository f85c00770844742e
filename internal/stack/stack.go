// Package stack grows a goroutine's stack in one step.
package stack

import "runtime"

// crowd is the number of goroutines from which the room that each holds while it waits costs more than it saves.
const crowd = 256

// Reserve makes room for a query or a turn while the stack is still shallow. Otherwise Go doubles it several times on the
// way down, and each time copies it and reads the binary's tables for every frame, which takes time and maps megabytes.
func Reserve() {
	if runtime.NumGoroutine() < crowd {
		grow[[20 << 10]byte](false)
	}
}

// This runs before the libraries' own start-up, which goes deeper still.
func init() { grow[[100 << 10]byte](false) }

//go:noinline
func grow[Room any](use bool) {
	if use { // the frame is this large either way
		var room Room
		touch(&room)
	}
}

//go:noinline
func touch[Room any](*Room) {}
