package guard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"chela/internal/config"
	"chela/internal/tool"
)

// ContractFile is in an agent's folder, where its tools cannot reach.
const ContractFile = "CONTRACT.toml"

// contract is an agent's rules. All are told to the model, and those that name something are enforced.
type contract struct {
	MustNot    []Rule `toml:"must_not"`
	MustAlways []Rule `toml:"must_always"`
}

// Rule matches a call if each list that it has matches. One with only text is about replies too.
// Under must_not a match is refused. Under must_always a call that matches needs approval, and text alone must be in every answer.
type Rule struct {
	Rule  string   `toml:"rule"`
	Tools []string `toml:"tools"`
	Paths []string `toml:"paths"`
	Text  []string `toml:"text"`
}

// UnmarshalText reads a rule that is only a sentence.
func (r *Rule) UnmarshalText(text []byte) error { r.Rule = string(text); return nil }

// Check names the key that is wrong, if any.
func (r Rule) Check() (key string, err error) {
	switch {
	case r.Rule == "" && !r.enforced():
		return "rule", errors.New("a rule needs words, or tools, paths or text to match")
	case slices.ContainsFunc(r.Paths, func(pattern string) bool { return pattern == "" || !doublestar.ValidatePattern(pattern) }):
		return "paths", errors.New(`a path is a name or a pattern, such as "private/" or "**/*.db"`)
	case slices.ContainsFunc(r.Text, func(text string) bool { return fold(text) == "" }):
		return "text", errors.New("text to match cannot be empty")
	}
	return "", nil
}

func (r Rule) enforced() bool { return len(r.Tools)+len(r.Paths)+len(r.Text) > 0 }
func (r Rule) onlyText() bool { return len(r.Tools)+len(r.Paths) == 0 && len(r.Text) > 0 }

func (r Rule) String() string {
	return cmp.Or(r.Rule, strings.Join(slices.Concat(r.Tools, r.Paths, r.Text), ", "))
}

// loadContract fails on a broken file: an agent does not work without the rules that it was given.
func loadContract(folder string, policy Policy) (c contract, err error) {
	path := filepath.Join(folder, ContractFile)
	if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
		return c, nil
	}
	if err := config.LoadFile(path, func(name string) string { return "${" + name + "}" }, &c); err != nil {
		return c, err
	}
	for _, rule := range slices.Concat(c.MustNot, c.MustAlways) {
		if _, err := policy.expand(rule.Tools, nil); err != nil {
			return c, fmt.Errorf("%s: tools: %w", path, err)
		}
	}
	return c, nil
}

func (c contract) instructions() string {
	var b strings.Builder
	for _, rule := range c.MustNot {
		b.WriteString("\n- Must not: " + rule.String())
	}
	for _, rule := range c.MustAlways {
		switch {
		case rule.Rule != "":
			b.WriteString("\n- Must always: " + rule.Rule)
		case rule.onlyText():
			b.WriteString("\n- Must always say: " + rule.String())
		default:
			b.WriteString("\n- Needs approval: " + rule.String())
		}
	}
	if b.Len() == 0 {
		return ""
	}
	return "\n\n# Contract" + b.String()
}

func fold(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), " ")) }

func (r Rule) inText(text string) bool {
	text = fold(text)
	return slices.ContainsFunc(r.Text, func(phrase string) bool { return strings.Contains(text, fold(phrase)) })
}

// covers reports whether a resolved path is, or lies under, one of the rule's. As in .gitignore, a bare name matches at any depth.
func (r Rule) covers(dir, path string) bool {
	return slices.ContainsFunc(r.Paths, func(pattern string) bool {
		subject := path
		if pattern = expandHome(pattern); !filepath.IsAbs(pattern) {
			if subject, _ = filepath.Rel(dir, path); !strings.Contains(strings.TrimSuffix(pattern, "/"), "/") {
				pattern = "**/" + pattern
			}
		}
		pattern = strings.TrimSuffix(filepath.ToSlash(filepath.Clean(pattern)), "/**") + "/**"
		return doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(filepath.ToSlash(subject))+"/x")
	})
}

func expandHome(path string) string {
	if user, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(user, path[2:])
	}
	return path
}

// matches reports whether a call, which touches these resolved paths, falls under the rule.
func (g *Gate) matches(r Rule, call Call, paths []string, c command) bool {
	return r.enforced() &&
		(len(r.Tools) == 0 || g.policy.binds(r.Tools, call.Name, call.Effect)) &&
		(len(r.Paths) == 0 || slices.ContainsFunc(paths, func(path string) bool { return r.covers(g.Dir, path) })) &&
		(len(r.Text) == 0 || r.inText(argumentText(call.Args)) || r.inText(strings.Join(c.calls, "\n")))
}

