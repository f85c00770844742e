package shell

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/sandbox"
	"chela/internal/sandbox/proxy"
	"chela/internal/tool"
)

const (
	gitHint = "the repository's .git/config and .git/hooks are read-only, and .git stays in place. Your own settings work: " +
		"git config --global user.name NAME; git config --global remote.NAME.url URL for a remote; " +
		"git pull origin BRANCH and git push origin without -u. For anything else, ask the user"
	hooksHint   = "the repository's .git/hooks is read-only, and .git and .git/config stay in place; change settings with git config. For anything else, ask the user"
	networkHint = "only HTTP and HTTPS through $HTTPS_PROXY leave the sandbox, and localhost is its own, shared by commands with the same access; " +
		`for a server on the user's machine, run again with access: ["localhost:PORT"]`
	noSocketHint = `commands have no network here, not even for downloads or localhost; to ask for it, run again with access: ["HOST"]`
	pathHint     = "commands can write only in the workspace, $TMPDIR and their own $HOME, and cannot see the user's other files; " +
		`to ask for one, run again with access: ["/PATH"] or ["write:/FOLDER"]; to work in a project, have the user send /dir PATH`
	serviceHint = "commands cannot reach this machine's services or other processes. Only a command that your instructions list for that can, given alone and exactly; " +
		"else give the user the command, to run it or to add it to `outside` under [agents.NAME] in chela.toml"
	tokenHint = `git needs a token, which it takes from a secret: run again with access: ["HOST","$GIT_TOKEN"], or $GITHUB_TOKEN or $GITLAB_TOKEN for those sites. ` +
		"If there is none, the user adds it with `chela secret set NAME`; never ask for it in the chat"
	readOnlyHint    = "the workspace is read-only in this mode; only $TMPDIR and $HOME can be written"
	instructionHint = "after a download or other untrusted content, commands cannot change instruction files; the file tools can ask the user"
	rehashHint      = "the install itself worked, and only updating the user's shims failed; a virtual environment avoids this"
	rightsHint      = "commands have no administrator's rights; " + serviceHint
)

// refusalHints names the hosts to ask for. The proxy has checked that they are hosts and nothing else.
func refusalHints(refusals []proxy.Refusal) []string {
	if len(refusals) == 0 {
		return nil
	}
	var hosts, reasons []string
	for _, r := range refusals {
		if !slices.Contains(hosts, r.Host) {
			hosts = append(hosts, r.Host)
		}
		if r.Upload {
			reasons = append(reasons, r.Host+" is open for downloads only")
		} else {
			reasons = append(reasons, r.Host+" is not granted")
		}
	}
	return []string{strings.Join(reasons, ", ") + askFor(hosts...)}
}

func askFor(wants ...string) string {
	list, _ := json.Marshal(wants) // strings always encode
	return fmt.Sprintf("; if the task needs it, run again with access: %s", list)
}

// hint says why the sandbox may have caused a command's failure, or returns "". It judges by the
// text alone, so that it reveals nothing about files that the command could not see.
func (j *job) hint(output string, code int) string {
	if code == 0 && len(j.Masked) == 0 && !strings.Contains(output, "No such file") {
		return ""
	}
	status, network := j.status(), noSocketHint
	if status.Network {
		network = networkHint
	}
	if j.access.Full || !status.Network && len(j.access.Hosts) > 0 {
		network = ""
	}
	if !status.Confined {
		return ""
	}
	for _, line := range slices.Backward(strings.Split(output, "\n")) {
		lower := strings.ToLower(line)
		refused := containsAny(lower, "read-only file system", "permission denied", "operation not permitted", "resource busy")
		if refused {
			if why := j.maskHint(line); why != "" {
				return why
			}
		}
		switch path := j.namedOutside(line); {
		case path != "" && !j.access.Full && strings.Contains(lower, "no such file"): // even if a pipe hid the failure
			return path + " is outside the workspace, so commands do not see it" + askFor(path) + `, with "write:" before it to change it. To work in a project, have the user send /dir PATH`
		case code == 0:
		case containsAny(lower, "connect to bus", "scope bus", "booted with systemd", "docker daemon", "docker.sock", "no journal files", "no such process"):
			return serviceHint
		case refused && j.access.ReadOnly && !namesOutside(line, j.dir):
			return readOnlyHint
		case refused && (j.access.KeepInstructions || !j.access.Full && len(j.Reached()) > 0) && containsAny(line, tool.InstructionFiles()...):
			return instructionHint
		case j.access.Full:
		case strings.Contains(lower, "could not read username"):
			return tokenHint
		case refused && containsAny(lower, ".git/config", ".git/hooks", ".git'") && status.Backend != sandbox.Landlock:
			if status.Backend == sandbox.Namespaces {
				return hooksHint
			}
			return gitHint
		case containsAny(lower, "network is unreachable", "could not resolve", "couldn't connect", "failed to connect", "connection refused",
			"name resolution", "unable to resolve", "getaddrinfo", "eai_again", "enetunreach", "econnrefused", "dial tcp", "dial udp", "socket: "):
			return network
		case strings.Contains(lower, "cannot rehash"):
			return rehashHint
		case containsAny(lower, "sudo:", "are you root", "must be root", "superuser"):
			return rightsHint
		case strings.Contains(lower, "read-only file system"),
			(refused || containsAny(lower, "no such file", "nonexistent")) && namesOutside(line, j.dir):
			return pathHint
		case strings.Contains(lower, "operation not permitted"):
			return rightsHint
		case refused && strings.Contains(output, "socket.py"):
			return network
		}
	}
	// Told to be quiet, these two say it with their exit codes alone.
	if strings.Contains(j.command, "curl ") && (code == 6 || code == 7) || strings.Contains(j.command, "wget ") && code == 4 {
		return network
	}
	return ""
}

// maskHint explains an error message that names a masked file.
func (j *job) maskHint(line string) string {
	var best string
	for _, path := range j.Masked {
		name := strings.TrimPrefix(path, j.dir+"/")
		if strings.Contains(line, name) && len(name) > len(best) || best == "" && strings.Contains(line, filepath.Base(name)) {
			best = name
		}
	}
	path, want := best, best
	if !filepath.IsAbs(best) {
		path, want = filepath.Join(j.dir, best), "./"+best
	}
	switch {
	case best == "":
		return ""
	case slices.Contains(j.access.Hidden, path) || !tool.IsSecretFile(path) && filepath.IsAbs(best):
		return best + " is closed to this agent"
	}
	return best + " may hold secrets, so commands cannot open or move it" + askFor(want)
}

// namedOutside returns a path in an error message that the command spells out, and that its sandbox does not show.
func (j *job) namedOutside(line string) string {
	for _, word := range words(line) {
		shown := func(dir string) bool { return strings.HasPrefix(word+"/", dir+"/") }
		if filepath.IsAbs(word) && strings.Contains(j.command, word) && !slices.ContainsFunc(slices.Concat(j.access.Read, j.access.Write, []string{j.dir, "/usr", "/bin", "/proc", "/dev"}), shown) && filepath.Dir(word) != "/tmp" {
			return word
		}
	}
	return ""
}

func words(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t:,'\"`‘’()", r) })
}

// namesOutside reports whether an error message is about a path outside the workspace.
func namesOutside(line, dir string) bool {
	for i, word := range words(strings.ReplaceAll(line, dir, ".")) {
		program := i == 0 && strings.Contains(word, "/bin/") // as in "/bin/bash: line 1: ..."
		if !program && (filepath.IsAbs(word) || strings.HasPrefix(word, "../")) {
			return true
		}
	}
	return false
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
