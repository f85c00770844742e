package mailbox

// NothingIsLoopback has the servers on this machine treated like any other.
func NothingIsLoopback() { isLoopback = func(string) bool { return false } }
