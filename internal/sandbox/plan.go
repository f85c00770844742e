package sandbox

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"chela/internal/tool"
)

// plan is all that a helper is told: what commands may touch and how they start.
type plan struct {
	Backend string
	Dir     string
	// Private is Chela's home.
	Private string
	// ReadOnly and Full are as in tool.Access.
	ReadOnly, Full bool
	// Temp and Home are the commands' own folders. With Dir and Write, they are all that can be written.
	Temp, Home string
	Write      []string
	// Given holds files that the daemon writes for commands.
	Given string
	// Read lists all else that can be seen. A symbolic link in it grants the link, not its target.
	Read []string
	// Args is the program and the arguments that precede the command.
	Args []string
	// Env is the commands' whole environment, and Path its PATH.
	Env, Path []string
	// Commands reach the daemon by Forwards in a network namespace, and else by ProxyPort.
	Forwards  []forward
	ProxyPort int
	// Sockets opens the whole network, where there is no proxy.
	Sockets bool
	limits

	ignored []byte   // the owner's global git ignore file
	closed  []string // hidden paths that grants must leave out, as nothing can mask them
}

// forward joins an address on a sandbox's own loopback to one on the host's or, without To, to the proxy.
type forward struct{ Listen, To string }

// Cache is where the commands of a workspace have their home and their temporary files.
func (s *Sandbox) Cache(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return realPath(filepath.Join(s.home, "cache", "sandbox", hex.EncodeToString(sum[:8])))
}

// newPlan prepares the commands' own folders for a workspace and decides what they may see.
func (s *Sandbox) newPlan(backend, dir string, access tool.Access) (plan, error) {
	chelaHome := realPath(s.home)
	if resolved, err := CheckWorkspace(dir, chelaHome); err != nil {
		return plan{}, err
	} else if resolved != dir {
		return plan{}, fmt.Errorf("the workspace %s now leads to %s", dir, resolved)
	}
	own := s.Cache(dir)
	p := plan{Backend: backend, Dir: dir, Temp: filepath.Join(own, "tmp"), Home: filepath.Join(own, "home"), Args: shellArgs(), Path: searchPath()}
	p.Private, p.Given, p.limits = chelaHome, filepath.Join(own, "given"), s.config.limits()
	p.ReadOnly, p.Full, p.Sockets = access.ReadOnly, access.Full, access.Full || len(access.Hosts) > 0 && !s.Status().Network
	for _, folder := range []string{p.Temp, p.Home, p.Given} {
		// A command may have changed the mode.
		if err := cmp.Or(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o700)); err != nil {
			return plan{}, err
		}
	}
	removeStale(p.Temp, week)
	removeStale(p.Given, 13*week) // left by a daemon that was killed
	names := strings.Split(strings.TrimPrefix(dir, chelaHome+string(filepath.Separator)), string(filepath.Separator))
	var err error
	if p.ignored, err = seedHome(p.Home, !isAgentFolder(names, "spaces", 4)); err != nil {
		return plan{}, err
	}
	for _, path := range access.Hidden {
		if path = realPath(path); backend == Landlock && !within(path, dir) {
			p.closed = append(p.closed, path)
		}
	}
	v := newView(dir, chelaHome)
	v.hidden = append(v.hidden, p.closed...)
	if p.Env = p.environment(); !isContainer(backend) {
		if backend != None {
			v.addSystem()
			v.addPrograms(p.Path)
		}
		if p.Sockets {
			v.show("/etc/resolv.conf") // often a link into /run
		}
		p.Env = append(p.Env, v.addToolchains(p.Path)...)
	}
	p.Read, p.Write = outermost(append(v.paths(), p.granted(access.Read, true)...)), outermost(p.granted(access.Write, false))
	if p.Full && backend == Landlock {
		p.Write = p.granted([]string{"/"}, false)
	}
	return p, nil
}

// granted returns as much of the paths as exists. A folder that holds Chela's home gives its other
// entries, and a path inside that home counts only for reading.
func (p plan) granted(paths []string, reading bool) []string {
	// The last is there to split /tmp, which would otherwise cover the commands' own.
	v := &view{workspace: p.Dir, shown: map[string]bool{}, hidden: []string{p.Private, "/proc", "/dev", "/tmp/\x00"}}
	if p.Backend == Landlock || p.Backend == Seatbelt {
		v.hidden = v.hidden[:3]
	}
	if p.Backend == Landlock && p.ReadOnly && !reading { // there, a folder's rights reach all that is under it
		v.hidden = append(v.hidden, p.Dir)
	}
	v.hidden = append(v.hidden, p.closed...)
	for _, path := range paths {
		if filepath.IsAbs(path) && !withinAny(path, p.closed) && exists(path) && realPath(path) == path && !within(path, p.Dir) && !within(path, "/proc") && !within(path, "/dev") &&
			(reading || !within(path, p.Private)) {
			v.shown[path] = true
		}
	}
	return v.paths()
}

