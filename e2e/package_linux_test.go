package e2e

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"chela/internal/llm/llmtest"
)

// sh runs a script in the user's folder, and returns what it printed and how it ended.
func (h *home) sh(script string, env ...string) string {
	cmd := exec.CommandContext(h.Context(), "/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = h.user, slices.Concat(h.env, env)
	out, _ := cmd.CombinedOutput()
	return string(out) + cmd.ProcessState.String()
}

const fine = "exit status 0"

// doesTheJob has program run a turn with a command, and then serve the web app. The daemon goes on running.
func (h *home) doesTheJob(program string) {
	h.Helper()
	h.program = program
	h.needSandbox()
	h.expect(h.run("ask", shell("echo $((6 * 7)) | tee answer")), "Results: 42")
	h.expect(h.read(workspace+"answer"), "42")
	d := h.serve()
	page := d.call("GET", "/", "")
	h.expect(page, "HTTP 200", `<script type="module"`)
	_, script, _ := strings.Cut(page, `<script type="module"`)
	_, script, _ = strings.Cut(script, `src="`)
	script, _, _ = strings.Cut(script, `"`)
	h.expect(d.call("GET", "/"+strings.TrimLeft(script, "./"), ""), "HTTP 200", "/api/sign-in")
	h.expect(h.run("ask", shell("cat answer"))+h.run("status"), "Results: 42", d.URL)
}

// The packages are made from the last commit, in a clone, with no Node on PATH.
func TestEachWayToInstall(t *testing.T) {
	h := newHome(t, obedient)
	h.needPrograms("goreleaser", "dpkg", "git", "curl")
	source, err := filepath.Abs("..")
	h.must(err)
	if _, err := os.Stat(filepath.Join(source, ".git")); err != nil {
		h.missing("a git checkout")
	}
	releases := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(h.user, "site"))))
	defer releases.Close()
	tools := filepath.Join(h.user, "tools")
	h.must(os.Mkdir(tools, 0o700))
	for name := range strings.FieldsSeq("go git goreleaser sh sed mkdir dirname sort find cat gzip") {
		path, err := exec.LookPath(name)
		h.must(err)
		h.must(os.Symlink(path, filepath.Join(tools, name)))
	}
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	h.must(err)
	build, modules, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	h.write(filepath.Join(h.user, ".gitconfig"), "[safe]\ndirectory = *\n")
	h.expect(h.sh(`command -v node npm && exit 1
		git clone -q --depth 1 --no-tags "file://$SOURCE" clone && cd clone
		go install ./cmd/chela
		git tag v9.1.0 && git remote set-url origin git@example.org:someone/chela.git
		packaging/release.sh --skip=publish`,
		"PATH="+tools, "SOURCE="+source, "GOCACHE="+build, "GOMODCACHE="+modules, "GOPROXY=off", "GOTELEMETRY=off", "CHELA_RELEASES="+releases.URL,
		"CHELA_TARGETS=linux_"+runtime.GOARCH, "CHELA_TRIMPATH=false"), fine) // which would compile every library again
	h.expect(h.read(filepath.Join(h.user, "clone/dist/homebrew/Formula/chela.rb")),
		`homepage "https://example.org/someone/chela"`, releases.URL+"/download/v9.1.0/chela_9.1.0_linux_"+runtime.GOARCH+".tar.gz", "sha256")
	h.expect(h.sh(`mkdir -p site/download/v9.1.0 site/latest && ln -s ../download/v9.1.0 site/latest/download
		cp clone/dist/chela_9* clone/dist/checksums.txt clone/packaging/made/install.sh site/download/v9.1.0 && rm -rf clone
		cd site/latest/download && sha256sum -c checksums.txt`), "install.sh: OK", ".deb: OK", ".tar.gz: OK", fine)

	t.Run("releases", func(t *testing.T) { // which returns when all have ended
		t.Run("go install, then update", func(t *testing.T) {
			u := newHome(t, obedient)
			u.doesTheJob(filepath.Join(h.user, "go/bin/chela"))
			u.expect(u.fail("update"), "knows of no releases")
			u.env = append(u.env, "CHELA_RELEASES="+releases.URL)
			u.expect(u.fail("update"), "may be newer", "--to v9.1.0")
			u.expect(u.run("update", "--to", "9.1.0"), "is now v9.1.0", "`chela stop`")
			u.expect(u.run("--version")+u.run("ask", shell("cat answer")), "v9.1.0", "Results: 42") // the old daemon goes on
		})
		t.Run("deb", func(t *testing.T) {
			u := newHome(t, obedient)
			root := filepath.Join(u.user, "root")
			u.expect(u.sh(`mkdir -p root/var/lib/dpkg
				dpkg --root="$PWD/root" --log=log --force-not-root --force-depends --force-bad-path -i "$SITE"/latest/download/*.deb
				sed -i "s|^|$PWD/root|" root/var/lib/dpkg/info/chela.list`, "SITE="+filepath.Join(h.user, "site")), "Setting up chela (9.1.0)", fine)
			for _, name := range []string{"bash-completion/completions/chela", "zsh/vendor-completions/_chela", "doc/chela/copyright", "doc/chela/docs/install.md"} {
				_, err := fs.Stat(os.DirFS(root), "usr/share/"+name)
				u.must(err)
			}
			u.doesTheJob(filepath.Join(root, "usr/bin/chela"))
			u.env = append(u.env, "DPKG_ADMINDIR="+filepath.Join(root, "var/lib/dpkg"))
			u.expect(u.fail("update")+u.run("update", "--check"), "a package manager owns", "apt install", "Nothing to do")
		})
		t.Run("script", func(t *testing.T) {
			u := newHome(t, obedient)
			u.env = append(u.env, "CHELA_BIN="+filepath.Join(u.user, "my bin"))
			install := "curl -fsSL " + releases.URL + "/latest/download/install.sh | sh"
			u.expect(u.sh(install), "Installed Chela v9.1.0", "PATH", fine)
			u.doesTheJob(filepath.Join(u.user, "my bin/chela"))
			// Each of these lists a checksum that its archive does not have.
			name := "_linux_" + runtime.GOARCH + ".tar.gz"
			for _, version := range []string{"9.0.0", "9.10.0"} {
				u.write(filepath.Join(h.user, "site", version, "latest/download/checksums.txt"), strings.Repeat("0", 64)+"  chela_"+version+name+"\n")
				u.write(filepath.Join(h.user, "site", version, "download/v"+version, "chela_"+version+name), "changed")
			}
			u.env = append(u.env, "CHELA_RELEASES="+releases.URL+"/9.0.0")
			u.expect(u.run("update"), "Nothing to do")
			u.env = append(u.env, "CHELA_RELEASES="+releases.URL+"/9.10.0")
			u.expect(u.run("update", "--check"), "v9.10.0 is out")
			u.expect(u.sh(`"$CHELA_BIN/chela" update`), "does not match its checksum", "Nothing was changed", "status 1")
			u.expect(u.sh(install), "does not match its checksum", "status 1")
			u.expect(u.sh(`"$CHELA_BIN/chela" --version; ls -A "$CHELA_BIN"`), "v9.1.0\nchela\n"+fine, "!.chela-")
		})
	})
}

