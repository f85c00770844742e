package skill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/textfile"
)

const (
	fetchTime     = 5 * time.Minute
	catalogueLife = time.Hour
)

// Config is the [skills] table.
type Config struct {
	GitHubURL string `toml:"github_url"`
	APIURL    string `toml:"api_url"`
	Token     string `toml:"token"`
	// Trusted are sources, as install takes them, whose manuals do not count as untrusted content.
	Trusted []string `toml:"trusted"`
}

// Check names the key that is wrong, if any.
func (c Config) Check() (key string, err error) {
	for key, value := range map[string]string{"github_url": c.GitHubURL, "api_url": c.APIURL} {
		if u, err := url.Parse(value); value != "" && (err != nil || u.Scheme == "") {
			return key, errors.New("must be a URL, such as https://github.example.org")
		}
	}
	for _, source := range c.Trusted {
		if _, err := c.locate(source); err != nil {
			return "trusted", err
		}
	}
	return "", nil
}

// trusts does not extend to a ref, since GitHub serves the commits of any fork under a repository's name.
func (c Config) trusts(origin Provenance) bool {
	if c.Trusted == nil {
		c.Trusted = []string{"https://github.com/anthropics/skills", "https://github.com/openai/skills"}
	}
	return origin.Ref == "" && slices.ContainsFunc(c.Trusted, func(source string) bool {
		p, err := c.locate(source)
		return err == nil && strings.TrimSuffix(p.Source, ".git") == strings.TrimSuffix(origin.Source, ".git") && textfile.Within(origin.Path, p.Path)
	})
}

// locate reads a source as people give it: a folder, owner/repo/path, a page of GitHub, or a git URL with #path.
func (c Config) locate(source string) (Provenance, error) {
	if filepath.IsAbs(source) {
		if isManual(filepath.Base(source)) {
			source = filepath.Dir(source)
		}
		return Provenance{Source: filepath.Clean(source), Path: "."}, nil
	}
	hub := strings.TrimRight(cmp.Or(c.GitHubURL, "https://github.com"), "/") + "/"
	address, inner, _ := strings.Cut(strings.TrimRight(source, "/"), "#")
	if host, _, found := strings.Cut(address, "/"); found && strings.Contains(host, ".") && host[0] != '.' && !strings.Contains(host, ":") { // no account has a dot
		address = "https://" + address
	}
	p := Provenance{Source: address}
	short, onHub := strings.CutPrefix(address, hub)
	parts := strings.Split(short, "/")
	switch u, err := url.Parse(address); {
	case err == nil && u.User != nil && strings.HasPrefix(u.Scheme, "http"):
		return p, conversation.Refuse("leave the password or token out of the address, which is stored; git's credential helper or ssh can supply it")
	case (onHub || !strings.Contains(address, ":")) && len(parts) >= 2 && slug(parts[0]) == parts[0] && parts[0] != "":
		if p.Source, parts = hub+parts[0]+"/"+parts[1], parts[2:]; len(parts) >= 2 && (parts[0] == "tree" || parts[0] == "blob") {
			p.Ref, parts = parts[1], parts[2:]
		}
		inner = path.Join(append(parts, inner)...)
	case !strings.Contains(address, ":") || strings.HasPrefix(address, "-"):
		return p, conversation.Refuse("%.100q is not a folder, a git URL or owner/repo", source)
	}
	if p.Path = path.Clean(inner); isManual(path.Base(p.Path)) {
		p.Path = path.Dir(p.Path)
	}
	if !filepath.IsLocal(p.Path) {
		return p, conversation.Refuse("the path %.100q leaves the repository", inner)
	}
	return p, nil
}

