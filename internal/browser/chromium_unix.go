//go:build unix

package browser

import (
	"os"
	"os/exec"
	"runtime"
)

// usePipes has a shell move the pipes to descriptors 3 and 4, since the tether uses 3 until then.
func usePipes(cmd *exec.Cmd, in, out *os.File) {
	cmd.Args = append([]string{"/bin/sh", "-c", `exec "$@" 3<&0 4>&1 </dev/null >/dev/null`, "sh"}, cmd.Args...)
	cmd.Stdin, cmd.Stdout = in, out
}

// opener shows an address in the user's usual browser.
func opener(address string) *exec.Cmd {
	if runtime.GOOS == "darwin" {
		return exec.Command("open", address)
	}
	return exec.Command("xdg-open", address)
}
