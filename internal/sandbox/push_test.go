//go:build unix

package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestGitOffersEachHostOnlyItsOwnToken(t *testing.T) {
	home := t.TempDir()
	if _, err := seedHome(home, false); err != nil {
		t.Fatal(err)
	}
	git := func(input string, args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Stdin = home, strings.NewReader(input)
		cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GITHUB_TOKEN=hub", `GIT_TOKEN=a b%s"$x`}
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	for host, want := range map[string]string{"github.com": "password=hub\n", "git.example.org": "password=a b%s\"$x\n", "gitlab.com": "could not read Username"} {
		if got := git("protocol=https\nhost="+host+"\n", "credential", "fill"); !strings.Contains(got, want) {
			t.Errorf("%s got %q", host, got)
		}
	}
	git("", "init")
	git("", "remote", "add", "mine", "git@github.com:a/b.git")
	if got, u := git("", "remote", "get-url", "mine"), PushURL(home, ""); got != "https://github.com/a/b.git\n" || u == nil || u.Host != "github.com" || PushURL(home, "other") != nil {
		t.Errorf("an SSH remote leads to %q, and the guard is told %v", got, u)
	}
}
