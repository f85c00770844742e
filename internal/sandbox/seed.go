package sandbox

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/pelletier/go-toml/v2"
)

// seedHome writes into the commands' home the few settings of the user's that tools need. Other
// people's spaces get the defaults alone, so nobody else commits under the owner's name.
// It returns git's ignore file.
func seedHome(dir string, owners bool) (ignored []byte, err error) {
	git := gitconfig.New().SetOption("user", "", "name", "Chela").SetOption("user", "", "email", "chela@localhost")
	// Under some back ends a repository's own config is read-only, so a new branch records no upstream, and a push needs none.
	git.SetOption("branch", "", "autoSetupMerge", "false").SetOption("push", "", "default", "current")
	seedForges(git)
	files := map[string][]byte{".config/go/telemetry/mode": []byte("off")} // or go leaves a process behind
	if home, err := os.UserHomeDir(); err == nil && owners {
		config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
		copyGitSettings(git, filepath.Join(config, "git", "config"), home, 0)
		copyGitSettings(git, cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), filepath.Join(home, ".gitconfig")), home, 0)
		files[".config/git/ignore"] = contents(filepath.Join(config, "git", "ignore"))
		files[".tool-versions"] = contents(filepath.Join(home, ".tool-versions"))
		files[".config/mise/config.toml"] = miseTools(filepath.Join(config, "mise", "config.toml"))
	}
	var text bytes.Buffer
	if err := gitconfig.NewEncoder(&text).Encode(git); err != nil {
		return nil, err
	}
	files[".config/git/config"] = text.Bytes()

	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for name, data := range files {
		if len(data) > 0 {
			_ = root.Remove(name)
			createIn(root, name, data)
		}
	}
	createIn(root, ".gitconfig", nil) // git config --global then writes here, where it lasts
	return files[".config/git/ignore"], nil
}

// createIn writes a new file in the commands' home, where they may have left anything in the way.
// Following none of it matters; failing does not, or one stray file would stop every later command.
func createIn(home *os.Root, name string, data []byte) {
	_ = home.MkdirAll(filepath.Dir(name), 0o700)
	if f, err := home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_, _ = f.Write(data)
		f.Close()
	}
}

// copyGitSettings takes the user's identity from a git config file. The rest stays behind, as it
// may hold tokens. The file is parsed here because running git would run it unconfined.
func copyGitSettings(to *gitconfig.Config, file, home string, depth int) {
	from := gitconfig.New()
	text := bytes.TrimPrefix(contents(file), []byte("\ufeff"))
	_ = gitconfig.NewDecoder(bytes.NewReader(text)).Decode(from) // what precedes a fault still counts
	for _, setting := range [][2]string{{"user", "name"}, {"user", "email"}, {"init", "defaultBranch"}, {"core", "autocrlf"}} {
		if value := from.Section(setting[0]).Option(setting[1]); value != "" {
			to.SetOption(setting[0], "", setting[1], value)
		}
	}
	for _, included := range from.Section("include").OptionAll("path") {
		if rest, ok := strings.CutPrefix(included, "~/"); ok {
			included = filepath.Join(home, rest)
		} else if !filepath.IsAbs(included) {
			included = filepath.Join(filepath.Dir(file), included)
		}
		if depth < 3 {
			copyGitSettings(to, included, home, depth+1)
		}
	}
}

// miseTools returns the versions that a mise config chooses, without its environment variables.
func miseTools(file string) []byte {
	var config struct {
		Tools map[string]any `toml:"tools"`
	}
	if toml.Unmarshal(contents(file), &config) != nil || len(config.Tools) == 0 {
		return nil
	}
	text, _ := toml.Marshal(config) // it was just parsed
	return text
}

// contents returns an optional file's bytes, or none.
func contents(file string) []byte {
	data, _ := os.ReadFile(file)
	return data
}
