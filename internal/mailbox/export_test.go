package mailbox

import "testing"

// NothingIsLoopback has the servers on this machine treated like any other, until the test ends.
func NothingIsLoopback(t *testing.T) {
	usual := isLoopback
	t.Cleanup(func() { isLoopback = usual })
	isLoopback = func(string) bool { return false }
}
