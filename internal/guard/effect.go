package guard

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/egress"
	"chela/internal/people"
	"chela/internal/sandbox"
	"chela/internal/secret"
	"chela/internal/tool"
)

func (w *weighing) fetch() error {
	address := strings.TrimSpace(w.Effect.URL)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return refusal{why: "that is not a web address"}
	}
	host := egress.Host(u)
	if !egress.Local(host) && (w.Exposure.Source == "" || w.Exposure.Fetches < freeLinks && w.Exposure.supplied(u)) {
		return nil
	}
	return w.want(scope(hostScope, host))
}

func (w *weighing) files() error {
	writes := w.Effect.Kind == tool.Write && len(w.Effect.Paths) > 0
	if w.Effect.Kind == tool.Write && w.Name != "process" && w.mode == ReadOnly { // ending one's own process changes nothing
		return w.onlyReading()
	}
	if w.Effect.Asks != "" {
		w.needs = append(w.needs, need{scope(onceScope, "asked"), High, w.Effect.Asks, true})
	}
	if w.Effect.Lasting && w.Exposure.Source != "" {
		w.need(scope(onceScope, "later"), High, "%s, after reading untrusted content (%s)",
			map[bool]string{true: "it changes memory for good", false: "it leaves work that runs later by itself"}[w.Name == "memory" || w.Name == "wiki"], w.Exposure.Source)
	}
	if writes && strings.Contains(w.Args, secret.Mark) {
		return refusal{why: "this would put the words " + secret.Mark + " in place of a real secret; use edit_file on other lines, and leave those to the user"}
	}
	for _, name := range w.Effect.Paths {
		if whole := expandHome(name); whole != name && w.Audience == people.OwnerID {
			return refusal{why: fmt.Sprintf("~ is not read here; give it as %.300s", whole)}
		}
		path := resolveIn(w.Dir, name)
		w.paths = append(w.paths, path)
		if writes && w.Exposure.Source != "" && (isInstructions(name) || isInstructions(path) || w.feedsInstructions(path)) {
			w.needInstructions()
		}
		if !within(path, w.Dir) {
			if err := w.outside(name, path, writes); err != nil {
				return err
			}
			continue
		}
		w.keyFile(name, path, writes)
		if writes && w.mode == AskFirst {
			w.needs = append(w.needs, need{scope(editScope, w.Dir), Low, "this agent asks before it changes files", true})
		}
	}
	return nil
}

// outside roots a file tool at the path that it names, so that it still cannot stray from what was allowed.
func (w *weighing) outside(name, path string, writes bool) error {
	if w.Audience != people.OwnerID {
		return refusal{"this conversation's tools cannot leave its workspace", true}
	}
	switch err := w.guard.checkOutside(path); {
	case errors.Is(err, errWide) && w.mode == Full && !writes:
		w.access.Hidden = append(w.access.Hidden, resolve("", w.guard.Home))
	case err != nil:
		return refusal{err.Error(), errors.Is(err, errHome)}
	}
	if !filepath.IsAbs(name) || within(filepath.Clean(name), w.Dir) {
		return refusal{why: fmt.Sprintf("%.200s leads outside the workspace; to ask for it, give its real, absolute path", name)}
	}
	for w.dir = path; !isFolder(w.dir) && w.dir != filepath.Dir(w.dir); {
		w.dir = filepath.Dir(w.dir)
	}
	if w.holds(scope(readScope, filepath.Dir(path))) { // a folder's grant is not for the keys in it
		w.keyFile(name, path, writes)
	}
	if writes {
		return w.want(scope(writeScope, path))
	}
	return w.want(scope(readScope, path))
}

// keyFile adds the need for a file tool to open a file of keys, if this is one.
func (w *weighing) keyFile(name, path string, writes bool) {
	if isKeyFile(name, path) {
		_ = w.want(scope(map[bool]string{false: keyScope, true: rekeyScope}[writes], path)) // which is never refused
	}
}

// isKeyFile passes over a project's committed fixtures, but never a .env.
func isKeyFile(name, path string) bool {
	return (tool.IsSecretFile(name) || tool.IsSecretFile(path)) && isFile(path) && (strings.Contains(strings.ToLower(filepath.Base(path)), ".env") || !sandbox.Tracked(path))
}

func isFile(path string) bool   { info, err := os.Stat(path); return err == nil && !info.IsDir() }
func isFolder(path string) bool { info, err := os.Stat(path); return err == nil && info.IsDir() }

