//go:build unix

package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"chela/internal/tool"
)

func TestGitOffersEachHostOnlyItsOwnToken(t *testing.T) {
	home := t.TempDir()
	if _, err := seedHome(home, false); err != nil {
		t.Fatal(err)
	}
	access := tool.Access{Variables: []string{"GITHUB_TOKEN=hub", `GIT_TOKEN=a b%s"$x`}}
	git := func(input string, args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Stdin = home, strings.NewReader(input)
		cmd.Env = append(withTokens(access), "HOME="+home, "PATH="+os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	git("", "config", "--global", "credential.helper", "store") // as many a guide says to
	const general, none = "password=a b%s\"$x\n", "could not read Username"
	for _, c := range [][3]string{
		{"", "https://github.com", "password=hub\n"}, {"", "https://git.example.org", general}, {"", "https://gitlab.com", none},
		{"https://example.org", "https://example.org", general}, {"https://example.org", "https://github.com", "password=hub\n"},
		{"https://example.org", "https://example.net", none}, {"https://example.org", "http://example.org", none},
		{"http://example.org:3000", "http://example.org:3000", general}, {"http://example.org:3000", "http://example.org:3001", none},
		{"https://gitlab.com", "https://gitlab.com", none},
	} {
		access.GitSites = strings.Fields(c[0])
		got := git("url="+c[1]+"/a.git\n", "credential", "fill")
		if !strings.Contains(got, c[2]) {
			t.Errorf("with a token for %q, %s got %q", c[0], c[1], got)
		} else if c[2] != none {
			git(got, "credential", "approve")
		}
	}
	if stored, err := os.ReadFile(home + "/.git-credentials"); err == nil {
		t.Errorf("git stored %s", stored)
	}
	git("", "init")
	git("", "remote", "add", "mine", "git@github.com:a/b.git")
	if got, u := git("", "remote", "get-url", "mine"), PushURL(home, ""); got != "https://github.com/a/b.git\n" || u == nil || u.Host != "github.com" || PushURL(home, "other") != nil {
		t.Errorf("an SSH remote leads to %q, and the guard is told %v", got, u)
	}
}
