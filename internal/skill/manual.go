package skill

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const maxPage = 48 << 10

// mark heads a manual, and so proves from the journal that a conversation was shown this version of it.
func (s Skill) mark() string { return "manual-" + digest([]byte(s.entry.Real + s.entry.Sum))[:12] }

// shown reports whether the model had seen the manual when it wrote its latest step.
func (l *Library) shown(ctx context.Context, env tool.Env, s Skill) (bool, error) {
	step, err := store.One(ctx, l.Runner.DB, store.Value[int64], `SELECT COALESCE(MAX(seq), 0) FROM events WHERE conversation = $1 AND kind = 'reply'`, env.Conversation)
	if err != nil {
		return false, err
	}
	return l.shownBefore(ctx, env, s, step)
}

func (l *Library) shownBefore(ctx context.Context, env tool.Env, s Skill, event int64) (bool, error) {
	if l.Unread {
		return true, nil
	}
	records, err := journal.Find(ctx, l.Runner.DB, env.Conversation, s.mark(), env.Since, event)
	return slices.ContainsFunc(records, func(r journal.Record) bool {
		e, _ := conversation.FromRecord(r) // one that cannot be read shows nothing
		return e.Message != nil || e.Result != nil && e.Result.Name == toolName && !e.Result.Failed
	}), err
}

// text returns a file of the skill, or its manual.
func (s Skill) text(file string) (string, error) {
	var data []byte
	var err error
	switch {
	case s.Scope == bundled && file == "":
		data, err = bundle.ReadFile(s.Path)
	case file == "":
		data, err = s.root.read(s.entry.Real)
	case s.Scope == bundled || !filepath.IsLocal(file):
		err = fmt.Errorf("%.100q is not in its folder", file)
	case tool.IsSecretFile(file) || tool.IsSecretFile(textfile.Resolve(filepath.Join(s.dir(), file))):
		err = fmt.Errorf("%.100q holds keys", file)
	case s.Scope == inProject:
		data, err = s.root.read(filepath.Join(s.dir(), file))
	default:
		data, err = startOf(s.dir(), file)
	}
	if file != "" && textfile.Binary(data) {
		err = fmt.Errorf("%.100q is not text, but a command can use it", file)
	}
	if err != nil {
		if cause, ok := err.(*fs.PathError); ok { //nolint:errorlint // only its own path is to be left out
			err = fmt.Errorf("%.100q: %w", file, cause.Err)
		}
		return "", conversation.Refuse("the skill %s cannot be read: %s", s.Name, err)
	}
	return decode(data), nil
}

// files names the first of the skill's other files.
func (s Skill) files() (names []string) {
	if s.Scope == bundled {
		return nil
	}
	_ = fs.WalkDir(os.DirFS(s.dir()), ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
		case len(names) == 60:
			names = append(names, "…")
			return fs.SkipAll
		case d.IsDir() && (d.Name()[0] == '.' || d.Name() == "node_modules"):
			return fs.SkipDir
		case !d.IsDir() && d.Name()[0] != '.' && path != filepath.Base(s.Path):
			names = append(names, clip(path, 100))
		}
		return nil //nolint:nilerr // what cannot be read is not named
	})
	return names
}

// locate writes the skill's folder in place of each dialect's name for it. A path that a shell would
// misread, or that is not the audience's to know, is given as a variable.
func (v view) locate(s Skill, text string) string {
	const base = "{baseDir}"
	for _, name := range []string{"${CLAUDE_SKILL_DIR}", "${HERMES_SKILL_DIR}", "{{baseDir}}", "${baseDir}", "{skillDir}"} {
		text = strings.ReplaceAll(text, name, base)
	}
	dir, variable := filepath.ToSlash(s.dir()), "${SKILL_DIR}"
	switch {
	case s.Scope == bundled:
		return text
	case v.audience == people.OwnerID && !strings.ContainsFunc(dir, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+:@", r)
	}):
		return strings.ReplaceAll(text, base, dir)
	case runtime.GOOS == "windows":
		variable = "${env:SKILL_DIR}"
	}
	return strings.NewReplacer(`"`+base, `"`+variable, `'`+base, `"`+variable+`"'`, base, `"`+variable+`"`).Replace(text)
}

