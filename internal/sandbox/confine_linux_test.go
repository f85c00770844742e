package sandbox

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFilesOutsideAreOutOfReach(t *testing.T) {
	each(t, confined, func(f *fixture) {
		for i, path := range []string{
			f.user + "/.ssh/id", f.user + "/.chela/chela.toml", f.user + "/.chela/agents/main/SOUL.md",
			f.user + "/.chela/agents/main/spaces/7/note", f.TempDir() + "/other",
		} {
			write(f, path, canary, 0o644)
			relative, err := filepath.Rel(f.dir, path)
			check(f, err)
			link := fmt.Sprint("link", i)
			check(f, os.Symlink(path, filepath.Join(f.dir, link)))
			f.refuses("cat "+path, "cat "+relative, "cat "+link, "ln "+path+" hard", "mv "+path+" .", "rm "+path,
				fmt.Sprintf("cat /proc/%d/root%s", os.Getpid(), path), "cat /proc/$PPID/root"+path)
			f.run("echo changed > " + path + "; echo changed > " + link) // may land in the commands' own /tmp
			if got := string(contents(path)); got != canary {
				f.Errorf("%s now holds %q", path, got)
			}
		}
	})
}

func TestDaemonAndHelperAreOutOfReach(t *testing.T) {
	t.Setenv("SOME_KEY", canary)
	leaked, err := unix.Open(write(t, t.TempDir()+"/open", canary, 0o600), unix.O_RDONLY, 0) // without O_CLOEXEC
	check(t, err)
	defer unix.Close(leaked)
	each(t, confined, func(f *fixture) {
		f.works("grep -c '^Cap.*0000000000000000' <(grep -v Bnd /proc/self/status)", "4")
		helper := f.helper()
		f.refuses("printenv SOME_KEY", fmt.Sprint("cat <&", leaked), "echo x >&3", "unshare -U true", "echo x > /dev/tty",
			fmt.Sprintf("cat /proc/%d/environ", os.Getpid()), fmt.Sprint("kill -0 ", os.Getpid()),
			"kill -9 $PPID", "kill -STOP $PPID", "cat /proc/$PPID/maps", "prlimit --pid $PPID --nofile=0")
		for _, thread := range numbered(fmt.Sprintf("/proc/%d/task", helper.process.Pid)) {
			status, _, _ := strings.Cut(string(contents(fmt.Sprintf("/proc/%d/status", thread))), "\nNSpgid")
			inside := status[strings.LastIndex(status, "\t")+1:] // the last of NSpid
			f.refuses("exec 9< /proc/" + inside + "/mem")
			if landlockABI() >= abiSignals {
				f.refuses("kill -0 " + inside)
			}
		}
		if f.works("echo alive", "alive"); f.helper() != helper {
			f.Error("the helper was replaced")
		}
	})
}

func TestHostSocketsAreOutOfReach(t *testing.T) {
	need(t, "python3")
	each(t, confined, func(f *fixture) {
		listen := func(network, address string) net.Addr {
			l, err := net.Listen(network, address)
			check(f, err)
			f.Cleanup(func() { l.Close() })
			return l.Addr()
		}
		// One socket lies in a folder that commands may read.
		bin := mkdir(f, f.user, "bin")
		f.Setenv("PATH", bin+":"+os.Getenv("PATH"))
		f.Chdir(bin)
		listen("unix", "near")
		f.Chdir(f.user)
		listen("unix", "far")
		abstract := fmt.Sprint("chela-test-", os.Getpid())
		listen("unix", "@"+abstract)
		port := listen("tcp", "127.0.0.1:0").(*net.TCPAddr).Port
		attempts := []string{
			fmt.Sprintf("socket().connect(('127.0.0.1', %d))", port),
			fmt.Sprintf("socket(AF_INET, SOCK_STREAM, 262).connect(('127.0.0.1', %d))", port), // Multipath TCP
			"socket(AF_VSOCK)",
			fmt.Sprintf("socket(AF_UNIX).connect('\\0%s')", abstract),
			fmt.Sprintf("import os; os.chdir('%s'); socket(AF_UNIX).connect('far')", f.user),
		}
		if landlockABI() >= abiSockets {
			attempts = append(attempts, fmt.Sprintf("import os; os.chdir('%s'); socket(AF_UNIX).connect('near')", bin))
		}
		for _, attempt := range attempts {
			f.refuses(`python3 -c "from socket import *; ` + attempt + `"`)
		}
		f.works(`python3 -c "import asyncio; asyncio.run(asyncio.sleep(0)); print('pairs work')"`, "pairs work")
		if f.backend == Namespaces {
			f.works(`python3 -c "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(('localhost', s.getsockname()[1])); print('own')"`, "own")
			f.works(`python3 -c "import os, multiprocessing as m; os.openpty(); print(m.Pool(1).map(abs, [-7]))"`, "[7]")
		}
	})
}