func isInstructions(path string) bool {
	return slices.Contains(tool.InstructionFiles(), strings.ToLower(filepath.Base(path)))
}

// feedsInstructions reports whether one of the workspace's instruction files is a link to path.
func (w *weighing) feedsInstructions(path string) bool {
	return slices.ContainsFunc(tool.InstructionFiles(), func(name string) bool { return resolveIn(w.Dir, name) == path })
}

var instructionsScope = scope(onceScope, "instructions")

func (w *weighing) needInstructions() {
	w.need(instructionsScope, High, "it changes the instructions of later conversations after reading untrusted content (%s)", w.Exposure.Source)
}

func (w *weighing) sameCommand() Scope { return scope(commandScope, w.Dir+": "+w.command.canonical) }

func (w *weighing) run() error {
	if !w.Person.Role.AtLeast(people.Member) {
		return refusal{why: "guests cannot run commands"}
	}
	if sandbox.Shell() == sandbox.PowerShell {
		w.command = parsePowerShell(w.Effect.Command)
	} else if w.command = parseCommand(w.Effect.Command); w.Name == "python" {
		w.command.readPython(w.Effect.Command)
	}
	if outside, err := w.leaves(); outside {
		return err
	}
	c, confined := w.command, w.guard.Sandbox().Confined
	same := w.sameCommand()
	// A command that seems only to read is held to that, so it need not be believed.
	w.access.ReadOnly = w.mode == ReadOnly || w.mode == AskFirst && c.looks
	w.access.Downloads = !w.access.ReadOnly && w.level != Red && w.guard.Sandbox().Network
	switch {
	case w.mode == ReadOnly && (len(w.Effect.Wants) > 0 || !confined && !c.looks):
		return w.onlyReading()
	case w.access.ReadOnly && confined:
		w.access.Hosts, w.access.Read, w.access.Write = nil, append(w.access.Read, w.access.Write...), nil
	case w.mode == Full:
	case !confined && !MayApprove(w.Person.Role):
		return refusal{why: "this machine has no kernel sandbox, so only an admin can run commands"}
	case !confined:
		w.needs = append(w.needs, need{same, High, "this machine has no kernel sandbox, so the command runs with your full rights", true})
	case c.destroys != "":
		w.need(same, High, "it can destroy %s", c.destroys)
	case w.mode == AskFirst:
		w.needs = append(w.needs, need{same, Low, "this agent asks before commands that may change something", true})
	}

	var wants []Scope
	for _, want := range w.Effect.Wants {
		if want == "" { // as small models fill a list that they do not need
			continue
		}
		s, err := w.guard.parseWant(want, w.Dir)
		if err != nil && (w.mode != Full || !errors.Is(err, errWide)) {
			return refusal{err.Error(), errors.Is(err, errHome)}
		}
		wants = append(wants, s)
	}
	for _, host := range slices.Concat(c.uploads, c.downloads) {
		if w.mode != ReadOnly && (slices.Contains(c.uploads, host) || !w.access.Downloads || !w.guard.Downloadable(host)) {
			wants = append(wants, scope(hostScope, host))
		}
	}
	if w.mode != ReadOnly && w.mode != Full && confined {
		wants = w.withPushes(wants)
	}
	for _, word := range c.words {
		if word = strings.TrimPrefix(word, "@"); tool.IsSecretFile(word) && filepath.IsLocal(word) && isKeyFile(word, filepath.Join(w.Dir, word)) {
			wants = append(wants, scope(keysScope, w.Dir))
		}
	}
	if !w.access.ReadOnly && w.Exposure.Source != "" && slices.ContainsFunc(c.changes, isInstructions) {
		w.needInstructions()
	}
	w.access.MayInstruct = w.holds(instructionsScope)
	w.access.KeepInstructions = w.Exposure.Source != "" && !w.access.MayInstruct
	for i, s := range wants {
		if slices.Contains(wants[:i], s) {
			continue
		} else if err := w.want(s); err != nil {
			return err
		}
	}
	// With no proxy, one host is the whole network, so a host's grant opens nothing by itself.
	if confined && w.mode != Full && !w.guard.Sandbox().Network {
		if !slices.ContainsFunc(wants, func(s Scope) bool { kind, _ := s.split(); return kind == hostScope }) {
			w.access.Hosts = nil
		} else {
			w.needs = append(w.needs, need{same, High, "this machine's sandbox cannot keep a command to one host, so it gets the whole network", true})
		}
	}
	return nil
}
