package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestOpenShowsTheAppSignedIn(t *testing.T) {
	if !offline(t) {
		return
	}
	h := newHome(t, obedient)
	h.needPrograms("Xvfb", "chromium", "xwininfo")
	h.write("chela.toml", "[server]\nlisten = 5\n")
	h.expect(h.fail("open"), "the daemon did not start", "listen")
	h.configure("")
	t.Cleanup(func() {
		stop := h.command("stop")
		_ = (&exec.Cmd{Path: stop.Path, Args: stop.Args, Env: stop.Env}).Run() // the test's context has ended
	})
	first := h.run("open")
	h.expect(first, "in the background", "No browser", "/#/sign-in/")
	h.expect(h.read("daemon.log"), "Chela is ready", "!sign-in")
	d := &daemon{home: h}
	h.must(json.Unmarshal([]byte(h.read("run/daemon.json")), d))

	// Chromium's sandbox refuses root, whom the test's namespace makes us.
	bin, path := filepath.Join(h.user, "bin"), os.Getenv("PATH")
	program := func(name, script string) {
		h.write(filepath.Join(bin, name), "#!/bin/sh\nPATH='"+path+"'\necho \"$@\" >>\"$HOME/arguments\"\n"+script)
		h.must(os.Chmod(filepath.Join(bin, name), 0o700))
	}
	program("chromium", "exit 1")
	program("xdg-open", "")
	display := h.start("Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "unix", "-screen", "0", "1100x720x24")()
	h.env = append(h.env, "DISPLAY=:"+display, "PATH="+bin+":"+path)
	arguments := func() string { return h.read(filepath.Join(h.user, "arguments")) }
	h.expect(h.run("open"), "Opened "+d.URL, "!background")
	h.eventually("a browser", func() bool { return strings.Contains(arguments(), "--app=file://") })

	program("chromium", `echo $$ >"$HOME/pid"; exec chromium --no-sandbox --test-type --disable-gpu --password-store=basic --user-data-dir="$PROFILE" "$@"`)
	profile, err := os.MkdirTemp("", "chela-open-") // its children may outlive it for a moment
	h.must(err)
	defer os.RemoveAll(profile)
	h.env = append(h.env, "PROFILE="+profile, "XDG_CONFIG_HOME="+profile, "XDG_CACHE_HOME="+profile, "XDG_DATA_HOME="+profile)
	defer func() {
		if pid, err := strconv.Atoi(strings.TrimSpace(h.read(filepath.Join(h.user, "pid")))); err == nil {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
	}()
	h.run("open")
	h.eventually("the sign-in", func() bool { return strings.Contains(d.call("GET", "/api/devices", ""), "Chrome, Linux") })
	h.eventually("a window with no tabs", func() bool { return strings.Contains(h.sh("xwininfo -root -tree", "LC_ALL=C.UTF-8"), `Chela": (`) })
	page, err := os.Stat(h.path("run/chela-open.html"))
	if h.must(err); page.Mode().Perm() != 0o600 {
		t.Errorf("the page is %v", page.Mode())
	}
	h.expect(arguments(), "!sign-in")

	h.expect(h.run("stop")+h.run("stop"), "Stopped.\nNo daemon is running.")
}