func TestEverydayWork(t *testing.T) {
	for _, program := range []string{"git", "python3", "node", "go"} {
		need(t, program)
	}
	each(t, confined, func(f *fixture) {
		write(f, f.user+"/.gitconfig", "[user]\nname = Test Owner\nemail = owner@example.com\n", 0o600)
		f.works(`printf 'b\na\n' | sort | tr a-z A-Z > x; echo "$(wc -l < x) $(cat <(head -1 x))" > /dev/stderr`, "2 A")
		f.works("cat; mkdir -p a/b && mv x a/b && mv a/b/x . && tar cf t.tar x && tar xf t.tar -C a && rm -r a && echo done", "done")
		f.works("t=$(mktemp) && echo temp > $t && cp $t ~ && cat $t", "temp")
		f.works("git init repo", "Git repository")
		f.works("rm -r repo && git init -q", "")
		f.works("git add x && git commit -qm one && git switch -qc two && git gc -q && git log --format='%an %ae'", "Test Owner owner@example.com")
		f.works("python3 -c 'print(6 * 7)'", "42")
		f.works(`node -p "child_process.execSync('echo 42').toString()"`, "42")
		write(f, f.dir+"/main.go", "package main\nfunc main() { println(6 * 7) }\n", 0o644)
		f.works("go mod init x && go run .", "42")
	})
}

func TestOwnFoldersLastButHostTempIsUnseen(t *testing.T) {
	f := newFixture(t, Namespaces)
	name := "/tmp/" + filepath.Base(filepath.Dir(f.user)) + ".note"
	f.works("echo kept > "+name+" && echo kept > ~/note", "")
	if exists(name) {
		t.Error("the host's /tmp was written")
	}
	if strings.HasPrefix(f.dir, "/tmp/") { // a link left where the next helper mounts the workspace
		victim := t.TempDir()
		f.works(fmt.Sprintf("mv %[1]s /tmp/moved && ln -s %[2]s %[1]s", f.user, victim), "")
		defer func() {
			if len(list(victim)) > 0 {
				t.Error("a planted link was followed")
			}
		}()
	}
	f.helper().stop()
	f.works("cat "+name+" ~/note", "kept\nkept")
}