// toMask returns what commands could otherwise see of the hidden paths. A folder that holds the
// workspace or Chela's home gives its other entries.
func (p plan) toMask(hidden []string) (paths []string) {
	for _, path := range hidden {
		path = realPath(path)
		overlaps := func(shown string) bool { return within(path, shown) || within(shown, path) }
		if within(path, p.Dir) {
			paths = append(paths, path)
		} else if p.Full && !isContainer(p.Backend) || slices.ContainsFunc(p.Read, overlaps) || slices.ContainsFunc(p.Write, overlaps) {
			paths = append(paths, (&view{shown: map[string]bool{path: true}, hidden: []string{p.Dir, p.Private}}).paths()...)
		}
	}
	return paths
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

// outermost sorts paths, and drops those that lie under another.
func outermost(paths []string) (kept []string) {
	v := &view{shown: map[string]bool{}}
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if !v.covers(path) {
			v.shown[path], kept = true, append(kept, path)
		}
	}
	return kept
}

// withVariables returns env with the NAME=value entries in place of any of the same name.
func withVariables(env, variables []string) []string {
	for _, entry := range variables {
		name, _, _ := strings.Cut(entry, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), entry)
	}
	return env
}

// passedOn names the daemon's variables that commands get. None of them holds a secret.
const passedOn = `LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME TZ USER LOGNAME
	GOROOT GOTOOLCHAIN JAVA_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_VERSION RBENV_VERSION NODENV_VERSION
	RUSTUP_TOOLCHAIN ASDF_DIR DEVELOPER_DIR SDKROOT LD_LIBRARY_PATH
	SystemRoot SystemDrive windir ComSpec PATHEXT PSModulePath ProgramFiles ProgramFiles(x86) ProgramData USERNAME`

func (p plan) environment() []string {
	temp, cache := p.Temp, filepath.Join(p.Home, ".cache")
	if p.Backend == Namespaces && !p.Full || isContainer(p.Backend) {
		temp = "/tmp"
	}
	if home, err := os.UserHomeDir(); err == nil && p.Full && !isContainer(p.Backend) { // p is a copy
		p.Home, cache = home, filepath.Join(home, ".cache")
	}
	env := []string{
		"PATH=" + strings.Join(p.Path, string(filepath.ListSeparator)),
		"HOME=" + p.Home, "PWD=" + p.Dir, "TMPDIR=" + temp, "TMP=" + temp, "TEMP=" + temp,
		"XDG_CACHE_HOME=" + cache, "GOCACHE=" + filepath.Join(cache, "go-build"),
		"SHELL=" + shellArgs()[0], // or bash reads the password file at every start
		// Nobody is there to answer a prompt, and a poll should see output as it is printed.
		"TERM=dumb", "NO_COLOR=1", "PAGER=cat", "GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0", "PYTHONUNBUFFERED=1",
		"TAR_OPTIONS=--no-same-owner", // root's tar fails if it may not give files away
	}
	if filepath.Separator == '\\' {
		env = append(env, "USERPROFILE="+p.Home, "APPDATA="+filepath.Join(p.Home, ".config"), "LOCALAPPDATA="+cache)
	}
	for name := range strings.FieldsSeq(passedOn) {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	// C.UTF-8 differs from no locale only in its characters. Asking for just those spares every program
	// loading eleven more files, and gives UTF-8 under a service manager, which sets no locale.
	if lang := os.Getenv("LANG"); runtime.GOOS == "linux" && os.Getenv("LC_CTYPE") == "" && (lang == "" || lang == "C.UTF-8") {
		env = append(slices.DeleteFunc(env, func(entry string) bool { return entry == "LANG="+lang }), "LC_CTYPE=C.UTF-8")
	}
	return env
}

// searchPath returns the absolute entries of PATH.
func searchPath() []string {
	var dirs []string
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")) {
		if dir = filepath.Clean(dir); filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

const week = 7 * 24 * time.Hour

// removeStale deletes what lay untouched in temp for so long. Nothing goes sooner, because a
// conversation expects its files to outlast an idle helper.
func removeStale(temp string, age time.Duration) {
	for _, entry := range list(temp) {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = os.RemoveAll(filepath.Join(temp, entry.Name())) // what resists is tried at the next start
		}
	}
}

// list returns as much of a folder as can be read.
func list(dir string) []os.DirEntry {
	entries, _ := os.ReadDir(dir)
	return entries
}
