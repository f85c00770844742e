package sandbox

import (
	"bytes"
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"

	"chela/internal/egress"
	"chela/internal/textfile"
	"chela/internal/tool"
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

// withTokens returns a command's variables, and one more that has git take its tokens from them, so that those are in no
// address, argument or file. It comes after every config file, and drops their helpers, which might store a token.
func withTokens(access tool.Access) []string {
	var settings []string
	has := func(token string) bool {
		return slices.ContainsFunc(access.Variables, func(v string) bool { return strings.HasPrefix(v, token+"=") })
	}
	offer := func(token, site string) {
		key := strings.TrimSuffix("credential."+site, ".") + ".helper"
		settings = append(settings, key+"=", key+`=!f() { test "$1" = get && test -n "$`+token+`" && printf "username=oauth2\npassword=%s\n" "$`+token+`"; :; }; f`)
	}
	if has(anyToken) && len(access.GitSites) == 0 {
		offer(anyToken, "")
	}
	for _, site := range access.GitSites {
		if _, host, _ := strings.Cut(site, "://"); has(anyToken) && GitToken(host) == anyToken {
			offer(anyToken, site)
		}
	}
	for _, f := range forges {
		if has(f.token) || has(anyToken) && len(access.GitSites) == 0 {
			offer(f.token, "https://"+f.host)
		}
	}
	if settings == nil {
		return access.Variables
	}
	return append(slices.Clip(access.Variables), "GIT_CONFIG_PARAMETERS='"+strings.Join(settings, "' '")+"'")
}

// seedForges leads a forge's SSH addresses to its HTTPS ones, since SSH does not leave the sandbox.
func seedForges(git *gitconfig.Config) {
	for _, f := range forges {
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
	if _, err := egress.ParseHost(address); err != nil {
		return nil
	} else if u, err := url.Parse(address); err == nil && !strings.Contains(u.Host, "*") && (u.Scheme == "http" || u.Scheme == "https") {
		return u
	}
	return nil
}
