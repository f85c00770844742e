package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/textfile"
)

const (
	// programFolders are the names of folders that hold programs and belong to an installation.
	programFolders = "bin sbin shims condabin"
	// installationParts are what programs need from beside their folder. Settings and credentials,
	// such as ~/.cargo/credentials.toml, are kept there too, so the rest stays hidden.
	installationParts = `bin sbin shims lib lib32 lib64 libexec include share pyvenv.cfg
		version versions installs plugins pyenv.d rbenv.d nodenv.d`
	// distributionMarks tell a vendor's whole tree (Go, conda, a JDK, Homebrew) from a folder of the user's.
	distributionMarks = "pkg/tool conda-meta jmods Cellar"
)

// addPrograms shows the programs on PATH and what they need to run.
func (v *view) addPrograms(searchPath []string) {
	seen := map[string]bool{}
	for _, dir := range searchPath {
		// Under WSL these are Windows drives: slow to list, and their programs run outside Linux.
		if names := split(dir); len(names) < 2 || names[0] != "mnt" || len(names[1]) > 1 {
			v.addProgramFolder(dir, seen)
		}
	}
}

func (v *view) addProgramFolder(dir string, seen map[string]bool) {
	dir, ok := v.follow(dir)
	if !ok || seen[dir] {
		return
	}
	seen[dir] = true
	system, whole := v.covers(dir), textfile.OneOf(filepath.Base(dir), programFolders)
	if whole && !system {
		v.show(dir)
		v.addInstallation(filepath.Dir(dir))
	}
	for _, entry := range list(dir) {
		path := filepath.Join(dir, entry.Name())
		if entry.Type() == fs.ModeSymlink {
			v.addLinkedProgram(path, seen)
		} else if system {
			continue
		} else if info, err := entry.Info(); err == nil && isProgram(info) {
			v.shown[path] = true
		} else if whole && (err != nil || entry.Name()[0] == '.' || !entry.IsDir() && isPrivate(info)) {
			v.hidden = append(v.hidden, path)
		}
	}
}

// addLinkedProgram shows where a link on PATH leads, as pipx, uv and npm make them.
func (v *view) addLinkedProgram(link string, seen map[string]bool) {
	if info, err := os.Stat(link); err != nil || !isProgram(info) {
		return
	}
	target, ok := v.follow(link)
	if !ok || v.covers(target) {
		return
	}
	v.shown[target] = true
	if prefix, _, ok := strings.Cut(target, "/node_modules/"); ok {
		v.show(prefix + "/node_modules")
	} else if dir := filepath.Dir(target); textfile.OneOf(filepath.Base(dir), programFolders) {
		v.addProgramFolder(dir, seen)
	}
}

func isProgram(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Mode()&0o111 != 0 }

// addInstallation shows the parts of prefix that the programs in prefix/bin need.
func (v *view) addInstallation(prefix string) {
	switch {
	case filepath.Base(prefix) == ".local":
		v.show(filepath.Join(prefix, "lib")) // its share folder holds keyrings and histories
		return
	case slices.Contains(v.hidden, prefix), textfile.OneOf(prefix, "/ /root"), textfile.OneOf(filepath.Dir(prefix), "/home /Users"):
		return
	}
	distribution := slices.ContainsFunc(strings.Fields(distributionMarks), func(mark string) bool { return exists(filepath.Join(prefix, mark)) })
	for _, entry := range list(prefix) {
		name := entry.Name()
		if textfile.OneOf(name, installationParts) || distribution && name[0] != '.' && !textfile.OneOf(name, "etc var pip.conf condarc") {
			v.show(filepath.Join(prefix, name))
		}
	}
}

// addToolchains shows what toolchains keep apart from their programs. They look for it under
// HOME, which commands have their own of, so it returns the variables that say where it is.
func (v *view) addToolchains(searchPath []string) (env []string) {
	home, _ := os.UserHomeDir() // if unset, the paths below are relative and left out
	gopath, _, _ := strings.Cut(cmp.Or(os.Getenv("GOPATH"), filepath.Join(home, "go")), string(filepath.ListSeparator))
	for _, t := range []struct {
		variable string
		// Unless the variable is set, the folder is at usual, or at from, seen from a PATH entry that ends in onPath.
		onPath, from, usual string
		parts               string
	}{
		{"GOMODCACHE", "go/bin", "../pkg/mod", filepath.Join(gopath, "pkg/mod"), "."},
		{"RUSTUP_HOME", ".cargo/bin", "../../.rustup", filepath.Join(home, ".rustup"), "toolchains settings.toml update-hashes downloads tmp"},
		{"PYTHONUSERBASE", ".local/bin", "..", "", "lib"},
		{"PYENV_ROOT", ".pyenv/shims", "..", "", "versions"},
		{"ASDF_DATA_DIR", ".asdf/shims", "..", "", "installs"},
		{"MISE_DATA_DIR", "mise/shims", "..", "", "installs"},
		{"VOLTA_HOME", ".volta/bin", "..", "", "tools"},
		{"UV_PYTHON_INSTALL_DIR", "", "", filepath.Join(home, ".local/share/uv/python"), "."},
	} {
		places := []string{os.Getenv(t.variable), t.usual}
		for _, dir := range searchPath {
			if t.onPath != "" && strings.HasSuffix(filepath.ToSlash(dir), "/"+t.onPath) {
				places = append(places, filepath.Join(dir, t.from))
			}
		}
		parts := strings.Fields(t.parts)
		for _, place := range places {
			if filepath.IsAbs(place) && v.show(filepath.Join(place, parts[0])) {
				for _, part := range parts[1:] {
					v.show(filepath.Join(place, part))
				}
				env = append(env, t.variable+"="+place)
				break
			}
		}
	}
	return env
}
