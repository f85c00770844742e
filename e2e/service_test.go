//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// systemctl starts the unit's command with only the unit's variables, and refuses a unit that has no file.
const systemctl = `#!/bin/sh
PATH=/usr/bin:/bin unit="$HOME/.config/systemd/user/$3"
echo "$*" >> "$HOME/calls"
case $2 in
start)
	test -f "$unit" || exit 5
	eval "env -i $(sed -n 's/^Environment=//p' "$unit" | tr '\n' ' ') $(sed -n 's/^ExecStart=//p' "$unit" | sed 's/\$\$/$/g') >> '$HOME/journal' 2>&1 &";;
stop) test -f "$unit" || exit 5; test -f "$HOME/.chela/run/daemon.json" && kill "$(cat "$HOME/.chela/service.pid")"; exit 0;;
esac
`

func TestAServiceFromInstallToUninstall(t *testing.T) {
	h := newHome(t, obedient)
	bin := filepath.Join(h.user, "bin")
	h.env = append(h.env, "PATH="+bin, "SEARCH_KEY=only-in-this-shell")
	chela := func(args ...string) string {
		cmd := h.command(args...)
		if os.Geteuid() == 0 { // root's unit would go in /etc
			ids := []syscall.SysProcIDMap{{ContainerID: 1000, HostID: 0, Size: 1}}
			cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil {
			t.Log(err)
			h.missing("user namespaces")
		}
		return string(out) + cmd.ProcessState.String()
	}
	service := func(args ...string) string { return chela(append([]string{"service"}, args...)...) }
	h.expect(service("install"), "no service manager", "container", "status 1")
	for name, script := range map[string]string{"systemctl": systemctl, "loginctl": "#!/bin/sh\nexit 1\n", "journalctl": "#!/bin/sh\necho \"$*\"\n/bin/cat \"$HOME/journal\"\n"} {
		h.write(filepath.Join(bin, name), script)
		h.must(os.Chmod(filepath.Join(bin, name), 0o700))
	}
	h.expect(service("start"), "chela service install", "status 1")
	byHand := h.serve()
	h.expect(service("install"), "by hand", "status 1")
	byHand.end(syscall.SIGTERM)

	h.configure("[[web.search]]\nprovider = \"brave\"\napi_key = \"${SEARCH_KEY}\"\n")
	h.expect(service("install"), "Installed", "enable-linger", "this shell's SEARCH_KEY", "cannot start yet", "status 1")
	unit := filepath.Join(h.user, ".config/systemd/user/chela.service")
	h.expect(h.read(unit), "CHELA_HOME="+h.dir, "PATH="+bin, "!only-in-this-shell", "!"+token)
	h.write(".env", "SEARCH_KEY=only-in-this-shell\n")
	t.Cleanup(func() {
		if pid := h.read("service.pid"); h.read("run/daemon.json") != "" {
			_ = exec.Command("/bin/sh", "-c", "kill "+pid).Run()
		}
	})
	h.expect(service("start"), "chela.service is running", "status 0")
	first := service("status")
	h.expect(service("install"), "is running", "!SEARCH_KEY", "!"+first)
	h.expect(h.run("ask", "hello"), "You said: hello")
	h.expect(service("logs", "-f"), "--user-unit chela.service", "--follow", "Chela is ready")
	first = service("status")
	h.expect(service("restart"), "is running", "!"+first)
	h.expect(service("stop")+service("status"), "Stopped.", "not running", "status 1")
	h.expect(chela("open")+chela("stop"), "chela.service is running", "/#/sign-in/", "!background", "Stopped.")
	h.expect(service("uninstall")+h.read(unit), "Removed.", "!ExecStart")
	h.expect(h.read(filepath.Join(h.user, "calls")), "--user enable "+unit, "--user disable chela.service")
}