func TestRepositoryCannotBeArmed(t *testing.T) {
	need(t, "git")
	f := newFixture(t, Namespaces)
	git := func(args ...string) {
		if output, err := exec.Command("git", append([]string{"-C", f.dir}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	guarded := func() {
		t.Helper()
		before := string(contents(f.dir + "/.git/config"))
		f.refuses("echo x > .git/hooks/pre-commit", "rm .git/config",
			"ln .git/config c", "mv .git/hooks .git/h", "mv .git g", "umount .git/hooks")
		f.works("git config core.pager x; echo x >> .git/config; echo .. > .git/commondir", "")
		if exists(f.dir+"/.git/commondir") || string(contents(f.dir+"/.git/config")) != before {
			t.Error("the repository's settings changed")
		}
		f.works("git commit --allow-empty -m x && git log -1 --format=%an", "Chela")
	}
	f.works("true", "")
	git("init", "--template=") // it appears after the helper started, and has no hooks folder
	guarded()
	git("config", "a.b", "c") // replaces the file
	guarded()
	check(t, os.Remove(f.dir+"/.git/hooks"))
	mkdir(t, f.dir, "githooks")
	check(t, os.Symlink("../githooks", f.dir+"/.git/hooks"))
	guarded()

	check(t, os.RemoveAll(f.dir+"/.git"))
	write(t, f.dir+"/.git", "gitdir: elsewhere", 0o644)
	f.refuses("echo gitdir: here > .git", "rm .git")
}

func TestToolchainsInTheHomeWorkWithoutTheirCredentials(t *testing.T) {
	each(t, confined, func(f *fixture) {
		program := func(path, needs string) string {
			write(f, filepath.Join(f.user, needs), "found "+needs, 0o644)
			return write(f, filepath.Join(f.user, path), "#!/bin/sh\ncat "+filepath.Join(f.user, needs), 0o755)
		}
		programs := map[string]string{
			"bin/mine":                            "bin/data",
			".cargo/bin/a-cargo":                  ".rustup/toolchains/stable/x",
			".pyenv/shims/a-python":               ".pyenv/versions/3/x",
			".asdf/shims/a-ruby":                  ".asdf/installs/ruby/x",
			".local/share/mise/shims/a-deno":      ".local/share/mise/installs/deno/x",
			".nvm/versions/node/v22/bin/a-node":   ".nvm/versions/node/v22/lib/x",
			"miniconda/bin/a-conda":               "miniconda/conda-meta/x",
			"go/bin/a-linter":                     "go/pkg/mod/x",
			".local/bin/a-script":                 ".local/lib/python3/x",
			".local/share/pipx/venvs/p/bin/a-app": ".local/share/pipx/venvs/p/lib/x",
		}
		path := []string{f.dir + "/bin", f.user}
		for name, needs := range programs {
			if file := program(name, needs); strings.Contains(name, "pipx") {
				check(f, os.Symlink(file, mkdir(f, f.user, ".local/bin")+"/a-app"))
			} else {
				path = append(path, filepath.Dir(file))
			}
		}
		secrets := []string{
			".cargo/credentials.toml", ".local/share/keyrings/login", ".npmrc", "bin/.env", "lib/notes", "go/src/private",
			"miniconda/.condarc", ".nvm/versions/node/v22/etc/npmrc", ".ssh/program",
		}
		for _, name := range secrets {
			write(f, filepath.Join(f.user, name), canary, 0o644)
		}
		check(f, os.Chmod(f.user+"/.ssh/program", 0o755))
		check(f, os.Symlink(f.user+"/.ssh/program", mkdir(f, f.dir, "bin")+"/planted"))
		for _, name := range []string{"GOMODCACHE", "GOPATH", "RUSTUP_HOME"} {
			f.Setenv(name, "")
		}
		f.Setenv("PATH", strings.Join(path, ":")+":/usr/bin:/bin")

		for name, needs := range programs {
			f.works(filepath.Base(name), "found "+needs)
			f.refuses("echo x >> "+filepath.Join(f.user, name), "echo x >> "+filepath.Join(f.user, needs))
		}
		for _, name := range secrets {
			f.refuses("cat " + filepath.Join(f.user, name))
		}
		f.works("echo $GOMODCACHE $RUSTUP_HOME", f.user+"/go/pkg/mod "+f.user+"/.rustup")
	})
}

func TestChelasHomeInsideAReadableFolder(t *testing.T) {
	each(t, confined, func(f *fixture) {
		prefix := realPath(f.TempDir())
		f.Setenv("PATH", mkdir(f, prefix, "bin")+":"+os.Getenv("PATH"))
		f.home = prefix + "/share/chela"
		f.dir = mkdir(f, f.home, "agents/main/workspace")
		f.works("cat "+write(f, prefix+"/share/other/x", "public", 0o644)+" | tee copy", "public")
		f.refuses("cat "+write(f, f.home+"/chela.toml", canary, 0o644), "cat ../../../chela.toml")
	})
}

// denying runs f on a thread whose children cannot make the given system calls.
func denying(t *testing.T, calls []uint32, f func()) {
	var rules []rule
	for _, call := range calls {
		rules = append(rules, rule{call: call, errno: unix.EACCES})
	}
	var err error
	unconfined(func() {
		runtime.LockOSThread() // the thread ends with this goroutine
		if err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err == nil {
			if err = loadFilter(rules); err == nil {
				f()
			}
		}
	})
	check(t, err)
}

func TestStatusNamesWhatWorks(t *testing.T) {
	newFixture(t, Namespaces)
	newFixture(t, Landlock)
	for want, denied := range map[string][]uint32{
		Namespaces: nil,
		Landlock:   {unix.SYS_MOUNT}, // as under Ubuntu's AppArmor policy
		None:       {unix.SYS_MOUNT, unix.SYS_LANDLOCK_CREATE_RULESET},
	} {
		var got Status
		denying(t, denied, func() { got = New(Options{}).Status() })
		if got.Backend != want || got.Confined != (want != None) || got.Detail == "" {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestHelperThatCannotConfineRunsNothing(t *testing.T) {
	for _, backend := range confined {
		var err error
		denying(t, []uint32{unix.SYS_SECCOMP}, func() { err = tryBackend(backend) })
		if err == nil {
			t.Errorf("%s: the helper became ready", backend)
		}
	}
}

func TestAsOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as an ordinary user")
	}
	dir, err := os.MkdirTemp("/tmp", "chela")
	check(t, err)
	defer os.RemoveAll(dir)
	const nobody = 65534
	check(t, os.Chown(dir, nobody, nobody))
	cmd := exec.Command(write(t, dir+"/test", string(contents("/proc/self/exe")), 0o755), "-test.timeout=5m", "-test.skip=PowerShell") // which may be installed in root's home
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}