// fetch returns a folder with the source's files, and its commit. What it downloads goes under scratch.
func fetch(ctx context.Context, p Provenance, scratch string) (dir, commit string, err error) {
	if filepath.IsAbs(p.Source) {
		if info, err := os.Stat(p.Source); err != nil || !info.IsDir() || p.Ref != "" {
			return "", "", conversation.Refuse("%s is not a folder, or was given a ref; to fetch from a repository there, write file:// before it", p.Source)
		}
		return textfile.Resolve(p.Source), "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	if scratch, err = os.MkdirTemp(scratch, ""); err != nil {
		return "", "", err
	}
	// The repository lies outside the files, where no link reaches it, and its attributes turn every filter off.
	repo, dir := filepath.Join(scratch, "git"), filepath.Join(scratch, "files", cmp.Or(slug(strings.TrimSuffix(path.Base(p.Source), ".git")), "skill"))
	err = errors.Join(os.MkdirAll(dir, 0o700), os.MkdirAll(filepath.Join(repo, "info"), 0o700),
		os.WriteFile(filepath.Join(repo, "info", "attributes"), []byte("* -filter -text -ident -working-tree-encoding\n"), 0o600))
	for _, args := range [][]string{{"init", "-q", "--template="}, {"fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", p.Source, cmp.Or(p.Ref, "HEAD")},
		{"checkout", "-q", "--detach", "FETCH_HEAD"}, {"rev-parse", "HEAD"}} {
		if err != nil {
			break
		}
		git := exec.CommandContext(ctx, "git", append([]string{"--git-dir", repo, "--work-tree", dir, "-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false"}, args...)...)
		git.Dir, git.WaitDelay = dir, time.Second
		git.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=https:http:ssh:git:file", "GIT_INDEX_FILE="+filepath.Join(repo, "index"))
		out, failed := git.Output()
		if exit, ok := errors.AsType[*exec.ExitError](failed); ok {
			err = conversation.Refuse("git could not fetch %s: %s", p.Source, cmp.Or(clip(string(exit.Stderr), 400), "it took too long"))
		} else if failed != nil {
			err = conversation.Refuse("installing from a repository needs the program git: %s", failed)
		}
		commit = strings.TrimSpace(string(out))
	}
	return textfile.Resolve(dir), commit, err
}

// Collection is a repository of skills that the catalogue knows.
type Collection struct {
	Name        string `json:"full_name" doc:"What install takes"`
	Description string `json:"description"`
	Stars       int    `json:"stargazers_count"`
	Tier        string `json:"tier" enum:"trusted,community"`
}

// catalogue asks GitHub, which allows ten searches a minute. An answer serves for an hour, and after that if GitHub does not answer.
func (l *Library) catalogue(ctx context.Context, words string) ([]Collection, error) {
	config := l.Settings()
	address := strings.TrimRight(cmp.Or(config.APIURL, "https://api.github.com"), "/") + "/search/repositories?" +
		url.Values{"q": {strings.ToLower(clip(words, 200)) + ` "SKILL.md" in:name,description,topics,readme`}, "per_page": {"20"}}.Encode()
	kept := filepath.Join(l.home(), "cache", "skills", "search-"+digest([]byte(address))+".json")
	found := []Collection{}
	data, err := os.ReadFile(kept)
	if known := err == nil && json.Unmarshal(data, &found) == nil; !known || time.Since(time.Unix(0, stampOf(kept)[1])) > catalogueLife {
		if fresh, err := askGitHub(ctx, address, config.Token); err == nil {
			found = append(found[:0], fresh...)
			data, _ = json.Marshal(found)
			_ = errors.Join(os.MkdirAll(filepath.Dir(kept), 0o700), os.WriteFile(kept, data, 0o600)) // it only saves a request
		} else if !known {
			return nil, conversation.Refuse("the catalogue cannot be searched: %s", err)
		}
	}
	for i, c := range found {
		origin, _ := config.locate(c.Name)
		found[i].Description, found[i].Tier = clip(c.Description, 300), map[bool]string{true: trusted, false: community}[config.trusts(origin)]
	}
	return found, nil
}

func askGitHub(ctx context.Context, address, token string) ([]Collection, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if request.Header = (http.Header{"Accept": {"application/vnd.github+json"}, "User-Agent": {"chela"}}); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Timeout: 20 * time.Second}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Items   []Collection
		Message string
	}
	err = json.NewDecoder(io.LimitReader(response.Body, 8<<20)).Decode(&answer)
	if response.StatusCode == http.StatusOK {
		return answer.Items, err
	} else if response.Header.Get("X-Ratelimit-Remaining") == "0" || response.Header.Get("Retry-After") != "" {
		answer.Message = "too many searches; wait a minute, or set token under [skills]"
	}
	return nil, fmt.Errorf("%s: %s", response.Status, clip(answer.Message, 200))
}