// argumentText returns the strings in a call's arguments, without JSON's escapes.
func argumentText(args string) string {
	var texts []string
	for decoder := json.NewDecoder(strings.NewReader(args)); ; {
		token, err := decoder.Token()
		if err != nil {
			return strings.Join(texts, "\n")
		}
		if text, ok := token.(string); ok {
			texts = append(texts, text)
		}
	}
}

// hidden finds what a rule's paths name now, for the kernel and for searches to keep out of.
func (r Rule) hidden(dir string) (paths []string) {
	for _, pattern := range r.Paths {
		if pattern = strings.TrimSuffix(filepath.Clean(expandHome(pattern)), "/**"); filepath.IsAbs(pattern) {
			found, _ := doublestar.FilepathGlob(pattern, doublestar.WithNoFollow()) // the pattern was checked
			for _, path := range found {
				paths = append(paths, resolve("", path))
			}
		}
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // it returns only what this returns
		covered := err == nil && path != dir && r.covers(dir, path)
		if covered {
			paths = append(paths, path)
		}
		if err == nil && entry.IsDir() && path != dir && (covered || oneOf(entry.Name(), ".git node_modules .venv")) {
			return filepath.SkipDir
		}
		return nil
	})
	return paths
}

// Streams reports whether a reply can be shown before it is whole.
func (g *Gate) Streams() bool { return !slices.ContainsFunc(g.contract.MustNot, Rule.onlyText) }

// Reply returns a reply's text as it may be shown. last says that it is the turn's answer.
func (g *Gate) Reply(text string, last bool) string {
	for _, rule := range g.contract.MustNot {
		if rule.onlyText() && rule.inText(text) {
			g.Blocked("a reply broke the contract")
			return "That reply was withheld, as it breaks my contract."
		}
	}
	for _, rule := range g.contract.MustAlways {
		for _, phrase := range rule.Text {
			if last && rule.onlyText() && !strings.Contains(fold(text), fold(phrase)) {
				text += "\n\n" + phrase
			}
		}
	}
	return g.Redactor.Redact(text)
}

func (w *weighing) keepContract() error {
	if len(w.contract.MustNot)+len(w.contract.MustAlways) == 0 {
		return nil
	}
	for _, word := range w.command.words {
		if word == unknown || word == "" || len(word) > 1000 {
			continue
		}
		if path := resolveIn(w.Dir, expandHome(word)); !strings.ContainsAny(word, " \n") || isFile(path) || isFolder(path) { // not a sentence
			w.paths = append(w.paths, path)
		}
	}
	for _, word := range w.command.quoted { // most are prose, so only what exists counts
		if path := resolveIn(w.Dir, expandHome(word)); isFile(path) || isFolder(path) {
			w.paths = append(w.paths, path)
		}
	}
	// What a command or a search would reach without naming it is hidden from it.
	hide := func(rule Rule) {
		if (w.Effect.Kind == tool.Run || w.Name == "grep") && len(rule.Paths) > 0 && len(rule.Text) == 0 && (len(rule.Tools) == 0 || w.policy.binds(rule.Tools, w.Name, w.Effect)) {
			key := fmt.Sprintf("%q %q", w.dir, rule.Paths)
			if _, known := w.hidden[key]; !known {
				w.hidden[key] = rule.hidden(w.dir)
			}
			w.access.Hidden = append(w.access.Hidden, w.hidden[key]...)
		}
	}
	for _, rule := range w.contract.MustNot {
		if w.matches(rule, w.Call, w.paths, w.command) {
			return refusal{"the contract forbids it (" + rule.String() + ")", true}
		}
		hide(rule)
	}
	for _, rule := range w.contract.MustAlways {
		if !rule.onlyText() && w.matches(rule, w.Call, w.paths, w.command) {
			w.needs = append(w.needs, need{scope(onceScope, "contract"), Medium, "the contract requires approval (" + rule.String() + ")", true})
		} else {
			hide(rule)
		}
	}
	if w.Effect.Kind == tool.Run && len(w.access.Hidden) > 0 && !w.guard.Sandbox().Hides {
		w.needs = append(w.needs, need{w.sameCommand(), High, "this machine's sandbox cannot hide from a command the paths that the contract names", true})
	}
	return nil
}