// fill puts arguments in a manual. $0 and the like count only if it says that it takes some, as they are also prices and awk.
func (s Skill) fill(text, args string) string {
	var pairs []string
	for i, word := range append(strings.Fields(args), make([]string, 10)...)[:10] {
		if pairs = append(pairs, fmt.Sprintf("$ARGUMENTS[%d]", i), word); s.entry.Hint != "" && word != "" {
			pairs = append(pairs, fmt.Sprint("$", i), word)
		}
	}
	if s.Scope == bundled { // which only speak of them
		return text
	}
	return strings.NewReplacer(append(pairs, "$ARGUMENTS", args, "${ARGUMENTS}", args, "{{args}}", args)...).Replace(text)
}

// manual is the skill as the model is shown it.
func (v view) manual(s Skill, args string) (string, error) {
	text, err := s.text("")
	head := fmt.Sprintf("The skill %s (%s). Follow it if it fits the task; if not, choose another.\n", s.Name, s.mark())
	if s.Scope != bundled {
		head += v.locate(s, `Run its commands with use_tool skill {"action":"run","name":"`+s.Name+`","command":…}, not with shell. They start in the workspace, so name its scripts as {baseDir}/PATH.`+"\n")
	}
	if files := s.files(); len(files) > 0 {
		head += `Its files, to read with "file": ` + strings.Join(files, ", ") + "\n"
	}
	for _, why := range v.check(&s) {
		head += "Missing, so tell the user if it matters: " + why + ".\n"
	}
	if len(s.Secrets) > 0 {
		head += "Its commands get these variables: " + strings.Join(s.Secrets, ", ") + "\n"
	}
	if len(s.entry.Ignored) > 0 {
		head += "Nothing was run or allowed for its " + strings.Join(s.entry.Ignored, ", ") + ".\n"
	}
	return head + "\n" + s.fill(v.locate(s, text), args), err
}

// page returns as much of text from an offset as a model with room for so many tokens is shown.
func page(text string, offset, room int) string {
	size := min(cmp.Or(room, math.MaxInt32), maxPage/3) * 3
	offset = min(max(offset, 0), len(text))
	end := offset + max(size-200, 500)
	if end >= len(text) {
		return strings.ToValidUTF8(text[offset:], "")
	}
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return strings.ToValidUTF8(text[offset:end], "") + fmt.Sprintf("\n[%d bytes more: read it again with \"offset\":%d]", len(text)-end, end)
}

// Manual returns a skill's manual for a job's turn, and names its source if that is untrusted.
func (l *Library) Manual(by conversation.Caller, name string) (text, untrusted string, err error) {
	v, err := l.viewOf(by)
	if err != nil {
		return "", "", err
	}
	s, err := v.get(name)
	if err != nil {
		return "", "", err
	}
	return v.invoke(s, "")
}

func (v view) invoke(s Skill, args string) (text, untrusted string, err error) {
	text, err = v.manual(s, args)
	return page(text, 0, 0), s.untrusted(), err
}

// command is the skill's slash command, which must not be a built-in one's.
func (s Skill) command() string {
	if slices.ContainsFunc(conversation.Commands(), func(c conversation.Command) bool { return strings.EqualFold(c.Name, s.Name) }) {
		return s.Name + "@" + s.Scope
	}
	return s.Name
}

// Shortcuts makes a slash command of each skill.
func (l *Library) Shortcuts(_ context.Context, by conversation.Caller) (shortcuts []conversation.Shortcut) {
	v, err := l.viewOf(by)
	if err != nil { // the turn will say what is wrong with the workspace
		return nil
	}
	for _, s := range v.all() {
		if !s.entry.ModelOnly {
			shortcuts = append(shortcuts, conversation.Shortcut{Name: s.command(), Help: clip(s.entry.Hint+" "+s.Description, 100),
				Expand: func(_ context.Context, arg string) (string, string, error) { return v.invoke(s, arg) }})
		}
	}
	return shortcuts
}
