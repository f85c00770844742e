package sandbox

import (
	"bytes"
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"

	"chela/internal/textfile"
)

// anyToken is the secret that git offers a host which has none of its own.
const anyToken = "GIT_TOKEN"

type forge struct{ host, token string }

var forges = [...]forge{{"github.com", "GITHUB_TOKEN"}, {"gitlab.com", "GITLAB_TOKEN"}}

// GitToken names the secret with which a command's git signs in to a host.
func GitToken(host string) string {
	if i := slices.IndexFunc(forges[:], func(f forge) bool { return f.host == host }); i >= 0 {
		return forges[i].token
	}
	return anyToken
}

// seedTokens has git take a token from the command's variables, so that it is in no address, argument or file.
// SSH does not leave the sandbox, so a forge's SSH addresses lead to its HTTPS ones.
func seedTokens(git *gitconfig.Config) {
	helper := func(token string) string {
		return `!f() { test "$1" = get && test -n "$` + token + `" && printf 'username=oauth2\npassword=%s\n' "$` + token + `"; :; }; f`
	}
	git.AddOption("credential", "", "helper", helper(anyToken))
	for _, f := range forges {
		for _, value := range []string{"", helper(f.token)} { // the first drops the general one
			git.AddOption("credential", "https://"+f.host, "helper", value)
		}
		for _, ssh := range f.ssh() {
			git.AddOption("url", "https://"+f.host+"/", "insteadOf", ssh)
		}
	}
}

func (f forge) ssh() []string { return []string{"git@" + f.host + ":", "ssh://git@" + f.host + "/"} }

// PushURL returns the HTTP address of a workspace's remote, by default of origin or of the only one, or nil.
// It serves to ask for the right host, and enforces nothing.
func PushURL(dir, name string) *url.URL {
	text, _ := textfile.ReadIn(dir, filepath.Join(".git", "config"), 1<<20) // without it there is no remote
	config := gitconfig.New()
	_ = gitconfig.NewDecoder(bytes.NewReader(text)).Decode(config) // what precedes a fault still counts
	remotes := config.Section("remote")
	if name == "" && len(remotes.Subsections) == 1 {
		name = remotes.Subsections[0].Name
	}
	remote := remotes.Subsection(cmp.Or(name, "origin"))
	address := cmp.Or(remote.Option("pushurl"), remote.Option("url"))
	for _, f := range forges {
		if slices.ContainsFunc(f.ssh(), func(start string) bool { return strings.HasPrefix(address, start) }) {
			address = "https://" + f.host
		}
	}
	if u, err := url.Parse(address); err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https") {
		return u
	}
	return nil
}