func TestTheAddressOfReleasesComesFromTheRemote(t *testing.T) {
	h := emptyHome(t)
	script, err := os.ReadFile("../packaging/release.sh")
	h.must(err)
	h.write(filepath.Join(h.user, "packaging/release.sh"), string(script))
	h.write(filepath.Join(h.user, "goreleaser"), "#!/bin/sh\necho \"[$CHELA_RELEASES]\"")
	h.expect(h.sh("git init -q; git remote add origin x; chmod +x goreleaser; touch .goreleaser.yaml"), fine)
	const address = "[https://example.org/a/b/releases]"
	for remote, want := range map[string]string{"git@example.org:a/b.git": address, "https://me:secret@example.org/a/b/": address,
		"ssh://git@example.org:2222/a/b.git": address, "/srv/b.git": "no web address", "https://example.org/a b": "%-encoding"} {
		h.expect(h.sh(`git remote set-url origin "$URL"; PATH="$PWD:$PATH" sh packaging/release.sh`, "URL="+remote, "CHELA_MAINTAINER=x"), want)
	}
}

func TestAContainerSetsTheDefaultAddress(t *testing.T) {
	h := emptyHome(t)
	h.env = append(h.env, "CHELA_LISTEN=127.0.0.2:0")
	h.expect(h.serve().URL, "http://127.0.0.2:")
}

func TestTheShellCompletesNames(t *testing.T) {
	h := emptyHome(t)
	h.expect(h.sh(binary+" __complete job pause ''; ls -a"), "!.chela")
	h.env = append(h.env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	h.model = llmtest.OpenAI(t, obedient)
	h.configure("[mcp.tools]\ncommand = \"true\"\ndisabled = true\n")
	h.expect(h.sh(`chela agent create scout; chela ask -c plans hello; chela ask -c '$(id)' hello; chela job add "in 2 hours" "Water the fern"
		chela task add Paint; chela token create editor --scope memory; chela grant add example.org; echo hush-hush | chela secret set MY_KEY`), fine)
	for line, want := range map[string]string{"ask --agent s": "scout\t", "agent show ''": "main\nscout", "soul sc": "scout", "ask -c ''": "plans\t", "replay p": "plans",
		"job pause ''": "\tWater the fern", "task show ''": "1\tPaint", "token revoke e": "editor", "grant revoke ''": "example.org", "secret remove ''": "MY_KEY",
		"mcp test ''": "tools", "people link ''": "owner", "ask --mode ''": "read-only", "agent create ''": "!scout", "agent show main ''": "!scout"} {
		h.expect(h.sh("chela __complete "+line), want, "!$(id)", fine)
	}
}
